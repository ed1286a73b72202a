"""Metrics with 95% confidence intervals, and paired differences, from the rows of images.jsonl.

An interval is for the metric's average over fresh sets of as many prompts and seeds.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from disco_core.aspects import DISTINCT
from disco_core.faces import Faces
from disco_core.metrics import COUNT, GIS, METRIC_TITLES, PASSES, UNIQUE, image_row, metric_value
from disco_core.similarity import matching_pairs, pooled

from .intervals import Estimate, around, bonett_price, clopper_pearson, student
from .spread import Linkage, identities_added

Row = dict[str, Any]

# Two events more than were seen, as in Bonett and Price's interval, so that a set without any still has a margin.
_SPARE_EVENTS = 2
_SHARES = PASSES | {DISTINCT: lambda row: bool(row["quality"][DISTINCT])}


def estimate(name: str, rows: Sequence[Row]) -> Estimate | None:
    """One of the three metrics, or the mean of a score. None if no image has what it needs."""
    if not (rows := [row for row in rows if _counts_toward(name, row)]):
        return None
    if name in _SHARES:
        return clopper_pearson(sum(map(_SHARES[name], rows)), len(rows))
    if name == GIS:
        value, low, high = _jackknife(*_gis(rows), rows)
        return Estimate(value, low and max(low, 0.0), high)
    return student(_scores(name, rows))


def difference(name: str, baseline: Sequence[Row], rows: Sequence[Row]) -> Estimate | None:
    """By how much `rows` exceed the baseline's. Rows in the same place were asked the same."""
    pairs = [pair for pair in zip(baseline, rows, strict=True) if all(_counts_toward(name, row) for row in pair)]
    if not pairs:
        return None
    old, new = zip(*pairs, strict=True)
    if name in _SHARES:
        return bonett_price(np.array([_SHARES[name](after) - _SHARES[name](before) for before, after in pairs]))
    if name == GIS:
        (before, before_without), (after, after_without) = _gis(old), _gis(new)
        return _jackknife(after - before, after_without - before_without, new)
    return student(_scores(name, new) - _scores(name, old))


def _counts_toward(name: str, row: Row) -> bool:
    return name == UNIQUE or (bool(row["people"]) if name in (COUNT, GIS) else name in row["quality"])


def _scores(name: str, rows: Sequence[Row]) -> np.ndarray:
    return np.array([row["quality"][name] for row in rows])


def _gis(rows: Sequence[Row]) -> tuple[float, np.ndarray]:
    """Global identity spread, and what it would be without each image in turn.

    Leaving out is the only safe resampling: an image drawn twice would be its own duplicate.
    """
    asked, added = np.array([(row["people"], row["identities_added"] or 0) for row in rows]).T
    gis = metric_value(GIS, rows)
    return gis, (gis * asked.sum() - 100 * added) / (asked.sum() - asked).clip(min=1)


def _jackknife(value: float, without_each: np.ndarray, rows: Sequence[Row]) -> Estimate:
    """By the Efron-Stein inequality this variance is on average never too small, smooth statistic or not."""
    one_identity = 100 / sum(row["people"] for row in rows)
    return around(value, (len(rows) - 1) * without_each.var() + _SPARE_EVENTS * one_identity**2, len(rows))


def face_estimates(images: Sequence[Faces], people: Sequence[int]) -> dict[str, Estimate]:
    """Return the three metrics of a set that is in memory, as `score` would give them."""
    (embeddings, owners), threshold = pooled(images), images[0].thresholds.duplicate
    linkage = Linkage(np.zeros(len(owners), int))
    for first, second, _ in matching_pairs(embeddings, threshold):
        linkage.add(first, second)
    labels, added = linkage.labels(), identities_added(linkage.links(), owners, len(images))
    rows = [
        image_row(faces, asked, threshold)
        | {"identities": labels[owners == at].tolist(), "identities_added": added[at]}
        for at, (faces, asked) in enumerate(zip(images, people, strict=True))
    ]
    return {name: found for name in METRIC_TITLES if (found := estimate(name, rows))}
