"""ComfyUI's real frontend in headless Chromium."""

import re
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from .assets import chromium
from .comfy_workflows import install_placeholders


class Frontend:
    """An open ComfyUI page. `errors` collects what it throws or logs as an error."""

    def __init__(self, page, host):
        self.page, self.host = page, host
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._note)

    def open(self, workflow):
        """In a new tab."""
        self.page.evaluate("workflow => app.loadGraphData(workflow)", workflow)

    def missing_nodes(self):
        return self.page.evaluate(
            "app.graph.nodes.map(node => node.type).filter(type => !LiteGraph.registered_node_types[type])"
        )

    def boxes(self):
        """Each node's left, top, right and bottom as drawn, title included. The Vue renderer can outgrow its size."""
        return self.page.evaluate(
            """() => Object.fromEntries(app.graph.nodes.map(({ id, pos: [x, y], width, height }) => {
                const drawn = document.querySelector(`[data-node-id="${id}"]`), top = y - LiteGraph.NODE_TITLE_HEIGHT;
                const corner = drawn ? [x + drawn.offsetWidth, top + drawn.offsetHeight] : [x + width, top + height];
                return [id, [x, top, ...corner]];
            }))"""
        )

    def wires(self):
        """Points along each wire, on the curve that the canvas draws."""
        return self.page.evaluate(
            """() => [...app.graph.links.values()].map(link => {
                const [x0, y0] = app.graph.getNodeById(link.origin_id).getOutputPos(link.origin_slot);
                const [x1, y1] = app.graph.getNodeById(link.target_id).getInputPos(link.target_slot);
                const reach = Math.hypot(x1 - x0, y1 - y0) / 4;
                const curve = document.createElementNS("http://www.w3.org/2000/svg", "path");
                curve.setAttribute("d", `M${x0},${y0} C${x0 + reach},${y0} ${x1 - reach},${y1} ${x1},${y1}`);
                const points = [];
                for (let along = 25; along < curve.getTotalLength() - 25; along += 10) {
                    const { x, y } = curve.getPointAtLength(along);
                    points.push([x, y]);
                }
                return points;
            })"""
        )

    def move_a_node(self):
        """A change that can be undone."""
        self.page.evaluate(
            """() => {
                app.graph.nodes[0].pos = [0, 0];
                app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState();
            }"""
        )

    def command(self, id):
        self.page.evaluate("id => app.extensionManager.command.execute(id)", id)

    def set(self, setting, value):
        self.page.evaluate("([setting, value]) => app.extensionManager.setting.set(setting, value)", [setting, value])

    def api_graph(self):
        """What the Run button would send."""
        return self.page.evaluate("async () => (await app.graphToPrompt()).output")

    def listen(self):
        """Call this before a run starts, and `wait` after."""
        self.page.evaluate(
            """() => {
                window.ending = new Promise(resolve => {
                    for (const event of ["execution_success", "execution_error"])
                        app.api.addEventListener(event, ({ detail }) => resolve({ event, detail }), { once: true });
                });
            }"""
        )

    def queue(self, graph):
        """Start an API graph as this page's own, so that nodes with the same ids show its results."""
        self.listen()
        self.page.evaluate(
            """async output => {
                const { node_errors } = await app.api.queuePrompt(0, { output, workflow: app.graph.serialize() })
                    .catch(error => Promise.reject(JSON.stringify(error.response)));
                if (Object.keys(node_errors).length) throw JSON.stringify(node_errors);
            }""",
            graph,
        )

    def wait(self, ending="execution_success"):
        outcome = self.page.evaluate("window.ending")
        assert outcome["event"] == ending, outcome["detail"]

    def run(self, graph):
        self.queue(graph)
        self.wait()

    def _note(self, message):
        """The frontend's own noise is left out: files that a new user lacks, and calls that the host forbids."""
        text = f"{message.text} {message.location['url']}"
        if message.type == "error" and not re.search("/api/userdata|Content Security Policy", text):
            self.errors.append(text)


@contextmanager
def frontend(host, vue_nodes=False, size=(1920, 1080)):
    """The host's page, in the classic or the Vue renderer, in a browser that can reach nothing else."""
    # Once the tutorial is marked as done, the page opens a default workflow, which calls a model hub.
    host.fetch("/settings", {"Comfy.TutorialCompleted": False, "Comfy.VueNodes.Enabled": vue_nodes})
    host.fetch("/settings", {"Comfy.Minimap.Visible": False, "LiteGraph.Canvas.MaximumFps": 10})  # saves CPU
    host.fetch("/history", {"clear": True})  # the page would list, and trip over, other tests' failed jobs
    install_placeholders(host)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium(), args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
        page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        page.set_default_timeout(120_000)
        # The host is installed without ComfyUI's own templates, which are 650 MB.
        page.route("**/templates/*.json", lambda route: route.fulfill(json=[]))
        page.goto(host.url)
        # When it is ready, the pinned frontend opens Templates, and newer ones a start page.
        page.get_by_role("dialog").or_(page.get_by_text("Start from scratch")).first.wait_for()
        page.keyboard.press("Escape")
        page.get_by_role("dialog").first.wait_for(state="hidden")
        yield Frontend(page, host)
