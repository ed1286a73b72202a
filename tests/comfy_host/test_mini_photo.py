"""The photoreal miniature in a real ComfyUI server: stock loaders and samplers, and our nodes on its real faces."""

import sys
import tempfile
from pathlib import Path

import pytest
import torch
from support import pretend_gpu
from support.assets import OPENCV_PACK, TAEF2
from support.comfy import Graph, Host
from support.comfy_flux import LOADERS, install_lora
from support.comfy_picking import face_model, results_of
from support.faces import analyser
from support.photo import PHOTO, custom_sampler_images, ksampler_images, ksampler_inputs, needs_taef2, photo_models
from support.runs import run

from disco_core.images import read_picture
from training.evaluate.__main__ import main as evaluate

pytestmark = [pytest.mark.comfy, needs_taef2]


def generated(folder, lora=""):
    """Seed 0 asks for two people, seed 1 for three, and so on."""
    evaluate(f"generate mini-photo --vae {TAEF2} --pictures 2 {lora} --output {folder}".split())
    return torch.stack([read_picture(folder / f"{seed}.png") for seed in range(2)]).float()


def in_comfyui(host, lora=None, loader=None):
    graph = Graph()
    models = photo_models(host, graph)
    if lora:
        node, strength = LOADERS[loader]
        models["model"] = graph.add(node, model=models["model"], lora_name=lora, **{strength: 1.0}).out()
    wires = {f"seed{seed}": custom_sampler_images(graph, models, 2 + seed, seed) for seed in range(2)}
    return 255 * torch.cat([images for (images,) in host.values(graph, **wires).values()]).clamp(0, 1)


def test_a_trained_lora_gives_the_trainers_images_through_both_loaders(host, tmp_path):
    options = f"{PHOTO} --epochs 1 --optimizer.updates 1 --sampling.groups 1 --optimizer.ema 0"
    file = run(tmp_path / "run", options) / "lora.safetensors"
    base, trained = generated(tmp_path / "base"), generated(tmp_path / "trained", f"--lora {file}")
    assert (trained - base).abs().max() > 20
    assert (in_comfyui(host) - base).abs().max() < 1
    for loader in LOADERS:
        assert (in_comfyui(host, install_lora(host, file), loader) - trained).abs().max() < 1


def test_ksampler_draws_the_people_asked_for_and_the_opencv_pack_uses_its_own_threshold(host):
    graph = Graph()
    pack = graph.add("DisCoFaceModelLoader", pack=host.install("insightface/models", OPENCV_PACK)).out()
    images = ksampler_images(graph, photo_models(host, graph), people=3, seed=0, batch=4)
    faces = graph.add("DisCoDetectFaces", face_model=pack, image=images)
    result = results_of(host, graph, graph.add("DisCoCountScore", faces=faces.out(), people=3))
    assert sum(result["correct"]) >= 3
    assert {page["threshold"] for page in result["panel"]} == {0.45}


def test_retry_keeps_the_first_seed_that_passes_and_ksampler_draws_it_again(host):
    graph = Graph()
    models = photo_models(host, graph)
    inputs = ksampler_inputs(graph, models, people=4, seed=1, batch=3)
    node = graph.add("DisCoSampleUntilDistinct", vae=models["vae"], face_model=face_model(graph), people=4, **inputs)
    result = results_of(host, graph, node)
    (images,), last = result["image"], result["tries"].index(max(result["tries"]))
    assert all(result["passed"]) and result["tries"][last] > 1
    assert all(
        len(faces) == 4 and (faces.embeddings @ faces.embeddings.T >= 0.4).sum() == 4 for faces in analyser()(images)
    )
    assert f"Try {result['tries'][last]}, seed {result['seed'][last]}, kept. Passed" in result["report"][0]
    assert sum(page["passed"] for page in result["panel"]) == 3 and len(result["panel"]) == sum(result["tries"])
    assert all(page["passed"] for page in result["panel"] if page["opens"])
    again = host.values(graph, images=ksampler_images(graph, models, 4, result["seed"][last], batch=3))["images"][0]
    assert torch.equal(again[last], images[last])


def repair(host, batch):
    graph = Graph()
    models = photo_models(host, graph)
    images = ksampler_images(graph, models, people=3, seed=2, batch=batch)
    settings = {"steps": 10, "redraw_size": 64, "denoise": 0.7, "prompt": "Three elderly Irish men"}
    node = graph.add("DisCoRepairDuplicates", image=images, face_model=face_model(graph), **models, **settings)
    return host.values(graph, images=images)["images"][0], results_of(host, graph, node)


def test_repair_redraws_only_the_clones_of_a_real_model(host):
    before, result = repair(host, batch=6)
    (after,), (mask,) = result["image"], result["mask"]
    assert torch.equal(after[mask == 0], before[mask == 0]) and (mask == 0).float().mean() > 0.6
    cured = 0
    for old, new, redrawn, passed in zip(
        analyser()(before), analyser()(after), result["redrawn"], result["passed"], strict=True
    ):
        had_clones, has_clones = (
            (faces.embeddings @ faces.embeddings.T >= 0.4).sum() > len(faces) for faces in (old, new)
        )
        assert len(old) == len(new) and passed != has_clones and (had_clones or not redrawn)
        cured += had_clones and not has_clones
    assert cured and "one elderly irish man" in result["report"][0]


def test_the_nodes_give_the_cpus_result_on_a_pretend_gpu(host):
    on_gpu = Host(Path(tempfile.mkdtemp(prefix="comfy-")), python=(sys.executable, "-P", pretend_gpu.__file__))
    try:
        on_gpu.wait_until_ready()
        _, result = repair(on_gpu, batch=2)
        assert "run by torch on cuda:0" in on_gpu.log
    finally:
        on_gpu.close()
    _, expected = repair(host, batch=2)
    assert any(result["redrawn"]) and result["redrawn"] == expected["redrawn"]
    torch.testing.assert_close(result["image"], expected["image"], atol=0.02, rtol=0)
