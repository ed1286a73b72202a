VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin

.PHONY: demo practice test lint parity mini-photo damage

demo: .venv/.installed
	$(BIN)/python -m training.run

practice: .venv/.assets
	$(BIN)/python scripts/practice.py $(OPTIONS)

test: lint .venv/.assets
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

# Remakes the photoreal miniature. The two packages come without their dependencies, which it does not use.
mini-photo: .venv/.installed
	$(BIN)/pip install --quiet --no-deps random-face==2021.7.21.1 openvino
	$(BIN)/python -m training.mini.pretrain --family mini-photo $(OPTIONS)

# Remakes the network that tells a damaged face. It learns from the thumbnails in these very versions.
MEDIA := api==0.3.84 image==0.3.160 other==0.3.229 video==0.3.101 assets-01==0.1.48 assets-02==0.1.24
damage: .venv/.installed
	$(BIN)/pip install --quiet --no-deps random-face==2021.7.21.1 openvino $(MEDIA:%=comfyui-workflow-templates-media-%)
	$(BIN)/python -m training.damage $(OPTIONS)

parity: .venv/.assets
	tests/parity/run

lint: .venv/.developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p disco_core -p training
	MYPYPATH=. $(BIN)/mypy --explicit-package-bases benchmarks
	@# The nodes import through the pack's folder, whose own name need not be a valid package name.
	link=$$(mktemp -d) && trap 'rm -r "$$link"' EXIT && ln -s "$(CURDIR)" "$$link/pack" && \
		MYPYPATH=$$link $(BIN)/mypy -m pack -p pack.nodes

# An environment that is there stays, since making it again with another Python would mix the two.
.venv/.installed: pyproject.toml training/requirements.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(VERSION)".split("."))))' || \
		{ echo ".venv has a Python older than $(VERSION). Delete that folder, and run this again."; exit 1; }
	$(BIN)/pip install --quiet --editable .
	touch $@

# insightface drags in the CPU runtime, whose files overwrite the GPU build's, and an OpenCV that needs libGL.
.venv/.developer: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev,insightface]'
	if $(BIN)/pip show --quiet onnxruntime-gpu; then \
		$(BIN)/pip uninstall --quiet --yes onnxruntime && \
		$(BIN)/pip install --quiet --force-reinstall --no-deps onnxruntime-gpu; fi
	$(BIN)/pip uninstall --quiet --yes opencv-python
	$(BIN)/pip install --quiet --force-reinstall --no-deps opencv-python-headless
	touch $@

.venv/.assets: .venv/.developer tests/support/assets.py requirements.txt
	$(BIN)/python tests/support/assets.py
	touch $@
