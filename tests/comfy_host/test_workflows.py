import io
import re
from urllib.parse import quote

import pytest
from PIL import Image
from support.assets import ROOT
from support.comfy import PACK_NAME
from support.comfy_workflows import (
    NOTES,
    WORKFLOWS,
    all_nodes,
    api_graph,
    drawing,
    install_placeholders,
    panels,
    read_workflow,
    with_stand_ins,
)
from support.faces import group_picture

pytestmark = pytest.mark.comfy

NAMES = [file.stem for file in WORKFLOWS]


def prepared(host, name, **changes):
    return with_stand_ins(host, api_graph(host, read_workflow(name), muted_too=True), **changes)


def run(host, name, **changes):
    """The workflow's graph, its outputs by node id, and all the text that it showed."""
    outputs = host.run(graph := prepared(host, name, **changes))
    texts = [text for output in outputs.values() for text in output.get("text", [])]
    verdicts = [page["verdict"] for panel in panels(outputs).values() for page in panel["pages"]]
    return graph, outputs, "\n".join(texts + verdicts)


def saved_pixels(host, graph, outputs):
    files = [outputs[node.id]["images"][0] for node in graph.of_type("SaveImage")]
    return [Image.open(host.base / "output" / file["subfolder"] / file["filename"]).tobytes() for file in files]


def test_the_sample_has_a_clone_and_is_not_among_the_users_inputs(host):
    _, _, text = run(host, "Find repeated faces")
    assert "Faces 1 and 3 are the same person" in text and "4 faces; asked for 4" in text
    assert [file for file in (host.base / "input").rglob("*") if file.name in ("disco", "clones.jpg")] == []


def test_who_is_who_finds_both_references_and_can_ask_a_critic(host):
    _, _, text = run(host, "Who is who")
    assert "Reference 1 is face 2" in text and "Reference 2 is face 3" in text and "Identity consistency" in text


def test_the_lora_template_repeats_its_seed_and_scores_the_batch(host):
    name, small = "Score a LoRA (FLUX.1)", {"EmptySD3LatentImage": {"batch_size": 1}}
    graph, outputs, text = run(host, name, **small)
    assert "asked for 5, from 'five friends'" in text and "quality" in text and "Count accuracy" in text
    without = run(host, name, **small, DisCoLoraLoader={"strength": 0})
    assert saved_pixels(host, graph, outputs) != saved_pixels(host, *without[:2])
    (sampler,) = (node for node in all_nodes(read_workflow(name)) if node["type"] == "KSampler")
    assert sampler["widgets_values"][1] == "fixed"


def test_the_bank_template_saves_the_same_people_once(host):
    def saves(people):
        changes = {"DisCoIdentityBank": {"name": "workflow"}, "EmptySD3LatentImage": {"batch_size": 1}}
        graph = prepared(host, "Never reuse a face (Z-Image Turbo)", **changes)
        outputs = host.run(drawing(host, graph, group_picture(people, 96, 256)))
        return graph.of_type("SaveImage")[0].id in outputs

    assert [saves([0, 1, 2]), saves([3, 4, 0]), saves([3, 4]), saves([3, 4, 5])] == [True, False, False, True]


def test_every_node_is_in_a_template(host):
    used = {node["type"] for name in NAMES for node in all_nodes(read_workflow(name))}
    assert {kind for kind in host.json("/object_info") if kind.startswith("DisCo")} <= used


def test_the_templates_are_sorted_and_no_other_answer_is_touched(host):
    for route in ("/workflow_templates", "/api/workflow_templates"):
        names = host.json(route)[PACK_NAME]
        assert names[0] == "Distinct people (Z-Image Turbo)" and names[4:] == sorted(names[4:]) and len(names) == 9
    assert host.json("/userdata/workflow_templates", {}) == "workflow_templates"


def test_the_manual_lists_every_workflow():
    manual = (ROOT / "docs" / "comfyui.md").read_text(encoding="utf-8")
    assert [name for name in NAMES if "| " + re.sub(r" \(.*", "", name) + " |" not in manual] == []


@pytest.mark.parametrize("name", NAMES)
def test_a_workflow_is_a_template_with_a_thumbnail(host, name):
    assert name in host.json("/workflow_templates")[PACK_NAME]
    thumbnail = host.fetch(f"/api/workflow_templates/{PACK_NAME}/{quote(name)}.jpg")
    assert Image.open(io.BytesIO(thumbnail)).format == "JPEG"


@pytest.mark.parametrize("name", NAMES)
def test_a_workflow_links_its_models(name):
    workflow = read_workflow(name)
    notes = " ".join(node["widgets_values"][0] for node in workflow["nodes"] if node["type"] in NOTES)
    assert "non-commercial" in notes
    for node in (node for node in all_nodes(workflow) if node["type"].endswith("Loader")):
        for file in (value for value in node.get("widgets_values") or [] if str(value).endswith(".safetensors")):
            (url,) = (model["url"] for model in node["properties"]["models"] if model["name"] == file)
            assert url in notes


@pytest.mark.parametrize("name", NAMES)
def test_a_workflow_holds_only_values_that_its_menus_offer(host, name):
    """Stand-ins replace the loaders, so running a workflow would not show a wrong setting in one."""
    install_placeholders(host)
    for node in api_graph(host, read_workflow(name)).values():
        inputs = host.schema(node["class_type"])["input"]
        for key, (kind, *more) in (inputs["required"] | inputs.get("optional", {})).items():
            menu = more[0]["options"] if kind == "COMBO" else kind
            is_typed = isinstance(menu, list) and node["class_type"] != "LoadImage"  # whose menu omits the samples
            assert not is_typed or node["inputs"][key] in menu, (node, key)
