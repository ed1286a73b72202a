"""Running the shipped workflows through the HTTP API, with stand-ins for the files that they download."""

import json
import tempfile
from functools import cache
from pathlib import Path

from PIL import Image

from .assets import FACE_PACK, ROOT
from .comfy import Graph
from .comfy_faces import as_image
from .comfy_flux import install_flux, install_lora, peft_adapter, tiny_flux
from .critic import tiny_critic
from .faces import group_picture
from .quality import build_hpsv2

WORKFLOWS = sorted((ROOT / "workflows").glob("*.json"))
NOTES = ("Note", "MarkdownNote")  # the frontend's own, which the server never sees

STAND_IN_NODES = {"DualCLIPLoader": "StandInClip", "CLIPLoader": "StandInClip", "VAELoader": "StandInVae"}


def read_workflow(name):
    return json.loads((ROOT / "workflows" / f"{name}.json").read_text(encoding="utf-8"))


def api_graph(host, workflow):
    """A saved workflow as the frontend would send it, which a browser test confirms."""
    sources = {link[0]: [str(link[1]), link[2]] for link in workflow["links"]}
    graph = Graph()
    for node in (node for node in workflow["nodes"] if node["type"] not in NOTES):
        values = dict(zip(_widgets(host.schema(node["type"])), node.get("widgets_values") or [], strict=False))
        values.pop(None, None)
        wires = {socket["name"]: sources[socket["link"]] for socket in node["inputs"] if socket["link"] is not None}
        graph[str(node["id"])] = {"class_type": node["type"], "inputs": values | wires}
    return graph


def with_stand_ins(host, graph, **changes):
    """The graph on tiny models, small pictures and few steps. `KSampler={"steps": 1}` changes more."""
    swapped = Graph()
    for id, node in graph.items():
        kind = node["class_type"]
        if kind in STAND_IN_NODES:
            swapped[id] = {"class_type": STAND_IN_NODES[kind], "inputs": {}}
        else:
            swapped[id] = node | {
                "inputs": node["inputs"] | stand_in_inputs(host).get(kind, {}) | changes.get(kind, {})
            }
    return swapped


def drawing(host, graph, picture):
    """A graph on stand-ins whose VAE decodes everything to this uint8 picture, so that there are faces to judge."""
    graph = Graph(graph)
    for vae in graph.of_type("StandInVae"):
        inputs = {"vae": graph.add("StandInVae").out(), "image": host.send(graph, as_image(picture))}
        graph[vae.id] = {"class_type": "StandInFixedPictureVae", "inputs": inputs}
    return graph


def panels(outputs):
    """What each node of a run sent to its panel, by node id."""
    return {id: json.loads(shown["disco_panel"][0]) for id, shown in outputs.items() if "disco_panel" in shown}


def install_picture(host, name, picture):
    """Give the host a uint8 picture, and return its name for LoadImage."""
    Image.fromarray(picture.numpy()).save(host.base / "input" / name)
    return name


def install_placeholders(host, others=()):
    """An empty file for each model that a workflow names, or the frontend would ask a model hub about it."""
    for node in (
        node for each in [*(read_workflow(file.stem) for file in WORKFLOWS), *others] for node in each["nodes"]
    ):
        for model in node["properties"].get("models", []):
            (folder := host.base / "models" / model["directory"]).mkdir(exist_ok=True)
            (folder / model["name"]).touch()
    _install_critic(host)
    install_picture(host, "example.png", group_picture([0, 1, 0, 2]))


@cache
def _install_critic(host):
    return tiny_critic(host.base / "models" / "disco_critics" / "my-critic").name


@cache
def stand_in_inputs(host):
    transformer = tiny_flux()
    flux = install_flux(host, transformer.state_dict())
    with tempfile.TemporaryDirectory() as folder:
        peft_adapter(transformer, folder)
        lora = install_lora(host, Path(folder))
    build_hpsv2(host.base / "models" / "hps" / "hpsv2.1")
    return {
        "UNETLoader": {"unet_name": flux},
        "DisCoLoraLoader": {"lora_name": lora},
        "DisCoCriticLoader": {"critic_name": _install_critic(host)},
        "DisCoFaceModelLoader": {"pack": FACE_PACK.name},
        "LoadImage": {"image": install_picture(host, "one_clone.png", group_picture([0, 1, 0, 2], 256, 640))},
        "EmptySD3LatentImage": {"width": 256, "height": 96},
        "KSampler": {"steps": 2},
        "DisCoDistinctPeople": {"max_effort": 1.0},
        "DisCoSampleUntilDistinct": {"steps": 2, "max_tries": 2},
        "DisCoRepairDuplicates": {"steps": 2, "max_tries": 1, "redraw_size": 64},
    }


def _widgets(schema):
    """Input names in the order of `widgets_values`, with None for the frontend's "control after generate"."""
    for section in ("required", "optional"):
        for name in schema["input_order"].get(section, []):
            kind, options = (*schema["input"][section][name], {})[:2]
            is_plain = isinstance(kind, list) or kind in ("INT", "FLOAT", "STRING", "BOOLEAN", "COMBO")
            if is_plain and not options.get("forceInput"):
                yield name
                if options.get("control_after_generate"):
                    yield None
