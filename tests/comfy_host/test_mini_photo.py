"""The photoreal miniature in a real ComfyUI server: stock loaders and samplers, and our nodes on its real faces."""

import json
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from playwright.sync_api import expect
from support import pretend_gpu
from support.assets import COMFYUI, OPENCV_PACK, TAEF2
from support.comfy import Graph, Host
from support.comfy_browser import frontend
from support.comfy_flux import LOADERS, install_lora
from support.comfy_picking import face_model, pages_in, results_of
from support.comfy_workflows import install_placeholders
from support.faces import analyser
from support.photo import PHOTO, custom_sampler_images, ksampler_images, ksampler_inputs, needs_taef2, photo_models
from support.runs import run

from disco_core.headcount import HeadCount
from disco_core.images import read_picture
from disco_core.verdict import judge
from training.evaluate.__main__ import main as evaluate

pytestmark = [pytest.mark.comfy, needs_taef2]

CLONE_SEED = 2
ADD_THE_NODE = """() => {
    const inside = app.graph.nodes[0].subgraph, of = type => inside.nodes.find(node => node.type === type);
    const ours = inside.add(LiteGraph.createNode("DisCoDistinctPeople")), guider = of("BasicGuider");
    guider.getInputNode(0).connect(0, ours, 0);
    of("VAELoader").connect(0, ours, 1);
    ours.connect(0, guider, 0);
}"""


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
    options += " --optimizer.warmup-share 0"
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
    inputs = ksampler_inputs(graph, models, people=3, seed=1, batch=3)
    node = graph.add("DisCoSampleUntilDistinct", vae=models["vae"], face_model=face_model(graph), people=3, **inputs)
    result = results_of(host, graph, node)
    (images,), last = result["image"], result["tries"].index(max(result["tries"]))
    assert all(result["passed"]) and result["tries"][last] > 1
    assert all(len(faces) == 3 and judge(faces).passed for faces in analyser()(images))
    assert f"Try {result['tries'][last]}, seed {result['seed'][last]}, kept. Passed" in result["report"][0]
    assert sum(page["outcome"] == "passed" for page in result["panel"]) == 3 and len(result["panel"]) == sum(
        result["tries"]
    )
    assert all(page["outcome"] == "passed" for page in result["panel"] if page["opens"])
    again = host.values(graph, images=ksampler_images(graph, models, 3, result["seed"][last], batch=3))["images"][0]
    assert torch.equal(again[last], images[last])


def distinct(host, seed, batch=1, people=3, **settings):
    """The images of KSampler behind Distinct People, and the pages of its panel."""
    graph = Graph()
    models = photo_models(host, graph)
    node = graph.add(
        "DisCoDistinctPeople",
        model=models["model"],
        vae=models["vae"],
        face_model=face_model(graph),
        people=people,
        **settings,
    )
    images = ksampler_images(graph, models | {"model": node.out()}, people, seed, batch)
    values, events = host.watch(lambda: host.values(graph, images=images))
    return values["images"][0], pages_in(events)


def test_distinct_people_cures_each_image_of_a_batch_and_leaves_those_that_pass(host):
    plain = sampled(host, seed=1, batch=5)
    images, pages = distinct(host, seed=1, batch=5)
    before, after = ([judge(faces, HeadCount(3, "")) for faces in analyser()(each)] for each in (plain, images))
    assert all(verdict.passed for verdict in after) and 0 < sum(verdict.passed for verdict in before) < 4
    for old, new, verdict, page in zip(plain, images, before, pages, strict=True):
        assert torch.equal(old, new) == verdict.passed == (page["before"] is None)


def sampled(host, seed, batch):
    graph = Graph()
    return host.values(graph, images=ksampler_images(graph, photo_models(host, graph), 3, seed, batch))["images"][0]


def repair(host, images):
    graph = Graph()
    models, images = photo_models(host, graph), host.send(graph, images)
    settings = {"steps": 8, "prompt": "3 people", "max_tries": 4}
    node = graph.add("DisCoRepairDuplicates", image=images, face_model=face_model(graph), **models, **settings)
    return results_of(host, graph, node)


