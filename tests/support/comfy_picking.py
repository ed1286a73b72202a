"""Graphs for the nodes that pick, retry and repair."""

import json
import uuid
from functools import cache

import torch

from .assets import FACE_PACK
from .comfy import Graph
from .comfy_flux import install_flux, tiny_flux
from .faces import group_picture


def row(*players):
    return group_picture(players, 192, 480)


def face_model(graph):
    return graph.add("DisCoFaceModelLoader", pack=FACE_PACK.name).out()


def painter(host, graph, *paintings):
    """The model and vae inputs of a sampler that paints these IMAGE batches, one per run."""
    made = graph.add("StandInPainter", paintings=host.send(graph, list(paintings)))
    return {"model": made.out(0), "vae": made.out(1)}


def family(host, graph, name):
    """The model and vae inputs of a real, random "flux", "fill", "z-image", "sd" or "wan"."""
    if name == "flux":
        model = graph.add("UNETLoader", unet_name=_flux(host), weight_dtype="default")
        return {"model": model.out(), "vae": graph.add("StandInVae").out()}
    if name in ("fill", "z-image"):
        return {"model": graph.add("StandInFamily", family=name).out(), "vae": graph.add("StandInVae").out()}
    made = graph.add("StandInFamily", family=name)
    return {"model": made.out(0), "vae": made.out(1)}


@cache
def _flux(host):
    return install_flux(host, tiny_flux().state_dict())


def results_of(host, graph, node, skip=("faces",)):
    """The Comfy list on each of the node's outputs, None where it was blocked, and the pages of its "panel"."""
    graph = Graph(graph)
    names = host.schema(graph[node.id]["class_type"])["output_name"]
    files = {name: host.base / "output" / uuid.uuid4().hex for name in names if name not in skip}
    for name, file in files.items():
        graph.add("StandInRecord", value=node.out(name), file=file.name)
    panels = host.run(graph).get(node.id, {}).get("disco_panel", [])
    values = {name: torch.load(file) if file.exists() else None for name, file in files.items()}
    return values | {"panel": [page for panel in panels for page in json.loads(panel)["pages"]]}


def pages_in(events):
    """The pages of the last panel that was sent while another node ran."""
    *_, last = (event["data"]["output"] for event in events if "disco_panel" in (event["data"].get("output") or {}))
    return json.loads(last["disco_panel"][0])["pages"]
