"""A memory of faces across runs, which tells whether a face has been used before.

Shapes: n faces of one image, N faces in the bank, d embedding dimensions.
"""

import hashlib
import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from torch import Tensor

from ..faces import Faces
from .chance import automatic_threshold, chance_rate
from .store import bind, transaction

Remember = Literal["new pictures", "all pictures", "nothing"]

_SAME_MEASUREMENT = 0.95  # one face of one image, measured twice
_STORED = np.dtype("<f4")


@dataclass(frozen=True)
class Lookup:
    """How one image's faces compare with those of the other images in the bank."""

    similarity: np.ndarray  # [n]: to the closest; -1 if there is none, or the face is too small or damaged
    first_used: list[str]  # when the closest was added
    threshold: float
    chance: float  # the estimated share of strangers that would be flagged
    added: int
    size: int  # of the bank afterwards

    @property
    def used(self) -> np.ndarray:
        return self.similarity >= self.threshold


def picture_key(image: Tensor) -> bytes:
    """Names an image by its pixels. They are cut down to 8 bits as Save Image does, so its PNG has the same name."""
    return hashlib.sha256((image[..., :3].float() * 255).clamp(0, 255).byte().cpu().numpy().tobytes()).digest()[:16]


class Bank:
    """Holds a file's embeddings in memory, and before each look-up reads only what has been added since."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._forget()

    def check(
        self, picture: bytes, faces: Faces, remember: Remember = "new pictures", threshold: float | None = None
    ) -> Lookup:
        """Look up and remember in one turn, so that two processes cannot both take a face for new."""
        with transaction(self.file) as database:
            bind(database, faces.embedder)
            self._catch_up(database, faces.embeddings.shape[1])
            own, size = self._rows.get(picture, []), len(self._added)
            similarities = faces.embeddings @ self._embeddings[:size].T
            nobody = faces.too_small | faces.damaged
            unknown = ~nobody & (similarities[:, own].max(axis=1, initial=-1) < _SAME_MEASUREMENT)
            similarities[:, own] = similarities[nobody] = -1
            closest = similarities.max(axis=1, initial=-1)
            first_used = [self._added[row.argmax()] if size else "" for row in similarities]
            threshold = threshold or automatic_threshold(size - len(own), faces.thresholds)
            wanted = remember == "all pictures" or (remember == "new pictures" and (closest < threshold).all())
            rows = [(picture, vector.astype(_STORED).tobytes()) for vector in faces.embeddings[unknown & wanted]]
            database.executemany("INSERT INTO faces (picture, embedding) VALUES (?, ?)", rows)
        chance = chance_rate(threshold, size - len(own), faces.thresholds)
        return Lookup(closest, first_used, threshold, chance, len(rows), size + len(rows))

    def _forget(self) -> None:
        self._embeddings = np.empty((0, 0), np.float32)  # [N and room to grow, d]
        self._added: list[str] = []
        self._rows: dict[bytes, list[int]] = defaultdict(list)  # of each image
        self._last: tuple[int, bytes] = (0, b"")  # the id and stamp of the last row read

    def _catch_up(self, database: sqlite3.Connection, dimensions: int) -> None:
        if not database.execute("SELECT 1 FROM faces WHERE id = ? AND stamp = ?", self._last).fetchone():
            self._forget()  # the file was cleared, deleted or replaced
        (needed,) = database.execute("SELECT count(*) FROM faces WHERE id > ?", self._last[:1]).fetchone()
        needed += len(self._added)
        if needed >= len(self._embeddings):
            held, self._embeddings = self._embeddings, np.empty((needed * 5 // 4 + 1024, dimensions), np.float32)
            self._embeddings[: len(held)] = held.reshape(-1, dimensions)
        query = "SELECT id, stamp, added, picture, embedding FROM faces WHERE id > ? ORDER BY id"
        for number, stamp, added, picture, embedding in database.execute(query, self._last[:1]):
            self._embeddings[len(self._added)] = _unpacked(number, embedding, dimensions)
            self._rows[picture].append(len(self._added))
            self._added.append(added)
            self._last = number, stamp


def _unpacked(number: int, stored: object, dimensions: int) -> np.ndarray:
    """SQLite keeps no checksums, and a single NaN would make every face look new."""
    if isinstance(stored, bytes) and len(stored) == dimensions * _STORED.itemsize:
        embedding = np.frombuffer(stored, _STORED)
        if abs(np.vdot(embedding, embedding) - 1) < 0.01:
            return embedding
    raise sqlite3.DataError(f"face {number} is damaged")
