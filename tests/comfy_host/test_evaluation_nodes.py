import json
from unittest.mock import ANY

import pytest
from support.comfy import Graph
from support.comfy_faces import as_image, detecting, outputs_of
from support.comfy_picking import row
from support.faces import group_picture

pytestmark = pytest.mark.comfy


def test_set_metrics_take_a_list_of_batches_as_one_set(host):
    graph = Graph()
    faces = detecting(host, graph, as_image(row(0, 1, 0), row()), as_image(group_picture([1, 2, 3], 160, 400)))
    node = graph.add("DisCoSetMetrics", faces=faces.out(), prompt="Three friends")
    (report,), *metrics = outputs_of(host, graph, node).values()
    assert [value for (value,) in metrics] == pytest.approx([200 / 3, 200 / 3, 400 / 9])
    assert "Global identity spread: 44.4%" in report and "1 picture with no face" in report


def test_identity_match_tells_who_is_who_and_who_is_not_there(host):
    graph = Graph()
    references = detecting(host, graph, as_image(row(0), row(1)))
    faces = detecting(host, graph, as_image(row(1, 2, 0), row(0, 3), row(), row(0, 0)))
    found = outputs_of(host, graph, graph.add("DisCoIdentityMatch", faces=faces.out(), references=references.out()))
    assert [[match["face"] for match in json.loads(each)] for each in found["matches"]] == [
        [3, 1],
        [1, None],
        [None] * 2,
        ANY,
    ]
    assert found["all_found"] == found["passed"] == [True, False, False, False]
    assert found["identity"][0] > 0.6 > found["identity"][1] > 0.2 > found["identity"][3]
    assert "Faces 1 and 2 are the same person, though their references are not." in found["report"][0]
    assert found["similarity"] == pytest.approx([1, 0.5, 0, 0.5], abs=0.2)
    assert "Reference 1 is face 3" in found["report"][0] and "Reference 2 is not found" in found["report"][0]
