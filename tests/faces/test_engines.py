import shutil
import subprocess
import sys
import weakref
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
import skimage.data
import torch
from insightface.app import FaceAnalysis
from support.assets import FACE_PACK, PLAYERS, ROOT
from support.faces import analyser, group_picture

from disco_core.errors import DiscoError
from disco_core.faces import engines
from disco_core.faces.analyser import Analyser
from disco_core.faces.onnx.runtime_network import require_device
from disco_core.faces.packs import find_pack
from disco_core.images import read_picture

ENGINES = ["onnxruntime", "torch", "insightface"]
PACK = find_pack(str(FACE_PACK))

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")


@cache
def pictures():
    astronaut = torch.from_numpy(skimage.data.astronaut())
    return [read_picture(PLAYERS), astronaut, group_picture([0, 1, 1]), group_picture([4, 5], 901, 403, columns=1)]


@cache
def stock_faces():
    stock = FaceAnalysis(str(FACE_PACK), providers=["CPUExecutionProvider"])
    stock.prepare(ctx_id=0, det_thresh=0.7, det_size=(640, 640))
    found = (stock.get(picture.flip(2).numpy()) for picture in pictures())
    return [sorted(faces, key=lambda face: face.bbox[0] + face.bbox[2]) for faces in found]


def assert_equals_stock(found, pixels=0.01):
    assert [len(faces) for faces in found] == [len(faces) for faces in stock_faces()] == [16, 1, 3, 2]
    for ours, theirs in zip(found, stock_faces(), strict=True):
        np.testing.assert_allclose(ours.boxes, [face.bbox for face in theirs], atol=pixels)
        np.testing.assert_allclose(ours.landmarks, [face.kps for face in theirs], atol=pixels)
        assert (ours.embeddings * [face.normed_embedding for face in theirs]).sum(axis=1).min() >= 0.999


@pytest.fixture(scope="module")
def official_layout(tmp_path_factory):
    """The test pack, with its detector exported as the official ones are: one picture, and outputs of rank 2."""
    model, folder = onnx.load(PACK.detector), tmp_path_factory.mktemp("official")
    makers = {node.output[0]: node for node in model.graph.node}
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    for output in model.graph.output:
        axes, last = output.type.tensor_type.shape.dim, makers[output.name]
        reshape = makers[last.input[0]] if last.op_type == "Sigmoid" else last
        reshape.input[1] = f"{output.name}_shape"
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(np.array([-1, axes[2].dim_value]), reshape.input[1])
        )
        makers[reshape.input[0]].attribute[0].ints[:] = [2, 3, 0, 1]
        del axes[0]
    onnx.save(model, folder / "det_500m.onnx")
    shutil.copy(PACK.embedder, folder)
    return find_pack(str(folder))


@pytest.mark.parametrize("official", [False, True])
@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_equals_stock_in_both_layouts(engine, official, official_layout, monkeypatch):
    monkeypatch.setattr("disco_core.faces.pipeline._CALL_PIXELS", {"cpu": 4 * 640**2})  # batch as on a GPU
    chosen = Analyser(official_layout, engine, "cpu") if official else analyser(engine)
    assert_equals_stock(chosen(pictures(), "paper"))
    assert (chosen.engine, chosen.module is not None) == (engine, engine == "torch")


def test_the_default_mode_keeps_stocks_faces_in_ordinary_pictures():
    assert_equals_stock(analyser()(pictures()[:3]) + analyser()(pictures()[3:], "paper"))


def test_it_works_with_no_onnx_runtime_insightface_or_opencv():
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["onnx", "onnxruntime", "insightface", "cv2", "skimage", "google.protobuf"]))
import disco_core.faces.packs
assert "torch" not in sys.modules
from pathlib import Path
from disco_core.faces.analyser import Analyser
from disco_core.images import read_picture
analyser = Analyser(disco_core.faces.packs.find_pack({str(FACE_PACK)!r}), device="cpu")
print(analyser.engine, len(analyser([read_picture(Path({str(PLAYERS)!r}))])[0]))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert result.stdout.split() == ["torch", "16"], result.stderr


@pytest.mark.parametrize("engine", ["onnxruntime", "insightface"])
def test_a_missing_engine_names_the_remedy(engine, monkeypatch):
    monkeypatch.setitem(sys.modules, engine, None)
    with pytest.raises(DiscoError, match="Install it, or use the torch engine"):
        Analyser(PACK, engine, "cpu")


def test_cuda_never_falls_back_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(DiscoError, match="CUDA build of torch"):
        Analyser(PACK, device="cuda")
    assert Analyser(PACK).description.items() >= {"device": "cpu", "engine": "onnxruntime", "pack": PACK.name}.items()
    cpu_session = engines.open_engine(PACK, "onnxruntime", torch.device("cpu"))[0].detector.session
    with pytest.raises(DiscoError, match="reinstall an onnxruntime-gpu"):
        require_device(cpu_session, torch.device("cuda", 0))


def test_unknown_names_are_refused():
    with pytest.raises(DiscoError, match="not 'tensorrt'"):
        Analyser(PACK, "tensorrt")
    with pytest.raises(DiscoError, match="not 'gpu'"):
        Analyser(PACK, device="gpu")


def test_three_runs_load_once_and_release_frees_the_sessions(monkeypatch):
    opened = []

    def open_engine(*arguments):
        engine, module = engines.open_engine(*arguments)
        opened.append(weakref.ref(engine.embedder.session))
        return engine, module

    monkeypatch.setattr("disco_core.faces.analyser.open_engine", open_engine)
    own = Analyser(PACK, "onnxruntime", "cpu")
    assert [len(own(pictures()[1:2])[0]) for _ in range(3)] == [1, 1, 1] and len(opened) == 1
    own.release()
    assert opened[0]() is None and own.device == "cpu"
    assert len(own(pictures()[1:2])[0]) == 1 and len(opened) == 2


def test_a_host_can_move_the_torch_weights():
    with torch.inference_mode():
        own = Analyser(PACK, "torch", "cpu")
    assert sum(weight.nbytes for weight in own.module.parameters()) > 0.99 * PACK.embedder.stat().st_size
    own.module.to("meta")
    assert own.device == "meta"


def test_the_callers_autocast_changes_nothing():
    with torch.autocast("cpu", torch.bfloat16):
        (inside,) = analyser("torch")(pictures()[1:2])
    np.testing.assert_allclose(inside.embeddings, analyser("torch")(pictures()[1:2])[0].embeddings, atol=1e-6)


@needs_cuda
@pytest.mark.gpu
@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_equals_stock_on_the_gpu(engine):
    if engine != "torch" and "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs the CUDA build of ONNX Runtime")
    own = Analyser(PACK, engine, "cuda")
    assert own.device.startswith("cuda:")
    assert_equals_stock(own([picture.cuda() for picture in pictures()], "paper"), pixels=0.5)


@needs_cuda
@pytest.mark.gpu
def test_the_torch_engine_follows_its_weights():
    own = Analyser(PACK)
    for device in ("cpu", "cuda:0"):
        own.module.to(device)
        assert [len(faces) for faces in own(pictures())] == [16, 1, 3, 2] and own.device == device
