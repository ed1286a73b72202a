"""A large set of images of which no two conflict. The largest is NP-hard to find, so this is greedy, with swaps."""

from collections.abc import Iterable, Sequence

import numpy as np


class Conflicts:
    """A graph as a matrix of bits, so that memory is the same however many of its images conflict."""

    def __init__(self, size: int) -> None:
        self.size, self._bits = size, np.zeros((size, (size + 7) // 8), np.uint8)

    def add(self, first: np.ndarray, second: np.ndarray) -> None:
        rows, columns = (np.append(*each)[np.tile(first != second, 2)] for each in ((first, second), (second, first)))
        np.bitwise_or.at(self._bits, (rows, columns // 8), (128 >> columns % 8).astype(np.uint8))

    def __getitem__(self, image: int | np.integer) -> np.ndarray:
        """[size] bool: the images with which this one conflicts."""
        return np.unpackbits(self._bits[image], count=self.size).view(bool)

    def counts(self, images: Iterable[int]) -> np.ndarray:
        """[size]: with how many of these each image conflicts."""
        return sum((self[image] for image in images), np.zeros(self.size, np.int32))


def choose(conflicts: Conflicts, forced: Sequence[int] = (), earlier: Sequence[int] = ()) -> np.ndarray:
    """Return [size] bool: all of `forced`, then all of `earlier` that still fit, and then as many more as are found.

    It never keeps fewer than taking the rest in order would. Among equals, the first is preferred.
    """
    settled = np.zeros(conflicts.size, bool)
    settled[list(forced)] = True
    settled = _in_order(conflicts, settled, earlier)
    starts = _fewest_conflicts_first(conflicts, settled), _in_order(conflicts, settled, range(conflicts.size))
    return _with_swaps(conflicts, max(starts, key=np.count_nonzero), settled)


def _in_order(conflicts: Conflicts, start: np.ndarray, images: Iterable[int]) -> np.ndarray:
    kept, blocked = start.copy(), conflicts.counts(np.flatnonzero(start)) > 0
    for image in images:
        if not blocked[image]:
            kept[image] = True
            blocked |= conflicts[image]
    return kept


def _fewest_conflicts_first(conflicts: Conflicts, start: np.ndarray) -> np.ndarray:
    kept, free = start.copy(), ~start & (conflicts.counts(np.flatnonzero(start)) == 0)
    degrees = conflicts.counts(np.flatnonzero(free))
    while free.any():
        image = int(np.where(free, degrees, conflicts.size).argmin())
        lost = np.flatnonzero(conflicts[image] & free)
        kept[image], free[image], free[lost] = True, False, False
        degrees -= conflicts.counts(lost)
    return kept


def _with_swaps(conflicts: Conflicts, kept: np.ndarray, settled: np.ndarray) -> np.ndarray:
    """Give up an image wherever two others can then be kept (Andrade, Resende and Werneck, 2012)."""
    blockers, before = conflicts.counts(np.flatnonzero(kept)), -1
    while kept.sum() > before:
        before = int(kept.sum())
        for image in np.flatnonzero(kept & ~settled):
            freed = conflicts[image] & (blockers == 1)
            candidates = np.flatnonzero(freed)
            first = next((each for each in candidates if np.count_nonzero(~conflicts[each][candidates]) > 1), None)
            if first is None:
                continue
            kept[image] = False
            blockers -= conflicts[image]
            for each in (first, *candidates[candidates != first]):
                if not blockers[each]:
                    kept[each] = True
                    blockers += conflicts[each]
    return kept
