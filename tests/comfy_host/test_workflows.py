import io
import re
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image
from support.assets import ROOT
from support.comfy import PACK_NAME
from support.comfy_workflows import (
    NOTES,
    WORKFLOWS,
    api_graph,
    drawing,
    install_picture,
    install_placeholders,
    panels,
    read_workflow,
    with_stand_ins,
)
from support.faces import group_picture

pytestmark = pytest.mark.comfy

NAMES = [file.stem for file in WORKFLOWS]


def prepared(host, name, **changes):
    return with_stand_ins(host, api_graph(host, read_workflow(name)), **changes)


def run(host, name, **changes):
    """The workflow's graph, its outputs by node id, and all the text that it showed."""
    outputs = host.run(graph := prepared(host, name, **changes))
    texts = [text for output in outputs.values() for text in output.get("text", [])]
    verdicts = [page["verdict"] for panel in panels(outputs).values() for page in panel["pages"]]
    return graph, outputs, "\n".join(texts + verdicts)


def saved_pixels(host, graph, outputs):
    files = [outputs[node.id]["images"][0] for node in graph.of_type("SaveImage")]
    return [Image.open(host.base / "output" / file["subfolder"] / file["filename"]).tobytes() for file in files]


def test_find_repeated_faces_names_the_clone(host):
    _, _, text = run(host, "Find repeated faces")
    assert "Faces 1 and 3 are the same person" in text
    assert "4 faces; asked for 4" in text


def test_check_who_is_who_finds_both_references(host):
    graph = prepared(host, "Check who is who")
    *portraits, _ = graph.of_type("LoadImage")
    for node, player in zip(portraits, (2, 1), strict=True):
        graph[node.id]["inputs"]["image"] = install_picture(
            host, f"player{player}.png", group_picture([player], 192, 200 * player)
        )
    text = "\n".join(text for output in host.run(graph).values() for text in output.get("text", []))
    assert "Reference 1 is face 4" in text and "Reference 2 is face 2" in text
    assert "Global identity spread: 75.0%" in text


def test_critique_a_scene_shows_three_aspects_of_both_pictures(host):
    _, _, text = run(host, "Critique a scene")
    shown = re.findall(r"^(Picture \d|[A-Z][a-z ]+(?= [-+]\d))", text, re.MULTILINE)
    aspects = ["Prompt following", "Identity consistency", "Visual quality"]
    assert shown == ["Picture 1", *aspects, "Picture 2", *aspects]


def test_the_flux_pictures_differ_by_the_lora_alone(host):
    graph, outputs, text = run(host, "FLUX with and without DisCo")
    without, with_lora = saved_pixels(host, graph, outputs)
    assert without != with_lora
    assert "Patched 36 modules" in text and text.count("5 too few; asked for 5, from 'five friends'") == 2
    graph, outputs, _ = run(host, "FLUX with and without DisCo", DisCoLoraLoader={"strength": 0})
    assert saved_pixels(host, graph, outputs) == [without, without]


def test_the_inpainting_workflow_changes_only_the_clone(host):
    picture = group_picture([0, 1, 0, 2], 128, 512)
    graph = prepared(
        host, "Mask and inpaint repeated faces (FLUX.1)", EmptySD3LatentImage={"width": 512, "height": 128}
    )
    graph = drawing(host, graph, picture)
    graph[graph.of_type("VAEDecode")[-1].id]["inputs"]["vae"] = graph.add("StandInVae").out()  # inpaints with noise
    (saved,) = saved_pixels(host, graph, host.run(graph))
    change = np.abs(np.frombuffer(saved, np.uint8).reshape(picture.shape) - picture.numpy().astype(int))
    changed = [bool(portrait[:, 32:96].max() > 1) for portrait in np.split(change, 4, axis=1)]  # each face
    assert changed in ([True, False, False, False], [False, False, True, False])


def test_the_bank_workflow_saves_the_same_people_once(host):
    def saves(people):
        graph = prepared(host, "Never reuse a face (FLUX.1)", DisCoIdentityBank={"name": "workflow"})
        outputs = host.run(drawing(host, graph, group_picture(people, 96, 256)))
        return graph.of_type("SaveImage")[0].id in outputs

    assert [saves([0, 1, 2]), saves([3, 4, 0]), saves([3, 4, 5])] == [True, False, True]


@pytest.mark.parametrize("model", ["FLUX.1", "Z-Image Turbo"])
def test_each_model_has_a_workflow_for_each_way_to_different_people(model):
    used = {node["type"] for name in NAMES if name.endswith(f"({model})") for node in read_workflow(name)["nodes"]}
    ways = (
        "DistinctPeople",
        "PickBest",
        "SampleUntilDistinct",
        "RepairDuplicates",
        "DuplicateDetector",
        "IdentityBank",
    )
    assert {f"DisCo{way}" for way in ways} <= used


def test_the_manual_lists_every_workflow():
    manual = (ROOT / "docs" / "comfyui.md").read_text(encoding="utf-8")
    assert [name for name in NAMES if "| " + re.sub(r" \(.*", "", name) + " |" not in manual] == []


@pytest.mark.parametrize("name", NAMES)
def test_a_workflow_is_a_template_with_a_thumbnail(host, name):
    assert name in host.json("/workflow_templates")[PACK_NAME]
    thumbnail = host.fetch(f"/api/workflow_templates/{PACK_NAME}/{quote(name)}.jpg")
    assert Image.open(io.BytesIO(thumbnail)).format == "JPEG"


@pytest.mark.parametrize("name", NAMES)
def test_a_workflow_is_grouped_and_links_its_models(name):
    workflow = read_workflow(name)
    notes = " ".join(node["widgets_values"][0] for node in workflow["nodes"] if node["type"] in NOTES)
    assert "non-commercial" in notes or name == "Critique a scene"  # which uses neither a face pack nor FLUX
    assert workflow["groups"] and all(group["title"] for group in workflow["groups"])
    for node in workflow["nodes"]:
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
            assert not isinstance(menu, list) or node["inputs"][key] in menu, (node, key)
