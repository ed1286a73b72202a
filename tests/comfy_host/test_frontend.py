"""The workflows and the panel in a browser: in the frontend that ComfyUI pins, and in the newest."""

import json
import uuid
from itertools import combinations

import pytest
from playwright.sync_api import expect
from support.comfy import Graph, bare_host, shared_host
from support.comfy_browser import frontend
from support.comfy_faces import as_image, detecting
from support.comfy_user import LAPTOP, open_template, press_run, show_templates, walk_through
from support.comfy_workflows import WORKFLOWS, api_graph, drawing, read_workflow, with_stand_ins
from support.faces import group_picture
from support.photo import needs_taef2

pytestmark = [pytest.mark.comfy, pytest.mark.browser]

expect.set_options(timeout=60_000)

CLONES, STRANGERS = [0, 1, 0, 2], [3, 4, 5, 6]


ONE_NODE = {"id": 1, "type": "DisCoDiversityScore", "pos": [150, 130], "size": [620, 500], "properties": {}}


@pytest.fixture(scope="module", params=[shared_host, bare_host], ids=["pinned", "newest"])
def open_frontend(request):
    with frontend(request.param(), size=LAPTOP) as opened:
        yield opened


@pytest.fixture
def host(open_frontend):
    return open_frontend.host


@pytest.fixture
def is_vue(host):
    """To save time, most tests take one renderer for each frontend."""
    return host is not shared_host()


in_both_renderers = pytest.mark.parametrize("is_vue", [False, True], ids=["classic", "vue"])


@pytest.fixture
def ui(open_frontend, is_vue):
    open_frontend.set("Comfy.VueNodes.Enabled", is_vue)
    yield open_frontend
    errors, open_frontend.errors[:] = list(open_frontend.errors), []
    assert errors == []


@pytest.fixture
def panel(ui):
    """The panel of the Diversity Score node, in a workflow that has not run."""
    open_a_tab(ui)
    return ui.page.locator(".disco-panel").first


def open_a_tab(ui):
    workflow = {"version": 0.4, "last_node_id": 1, "last_link_id": 0, "nodes": [ONE_NODE], "links": []}
    ui.page.evaluate(
        "workflow => app.loadGraphData(workflow)", workflow | {"extra": {"ds": {"scale": 1, "offset": [0, 0]}}}
    )


def scoring(host, *batches, gate=None):
    """A graph in which the open workflow's node scores a list of batches, once the gate lets them through."""
    graph = Graph({"1": None})
    faces = detecting(host, graph, *batches).out()
    faces = faces if gate is None else graph.add("StandInGate", value=faces, file=gate).out()
    graph["1"] = {"class_type": ONE_NODE["type"], "inputs": {"faces": faces}}
    return Graph({id: host.complete(node, graph) for id, node in graph.items()})


def batch(*groups):
    return as_image(*(group_picture(people, 128, 384) for people in groups))


def lit_faces(panel):
    return panel.locator(".disco-lit").evaluate_all("marks => marks.map(mark => Number(mark.dataset.face))")


def overlap(one, other):
    return all(one[axis] < other[axis + 2] and other[axis] < one[axis + 2] for axis in (0, 1))


def holds(box, point):
    return all(box[axis] < point[axis] < box[axis + 2] for axis in (0, 1))


@pytest.mark.parametrize("name", [file.stem for file in WORKFLOWS])
def test_a_template_opens_legibly_and_runs(host, ui, name):
    assert open_template(ui, name) >= 0.65
    assert ui.missing_nodes() == []
    expect(ui.page.get_by_test_id("error-overlay")).to_be_hidden()  # as for a missing image or model

    picture = group_picture([0, 1, 2], 96, 256)
    sent = press_run(ui, lambda graph: drawing(host, with_stand_ins(host, graph), picture))
    for id, node in api_graph(host, read_workflow(name)).items():
        assert node["inputs"].items() <= sent[id]["inputs"].items(), (node, sent[id])
    expect(ui.page.locator(".disco-panel:visible", has_text="Run the workflow")).to_have_count(0)

    boxes = ui.boxes()
    assert [(one, other) for one, other in combinations(boxes, 2) if overlap(boxes[one], boxes[other])] == []
    assert {id for wire in ui.wires() for point in wire for id, box in boxes.items() if holds(box, point)} == set()


def test_the_templates_page_leads_with_the_one_node_workflows(ui):
    leaders = [f"Distinct people ({model})" for model in ("Z-Image Turbo", "Krea 2", "FLUX.2 klein", "FLUX.1")]
    expect(show_templates(ui)).to_have_text(leaders + [file.stem for file in WORKFLOWS if file.stem not in leaders])
    ui.page.keyboard.press("Escape")


@needs_taef2
@pytest.mark.parametrize("is_vue", [False], ids=["classic"])
def test_the_manuals_walk_through_ends_with_different_people(ui):
    assert list(walk_through(ui)) == ["wired", "run"]
    expect(ui.page.locator(".disco-badge")).to_have_text("✓ Passed")
    expect(ui.page.locator(".disco-panel figcaption")).to_have_text(["Before", "After"])
    expect(ui.page.locator(".disco-verdict")).to_contain_text("asked for 3, from the people input")


