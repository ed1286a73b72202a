"""Which of several images is best."""

from collections.abc import Sequence

from ..verdict import Verdict


def demerits(verdict: Verdict, quality: float = 0) -> tuple[float, ...]:
    """Return what sorts images from best to worst: the count, flawed faces, doubts, quality, and the closest pair."""
    looks = quality if verdict.passed else 0
    closest = verdict.similarities.max(initial=0)
    flaws = abs(verdict.miscount), len(verdict.flawed), verdict.faces.damaged.sum(), not verdict.passed
    return not verdict.is_readable, *flaws, -looks, closest


def ranking(verdicts: Sequence[Verdict], quality: Sequence[float] | None = None) -> list[int]:
    """Return the images' indices, best first."""
    return sorted(range(len(verdicts)), key=lambda at: demerits(verdicts[at], quality[at] if quality else 0))
