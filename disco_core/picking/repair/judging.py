"""Whether a redraw made the image better."""

from dataclasses import dataclass

import numpy as np

from ...faces import Faces
from ...faces.detections import overlaps

IN_PLACE = 0.5  # the overlap with its former box below which a face no longer fits its body
UNCHANGED = 0.9  # the similarity to its former self that a neighbour must keep
LEAST_GAIN = 0.02  # less than this is not worth replacing the original pixels for


@dataclass(frozen=True)
class Outcome:
    """What became of one surplus face."""

    index: int
    before: float  # its similarity to the closest other face
    after: float
    tries: int
    description: str | None  # of the redraw that was kept
    faults: list[str]  # of those thrown away


def closest(faces: Faces, index: int) -> float:
    return float((faces.embeddings[_others(faces, index)] @ faces.embeddings[index]).max(initial=-1))


def in_order_of(before: Faces, after: Faces) -> Faces | None:
    """The new faces in the order of the old ones, or None unless there is exactly one in each old place.

    Faces are numbered left to right, so of two above each other, a shift of one pixel can swap the numbers.
    """
    if len(after) != len(before):
        return None
    overlap = overlaps(before.boxes, after.boxes)
    order, in_place = overlap.argmax(axis=1), overlap.max(axis=1).min() >= IN_PLACE
    return after[order] if in_place and len(set(order)) == len(order) else None


def fault_of(before: Faces, after: Faces, index: int, threshold: float) -> str | None:
    """Why the redraw of this face must be thrown away, if it must."""
    if after.too_small[index]:
        return "became too small to judge"
    others = _others(before, index)
    if ((before.embeddings * after.embeddings).sum(axis=1)[others] < UNCHANGED).any():
        return "changed a neighbour"
    old, new = (faces.embeddings[others] @ faces.embeddings[index] for faces in (before, after))
    if ((new >= threshold) & (old < threshold)).any():
        return "looked like someone else in the picture"
    if closest(after, index) >= max(threshold, closest(before, index) - LEAST_GAIN):
        return "was no less alike"
    return None


def _others(faces: Faces, index: int) -> np.ndarray:
    """[n] bool: the other faces that are large enough to compare with."""
    return ~faces.too_small & (np.arange(len(faces)) != index)
