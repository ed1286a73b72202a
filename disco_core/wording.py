"""Numbers and lists in words."""

import math
from collections.abc import Iterable


def counted(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def listed(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def numbered(indices: Iterable[int]) -> str:
    """Name faces as the previews number them: "face 2", or "faces 1 and 3"."""
    numbers = [index + 1 for index in indices]
    return f"face{'s' * (len(numbers) > 1)} {listed(numbers)}"


def figure(similarity: float) -> str:
    """Round down, so that no pair seems to reach a threshold which it does not."""
    return f"{math.floor(similarity * 100 + 1e-4) / 100:.2f}"
