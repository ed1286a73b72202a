import re
import uuid

import pytest
import torch
from support.comfy import Graph
from support.comfy_faces import as_image
from support.comfy_picking import face_model, family, painter, results_of, row
from support.comfy_workflows import panels
from support.faces import group_picture

from disco_core.picking.repair import NOISE_LEVEL

pytestmark = pytest.mark.comfy


def crop(*players):
    """What a model might draw into a face's crop."""
    return as_image(group_picture(players, 192, 192, size=150))


def repaired(host, graph, image, models, **settings):
    inputs = {"image": host.send(graph, image), "clip": graph.add("StandInClip").out(), "face_model": face_model(graph)}
    node = graph.add("DisCoRepairDuplicates", **inputs, **models, **{"steps": 2, "redraw_size": 192} | settings)
    return results_of(host, graph, node)


def painted(host, image, *paintings, **settings):
    graph = Graph()
    return repaired(host, graph, image, painter(host, graph, *paintings), **settings)


def test_redraws_that_make_things_worse_are_thrown_away(host):
    image = as_image(row(0, 1, 0))
    result = painted(host, image, as_image(row()), as_image(row(1, 1, 1)), max_tries=2, redraw_size=0)
    assert torch.equal(result["image"][0], image) and not result["mask"][0].any()
    assert (result["redrawn"], result["passed"]) == ([0], [False])
    assert "Face 1 left as it was after 2 tries: the redraw " in result["report"][0]


def test_the_panel_shows_the_picture_before_and_after(host):
    graph = Graph()
    repaired(host, graph, as_image(row(0, 1, 0)), painter(host, graph, crop(5)))
    graph.add("StandInDiscard", value=graph.of_type("DisCoRepairDuplicates")[0].out())
    ((page,),) = (panel["pages"] for panel in panels(host.run(graph)).values())
    assert len(page["redrawn"]) == 1 and page["file"] != page["before"]["file"]
    assert page["before"]["remarks"] == ["like 3", "", "like 1"] and not any(page["remarks"])


def test_the_count_is_checked_if_the_prompt_states_one(host):
    results = [painted(host, as_image(row(0, 1)), prompt=prompt) for prompt in ("Three friends", "A crowd")]
    assert [result["passed"] for result in results] == [[False], [True]]
    assert "asked for 3, from 'three friends'" in results[0]["report"][0] and "not checked" in results[1]["report"][0]


def seen_by_the_model(host, name, negative=None, **settings):
    graph, file = Graph(), uuid.uuid4().hex
    models = family(host, graph, name)
    models["model"] = graph.add("StandInSpy", model=models["model"], file=file).out()
    if negative:
        settings["negative"] = host.send(graph, [[torch.ones(1, 8, 4096), negative]])
    repaired(host, graph, as_image(row(0, 0)), models, max_tries=1, redraw_size=64, **settings)
    return torch.load(host.base / "output" / file)


@pytest.mark.parametrize("name", ["flux", "sd", "wan"])
def test_the_default_denoise_starts_from_one_noise_level_on_every_model(host, name):
    sigma = seen_by_the_model(host, name, steps=20)[0]["sigma"]
    assert (sigma / (1 + sigma) if name == "sd" else sigma) == pytest.approx(NOISE_LEVEL, abs=0.02)


def test_an_inpainting_model_sees_the_picture_and_flux_gets_the_guidance(host):
    assert seen_by_the_model(host, "fill", guidance=30.0)[0]["guidance"] == 30
    around = seen_by_the_model(host, "fill")[0]["c_concat"][:, :16]
    assert around.std(dim=(2, 3)).min() > 0


def test_a_negative_for_the_whole_picture_is_not_laid_over_the_crop(host):
    calls = seen_by_the_model(host, "sd", {"area": (4, 4, 40, 40), "strength": 1.0}, cfg=4.0)
    assert {call["shape"][2:] for call in calls} == {(8, 8)} and sum(call["shape"][0] for call in calls) == 4


def test_face_blank_face_as_a_batch_equals_its_pictures_one_by_one(host):
    image = as_image(row(0, 1), row(), row(2, 2))
    together, alone = painted(host, image, crop(3)), painted(host, image[2:], crop(3))
    assert (together["redrawn"], together["passed"]) == ([0, 0, 1], [True, False, True])
    assert torch.equal(together["image"][0], torch.cat([image[:2], alone["image"][0]]))
    assert together["report"][0].split("Picture 3")[1] == alone["report"][0].split("Picture 1")[1]


@pytest.mark.parametrize("name", ["flux", "sd", "wan"])
def test_it_runs_through_the_real_sampler_and_vae(host, name):
    """Random weights wipe the face out, which must be noticed."""
    graph, image = Graph(), as_image(row(0, 0))
    result = repaired(host, graph, image, family(host, graph, name), max_tries=1, redraw_size=64)
    assert re.search("the redraw (lost or added a face|was damaged)", result["report"][0])
    assert torch.equal(result["image"][0], image)
