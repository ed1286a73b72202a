"""Which run a panel shows. web/results.js runs in a blank page, on events that ComfyUI's server would send."""

import pytest
from playwright.sync_api import sync_playwright
from support.assets import ROOT, chromium

pytestmark = pytest.mark.browser

STAND_INS = {
    "api.js": """export const api = Object.assign(new EventTarget(), {
        clientId: "me", queuePrompt: async () => ({ prompt_id: "job" }) });""",
    "app.js": "export const app = { extensionManager: { workflow: { activeWorkflow: {} } } };",
    "blank": "",
}
# Distinct People is node 1 and its sampler is node 2. A job with no pages finds both in the cache.
HELPERS = """async () => {
    const [{ api }, { app }, { activeResults, followJobs }] = await Promise.all(
        ["/scripts/api.js", "/scripts/app.js", "/extensions/pack/results.js"].map(path => import(path)));
    followJobs(() => {});
    const send = (event, detail) => api.dispatchEvent(new CustomEvent(event, { detail }));
    const shown = () => activeResults()?.get("1")?.messages ?? null;
    const sampled = (page, client) =>
        send("disco.sampled", { node: "1", sampler: "2", client, output: { disco_panel: [page] } });
    window.script = page => (sampled(page, null), shown());
    window.newTab = () => void (app.extensionManager.workflow.activeWorkflow = {});
    window.run = async (effort, pages = [], ending = "execution_success") => {
        const reply = api.queuePrompt(0, { output: { 1: { inputs: { effort } }, 2: { inputs: { model: ["1", 0] } } } });
        if (pages.length) await reply;  // a cached job can end before its id comes back
        send("execution_start", { prompt_id: "job" });
        send("execution_cached", { nodes: pages.length ? ["1"] : ["1", "2"] });
        for (const page of pages) sampled(page, "me");
        send(ending, {});
        await reply;
        return shown();
    };
}"""


def serve(route):
    name = route.request.url.rpartition("/")[2]
    body = STAND_INS[name] if name in STAND_INS else (ROOT / "web" / name).read_text(encoding="utf-8")
    route.fulfill(body=body, content_type="text/javascript" if name.endswith(".js") else "text/html")


def test_distinct_people_shows_the_verdicts_of_the_images_that_this_run_gave():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page()
        page.route("**/*", serve)
        page.goto("http://127.0.0.1/blank")
        page.evaluate(HELPERS)
        steps = [
            ("run(8, ['mended'])", ["mended"]),
            ("run(0, ['first', 'second'])", ["first", "second"]),  # a list
            ("run(8)", ["mended"]),
            ("script('not ours')", ["mended"]),
            ("run(4)", None),  # cached by a run that this page never saw
            ("newTab(), run(8)", ["mended"]),
            ("run(8, [], 'execution_interrupted')", None),
        ]
        assert [(step, page.evaluate(step)) for step, _ in steps] == steps
