"""How often a stranger matches someone in a bank by chance, taking strangers' similarities as normal."""

from ..faces.thresholds import ARCFACE, Thresholds

ACCEPTED_RATE = 0.01


def chance_rate(threshold: float, size: int, embedder: Thresholds = ARCFACE) -> float:
    """The share of strangers that reach the threshold with at least one of `size` faces."""
    return 1 - embedder.strangers.cdf(threshold) ** size


def automatic_threshold(size: int, embedder: Thresholds = ARCFACE) -> float:
    """The look-alike threshold, raised as far as keeps chance matches at the accepted rate."""
    return max(embedder.lookalike, embedder.strangers.inv_cdf((1 - ACCEPTED_RATE) ** (1 / max(size, 1))))
