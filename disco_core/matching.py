"""Which face of an image is which known person."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .errors import DiscoError
from .faces import Faces
from .similarity import pooled


class Match(NamedTuple):
    face: int | None  # None when the image has too few faces to go round
    similarity: float


def subject(faces: Faces, name: str) -> Faces:
    """The person whom a reference image is of: its largest face."""
    if not len(faces):
        raise DiscoError(f"No face was found in {name}.")
    return faces[[int(np.prod(faces.boxes[:, 2:] - faces.boxes[:, :2], axis=1).argmax())]]


def match_references(references: Sequence[Faces], faces: Faces, threshold: float | None = None) -> list[Match]:
    """Give each reference a face, none twice, so that the sum of the similarities is the highest possible.

    Pairs that reach the threshold are settled first. Else an absent person could take the face of one who is there.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and ComfyUI loads this module at start

    embeddings, owners = pooled([*references, faces])
    similarities = embeddings[owners < len(references)] @ faces.embeddings.T
    matches = [Match(None, 0.0)] * len(similarities)
    weights = np.where(similarities >= (threshold or faces.thresholds.lookalike), 1000, 1) * similarities
    for reference, face in zip(*linear_sum_assignment(weights, maximize=True), strict=True):
        matches[reference] = Match(int(face), float(similarities[reference, face]))
    return matches


def identity_similarity(matches: Sequence[Match]) -> float:
    """The mean over references, so that a person who was left out counts as 0."""
    return sum(match.similarity for match in matches) / len(matches)