def test_repair_redraws_only_the_flawed_faces_of_a_real_model(host):
    result = repair(host, before := sampled(host, seed=2, batch=6))
    (after,), (mask,) = result["image"], result["mask"]
    assert torch.equal(after[mask == 0], before[mask == 0]) and (mask == 0).float().mean() > 0.6
    cured = 0
    for old, new, redrawn, passed in zip(
        analyser()(before), analyser()(after), result["redrawn"], result["passed"], strict=True
    ):
        was_flawed, is_flawed = (len(judge(faces).flawed) > 0 for faces in (old, new))
        assert len(old) == len(new) and passed == (len(new) == 3 and not is_flawed) and (was_flawed or not redrawn)
        assert new.damaged.sum() <= old.damaged.sum()
        cured += was_flawed and not is_flawed
    assert cured and "drawn as: 3 people, a" in result["report"][0]


@pytest.mark.browser
def test_comfyuis_own_flux2_blueprint_shows_its_work_from_outside_the_subgraph(host):
    workflow = json.loads((COMFYUI / "blueprints" / "Text to Image (Flux.2 Dev).json").read_bytes())
    with frontend(host, size=(1280, 720)) as ui:
        install_placeholders(host, workflow["definitions"]["subgraphs"])
        ui.page.evaluate("workflow => app.loadGraphData(workflow)", workflow)
        ui.page.evaluate(ADD_THE_NODE)
        sent, graph = ui.api_graph(), Graph()
        models = photo_models(host, graph)
        swaps = {"UNETLoader": models["model"], "VAELoader": models["vae"], "CLIPLoader": models["clip"]}
        size = {"width": 192, "height": 80}
        changes = {
            "DisCoDistinctPeople": {"face_model": face_model(graph), "prompt": "3 people"},
            "CLIPTextEncode": {"text": "3 people"},
            "RandomNoise": {"noise_seed": CLONE_SEED},
            "EmptyFlux2LatentImage": size,
            "Flux2Scheduler": size | {"steps": 10},
        }
        for id, node in sent.items():
            kind = node["class_type"]
            swapped = {"class_type": "StandInSame", "inputs": {"value": swaps.get(kind)}}
            graph[id] = swapped if kind in swaps else node | {"inputs": node["inputs"] | changes.get(kind, {})}
        (sampler,) = graph.of_type("SamplerCustomAdvanced")
        for slot in range(2):
            graph[f"tap{slot}"] = {
                "class_type": "StandInRecord",
                "inputs": {"value": sampler.out(slot), "file": f"flux2-{slot}"},
            }
        ui.run({id: host.complete(node, graph) for id, node in graph.items()})
        card = ui.page.get_by_role("complementary", name="DisCo Distinct People")
        expect(card.locator(".disco-badge")).to_have_text("✓ Passed")
        expect(card.locator("figcaption")).to_have_text(["Before", "After"])
        expect(card.locator("[data-remark=redrawn]").first).to_be_visible()
    output, denoised = (torch.load(host.base / "output" / f"flux2-{slot}")[0]["samples"] for slot in range(2))
    torch.testing.assert_close(output, denoised)


def test_the_nodes_give_the_cpus_result_on_a_pretend_gpu(host):
    on_gpu = Host(Path(tempfile.mkdtemp(prefix="comfy-")), python=(sys.executable, "-P", pretend_gpu.__file__))
    try:
        on_gpu.wait_until_ready()
        result = repair(on_gpu, images := sampled(host, seed=2, batch=2))
        mended, (page,) = distinct(on_gpu, seed=CLONE_SEED)
        assert "run by torch on cuda:0" in on_gpu.log
    finally:
        on_gpu.close()
    assert page["outcome"] == "passed" and page["redrawn"]
    torch.testing.assert_close(mended, distinct(host, seed=CLONE_SEED)[0], atol=0.05, rtol=0)
    expected = repair(host, images)
    assert any(result["redrawn"]) and result["redrawn"] == expected["redrawn"]
    torch.testing.assert_close(result["image"], expected["image"], atol=0.02, rtol=0)
