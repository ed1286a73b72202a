"""What the nodes send to the panel. test_frontend.py has what the browser makes of it."""

import io
import json
import re

import pytest
from PIL import Image
from support.assets import ROOT
from support.comfy import Graph
from support.comfy_faces import as_image, detecting
from support.comfy_workflows import panels
from support.faces import analyser, group_picture

pytestmark = pytest.mark.comfy

CLONES, STRANGERS, ALONE, NOBODY = (group_picture(people, 128, 384) for people in ([0, 1, 0], [2, 3, 4], [5], []))


def test_the_nodes_that_send_a_panel_are_those_that_show_one():
    sources = [file.read_text(encoding="utf-8") for file in (ROOT / "nodes").glob("*.py")]
    sending = {
        id for source in sources if "from .panel import" in source for id in re.findall(r'node_id="(\w+)"', source)
    }
    assert sending == set(re.findall(r'"(DisCo\w+)"', (ROOT / "web" / "extension.js").read_text(encoding="utf-8")))


def test_each_scoring_node_shows_the_one_verdict(host):
    graph = Graph()
    faces = detecting(host, graph, as_image(CLONES, STRANGERS), as_image(ALONE, NOBODY)).out()
    diversity = graph.add("DisCoDiversityScore", faces=faces)
    count, reward = (graph.add(kind, faces=faces, people=3) for kind in ("DisCoCountScore", "DisCoReward"))
    shown = panels(host.run(graph))
    passed = {id: [page["outcome"] for page in panel["pages"]] for id, panel in shown.items()}
    assert passed == {
        diversity.id: ["failed", "passed", "passed", "unjudged"],
        count.id: ["failed", "passed", "failed", "unjudged"],
        reward.id: ["failed", "passed", "failed", "unjudged"],
    }
    assert [page["opens"] for page in shown[reward.id]["pages"]] == [False, True, False, False]
    assert len({page["file"] for panel in shown.values() for page in panel["pages"]}) == 4
    assert panels(host.run(graph)) == shown  # from the cache


def test_a_page_holds_the_measured_similarities_and_a_small_picture(host):
    graph, picture = Graph(), group_picture([0, 1, 0], 512, 1536)
    graph.add("DisCoDiversityScore", faces=detecting(host, graph, as_image(picture)).out())
    ((page,),) = (panel["pages"] for panel in panels(host.run(graph)).values())
    (faces,) = analyser()([picture], "thorough")
    assert page["similarities"][0][1:] == pytest.approx(faces.embeddings[1:] @ faces.embeddings[0], abs=0.01)
    assert page["remarks"] == ["like 3", "", "like 1"] and page["relations"][0] == [0, 0, 1]
    assert page["boxes"] == pytest.approx(faces.boxes, abs=1)
    assert Image.open(io.BytesIO(host.fetch(f"/view?type=temp&filename={page['file']}"))).size == (1024, 341)


def test_a_large_batch_keeps_its_best_page_and_then_its_failures(host):
    graph = Graph()
    faces = detecting(host, graph, as_image(STRANGERS, CLONES)).out()
    graph.add("DisCoReward", faces=graph.add("StandInRepeatedFaces", faces=faces, times=150).out(), people=3)
    (panel,) = panels(host.run(graph)).values()
    assert panel["pictures"] == 300 and len(json.dumps(panel)) < 50_000
    assert [(page["opens"], page["outcome"]) for page in panel["pages"]].count((False, "failed")) == 63
    assert [page["outcome"] for page in panel["pages"] if page["opens"]] == ["passed"]
