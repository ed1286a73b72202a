"""Running the shipped workflows through the HTTP API, with stand-ins for the files that they download."""

import json
import tempfile
from functools import cache
from pathlib import Path

from PIL import Image

from .assets import FACE_PACK, ROOT
from .comfy import Graph
from .comfy_faces import as_image, install_default_pack
from .comfy_flux import install_flux, install_lora, peft_adapter, tiny_flux
from .critic import tiny_critic
from .faces import group_picture
from .photo import STEPS, photo_models
from .quality import build_hpsv2

WORKFLOWS = sorted((ROOT / "workflows").glob("*.json"))
NOTES = ("Note", "MarkdownNote")  # the frontend's own, which the server never sees
MUTED = 2

STAND_IN_NODES = {"DualCLIPLoader": "StandInClip", "CLIPLoader": "StandInClip", "VAELoader": "StandInVae"}
LATENTS = ("EmptyLatentImage", "EmptySD3LatentImage", "EmptyFlux2LatentImage")
# The nodes that the miniature replaces, and what each of their outputs is.
LOADED = {
    "CheckpointLoaderSimple": ["model", "clip", "vae"],
    "VAELoader": ["vae"],
    **{kind: ["clip"] for kind in ("CLIPLoader", "DualCLIPLoader")},
    **{kind: ["model"] for kind in ("UNETLoader", "ModelSamplingAuraFlow", "DisCoLoraLoader")},
}


def read_workflow(name):
    return json.loads((ROOT / "workflows" / f"{name}.json").read_text(encoding="utf-8"))


def all_nodes(workflow):
    """Those of its subgraphs too."""
    return [node for graph in (workflow, *_subgraphs(workflow).values()) for node in graph["nodes"]]


def api_graph(host, workflow, muted_too=False):
    """A saved workflow as the frontend would send it, which a browser test confirms. Subgraphs are one level deep."""
    subgraphs, nodes, graph = _subgraphs(workflow), {node["id"]: node for node in workflow["nodes"]}, Graph()

    def source(origin, slot):
        if inner := subgraphs.get(nodes[origin]["type"]):
            (link,) = (link for link in inner["links"] if link["id"] in inner["outputs"][slot]["linkIds"])
            return [f"{origin}:{link['origin_id']}", link["origin_slot"]]
        return [str(origin), slot]

    def inputs(node, widgets, sources):
        values = dict(zip(widgets, node.get("widgets_values") or [], strict=False))
        values.pop(None, None)
        return values | {each["name"]: sources[each["link"]] for each in node["inputs"] if each["link"] is not None}

    def add(id, node, sources):
        widgets = _widgets(host.schema(node["type"]))
        graph[id] = {"class_type": node["type"], "inputs": inputs(node, widgets, sources)}

    sources = {link[0]: source(link[1], link[2]) for link in workflow["links"]}
    for id, node in nodes.items():
        if inner := subgraphs.get(node["type"]):
            given = inputs(node, [each["name"] for each in node["inputs"] if "widget" in each], sources)
            within = {link["id"]: [f"{id}:{link['origin_id']}", link["origin_slot"]] for link in inner["links"]}
            within |= {link: given[each["name"]] for each in inner["inputs"] for link in each["linkIds"]}
            for each in inner["nodes"]:
                add(f"{id}:{each['id']}", each, within)
        elif node["type"] not in NOTES and (muted_too or node["mode"] != MUTED):
            add(str(id), node, sources)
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


def on_the_miniature(host, graph):
    """The graph with the photoreal miniature for its model, at that one's size and steps. Prompt it with "3 people"."""
    install_default_pack(host)
    swapped = Graph(graph)
    models = photo_models(host, swapped)
    settings = {"width": 192, "height": 80, "steps": STEPS, "sampler_name": "euler"}

    def value(name, given):
        if isinstance(given, list) and (outputs := LOADED.get(graph[given[0]]["class_type"])):
            return models[outputs[given[1]]]
        return settings.get(name, given)

    for id, node in graph.items():
        kind, inputs = node["class_type"], {name: value(name, given) for name, given in node["inputs"].items()}
        swapped[id] = {"class_type": "EmptyFlux2LatentImage" if kind in LATENTS else kind, "inputs": inputs}
        if kind in LOADED:
            del swapped[id]
    return Graph({id: host.complete(node, swapped) for id, node in swapped.items()})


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
        node for each in [*(read_workflow(file.stem) for file in WORKFLOWS), *others] for node in all_nodes(each)
    ):
        for model in node["properties"].get("models", []):
            (folder := host.base / "models" / model["directory"]).mkdir(exist_ok=True)
            (folder / model["name"]).touch()


@cache
def stand_in_inputs(host):
    install_default_pack(host)
    install_picture(host, "example.png", group_picture([0, 1, 0, 2], 256, 640))  # which released workflows load
    transformer = tiny_flux()
    flux = install_flux(host, transformer.state_dict())
    with tempfile.TemporaryDirectory() as folder:
        peft_adapter(transformer, folder)
        lora = install_lora(host, Path(folder))
    build_hpsv2(host.base / "models" / "hps" / "hpsv2.1")
    return {
        "UNETLoader": {"unet_name": flux},
        "DisCoLoraLoader": {"lora_name": lora},
        "DisCoCriticLoader": {"critic_name": tiny_critic(host.base / "models" / "disco_critics" / "my-critic").name},
        "DisCoFaceModelLoader": {"pack": FACE_PACK.name},
        **{kind: {"width": 256, "height": 96} for kind in LATENTS},
        "Flux2Scheduler": {"steps": 2},
        "KSampler": {"steps": 2},
        "DisCoDistinctPeople": {"max_effort": 1.0},
        "DisCoSampleUntilDistinct": {"steps": 2, "max_tries": 2},
        "DisCoRepairDuplicates": {"steps": 2, "max_tries": 1, "redraw_size": 64},
    }


def _subgraphs(workflow):
    return {each["id"]: each for each in workflow.get("definitions", {}).get("subgraphs", [])}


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
