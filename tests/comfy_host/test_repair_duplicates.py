import pytest
import torch
from support.comfy import Graph
from support.comfy_faces import as_image
from support.comfy_picking import face_model, family, painter, results_of, row
from support.faces import group_picture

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
    result = painted(host, image, crop(), crop(1), max_tries=2)
    assert torch.equal(result["image"][0], image) and not result["mask"][0].any()
    assert (result["redrawn"], result["passed"]) == ([0], [False])
    assert "after 2 tries: the redraw lost or added a face and looked like someone else" in result["report"][0]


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
    assert "the redraw lost or added a face" in result["report"][0]
    assert torch.equal(result["image"][0], image)
