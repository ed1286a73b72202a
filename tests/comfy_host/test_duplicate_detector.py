import pytest
import torch
from support.comfy import Graph
from support.comfy_faces import as_image
from support.comfy_picking import face_model, results_of, row

pytestmark = pytest.mark.comfy


def detected(host, *batches):
    graph = Graph()
    node = graph.add("DisCoDuplicateDetector", face_model=face_model(graph), image=host.send(graph, *batches))
    segs = graph.add("StandInPlainSegs", segs=node.out("segs"))
    return host.values(graph, segs=segs.out(), mask=node.out("mask"), surplus=node.out("surplus"))


def test_face_blank_face_as_a_batch_equals_its_pictures_one_by_one(host):
    pictures = row(0, 0, 0), row(), row(1, 2)
    together, apart = detected(host, as_image(*pictures)), detected(host, *map(as_image, pictures))
    assert together["surplus"] == apart["surplus"] == [2, 0, 0]
    assert torch.equal(together["mask"][0], torch.cat(apart["mask"]))
    assert [bool(mask.any()) for mask in together["mask"][0]] == [True, False, False]
    assert [(shape, len(segments)) for shape, segments in together["segs"]] == [((192, 480), n) for n in (2, 0, 0)]


def test_the_crop_factor_does_not_limit_the_mask_and_finding_a_clone_is_no_failure(host):
    graph = Graph()
    inputs = {"face_model": face_model(graph), "image": host.send(graph, as_image(row(0, 1, 0))), "dilation": 40}
    tight, wide = (
        results_of(
            host, graph, graph.add("DisCoDuplicateDetector", **inputs, crop_factor=factor), ["bbox_detector", "segs"]
        )
        for factor in (1.0, 3.0)
    )
    assert torch.equal(tight["mask"][0], wide["mask"][0]) and tight["any_surplus"] == [True]
    assert tight["panel"][0]["badge"] == "1 to redraw"


def test_the_detector_needs_no_image_and_finds_the_same_segments(host):
    graph, image = Graph(), as_image(row(0, 1, 0))
    node = graph.add("DisCoDuplicateDetector", face_model=face_model(graph))
    found = graph.add("StandInDetailerDetection", detector=node.out("bbox_detector"), image=host.send(graph, image))
    ((_, (segment,)),) = host.values(graph, segs=graph.add("StandInPlainSegs", segs=found.out()).out())["segs"]
    ((_, (expected,)),) = detected(host, image)["segs"]
    assert torch.equal(segment.pop("cropped_mask"), expected.pop("cropped_mask")) and segment == expected
    assert results_of(host, graph, node, skip=["bbox_detector"])["mask"] is None
