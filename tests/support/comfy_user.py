"""What a user does in ComfyUI with the mouse, for the tests and for the manual's screenshots."""

import json
import time
from pathlib import Path

from .comfy import PACK_NAME, Graph
from .comfy_faces import install_default_pack
from .photo import install_miniature

LAPTOP = (1366, 768)
PLAIN_WORKFLOW = Path(__file__).with_name("three_people.json")  # at its seed, the miniature draws three clones

_ON_SCREEN = """([type, side, name]) => {
    const node = app.graph.nodes.find(node => node.type === type), widget = node.widgets?.find(w => w.name === name);
    const place = side === "widget" ? [node.pos[0] + node.size[0] / 2, node.pos[1] + widget.y + 10]
        : side === "input" ? node.getInputPos(node.findInputSlot(name)) : node.getOutputPos(node.findOutputSlot(name));
    return app.canvasPosToClientPos(place);
}"""


def double_click(page, x, y):
    """Stamp the clicks 0.1 s apart. Playwright's own can share a time, and ComfyUI takes those for single clicks."""
    page.mouse.move(x, y)
    browser, now = page.context.new_cdp_session(page), time.time()
    for count, at in enumerate([now - 0.1, now], 1):
        for type in ("mousePressed", "mouseReleased"):
            event = {"type": type, "x": x, "y": y, "button": "left", "clickCount": count, "timestamp": at}
            browser.send("Input.dispatchMouseEvent", event)


def show_templates(ui, category=PACK_NAME):
    """Open the Templates page at a category, and give the titles there."""
    ui.page.get_by_role("button", name="Templates").first.click()
    ui.page.get_by_role("dialog").get_by_text(category, exact=True).first.click()
    return ui.page.locator("[data-testid^=template-workflow-] h3")


def open_template(ui, name):
    """As the Templates page does, which fits the view to it. Give the zoom."""
    return ui.page.evaluate(
        """async ([pack, name]) => {
            const workflow = await (await app.api.fetchApi(`/workflow_templates/${pack}/${name}.json`)).json();
            await app.loadGraphData(workflow, true, true, name, { openSource: "template" });
            return app.canvas.ds.scale;
        }""",
        [PACK_NAME, name],
    )


def press_run(ui, swap=lambda graph: graph):
    """Press Run and wait. Give the graph that the page sent; the server gets `swap` of it, with stand-in models."""
    sent = Graph()

    def send(route):
        request = route.request.post_data_json
        sent.update(request["prompt"])
        route.continue_(post_data=json.dumps(request | {"prompt": swap(Graph(sent))}))

    ui.page.route("**/api/prompt", send, times=1)
    ui.listen()
    with ui.page.expect_response("**/api/prompt") as answer:
        ui.page.get_by_test_id("queue-button").click()
    assert answer.value.ok and not answer.value.json()["node_errors"], answer.value.text()
    ui.wait()
    return sent


def walk_through(ui):
    """Follow "Different people in your own workflow" in docs/comfyui.md, on the miniature. Yield at each screenshot."""
    page, host, ours = ui.page, ui.host, "DisCoDistinctPeople"
    install_default_pack(host)
    install_miniature(host)
    ui.command("Comfy.RefreshNodeDefinitions")
    page.evaluate("json => app.loadGraphData(JSON.parse(json), true, true, 'Three people')", PLAIN_WORKFLOW.read_text())

    double_click(page, 530, 335)
    page.get_by_role("combobox").last.fill("distinct people")
    page.get_by_role("option").filter(has_text="DisCo Distinct People").first.wait_for()
    page.keyboard.press("Enter")
    page.get_by_role("dialog").wait_for(state="hidden")
    page.mouse.move(520, 340)
    page.mouse.click(530, 335)
    page.mouse.click(900, 700)  # on the empty canvas, to put away the node's toolbar

    for source, target in [
        (("CheckpointLoaderSimple", "output", "MODEL"), (ours, "input", "model")),
        (("CheckpointLoaderSimple", "output", "VAE"), (ours, "input", "vae")),
        ((ours, "output", "model"), ("KSampler", "input", "model")),
    ]:
        page.mouse.move(*page.evaluate(_ON_SCREEN, source))
        page.mouse.down()
        page.mouse.move(*page.evaluate(_ON_SCREEN, target), steps=4)
        page.mouse.up()

    page.mouse.click(*page.evaluate(_ON_SCREEN, (ours, "widget", "people")))
    page.locator(".graphdialog input").fill("3")
    page.keyboard.press("Enter")
    yield "wired"

    press_run(ui)
    yield "run"
