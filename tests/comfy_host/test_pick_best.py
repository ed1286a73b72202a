import math

import pytest
import torch
from support.assets import GROUP_PICTURES, OPENCV_PACK
from support.comfy import ComfyError, Graph
from support.comfy_faces import as_image, detecting, install_default_pack
from support.comfy_picking import results_of, row

from disco_core.images import read_picture

pytestmark = pytest.mark.comfy


def picked(host, *batches, mode="paper", wired=None, **settings):
    graph = Graph()
    faces = detecting(host, graph, *batches, mode=mode).out("faces")
    wires = {name: host.send(graph, *values) for name, values in (wired or {}).items()}
    node = graph.add("DisCoPickBest", faces=faces, **wires, **settings)
    return results_of(host, graph, node)


def test_the_best_come_with_their_latents_and_the_rest_are_rejected(host):
    image = as_image(row(0, 0), row(0, 1), row(), row(2, 3))
    latent = {"samples": torch.randn(4, 16, 1, 4, 4), "noise_mask": torch.rand(4, 1, 8, 8), "batch_index": [5, 6, 7, 8]}
    result = picked(host, image, people=2, keep=3, wired={"latent": [latent], "quality": [9.0, 1.0, 9.0, 2.0]})
    assert (result["index"], result["passed"]) == ([3, 1], [True])
    assert torch.equal(torch.cat(result["image"] + result["rejects"]), image[[3, 1, 0, 2]])
    for part in ("samples", "noise_mask"):
        assert torch.equal(torch.cat([each[part] for each in result["latent"]]), latent[part][[3, 1]])
    assert [each["batch_index"] for each in result["latent"]] == [[8], [6]]
    assert (
        "Picture 1: Not kept, rank 3. Failed. 2 faces; asked for 2, from the people input.\nFaces 1 and 2 are the same"
        in result["report"][0]
    )
    assert [page["outcome"] == "passed" for page in result["panel"]] == [False, True, False, True]
    assert [page["opens"] for page in result["panel"]] == [False, False, False, True]


def test_face_blank_face_as_a_batch_equals_its_pictures_one_by_one(host):
    pictures = row(0, 1), row(), row(2, 2)
    together, apart = (
        picked(host, *form, prompt="Two friends") for form in ([as_image(*pictures)], map(as_image, pictures))
    )
    assert together["report"] == apart["report"] and together["index"] == apart["index"] == [0]
    assert [len(page["boxes"]) for page in together["panel"]] == [2, 0, 2]


def test_images_give_what_their_faces_give_with_no_face_model_wired(host):
    install_default_pack(host)
    batches, graph = (as_image(row(0, 0), row()), as_image(row(2, 3)[:, :400])), Graph()
    result = results_of(host, graph, graph.add("DisCoPickBest", people=2, image=host.send(graph, *batches)))
    assert (result["index"], result["report"]) == ([2], picked(host, *batches, mode="thorough", people=2)["report"])


def test_a_wired_face_model_measures_the_images(host):
    install_default_pack(host)
    graph = Graph()
    pack = graph.add("DisCoFaceModelLoader", pack=host.install("insightface/models", OPENCV_PACK)).out()
    node = graph.add("DisCoPickBest", people=1, image=host.send(graph, as_image(row(4))), face_model=pack)
    assert results_of(host, graph, node)["panel"][0]["threshold"] == 0.45


def test_it_needs_one_of_image_and_faces(host):
    graph, image = Graph(), torch.zeros(1, 32, 256, 3)
    with pytest.raises(ComfyError, match="Wire your pictures to image"):
        results_of(host, graph, graph.add("DisCoPickBest", people=2))
    with pytest.raises(ComfyError, match="but not both"):
        picked(host, image, people=2, wired={"image": [image]})


def test_when_none_pass_the_best_is_flagged_or_the_branch_blocked(host):
    image = as_image(row(), row(4))
    flagged, blocked = (picked(host, image, people=3, if_none_pass=choice) for choice in ("keep the best", "block"))
    assert (flagged["passed"], flagged["index"], len(flagged["rejects"])) == ([False], [1], 1)
    assert (blocked["passed"], blocked["image"], len(blocked["rejects"])) == ([False], None, 2)
    assert blocked["report"][0].startswith("0 of 2 passed. The branch is blocked.")


def test_outputs_with_nothing_to_give_skip_their_branch(host):
    result = picked(host, as_image(row(4)), people=1)
    assert (result["rejects"], result["latent"], result["passed"]) == (None, None, [True])


@pytest.mark.parametrize(
    ("wired", "message"),
    [
        ({"latent": [{"samples": torch.zeros(3, 4, 2, 2)}]}, "3 latents for 2 pictures"),
        ({"quality": [1.0]}, "one finite score for each of the 2"),
        ({"quality": [1.0, math.nan]}, "one finite score"),
    ],
)
def test_inputs_that_do_not_match_the_pictures_raise(host, wired, message):
    with pytest.raises(ComfyError, match=f"DiscoError: .*{message}"):
        picked(host, torch.zeros(2, 32, 256, 3), people=2, wired=wired)


@pytest.mark.skipif(not GROUP_PICTURES.is_dir(), reason="needs the generated group pictures")
@pytest.mark.parametrize(("scene", "people"), [("mosque", 5), ("sunflower", 5), ("train", 4)])
def test_of_five_generators_only_disco_passes(host, scene, people):
    files = sorted(GROUP_PICTURES.glob(f"{scene}-*.jpg"), reverse=True)
    result = picked(host, *(as_image(read_picture(file)) for file in files), mode="thorough", people=people, keep=5)
    assert [files[at].stem for at in result["index"]] == [f"{scene}-disco"] and result["passed"] == [True]


def test_it_runs_with_its_outputs_unwired_and_says_when_there_was_no_choice(host):
    graph = Graph()
    node = graph.add("DisCoPickBest", faces=detecting(host, graph, as_image(row(0, 0))).out(), people=2)
    assert "Raise the latent's batch_size" in host.run(graph)[node.id]["disco_panel"][0]