def test_a_cell_lights_its_two_faces_by_mouse_and_by_keyboard(host, ui, panel):
    ui.run(scoring(host, batch(CLONES)))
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
    ui.run(scoring(host, batch(STRANGERS, [], [7]), as_image(crowd)))
    expect(panel.locator(".disco-chips button")).to_have_text(["1 ✓", "2 •", "3 ✓", "4 ✕"])
    for number, (faces, thumbnails) in enumerate([(4, [8]), (0, [0]), (1, [1]), (150, [22, 24])], 1):
        expect(panel.locator(".disco-place")).to_have_text(f"Picture {number} of 4")
        expect(panel.locator(".disco-face .disco-tag:nth-of-type(1)")).to_have_count(faces)
        assert panel.locator(".disco-thumbnail").count() in thumbnails
        panel.get_by_label("Next picture").press("Enter")
    panel.get_by_label("Picture 4: Failed").click()
    expect(panel.locator("footer")).to_contain_text("most alike of 150 faces")
    assert panel.locator(".disco-book").evaluate("book => book.scrollHeight <= book.clientHeight")


@in_both_renderers
def test_results_outlast_a_cached_run_another_tab_and_undo_but_are_never_saved(host, ui, panel):
    ui.run(graph := scoring(host, batch(CLONES, STRANGERS)))
    panel.get_by_label("Next picture").click()
    ui.run(graph)
    expect(panel.locator(".disco-place")).to_have_text("Picture 2 of 2")
    assert "disco_" not in json.dumps([ui.api_graph(), ui.page.evaluate("app.graph.serialize()")])

    open_a_tab(ui)
    expect(panel).to_contain_text("Run the workflow")
    ui.run(graph)  # all from the cache
    expect(panel).to_contain_text("All 2 pictures")
    ui.queue(scoring(host, batch(STRANGERS), gate=(gate := uuid.uuid4().hex)))

    ui.command("Workspace.PreviousOpenedWorkflow")
    (host.base / "input" / gate).touch()
    ui.wait()
    expect(panel).to_contain_text("All 2 pictures")
    ui.command("Workspace.NextOpenedWorkflow")
    expect(panel.locator(".disco-badge")).to_have_text("✓ Passed")
    ui.command("Workspace.PreviousOpenedWorkflow")
    expect(panel).to_contain_text("All 2 pictures")
    ui.move_a_node()
    ui.command("Comfy.Undo")
    expect(panel).to_contain_text("All 2 pictures")
    ui.run(scoring(host, batch(STRANGERS)))
    expect(panel.locator(".disco-badge")).to_have_text("✓ Passed")


def test_a_run_brings_back_the_picture_that_a_restart_deleted(host, ui, panel):
    ui.page.route("**/view?*", lambda route: route.fulfill(body="gone"))
    ui.run(scoring(host, images := batch([8, 9])))
    expect(panel).to_contain_text("no longer has this picture")
    ui.page.unroute("**/view?*")
    ui.run(scoring(host, images))
    expect(panel.locator(".disco-face")).to_have_count(2)


@in_both_renderers
def test_the_panel_can_be_read_and_zoomed_beside_the_properties_panel(host, ui, panel):
    ui.run(scoring(host, as_image(group_picture([0, 1, 2, 0, 1, 2], 128, 576))))
    colours = panel.locator(".disco-box").evaluate_all("boxes => boxes.map(box => getComputedStyle(box).stroke)")
    assert colours[:3] == colours[3:] and len(set(colours)) == 3
    verdict = panel.locator(".disco-verdict")
    assert verdict.inner_text().count("\n") >= 3 and verdict.evaluate("text => text.scrollHeight <= text.clientHeight")

    width = panel.bounding_box()["width"]
    ui.page.evaluate("app.canvas.selectItems(app.graph.nodes)")
    for is_open in (True, False):
        ui.set("Comfy.RightSidePanel.IsOpen", is_open)
        expect(ui.page.get_by_test_id("properties-panel")).to_be_visible(visible=is_open)
    ui.page.evaluate("app.canvas.draw(true, true)")
    assert panel.bounding_box()["width"] == width

    panel.locator(".disco-picture").hover()
    ui.page.mouse.wheel(0, -120)
    ui.page.wait_for_function("app.canvas.ds.scale > 1")
    assert ui.page.evaluate("app.canvas.ds.scale") == pytest.approx(1.1)


def test_a_node_that_ran_once_per_list_item_shows_every_run_and_markup_as_text(host, ui, panel):
    graph = scoring(host, batch(CLONES))
    (message,) = host.run(graph)["1"]["disco_panel"]
    marked_up = message.replace("4 faces", "<i>4</i> faces")
    output = {"disco_panel": [message, marked_up]}
    ui.page.evaluate("output => app.api.dispatchCustomEvent('executed', { node: '1', output })", output)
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


def test_a_run_that_fails_leaves_no_earlier_verdict(host, ui, panel):
    """This comes last, since ComfyUI's report of the error stays on the page."""
    ui.run(scoring(host, batch(STRANGERS)))
    expect(panel.locator(".disco-badge")).to_have_text("✓ Passed")
    ui.queue(scoring(host, batch(CLONES), gate=""))
    ui.wait("execution_error")
    expect(panel).to_contain_text("Run the workflow")
    ui.move_a_node()
    ui.command("Comfy.Undo")
    expect(panel).to_contain_text("Run the workflow")
