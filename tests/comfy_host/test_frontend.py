"""The workflows and the panel in ComfyUI's real frontend. One page for each renderer serves all the tests."""

import json
import re
from itertools import combinations

import pytest
from playwright.sync_api import expect
from support.comfy import Graph, shared_host
from support.comfy_browser import frontend
from support.comfy_faces import as_image
from support.comfy_workflows import WORKFLOWS, api_graph, drawing, read_workflow, with_stand_ins
from support.faces import group_picture

pytestmark = [pytest.mark.comfy, pytest.mark.browser]

expect.set_options(timeout=60_000)

CLONES, STRANGERS = [0, 1, 0, 2], [3, 4, 5, 6]


@pytest.fixture(scope="module", params=[False, True], ids=["classic", "vue"])
def open_frontend(request):
    with frontend(shared_host(), request.param, size=(1280, 720)) as opened:
        yield opened


@pytest.fixture
def ui(open_frontend):

    yield open_frontend
    errors, open_frontend.errors[:] = list(open_frontend.errors), []
    assert errors == []


@pytest.fixture
def panel(ui):
    """The panel of the Diversity Score node, in a workflow that has not run."""
    ui.open(read_workflow("Find repeated faces"))
    return ui.page.locator(".disco-panel").first


def scoring(host, ui, *batches):
    """The open workflow's graph, given a list of batches in place of its picture."""
    graph = with_stand_ins(host, Graph(ui.api_graph()))
    (detect,) = graph.of_type("DisCoDetectFaces")
    graph[detect.id]["inputs"]["image"] = host.send(graph, *batches)
    return graph


def batch(*groups):
    return as_image(*(group_picture(people, 128, 384) for people in groups))


def lit_faces(panel):
    return panel.locator(".disco-lit").evaluate_all("marks => marks.map(mark => Number(mark.dataset.face))")


def overlap(one, other):
    return all(one[axis] < other[axis + 2] and other[axis] < one[axis + 2] for axis in (0, 1))


def holds(group, box):
    left, top, width, height = group["bounding"]
    return left <= box[0] and top <= box[1] and box[2] <= left + width and box[3] <= top + height


@pytest.mark.parametrize("name", [file.stem for file in WORKFLOWS])
def test_a_workflow_opens_runs_and_fills_its_panels(host, ui, name):
    ui.open(workflow := read_workflow(name))
    assert ui.missing_nodes() == []
    sent = Graph(ui.api_graph())
    for id, node in api_graph(host, workflow).items():
        assert node["inputs"].items() <= sent[id]["inputs"].items(), (node, sent[id])

    ui.run(drawing(host, with_stand_ins(host, sent), group_picture([0, 1, 0], 96, 256)))
    panels = ui.page.locator(".disco-panel")
    if sent.of_type("DisCoCriticScore"):
        expect(ui.page.locator("textarea[readonly]:visible")).to_have_value(re.compile("Identity consistency"))
    else:
        expect(panels.first).to_be_visible()
    for panel in panels.all():
        expect(panel.locator("[role=grid], .disco-change")).to_be_visible()

    boxes = ui.boxes()
    assert [(one, other) for one, other in combinations(boxes, 2) if overlap(boxes[one], boxes[other])] == []
    assert [id for id, box in boxes.items() if not any(holds(group, box) for group in workflow["groups"])] == []


def test_a_cell_lights_its_two_faces_by_mouse_and_by_keyboard(host, ui, panel):
    ui.run(scoring(host, ui, batch(CLONES)))
    expect(panel.locator(".disco-badge")).to_have_text("✕ Failed")
    expect(panel.locator(".disco-thumbnail")).to_have_count(8)
    expect(alike := panel.get_by_role("gridcell", name="Faces 1 and 3 look alike")).to_have_count(2)
    alike.first.hover()
    assert lit_faces(panel) == [1, 3]
    panel.locator(".disco-badge").hover()
    assert lit_faces(panel) == []

    panel.locator(".disco-verdict").click()
    boxes, walked = ui.boxes(), []
    for key in ("Tab", "ArrowUp", "ArrowDown", "ArrowRight", "ArrowRight"):  # stops at the edge, skips the diagonal
        ui.page.keyboard.press(key)
        walked.append(lit_faces(panel))
    assert walked == [[1, 2], [1, 2], [2, 3], [3, 4], [3, 4]]
    expect(panel.locator("footer")).to_contain_text("Faces 3 and 4 are different people")
    assert ui.boxes() == boxes


