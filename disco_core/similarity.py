"""Who looks like whom. Similarity is the cosine of two unit embeddings."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .errors import DiscoError
from .faces import Faces

TILE = 1024
_PENDING_LINKS = 1 << 16


def pair_similarities(embeddings: np.ndarray) -> np.ndarray:
    """The similarity of each unordered pair, in the order of `np.triu_indices(n, 1)`."""
    return (embeddings @ embeddings.T)[~np.tri(len(embeddings), dtype=bool)]


def max_similarity(faces: Faces) -> float | None:
    """How alike an image's closest two faces are; None with fewer than two."""
    return float(pair_similarities(faces.embeddings).max()) if len(faces) > 1 else None


def has_match(faces: Faces, threshold: float) -> bool:
    closest = max_similarity(faces)
    return closest is not None and closest >= threshold


def pooled(group: Sequence[Faces]) -> tuple[np.ndarray, np.ndarray]:
    """All embeddings of several images, and the index of the image that each came from."""
    embedders = sorted({faces.embedder for faces in group})
    if len(embedders) > 1:
        raise DiscoError(f"Faces from different models cannot be compared: {' and '.join(embedders)}.")
    owners = np.repeat(np.arange(len(group)), [len(faces) for faces in group])
    return np.concatenate([faces.embeddings for faces in group] or [np.empty((0, 0), np.float32)]), owners


def similarity_tiles(embeddings: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """The top, left and values of each tile on or above the diagonal of all faces' similarities."""
    for top in range(0, len(embeddings), TILE):
        for left in range(top, len(embeddings), TILE):
            yield top, left, embeddings[top : top + TILE] @ embeddings[left : left + TILE].T


def matching_pairs(embeddings: np.ndarray, threshold: float) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield, tile by tile, the earlier and the later face of each pair that matches, and their similarity."""
    for top, left, tile in similarity_tiles(embeddings):
        rows, columns = np.divmod(np.flatnonzero(tile >= threshold), tile.shape[1])
        above = top + rows < left + columns
        yield top + rows[above], left + columns[above], tile[rows[above], columns[above]]


def nearest(faces: np.ndarray, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each face's closest among the embeddings, and its similarity."""
    step, indices, similarities = max(16 * TILE**2 // len(embeddings), 1), [], []
    for top in range(0, len(faces), step):
        block = faces[top : top + step] @ embeddings.T
        indices.append(block.argmax(axis=1))
        similarities.append(block[range(len(block)), indices[-1]])
    return np.concatenate(indices), np.concatenate(similarities)


def tile_count(faces: int) -> int:
    return math.comb(math.ceil(faces / TILE) + 1, 2)


def identities(embeddings: np.ndarray, threshold: float) -> np.ndarray:
    """Label each face with its single-linkage cluster, numbered from 0 in order of first appearance.

    Works tile by tile, so memory stays flat however many faces there are, and however many of them match.
    """
    labels = np.arange(len(embeddings))
    links: list[np.ndarray] = []
    pending = 0
    for top, left, tile in similarity_tiles(embeddings):
        rows = np.flatnonzero(tile.max(axis=1) >= threshold)
        above, beside = labels[top + rows], labels[left : left + TILE]
        apart = above[:, None] != beside  # in a crowd of look-alikes, few matches are news
        first, second = np.divmod(np.flatnonzero((tile[rows] >= threshold) & apart), len(beside))
        links.append(np.array([above[first], beside[second]]))
        pending += len(first)
        if pending > _PENDING_LINKS:
            labels, links, pending = merge_labels(labels, links), [], 0
    return merge_labels(labels, links) if pending else labels


def clusters(embeddings: np.ndarray, threshold: float) -> list[np.ndarray]:
    """The indices of each set of two or more matching faces."""
    return _sets(identities(embeddings, threshold))


def linked(pairs: np.ndarray) -> list[np.ndarray]:
    """The indices of each set of two or more faces that this [n, n] bool array joins."""
    if not pairs.any():
        return []
    return _sets(merge_labels(np.arange(len(pairs)), [np.argwhere(pairs).T]))


def _sets(labels: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)]


def merge_labels(labels: np.ndarray, links: list[np.ndarray]) -> np.ndarray:
    """Return the labels anew, after merging the pairs of them in these [2, links] arrays."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and ComfyUI loads this module at start

    first, second = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(labels), len(labels)))
    return csgraph.connected_components(graph, directed=False)[1][labels]
