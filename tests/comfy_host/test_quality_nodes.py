import re
import uuid

import pytest
import torch
from support.comfy import ComfyError, Graph, bare_host, shared_host
from support.comfy_faces import as_image, detecting, outputs_of
from support.quality import build_hpsv2, build_hpsv3, picture

from disco_core.quality import load_quality

pytestmark = [pytest.mark.comfy, pytest.mark.hps]

PICTURES = [picture(0), picture(1), picture(2, 48, 96)]


@pytest.fixture(scope="module", autouse=True)
def models():
    folder = shared_host().base / "models" / "hps"
    build_hpsv3(folder / "hpsv3")
    build_hpsv2(folder / "hpsv2.1")
    return folder


def scoring(host, graph, model, prompts=("two people",)):
    images = host.send(graph, as_image(*PICTURES[:2]), as_image(PICTURES[2]))
    loader = graph.add("DisCoQualityModelLoader", model=model)
    return graph.add("DisCoHPSScore", quality_model=loader.out(), images=images, prompt=host.send(graph, *prompts))


@pytest.mark.parametrize(
    ("choice", "name", "quantised"),
    [("hpsv3", "hpsv3", False), ("hpsv3 (8-bit)", "hpsv3", True), ("hpsv2.1", "hpsv2.1", False)],
)
def test_the_node_gives_the_librarys_scores_in_order(host, models, choice, name, quantised):
    graph = Graph()
    found = outputs_of(host, graph, scoring(host, graph, choice, ["a pair", "the people"]))
    scorer = load_quality(name, models / name, "cpu", quantised)
    expected = scorer(PICTURES, ["a pair", "a pair", "the people"])
    assert found["score"] == pytest.approx(expected, abs=1e-3)
    assert found["quality"] == pytest.approx(expected * scorer.reward_scale, abs=1e-3)


def test_quality_feeds_the_reward(host):
    graph = Graph()
    quality, faces = (
        scoring(host, graph, "hpsv3").out("quality"),
        detecting(host, graph, torch.zeros(3, 32, 256, 3)).out(),
    )
    plain, rated = (graph.add("DisCoReward", faces=faces, people=2, **extra) for extra in ({}, {"quality": quality}))
    found = host.values(graph, plain=plain.out("reward"), rated=rated.out("reward"), quality=quality)
    assert found["rated"] == pytest.approx(
        [a + 0.15 * b for a, b in zip(found["plain"], found["quality"], strict=True)]
    )


def test_the_host_can_unload_the_model_and_it_comes_back(host):
    def loaded(graph, after):
        return host.values(graph, state=graph.add("StandInHostState", after=after).out())["state"][0]["loaded_models"]

    def is_loaded_after_scoring():
        graph = Graph()
        return any("hps" in name.lower() for name in loaded(graph, scoring(host, graph, "hpsv2.1").out("report")))

    assert is_loaded_after_scoring()
    host.fetch("/free", {"unload_models": True})
    host.wait_for(lambda: not loaded(Graph(), uuid.uuid4().hex))
    assert is_loaded_after_scoring()


def test_an_empty_prompt_is_an_error(host):
    graph = Graph()
    with pytest.raises(ComfyError, match="the prompt is empty"):
        outputs_of(host, graph, scoring(host, graph, "hpsv2.1", [" "]))


@pytest.mark.parametrize(
    ("vram_state", "directml", "vram", "device", "notice"),
    [
        ("LOW_VRAM", False, 8192, "cuda", "$"),
        ("LOW_VRAM", False, 912, "cpu", "hpsv2.1 runs on the CPU.*needs 0.5 GB of VRAM"),  # room for all but weights
        ("NO_VRAM", False, 8192, "cpu", "hpsv2.1 runs on the CPU.*--novram"),
        ("NORMAL_VRAM", True, 8192, "cpu", "hpsv2.1 runs on the CPU.*DirectML"),
    ],
)
def test_a_model_that_cannot_use_the_gpu_says_why(host, vram_state, directml, vram, device, notice):
    graph = Graph()
    probe = graph.add("StandInQualityModelOnGpu", vram_state=vram_state, directml=directml, vram=vram)
    ((found, said),) = host.values(graph, found=probe.out())["found"]
    assert found == device and re.match(notice, said)


def test_a_missing_model_says_what_to_put_into_the_default_folder():
    graph, bare = Graph(), bare_host()
    with pytest.raises(ComfyError, match=r"into \S*/preferred/hps/hpsv3:\n  https://\S*/HPSv3.safetensors"):
        outputs_of(bare, graph, scoring(bare, graph, "hpsv3"))
