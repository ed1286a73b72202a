"""From what similarity two faces count as alike. Each embedder has a scale of its own."""

from statistics import NormalDist
from typing import NamedTuple


class Thresholds(NamedTuple):
    lookalike: float  # what picking and repair avoid
    duplicate: float  # the same person, which is what the metrics count
    strangers: NormalDist  # the similarity of two different people

    def overridden(self, lookalike: float | None = None, duplicate: float | None = None) -> "Thresholds":
        """Return these thresholds with the user's own, where they gave one. None and 0 give none."""
        return self._replace(lookalike=lookalike or self.lookalike, duplicate=duplicate or self.duplicate)


# The DisCo paper's 0.5. Plain clones score from 0.48, and the spread is that of the most alike strangers measured.
ARCFACE = Thresholds(0.4, 0.5, NormalDist(0.085, 0.093))
# On the Face Research Lab London Set, about 1 pair of strangers in 3,000 reaches 0.45, and none reaches 0.57.
SFACE = Thresholds(0.45, 0.57, NormalDist(0.135, 0.09))

_SFACE_WEIGHTS = "307ebff2"  # how `sampled_id` ends for the file of the pack opencv, whatever it is named


def thresholds_of(embedder: str) -> Thresholds:
    """Return the thresholds for an embedder's id. Any but SFace is taken for an ArcFace."""
    return SFACE if embedder.endswith(_SFACE_WEIGHTS) or "_sface_" in embedder.lower() else ARCFACE
