"""The paper's three metrics over a set of pictures, in percent. The threshold is by default the embedder's own."""

from collections.abc import Sequence

import numpy as np

from .errors import DiscoError
from .faces import Faces
from .rewards import count_reward
from .similarity import has_match, identities, pooled

METRIC_TITLES = {
    "count_accuracy": "Count accuracy",
    "unique_face_accuracy": "Unique face accuracy",
    "global_identity_spread": "Global identity spread",
}


def count_accuracy(pictures: Sequence[Faces], people: Sequence[int]) -> float:
    """The share of pictures with exactly as many faces as were asked for."""
    return 100 * sum(count_reward(faces, asked) for faces, asked in zip(pictures, people, strict=True)) / len(pictures)


def unique_face_accuracy(pictures: Sequence[Faces], threshold: float | None = None) -> float:
    """The share of pictures in which no face appears twice. A faceless picture passes, so read it beside count."""
    return (
        100 * sum(not has_match(faces, threshold or faces.thresholds.duplicate) for faces in pictures) / len(pictures)
    )


def global_identity_spread(pictures: Sequence[Faces], people: Sequence[int], threshold: float | None = None) -> float:
    """Different people in the whole set, over people asked for. It falls as the set grows; extra faces inflate it."""
    embeddings, _ = pooled(pictures)
    return 100 * len(np.unique(identities(embeddings, threshold or pictures[0].thresholds.duplicate))) / sum(people)


def set_metrics(pictures: Sequence[Faces], people: Sequence[int], threshold: float | None = None) -> dict[str, float]:
    if not pictures or sum(people) < 1:
        raise DiscoError("The metrics need at least one picture, and at least one person asked for.")
    return {
        "count_accuracy": count_accuracy(pictures, people),
        "unique_face_accuracy": unique_face_accuracy(pictures, threshold),
        "global_identity_spread": global_identity_spread(pictures, people, threshold),
    }
