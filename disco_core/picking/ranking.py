"""Which faces of an image are surplus, whether the image passes, and which of several images is best."""

from collections.abc import Sequence

import numpy as np

from ..faces import Faces
from ..similarity import max_similarity


def surplus(faces: Faces, threshold: float) -> np.ndarray:
    """The indices of the faces that must change so that no two look alike. The largest, clearest ones stay.

    A face too small to judge is left out: it is neither surplus, nor makes another face so.
    """
    alike = faces.embeddings @ faces.embeddings.T >= threshold
    merit = (faces.boxes[:, 2] - faces.boxes[:, 0]) * faces.confidence
    judged, kept = ~faces.too_small, np.zeros(len(faces), bool)
    for index in np.argsort(-merit, kind="stable"):
        kept[index] = judged[index] and not alike[index, kept].any()
    return np.flatnonzero(judged & ~kept)


def flaws(faces: Faces, threshold: float) -> int:
    """How many faces are not shown to be someone of their own."""
    return len(surplus(faces, threshold)) + int(faces.too_small.sum())


def all_different(faces: Faces, threshold: float) -> bool:
    """An image without a face is not: nothing in it was judged."""
    return len(faces) > 0 and not flaws(faces, threshold)


def passes(faces: Faces, people: int, threshold: float) -> bool:
    return len(faces) == people and all_different(faces, threshold)


def ranking(
    pictures: Sequence[Faces], people: Sequence[int], threshold: float, quality: Sequence[float] | None = None
) -> list[int]:
    """The images' indices, best first: by count, flaws, quality among those that pass, and the closest pair."""

    def demerits(at: int) -> tuple[float, ...]:
        faces = pictures[at]
        looks = quality[at] if quality is not None and passes(faces, people[at], threshold) else 0
        return not faces, abs(len(faces) - people[at]), flaws(faces, threshold), -looks, max_similarity(faces) or 0

    return sorted(range(len(pictures)), key=demerits)
