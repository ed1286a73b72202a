"""The start of every graph that measures faces."""

import shutil
from functools import cache

import torch

from disco_core.faces.packs import DEFAULT_PACK

from .assets import FACE_PACK


def as_image(*pictures):
    """uint8 pictures of one size, as a ComfyUI IMAGE batch."""
    return torch.stack(pictures) / 255


@cache
def install_default_pack(host):
    """The test pack under the default's name, so that a node with no face model wired downloads nothing."""
    shutil.copytree(FACE_PACK, host.base / "models" / "insightface" / "models" / DEFAULT_PACK)


def detecting(host, graph, *batches, engine="auto", pack=FACE_PACK.name, **settings):
    """Add a face model and Detect Faces, fed a Comfy list of these IMAGE batches, and give the Detect node."""
    model = graph.add("DisCoFaceModelLoader", pack=pack, engine=engine)
    return graph.add("DisCoDetectFaces", face_model=model.out(), image=host.send(graph, *batches), **settings)


def outputs_of(host, graph, node, skip=()):
    """Run the graph, and give the Comfy list on each of the node's outputs, by name."""
    names = host.schema(graph[node.id]["class_type"])["output_name"]
    return host.values(graph, **{name: node.out(name) for name in names if name not in skip})