def test_paging_through_a_list_with_no_face_one_face_and_a_crowd(host, ui, panel):
    crowd = group_picture([place % 16 for place in range(150)], 800, 1200, columns=15)
    ui.run(scoring(host, ui, batch(STRANGERS, [], [7]), as_image(crowd)))
    expect(panel.locator(".disco-chips button")).to_have_text(["1 ✓", "2 •", "3 ✓", "4 ✕"])
    for number, (faces, thumbnails) in enumerate([(4, [8]), (0, [0]), (1, [1]), (150, [22, 24])], 1):
        expect(panel.locator(".disco-place")).to_have_text(f"Picture {number} of 4")
        expect(panel.locator(".disco-face")).to_have_count(faces)
        assert panel.locator(".disco-thumbnail").count() in thumbnails
        panel.get_by_label("Next picture").press("Enter")
    panel.get_by_label("Picture 4: Failed").click()
    expect(panel.locator("footer")).to_contain_text("most alike of 150 faces")
    assert panel.locator(".disco-book").evaluate("book => book.scrollHeight <= book.clientHeight")


def test_results_outlast_a_cached_run_another_tab_and_undo_but_are_never_saved(host, ui, panel):
    ui.run(graph := scoring(host, ui, batch(CLONES, STRANGERS)))
    panel.get_by_label("Next picture").click()
    ui.run(graph)
    expect(panel.locator(".disco-place")).to_have_text("Picture 2 of 2")
    assert "disco_" not in json.dumps([ui.api_graph(), ui.page.evaluate("app.graph.serialize()")])

    ui.open(read_workflow("Find repeated faces"))
    expect(panel).to_contain_text("Run the workflow")
    ui.run(graph)  # all from the cache
    expect(panel).to_contain_text("Faces 1 and 3 are the same person")
    ui.run(scoring(host, ui, batch(STRANGERS)))
    expect(panel.locator(".disco-badge")).to_have_text("✓ Passed")

    ui.command("Workspace.PreviousOpenedWorkflow")
    expect(panel).to_contain_text("Faces 1 and 3 are the same person")
    ui.move_a_node()
    ui.command("Comfy.Undo")
    expect(panel).to_contain_text("Faces 1 and 3 are the same person")
    ui.run(scoring(host, ui, batch(STRANGERS)))
    expect(panel.locator(".disco-badge")).to_have_text("✓ Passed")


def test_a_node_that_ran_once_per_list_item_shows_every_run_and_markup_as_text(host, ui, panel):
    graph = scoring(host, ui, batch(CLONES))
    (node,) = graph.of_type("DisCoDiversityScore")
    (message,) = host.run(graph)[node.id]["disco_panel"]
    marked_up = message.replace("4 faces", "<i>4</i> faces")
    output = {"disco_panel": [message, marked_up]}
    ui.page.evaluate("([id, output]) => app.graph.getNodeById(id).onExecuted(output)", [node.id, output])
    panel.get_by_label("Picture 2: Failed").click()
    expect(panel.locator(".disco-verdict")).to_contain_text("<i>4</i> faces")


def test_the_panel_follows_the_theme(ui, panel):
    brightness = """panel => ["color", "backgroundColor"].map(part => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.fillStyle = getComputedStyle(panel)[part];
        pen.fillRect(0, 0, 1, 1);
        return pen.getImageData(0, 0, 1, 1).data[1];
    })"""
    for theme, sign in (("light", -1), ("dark", 1)):
        ui.set("Comfy.ColorPalette", theme)
        text, surface = panel.evaluate(brightness)
        assert sign * (text - surface) > 150, theme
