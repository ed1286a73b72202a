import json
import shutil

import numpy as np
import pytest
import torch
from diffusers import FluxPipeline, FluxTransformer2DModel
from support.assets import FACE_PACK
from support.quality import build_hpsv2, build_hpsv3
from support.runs import free_port, rows, run, weights

from disco_core.errors import DiscoError
from disco_core.lora.released import RELEASED_MODULES
from training.config.schema import ModelConfig
from training.policies import flux
from training.policies.rollout import roll_out
from training.prompts import Prompt

CPU = torch.device("cpu")
SERVED = f"--quality.servers http://127.0.0.1:{free_port()}"


def seeded(*seeds):
    return [torch.Generator().manual_seed(seed) for seed in seeds]


@pytest.fixture(scope="module")
def tiny_options(flux_folder, tmp_path_factory):
    hpsv3, hpsv2 = (build(tmp_path_factory.mktemp("hps")) for build in (build_hpsv3, build_hpsv2))
    return (
        f"flux-dev --model.source {flux_folder} --faces.pack {FACE_PACK} --quality.folder {hpsv3} "
        f"--evaluation.quality-folder {hpsv2} --sampling.size 64x48 --evaluation.size 64x96 "
        "--sampling.group-size 3 --epochs 2"
    )


@pytest.fixture
def full_size(flux_folder, tmp_path):
    """The settings of FLUX.1-dev's transformer over the tiny one's weights, which a dry run never reads."""
    with torch.device("meta"):
        FluxTransformer2DModel(guidance_embeds=True).save_config(
            shutil.copytree(flux_folder, tmp_path / "flux") / "transformer"
        )
    return tmp_path / "flux"


@pytest.mark.parametrize(("size", "steps"), [(64, 4), (112, 7)])
def test_without_noise_a_rollout_is_the_pipelines_picture(flux_folder, size, steps):
    texts = ["Two people on a pier", "Five friends, laughing"]
    policy = flux.load(ModelConfig(source=str(flux_folder), precision="fp32", guidance=4.5), CPU)
    condition = policy.encode([Prompt(text, 2) for text in texts])
    ours = policy.decode(roll_out(policy, condition, seeded(3, 4), size, steps).final).numpy()
    theirs = FluxPipeline.from_pretrained(flux_folder)(
        texts,
        height=size,
        width=size,
        num_inference_steps=steps,
        guidance_scale=4.5,
        generator=seeded(3, 4),
        max_sequence_length=128,
    ).images
    difference = np.abs(ours.astype(int) - np.stack(theirs))
    print("pixels that differ:", np.count_nonzero(difference), "of", difference.size)
    assert ours.std() > 10
    assert difference.max() <= 1
    assert difference.mean() < 1e-3


def test_the_schedule_at_512_px_is_flux_devs(flux_folder):
    sigmas = flux.load(ModelConfig(source=str(flux_folder)), CPU).sigmas(512, 14)
    assert [*sigmas[:4], *sigmas[-2:]] == pytest.approx([1, 0.961, 0.918, 0.873, 0.126, 0], abs=6e-4)


@pytest.mark.hps
@pytest.mark.parametrize("precision", ["bf16", "fp32"])
def test_flux_dev_trains_with_the_real_face_pack_and_both_hps_models(tiny_options, precision, tmp_path):
    folder = run(tmp_path, f"{tiny_options} --model.precision {precision}")
    last, summary = rows(folder)[-1], json.loads((folder / "summary.json").read_text())
    assert last["gradient_norm"] > 0
    assert last["spread/quality"] > 0
    assert last["skipped_updates"] == 0
    assert summary["faces"]["embedder"].startswith("w600k_mbf")
    assert summary["faces"]["mode"] == "paper"
    assert summary["quality_model"] == "hpsv2.1"
    assert summary["after"]["quality"] != 0
    assert weights(folder).isfinite().all()


def test_a_dry_run_counts_the_papers_costs_and_writes_nothing(tiny_options, full_size, tmp_path, capsys):
    papers = "--sampling.size 512 --sampling.steps 14 --sampling.groups 48 --sampling.group-size 21 --epochs 480"
    run(
        tmp_path / "run",
        f"{tiny_options} --model.source {full_size} {papers} --gpus 21 --dry-run {SERVED}",
    )
    printed = capsys.readouterr().out
    assert f"{len(RELEASED_MODULES)} modules" in printed
    assert "53 per picture, of 16." in printed
    assert "idle 43%" in printed
    assert not (tmp_path / "run").exists()


def test_a_full_size_model_never_falls_back_to_the_cpu(tiny_options, full_size, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(DiscoError, match="12 billion parameters needs a GPU"):
        run(tmp_path / "run", f"{tiny_options} --model.source {full_size}")


def test_a_dry_run_notices_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(100, 99, 1))
    with pytest.raises(DiscoError, match=r"has 0\.0 GB free"):
        run(tmp_path, "--dry-run")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "model_index.json").unlink(), "not a diffusers FluxPipeline"),
        (lambda folder: next(folder.glob("vae/*.safetensors")).unlink(), "lacks .safetensors weights in vae"),
        (lambda folder: next(folder.glob("transformer/*.safetensors")).write_bytes(b"cut"), "damaged or cut short"),
    ],
)
def test_a_broken_pipeline_folder_is_named(flux_folder, tmp_path, damage, cause):
    damage(shutil.copytree(flux_folder, tmp_path / "flux"))
    with pytest.raises(DiscoError, match=cause):
        run(tmp_path / "run", f"flux-dev --model.source {tmp_path / 'flux'} --dry-run")


def test_a_size_that_the_model_cannot_draw_is_refused(tiny_options, tmp_path):
    with pytest.raises(DiscoError, match="multiples of 16 px"):
        run(tmp_path, f"{tiny_options} --sampling.size 500")


def test_a_model_in_the_hubs_cache_needs_no_network(tiny_options, flux_folder, tmp_path, monkeypatch, capsys):
    repository = tmp_path / "cache" / "models--maker--tiny-flux"
    shutil.copytree(flux_folder, repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    run(tmp_path / "run", f"{tiny_options} --model.source maker/tiny-flux --download-only")
    assert "Everything that this run needs" in capsys.readouterr().out
    assert flux.load(ModelConfig(source="maker/tiny-flux"), CPU).transformer.dtype == torch.bfloat16
    with pytest.raises(DiscoError, match=r"downloaded first.*--download-only"):
        run(tmp_path / "run", f"{tiny_options} --model.source maker/another --dry-run")
