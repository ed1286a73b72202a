"""Identities across a set of images: what each image adds to their number, and which repeat most."""

from itertools import pairwise

import numpy as np
from tqdm import tqdm

from disco_core.similarity import matching_pairs, merge_labels, tile_count

# A face with more matches than this lies in a crowd of them, which no single image holds together.
MOST_LINKS = 16
_LINKS_PER_JOIN = 1 << 16
_LINKS_AT_ONCE = 1 << 14


class Linkage:
    """Single-linkage clusters, within each part of a set. Faces whose part is -1 join nothing."""

    def __init__(self, parts: np.ndarray) -> None:
        self.parts = parts
        self._labels, self._pending = np.arange(len(parts)), np.empty((2, 0), int)
        self._matches, self._counts = np.full((len(parts), MOST_LINKS), -1, np.int32), np.zeros(len(parts), int)

    def add(self, first: np.ndarray, second: np.ndarray) -> None:
        pairs = np.stack([first, second])[:, (self.parts[first] == self.parts[second]) & (self.parts[first] >= 0)]
        ends = self._labels[pairs]
        self._pending = np.hstack([self._pending, ends[:, ends[0] != ends[1]]])
        if self._pending.shape[1] > _LINKS_PER_JOIN:
            self.labels()
        pairs = np.hstack([pairs, pairs[::-1]])
        has_room = self._counts[pairs[0]] < MOST_LINKS  # a face in a crowd soon has its fill
        pairs = pairs[:, has_room]
        faces, others = pairs[:, np.lexsort(pairs[::-1])]
        places = self._counts[faces] + np.arange(len(faces)) - faces.searchsorted(faces)
        self._matches[faces[places < MOST_LINKS], places[places < MOST_LINKS]] = others[places < MOST_LINKS]
        np.add.at(self._counts, faces, 1)

    def labels(self) -> np.ndarray:
        if self._pending.size:
            self._labels, self._pending = merge_labels(self._labels, [self._pending]), self._pending[:, :0]
        return self._labels

    def links(self) -> np.ndarray:
        """[2, links]: pairs of faces that match, with no more than MOST_LINKS from any one face."""
        faces, places = np.nonzero(self._matches >= 0)
        return np.stack([faces.astype(np.int32), self._matches[faces, places]])


class Scan:
    """All that needs every pair of faces, from one pass over their similarities."""

    def __init__(self, embeddings: np.ndarray, owners: np.ndarray, threshold: float, linkages: list[Linkage]) -> None:
        self.embeddings, self.threshold = embeddings, threshold
        # Each face's closest match in another image, or -1.
        self.nearest, self.similarity = np.full(len(owners), -1), np.zeros(len(owners), embeddings.dtype)
        self._weights = np.zeros(len(owners))
        tiles = tqdm(matching_pairs(embeddings, threshold), "Comparing", tile_count(len(owners)), delay=2)
        for first, second, similarities in tiles:
            for linkage in linkages:
                linkage.add(first, second)
            faces, others, both = np.append(first, second), np.append(second, first), np.tile(similarities, 2)
            # Squaring favours a stock face over one that lies between two and barely matches both.
            np.add.at(self._weights, faces, np.square(both, dtype=float))
            apart = owners[faces] != owners[others]
            np.maximum.at(self.similarity, faces[apart], both[apart])
            is_nearest = apart & (both == self.similarity[faces])
            self.nearest[faces[is_nearest]] = others[is_nearest]

    def most_repeated(self, count: int) -> list[np.ndarray]:
        """The faces with the most close matches, each followed by its matches from the closest down. None comes twice.

        These are not the largest clusters: in a large set, chains of matches join several stock faces into one.
        """
        weights = self._weights.copy()
        found: list[np.ndarray] = []
        while len(found) < count and weights.any():
            centre = weights.argmax()
            similarities = self.embeddings @ self.embeddings[centre]
            faces = np.flatnonzero((similarities >= self.threshold) & (weights > 0))
            weights[faces] = weights[centre] = 0
            if len(faces) > 1:
                found.append(faces[np.argsort(-similarities[faces], kind="stable")])
        return sorted(found, key=len, reverse=True)


def identities_added(links: np.ndarray, owners: np.ndarray, pictures: int) -> np.ndarray:
    """For each image, the identities in the set less those in the set without it.

    This can be negative, since a face that resembles two people makes them one.
    """
    joins_without = _joins_without_each(links, owners.astype(np.int32)[links], pictures)
    return np.bincount(owners, minlength=pictures) - (_contract(links, links[:, :0])[0] - joins_without)


def _joins_without_each(links: np.ndarray, owners: np.ndarray, pictures: int) -> np.ndarray:
    """For each image, by how many the links that do not touch it lower the number of clusters.

    Links that do not touch a half of the images are applied once for that whole half, so the work is that
    of clustering log(images) times, and not once for each image.
    """
    joins = np.zeros(pictures, int)
    waiting = [(0, pictures, links, owners)]  # not recursion, which would keep every level's links in memory
    while waiting:
        first, end, links, owners = waiting.pop()
        if end - first == 1 or not links.size:
            continue
        if (end - first) * links.shape[1] <= _LINKS_AT_ONCE:
            joins[first:end] += _joins_in_copies(links, owners, np.arange(first, end))
            continue
        for start, stop in pairwise([first, (first + end) // 2, end]):
            made, rest, rest_owners = _join_outside(links, owners, start, stop)
            joins[start:stop] += made
            waiting.append((start, stop, rest, rest_owners))
    return joins


def _joins_in_copies(links: np.ndarray, owners: np.ndarray, pictures: np.ndarray) -> np.ndarray:
    """The same from one graph, which has a copy of the links for each image. Many small graphs are slow to set up."""
    faces, ends = np.unique(links, return_inverse=True)
    copy, kept = np.nonzero((owners != pictures[:, None, None]).all(axis=1))
    labels = merge_labels(np.arange(len(pictures) * len(faces)), [ends.reshape(2, -1)[:, kept] + copy * len(faces)])
    return len(faces) - np.diff(labels.reshape(len(pictures), -1).max(axis=1), prepend=-1)


def _join_outside(links: np.ndarray, owners: np.ndarray, start: int, stop: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The joins made by links that do not touch these images, and the links and owners that can still make one."""
    touching = ((owners >= start) & (owners < stop)).any(axis=0)
    made, rest = _contract(links[:, ~touching], links[:, touching])
    still_apart = rest[0] != rest[1]
    return made, rest[:, still_apart], owners[:, np.flatnonzero(touching)[still_apart]]


def _contract(joining: np.ndarray, others: np.ndarray) -> tuple[int, np.ndarray]:
    """How many joins some links make, and the other links as they then run between clusters."""
    if not joining.size:
        return 0, others
    linked = np.zeros(max(joining.max(), others.max(initial=0)) + 1, bool)
    linked[joining] = linked[others] = True
    numbers = linked.cumsum() - 1  # without gaps, so that a few links make a small graph
    labels = np.arange(numbers[-1] + 1)
    for start in range(0, joining.shape[1], _LINKS_PER_JOIN):  # a graph takes many times the memory of its links
        labels = merge_labels(labels, [labels[numbers[joining[:, start : start + _LINKS_PER_JOIN]]]])
    return len(labels) - int(labels.max()) - 1, labels[numbers].astype(np.int32)[others]
