"""What several commands share. Nothing here imports the rest of the trainer."""

from collections.abc import Sequence
from typing import TypeVar

SHOWN_SIDE = 1024  # the longest side of an image that is shown to a judge

Item = TypeVar("Item")


def batched(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]
