"""A memory of faces across runs, which tells whether a face has been used before.

Shapes: n faces of one image, N faces in the bank, d embedding dimensions.
"""

import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ..faces import Faces
from .chance import automatic_threshold, describe_rates
from .holdings import STORED, Held, add, listed
from .store import bind, transaction

Remember = Literal["new pictures", "all pictures", "nothing"]

_SAME_MEASUREMENT = 0.95  # one face of one image, measured twice


@dataclass(frozen=True)
class Lookup:
    """How one image's faces compare with those of the other images in the bank."""

    similarity: np.ndarray  # [n]: to the closest; -1 if there is none, or the face is too small or damaged
    matches: dict[int, Held]  # for each face that was used before, the image with its closest match
    threshold: float
    rates: str  # how often that threshold errs
    added: int
    size: int  # of the bank afterwards

    @property
    def used(self) -> np.ndarray:
        return self.similarity >= self.threshold

    @property
    def findings(self) -> list[str]:
        return [
            f"Face {face + 1} was used in picture {earlier}, at similarity {self.similarity[face]:.2f}."
            for face, earlier in self.matches.items()
        ]


class Bank:
    """Holds a file's embeddings in memory, and before each look-up reads only what has been added since."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._drop()

    def _drop(self, code: str = "") -> None:
        self._code = code
        self._embeddings = np.empty((0, 0), np.float32)  # [N and room to grow, d]
        self._keys: list[bytes] = []
        self._rows: dict[bytes, list[int]] = defaultdict(list)  # of each image
        self._last: tuple[int, bytes] = (0, b"")  # the id and stamp of the last row read

    def check(
        self, picture: Held, faces: Faces, remember: Remember = "new pictures", threshold: float | None = None
    ) -> Lookup:
        """Look up and remember in one turn, so that two processes cannot both take a face for new."""
        with transaction(self.file) as database:
            embeddings, keys = self.read(database, faces)
            own, similarities = self._rows.get(picture.key, []), faces.embeddings @ embeddings.T
            nobody = faces.too_small | faces.damaged
            unknown = ~nobody & (similarities[:, own].max(axis=1, initial=-1) < _SAME_MEASUREMENT)
            similarities[:, own] = similarities[nobody] = -1
            closest, others = similarities.max(axis=1, initial=-1), len(keys) - len(own)
            threshold = threshold or automatic_threshold(others, faces.thresholds)
            used = np.flatnonzero(closest >= threshold).tolist()
            matches = {face: _held(database, keys[similarities[face].argmax()]) for face in used}
            new = faces.embeddings[unknown & (remember == "all pictures" or (remember == "new pictures" and not used))]
            if len(new):
                add(database, picture, new)
        rates = describe_rates(threshold, others, faces.thresholds)
        return Lookup(closest, matches, threshold, rates, len(new), len(keys) + len(new))

    def read(self, database: sqlite3.Connection, like: Faces) -> tuple[np.ndarray, list[bytes]]:
        """Return every embedding, and the key of each one's image. They must compare with those of `like`."""
        bind(database, like.embedder)
        (code,), dimensions = database.execute("SELECT code FROM bank").fetchone(), like.embeddings.shape[1]
        is_same = database.execute("SELECT 1 FROM faces WHERE id = ? AND stamp = ?", self._last).fetchone()
        if code != self._code or not is_same:  # faces were erased, or the file was replaced
            self._drop(code)
        (needed,) = database.execute("SELECT count(*) FROM faces WHERE id > ?", self._last[:1]).fetchone()
        needed += len(self._keys)
        if needed >= len(self._embeddings):
            held, self._embeddings = self._embeddings, np.empty((needed * 5 // 4 + 1024, dimensions), np.float32)
            self._embeddings[: len(held)] = held.reshape(-1, dimensions)
        query = "SELECT id, stamp, picture, embedding FROM faces WHERE id > ? ORDER BY id"
        for number, stamp, picture, embedding in database.execute(query, self._last[:1]):
            self._embeddings[len(self._keys)] = _unpacked(number, embedding, dimensions)
            self._rows[picture].append(len(self._keys))
            self._keys.append(picture)
            self._last = number, stamp
        return self._embeddings[: len(self._keys)], self._keys


def _held(database: sqlite3.Connection, key: bytes) -> Held:
    if not (found := listed(database, key) if isinstance(key, bytes) else []):
        raise sqlite3.DataError("its list of pictures is damaged")
    return found[0]


def _unpacked(number: int, stored: object, dimensions: int) -> np.ndarray:
    """SQLite keeps no checksums, and a single NaN would make every face look new."""
    if isinstance(stored, bytes) and len(stored) == dimensions * STORED.itemsize:
        embedding = np.frombuffer(stored, STORED)
        if abs(np.vdot(embedding, embedding) - 1) < 0.01:
            return embedding
    raise sqlite3.DataError(f"face {number} is damaged")
