"""Cuts the faces out of an image for the critic. It needs a face pack's detector, and never its recogniser."""

import math
from pathlib import Path

import numpy as np
from torch import Tensor

from ..faces.alignment import crops, template_placements
from ..faces.detectors import cut_at_heads, detector_kind
from ..faces.onnx.graph import read_graph
from ..faces.onnx.torch_network import TorchNetwork
from ..faces.packs import CROP_SIZE
from ..faces.pipeline import Pipeline
from ..faces.search import thorough_search
from ..images import to_rgb8

MOST_ZOOM = 8  # times CROP_SIZE, which bounds the memory for a very large face


class FaceDetector:
    """It is small, and stays on the CPU, so that every device is shown the same crops."""

    def __init__(self, file: Path) -> None:
        graph = cut_at_heads(read_graph(file))
        network = TorchNetwork(graph)
        self._engine = Pipeline(network, network, detector_kind(len(graph.outputs)), False)  # never asked to embed

    def __call__(self, image: Tensor, most: int) -> list[Tensor]:
        """Return aligned crops of the largest faces, largest first, each at about its own resolution."""
        image = to_rgb8(image).cpu()
        (found,) = thorough_search(self._engine, [image])
        largest = found[np.argsort(-found.sides.prod(axis=1), kind="stable")[:most]]
        faces = []
        for turn, shift in template_placements(largest.landmarks):
            zoom = min(math.ceil(abs(turn)), MOST_ZOOM)
            faces.append(crops(image, np.array([[turn / zoom, shift]]), zoom * CROP_SIZE)[0])
        return faces
