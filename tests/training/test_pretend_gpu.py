"""The paths that move most tensors between devices, on pretend GPUs. Results must equal the CPU's."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from accelerate.state import AcceleratorState
from support.assets import FACE_PACK, OPENCV_PACK, TAEF2
from support.faces import analyser, group_picture
from support.families import ONE_OF_EACH, source, write_references
from support.photo import PHOTO, needs_taef2
from support.pretend_gpu import pretend_gpus
from support.quality import build_hpsv2, build_hpsv3
from support.runs import run, weights

from disco_core.errors import DiscoError
from disco_core.faces.analyser import Analyser
from disco_core.faces.packs import find_pack
from training.evaluate.__main__ import main as evaluate
from training.objectives.grpo import Grpo
from training.run import main


@contextmanager
def on_gpu():
    AcceleratorState._reset_state(reset_partial_state=True)  # it remembers the first device that it saw
    try:
        with pretend_gpus():
            yield
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


def test_a_pretend_gpu_refuses_what_cuda_refuses():
    with pretend_gpus():
        here, there = torch.ones(3), torch.ones(3).cuda()
        assert (here.device.type, str(there[1:].exp().device), str(there.cpu().device)) == ("cpu", "cuda:1", "cpu")
        assert (there * torch.tensor(2))[torch.tensor([0])].is_cuda
        assert str(ThreadPoolExecutor().submit(lambda: here.to("cuda").device).result()) == "cuda:0"
        faults = {
            "cpu and cuda:1": lambda: here + there,
            "cuda:0 and cuda:1": lambda: there.to("cuda:0") @ there,
            "same device": lambda: torch.nn.Linear(3, 1).cuda()(here),
            "to numpy": there.numpy,
            "for generator": lambda: torch.randn(1, device="cuda", generator=torch.Generator()),
        }
        for message, fault in faults.items():
            with pytest.raises((RuntimeError, TypeError), match=message):
                fault()


def test_a_planted_device_fault_passes_on_a_cpu_and_is_caught(tmp_path, monkeypatch):
    losses = Grpo.losses
    monkeypatch.setattr(Grpo, "losses", lambda grpo, each: losses(grpo, each._replace(advantage=each.advantage.cpu())))
    run(tmp_path / "cpu", "--epochs 1")
    with on_gpu(), pytest.raises(RuntimeError, match="found cpu and cuda:1"):
        run(tmp_path / "gpu", "--epochs 1")


def test_a_run_equals_the_cpus_and_resumes(tmp_path, finished, capsys):
    with on_gpu():
        run(tmp_path, "--evaluation.every 2 --checkpoints.minutes 0")
        shutil.rmtree(tmp_path / "checkpoints" / "epoch-00003")
        (tmp_path / "summary.json").unlink()
        run(tmp_path, "--evaluation.every 2")
    assert "1 cuda rank" in capsys.readouterr().out
    assert torch.equal(*(weights(folder / "checkpoints" / "epoch-00003") for folder in (tmp_path, finished)))


@pytest.mark.parametrize(
    "options",
    [
        "--recipe sft --model.offload-latents True",
        "mini-narrative --optimizer.updates 1 --adpo.prompts 3 --adpo.no-dominance --adpo.threshold None --epochs 2",
        "mini-narrative --recipe fast",
        pytest.param(
            f"{PHOTO} --optimizer.updates 1 --sampling.groups 1 --sampling.group-size 3 --faces.engine torch "
            "--evaluation.validation-pictures 1 --evaluation.test-pictures 1",
            marks=needs_taef2,
        ),
    ],
    ids=["sft", "adpo", "characters", "mini-photo"],
)
def test_each_objective_learns_as_on_the_cpu(tmp_path, options):
    expected = weights(run(tmp_path / "cpu", f"--epochs 1 {options}"))
    with on_gpu():
        run(tmp_path / "gpu", f"--epochs 1 {options}")
    torch.testing.assert_close(weights(tmp_path / "gpu"), expected)


@pytest.mark.parametrize("preset", ONE_OF_EACH)
def test_each_family_trains_with_every_saving_of_memory(tmp_path_factory, tmp_path, preset):
    quality = "hpsv3" if preset == "flux-dev" else "hpsv2.1"
    folder = (build_hpsv3 if quality == "hpsv3" else build_hpsv2)(tmp_path_factory.mktemp("hps"))
    references = write_references(tmp_path / "faces")[:1] if "klein" in preset else ()
    (prompts := tmp_path / "prompts.jsonl").write_text(
        f'{{"prompt": "Two people", "references": {list(references)}}}'.replace("'", '"')
    )
    savings = ("offload-text", "offload-latents", "tiled-decoding", "gradient-checkpointing")
    with on_gpu():
        run(
            tmp_path / "run",
            f"{preset} --recipe fast --model.source {source(tmp_path_factory, preset)} --model.precision fp32 "
            "--model.no-compile --no-known-characters "
            f"--model.text-tokens 32 --faces.pack {FACE_PACK} --faces.mode paper --quality.model {quality} "
            f"--quality.folder {folder} --evaluation.quality None --prompts.file {prompts} --sampling.size 64x32 "
            "--evaluation.size 32 --sampling.group-size 2 --epochs 1 --evaluation.validation-pictures 1 "
            f"--evaluation.test-pictures 1 {' '.join(f'--model.{saving} True' for saving in savings)}",
        )
    assert weights(tmp_path / "run").isfinite().all()


def test_a_dry_run_times_its_gpu_budgets_what_is_free_and_checks_the_ram(monkeypatch, capsys):
    monkeypatch.setattr("training.memory.speed.peak_flops", lambda device: 100e12)
    with on_gpu(), patch.object(torch.cuda, "mem_get_info", lambda device: (7e9, 80e9)):
        main(["--dry-run"])
        monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
        with pytest.raises(DiscoError, match="GB of RAM"):
            main(["--dry-run"])
    printed = capsys.readouterr().out
    assert "at 42 TFLOP/s" in printed and "of 8.0 GB" in printed


@pytest.mark.parametrize("pack", [FACE_PACK, OPENCV_PACK], ids=lambda pack: pack.name)
def test_faces_are_the_cpus(pack):
    picture = group_picture([0, 1, 1])
    (expected,) = (analyser("torch") if pack == FACE_PACK else Analyser(find_pack(str(pack)), "torch"))([picture])
    with pretend_gpus():
        on_card = Analyser(find_pack(str(pack)))
        assert (on_card.engine, on_card.device) == ("torch", "cuda:1")
        (found,) = on_card([picture])
    torch.testing.assert_close(found.embeddings, expected.embeddings)


@needs_taef2
def test_generate_and_score(tmp_path):
    with on_gpu():
        evaluate(f"generate mini-photo --vae {TAEF2} --pictures 2 --output {tmp_path / 'images'}".split())
        evaluate(f"score {tmp_path / 'images'} --face-pack {OPENCV_PACK} --output {tmp_path / 'scores'}".split())
    assert '"device": "cuda:1"' in (tmp_path / "scores" / "summary.json").read_text()
