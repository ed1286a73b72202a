"""Identities across a set of images: what each image adds to their number, and which repeat most."""

from itertools import pairwise

import numpy as np

from disco_core.similarity import TILE, merge_labels, similarity_tiles

# A face with more matches than this lies in a crowd of them, which no single image holds together.
MOST_LINKS = 16
_LINKS_PER_JOIN = 1 << 16


def identities_added(links: np.ndarray, owners: np.ndarray, pictures: int) -> np.ndarray:
    """For each image, the identities in the set less those in the set without it.

    This can be negative, since a face that resembles two people makes them one.
    """
    joins_without = _joins_without_each(links, owners.astype(np.int32)[links], pictures)
    return np.bincount(owners, minlength=pictures) - (_contract(links, links[:, :0])[0] - joins_without)


def most_repeated(embeddings: np.ndarray, threshold: float, count: int) -> list[np.ndarray]:
    """The faces with the most close matches, each followed by its matches from the closest down. None is used twice.

    These are not the largest clusters: in a large set, chains of matches join several stock faces into one.
    """
    weights = _match_weights(embeddings, threshold)
    found: list[np.ndarray] = []
    while len(found) < count and weights.any():
        centre = weights.argmax()
        similarities = embeddings @ embeddings[centre]
        faces = np.flatnonzero((similarities >= threshold) & (weights > 0))
        weights[faces] = weights[centre] = 0
        if len(faces) > 1:
            found.append(faces[np.argsort(-similarities[faces], kind="stable")])
    return sorted(found, key=len, reverse=True)


def _match_weights(embeddings: np.ndarray, threshold: float) -> np.ndarray:
    """The sum of the squares of each face's similarities to its matches.

    Squaring favours a stock face over one that lies between two and barely matches both.
    """
    weights = np.zeros(len(embeddings))
    for top, left, tile in similarity_tiles(embeddings):
        if top == left:
            tile = np.triu(tile, 1)
        tile *= tile >= threshold
        weights[top : top + TILE] += np.einsum("ij,ij->i", tile, tile)
        weights[left : left + TILE] += np.einsum("ij,ij->j", tile, tile)
    return weights


def match_links(embeddings: np.ndarray, threshold: float) -> np.ndarray:
    """[2, links]: pairs of faces that match, with no more than MOST_LINKS from any one face."""
    matches, counts = np.full((len(embeddings), MOST_LINKS + 1), -1, np.int32), np.zeros(len(embeddings), int)
    for left in range(0, len(embeddings), TILE):
        wanting = np.flatnonzero(counts <= MOST_LINKS)  # a face in a crowd soon has its fill
        for faces in np.split(wanting, range(TILE, len(wanting), TILE)):
            tile = embeddings[faces] @ embeddings[left : left + TILE].T
            rows, columns = np.divmod(np.flatnonzero(tile >= threshold), tile.shape[1])
            places = counts[faces[rows]] + np.arange(len(rows)) - rows.searchsorted(rows)
            fitting = places <= MOST_LINKS
            matches[faces[rows[fitting]], places[fitting]] = left + columns[fitting]
            counts[faces] += np.bincount(rows, minlength=len(faces))
    faces = np.broadcast_to(np.arange(len(embeddings), dtype=np.int32)[:, None], matches.shape)
    real = (matches >= 0) & (matches != faces)
    return np.stack([faces[real], matches[real]])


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
        for start, stop in pairwise([first, (first + end) // 2, end]):
            made, rest, rest_owners = _join_outside(links, owners, start, stop)
            joins[start:stop] += made
            waiting.append((start, stop, rest, rest_owners))
    return joins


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
