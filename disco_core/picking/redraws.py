"""Whether a redrawn face made its image better. Repair and the sampler's redraws both ask here."""

from dataclasses import replace

import numpy as np

from ..faces import Faces
from ..faces.detections import overlaps
from ..verdict import Verdict

IN_PLACE = 0.5  # the overlap with its former box below which a face no longer fits its body
UNCHANGED = 0.9  # the similarity to its former self that a neighbour must keep
WHOLE = 0.2  # the damage that a redraw must stay under. Among many, some would pass the verdict's limit by luck
LEAST_GAIN = 0.02  # less than this is not worth replacing the original pixels for


def closest(verdict: Verdict, index: int) -> float:
    """Return a face's similarity to the closest other one."""
    return float(verdict.similarities[index].max())


def successors(before: Faces, after: Faces) -> np.ndarray:
    """Return, for each old face, the index of the new one in its place, or -1."""
    if not after:
        return np.full(len(before), -1)
    overlap = overlaps(before.boxes, after.boxes)
    return np.where(overlap.max(axis=1) >= IN_PLACE, overlap.argmax(axis=1), -1)


def in_order_of(before: Faces, after: Faces) -> Faces | None:
    """Return the new faces in the order of the old ones, or None unless there is exactly one in each old place.

    Faces are numbered left to right, so of two above each other, a shift of one pixel can swap the numbers.
    """
    order = successors(before, after)
    return after[order] if sorted(order) == list(range(len(after))) else None


def with_face(faces: Faces, index: int, new: Faces) -> Faces:
    """Return these faces with the one of `new` in the place of that one."""
    arrays = {name: getattr(faces, name).copy() for name in ("boxes", "embeddings", "condition")}
    for name, array in arrays.items():
        array[index] = getattr(new, name)[0]
    return replace(faces, **arrays)


def is_whole(faces: Faces, index: int) -> bool:
    """Sunglasses or a drawn look would hide a face from the recogniser as well as damage does."""
    return bool(faces.condition[index].sum() < WHOLE and not faces.too_small[index])


def fault_of(before: Verdict, after: Verdict, index: int) -> str | None:
    """Say why the redraw of this face must be thrown away, if it must. Both have their faces in one order."""
    if after.faces.too_small[index] or after.doubtful[index].any() or not after.is_readable:
        return "could not be judged"
    if not is_whole(after.faces, index):
        return "was damaged"
    others = ~before.faces.too_small & (np.arange(len(before.faces)) != index)
    is_changed = (before.faces.embeddings * after.faces.embeddings).sum(axis=1) < UNCHANGED
    if (others & is_changed & ~before.faces.damaged).any():
        return "changed a neighbour"
    if before.faces.damaged[index]:
        return None  # even a look-alike is better
    if (after.alike[index] & ~before.alike[index]).any():
        return "looked like someone else in the picture"
    if after.alike[index].any() and closest(after, index) >= closest(before, index) - LEAST_GAIN:
        return "was no less alike"
    return None
