"""The two kinds of face detector, SCRFD and YuNet: what each takes, and what its outputs mean.

A detector's graph is cut at its heads, which are [batch, channels, rows, columns] maps at each of three strides.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..errors import DiscoError
from .onnx.graph import Graph, Shape
from .onnx.rewrites import prune

STRIDES = (8, 16, 32)


@dataclass(frozen=True)
class DetectorKind:
    name: str
    head_channels: tuple[int, ...]  # of each kind of head, in the file's order
    score_heads: int  # how many of these, from the first, are scores
    prepare: Callable[[Tensor], Tensor]  # from RGB canvases of 0 to 255, which it may overwrite
    decode: Callable[[Sequence[Tensor], float], Tensor]  # one stride's heads and a threshold, to `_hits`
    confident: float  # the score from which a face counts
    faint: float  # from which it is kept, for `foreground` to decide on
    promising: float  # from which a candidate is also looked at tilted
    doubtful: float  # from which it gets a second look at all

    def head_shapes(self, canvases: Sequence[int]) -> list[tuple[int, ...]]:
        batch, _, height, width = canvases
        return [(batch, size, height // stride, width // stride) for size in self.head_channels for stride in STRIDES]

    def find_hits(self, heads: Sequence[Tensor], threshold: float) -> Tensor:
        """Return a row for each anchor that reaches the threshold: its canvas, score, box and landmarks in pixels."""
        levels = [self.decode(heads[level :: len(STRIDES)], threshold) for level in range(len(STRIDES))]
        for hits, stride in zip(levels, STRIDES, strict=True):
            hits[:, 2:] *= stride
        return torch.cat(levels)


def _decode_scrfd(heads: Sequence[Tensor], threshold: float) -> Tensor:
    """A cell has two anchors, and a box is its distance to each of the four sides."""
    logits, sides, points = heads
    scores = logits.sigmoid()
    owner, anchor, row, column = (scores >= threshold).nonzero().unbind(1)
    sides, points = (maps.unflatten(1, (2, -1))[owner, anchor, :, row, column] for maps in (sides, points))
    return _hits(owner, row, column, scores[owner, anchor, row, column], -sides[:, :2], sides[:, 2:], points)


def _decode_yunet(heads: Sequence[Tensor], threshold: float) -> Tensor:
    """The score is the geometric mean of two, and a box is its centre and the logarithm of its size."""
    classes, objects, boxes, points = heads
    scores = (classes.sigmoid() * objects.sigmoid()).sqrt()[:, 0]
    owner, row, column = (scores >= threshold).nonzero().unbind(1)
    centres, log_sides = boxes[owner, :, row, column].chunk(2, dim=1)
    corners = centres - log_sides.exp() / 2, centres + log_sides.exp() / 2
    return _hits(owner, row, column, scores[owner, row, column], *corners, points[owner, :, row, column])


def _hits(owner: Tensor, row: Tensor, column: Tensor, scores: Tensor, *offsets: Tensor) -> Tensor:
    """Offsets are x and y by turns, in cells from the anchor's own."""
    places = torch.cat(offsets, dim=1) + torch.stack([column, row], dim=1).repeat(1, 7)
    return torch.column_stack([owner, scores, places])


SCRFD = DetectorKind("SCRFD", (2, 8, 20), 1, lambda rgb: rgb.sub_(127.5).div_(128), _decode_scrfd, 0.7, 0.5, 0.3, 0.2)
# YuNet scores everything higher: clear faces get 0.87 or more, and specks in a distant crowd up to 0.8.
YUNET = DetectorKind("YuNet", (1, 1, 4, 10), 2, lambda rgb: rgb.flip(1), _decode_yunet, 0.85, 0.75, 0.6, 0.45)


def detector_kind(outputs: int) -> DetectorKind:
    return next(kind for kind in (SCRFD, YUNET) if len(kind.head_channels) * len(STRIDES) == outputs)


def cut_at_heads(graph: Graph) -> Graph:
    """End the detector at its heads, with scores as logits.

    Exports differ only in how they flatten these maps, and the official ones do it in a way that mixes up a batch.
    """
    ((source, shape),), kind = graph.inputs.items(), detector_kind(len(graph.outputs))
    if any(shape[2:]) and kind is SCRFD:  # YuNet's file states a size too, but none of its layers depends on it
        raise DiscoError(f"{graph.name} takes only {shape[3]} × {shape[2]} pictures. Use an export of free size.")
    makers = {node.output: node for node in graph.nodes}
    heads: dict[str, Shape] = {}
    for index, name in enumerate(graph.outputs):
        head, skipped = index // len(STRIDES), set()
        while name in makers and makers[name].operator in ("Sigmoid", "Reshape", "Transpose"):
            skipped.add(makers[name].operator)
            name = makers[name].inputs[0]
        if skipped != {"Reshape", "Transpose"} | ({"Sigmoid"} if head < kind.score_heads else set()):
            raise DiscoError(f"{graph.name} is not laid out as a detector with landmarks of the {kind.name} kind.")
        heads[name] = (None, kind.head_channels[head], None, None)
    return prune(replace(graph, inputs={source: (None, 3, None, None)}, outputs=heads))
