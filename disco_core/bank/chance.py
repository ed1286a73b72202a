"""How often a bank flags a stranger by chance, and how often it misses a clone, taking similarities as normal."""

from ..faces.thresholds import ARCFACE, Thresholds

ACCEPTED_RATE = 0.05
MOST_RISE = 0.06  # any higher, and generated clones would get through


def chance_rate(threshold: float, size: int, embedder: Thresholds = ARCFACE) -> float:
    """The share of strangers that reach the threshold with at least one of `size` faces."""
    return 1 - embedder.strangers.cdf(threshold) ** size


def automatic_threshold(size: int, embedder: Thresholds = ARCFACE) -> float:
    """The look-alike threshold, raised a little where chance matches would pass the accepted rate."""
    rare = embedder.strangers.inv_cdf((1 - ACCEPTED_RATE) ** (1 / max(size, 1)))
    return min(max(embedder.lookalike, rare), embedder.lookalike + MOST_RISE)


def describe_rates(threshold: float, size: int, embedder: Thresholds) -> str:
    flagged, missed = chance_rate(threshold, size, embedder), embedder.clones.cdf(threshold)
    return (
        f"At threshold {threshold:.2f}, an estimated {flagged:.1%} of strangers match by chance, "
        f"and {missed:.1%} of plain clones are missed."
    )
