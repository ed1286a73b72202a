"""From what similarity two faces count as alike. Each embedder has a scale of its own."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np


class Thresholds(NamedTuple):
    lookalike: float  # what the verdict fails
    duplicate: float  # the same person, which is what the metrics count
    strangers: NormalDist  # the similarity of two different people, widened to fit its measured upper tail
    clones: NormalDist  # that of the closest pair in 12 generated images that have clones

    @property
    def certain(self) -> float:
        """Not even small or covered faces reach this, unless they are copies."""
        return (1 + self.duplicate) / 2

    def overridden(self, lookalike: float | None = None, duplicate: float | None = None) -> "Thresholds":
        """Return these thresholds with the user's own, where they gave one. None and 0 give none."""
        return self._replace(lookalike=lookalike or self.lookalike, duplicate=duplicate or self.duplicate)


# On the Face Research Lab London Set, about 1 pair of strangers in 3,000 reaches the look-alike threshold.
# ArcFace's are measured on w600k_mbf, but for the 0.5, which is the DisCo paper's.
ARCFACE = Thresholds(0.34, 0.5, NormalDist(0.025, 0.093), NormalDist(0.56, 0.058))
SFACE = Thresholds(0.45, 0.57, NormalDist(0.135, 0.09), NormalDist(0.62, 0.074))

_SFACE_WEIGHTS = "307ebff2"  # how `sampled_id` ends for the file of the pack opencv, whatever it is named


def thresholds_of(embedder: str) -> Thresholds:
    """Return the thresholds for an embedder's id. Any but SFace is taken for an ArcFace."""
    return SFACE if embedder.endswith(_SFACE_WEIGHTS) or "_sface_" in embedder.lower() else ARCFACE


def size_allowance(wider: np.ndarray) -> np.ndarray:
    """Return what keeps the false-match rate for a pair whose wider face has this width. Small strangers look alike."""
    return 0.07 * ((32 - wider) / 16).clip(0, 1) ** 2
