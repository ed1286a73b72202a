"""The DisCo paper's three metrics over a set of images, in percent (Borse et al., arXiv:2510.01399).

They are computed from a row for each image, which is also what `score` stores.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .errors import DiscoError
from .faces import Faces
from .similarity import has_match, identities, pooled

COUNT, UNIQUE, GIS = "count_accuracy", "unique_face_accuracy", "global_identity_spread"
METRIC_TITLES = {COUNT: "Count accuracy", UNIQUE: "Unique face accuracy", GIS: "Global identity spread"}

ImageRow = Mapping[str, Any]  # `people`, `count_correct`, `duplicate` and `identities`, which are None if unmeasured

# Count and unique face accuracy are the shares of images that pass. One without a face is unique.
PASSES: dict[str, Callable[[ImageRow], bool]] = {
    COUNT: lambda row: bool(row["count_correct"]),
    UNIQUE: lambda row: row["duplicate"] is False,
}


def image_row(faces: Faces, people: int | None, threshold: float) -> dict[str, Any]:
    """Return what the metrics need to know of one image, apart from who is who in the whole set."""
    count_correct = None if people is None else len(faces) == people
    return {"people": people, "count_correct": count_correct, "duplicate": has_match(faces, threshold)}


def metric_value(name: str, rows: Sequence[ImageRow]) -> float:
    """GIS is different people over people asked for. It falls as the set grows, and extra faces inflate it."""
    if name in PASSES:
        return 100 * sum(map(PASSES[name], rows)) / len(rows)
    found = {identity for row in rows for identity in row["identities"] or ()}
    return 100 * len(found) / sum(row["people"] for row in rows)


def set_metrics(images: Sequence[Faces], people: Sequence[int], threshold: float | None = None) -> dict[str, float]:
    """Return the three metrics. The threshold for one person is by default the embedder's own."""
    if not images or sum(people) < 1:
        raise DiscoError("The metrics need at least one picture, and at least one person asked for.")
    threshold = threshold or images[0].thresholds.duplicate
    labels = np.split(identities(pooled(images)[0], threshold), np.cumsum([len(faces) for faces in images])[:-1])
    rows = [
        image_row(faces, asked, threshold) | {"identities": own.tolist()}
        for faces, asked, own in zip(images, people, labels, strict=True)
    ]
    return {name: metric_value(name, rows) for name in METRIC_TITLES}
