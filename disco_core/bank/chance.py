"""How often a bank flags a stranger by chance, and how often it misses a clone, taking similarities as normal."""

import math

from ..faces.thresholds import ARCFACE, Thresholds

LARGE_BANK = 4000
RISE_PER_TENFOLD = 0.03
MOST_RISE = 0.06  # any higher, and generated clones would get through


def chance_rate(threshold: float, size: int, embedder: Thresholds = ARCFACE) -> float:
    """The share of strangers that reach the threshold with at least one of `size` faces."""
    return 1 - embedder.strangers.cdf(threshold) ** size


def automatic_threshold(size: int, embedder: Thresholds = ARCFACE) -> float:
    """The look-alike threshold, raised a little for a large bank, where nearly everyone would match by chance."""
    return embedder.lookalike + min(RISE_PER_TENFOLD * math.log10(max(size / LARGE_BANK, 1)), MOST_RISE)


def describe_rates(threshold: float, size: int, embedder: Thresholds) -> str:
    flagged, missed = chance_rate(threshold, size, embedder), embedder.clones.cdf(threshold)
    return (
        f"At threshold {threshold:.2f}, an estimated {flagged:.1%} of strangers match by chance, "
        f"and {missed:.1%} of plain clones are missed."
    )
