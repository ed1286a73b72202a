"""Faces made from bare vectors, for tests of the arithmetic."""

from dataclasses import replace

import numpy as np

from disco_core.faces import Faces


def faces_of(vectors, dimensions=3, embedder="test"):
    """Faces in a row, 40 px wide, whose embeddings point along the given vectors."""
    vectors = np.asarray(vectors, np.float32) if len(vectors) else np.empty((0, dimensions), np.float32)
    left = 50 * np.arange(len(vectors), dtype=np.float32)
    return Faces(
        boxes=np.stack([left, 0 * left, left + 40, 0 * left + 40], axis=1),
        confidence=np.ones(len(vectors), np.float32),
        landmarks=np.zeros((len(vectors), 5, 2), np.float32),
        embeddings=vectors / np.linalg.norm(vectors, axis=1, keepdims=True),
        embedder=embedder,
        mode="thorough",
    )


def random_group(seed, sizes, dimensions=6):
    rng = np.random.default_rng(seed)
    return [faces_of(rng.normal(size=(size, dimensions)), dimensions) for size in sizes]


def with_widths(faces, *widths):
    boxes = faces.boxes.copy()
    boxes[:, 2] = boxes[:, 0] + widths
    return replace(faces, boxes=boxes)


def in_condition(faces, damaged=(), covered=(), drawn=()):
    condition = [np.isin(np.arange(len(faces)), which) for which in (damaged, covered, drawn)]
    return replace(faces, condition=np.float32(condition).T)
