"""The images that a bank holds faces of: adding, listing and forgetting them."""

import hashlib
import io
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from ..errors import DiscoError
from .store import change_code, transaction

STORED = np.dtype("<f4")
THUMBNAIL_SIDE = 224

_LISTING = """
    SELECT picture, coalesce(name, ''), coalesce(delivery, ''), coalesce(thumbnail, x''), added, faces FROM (
        SELECT picture, count(*) AS faces, min(id) AS first FROM faces WHERE picture BETWEEN ? AND ? GROUP BY picture
        ORDER BY first DESC LIMIT ? OFFSET ?
    ) JOIN (SELECT id, added FROM faces) ON id = first LEFT JOIN pictures ON key = picture ORDER BY first DESC
"""


class Held(NamedTuple):
    """The first release stored only the key, the time and the faces."""

    key: bytes
    name: str = ""
    delivery: str = ""  # the id of one by `curate`, or none for a node's image
    thumbnail: bytes = b""  # a JPEG
    added: str = ""
    faces: int = 0

    @property
    def id(self) -> str:
        return self.key.hex()[:12]

    @property
    def file(self) -> str:
        """Its name without the delivery's folder."""
        return self.name.partition("/")[2]

    def __str__(self) -> str:
        return f"{self.id} ({', '.join(filter(None, [self.name, self.added]))})"


def picture_key(image: Tensor) -> bytes:
    """Names an image by its pixels. They are cut down to 8 bits as Save Image does, so its PNG has the same name."""
    pixels = (image[..., :3].float() * 255).clamp(0, 255).byte() if image.is_floating_point() else image
    return hashlib.sha256(np.ascontiguousarray(pixels.cpu().numpy()).data).digest()[:16]


def small_jpeg(picture: Image.Image) -> bytes:
    small, encoded = picture.copy(), io.BytesIO()
    small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    small.save(encoded, "JPEG", quality=75)
    return encoded.getvalue()


def add(database: sqlite3.Connection, picture: Held, embeddings: np.ndarray) -> None:
    rows = [(picture.key, vector.astype(STORED).tobytes()) for vector in embeddings]
    database.executemany("INSERT INTO faces (picture, embedding) VALUES (?, ?)", rows)
    database.execute("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?, ?)", picture[:4])


def remove(database: sqlite3.Connection, keys: Iterable[bytes]) -> None:
    rows = [(key,) for key in keys]
    if database.executemany("DELETE FROM faces WHERE picture = ?", rows).rowcount > 0:
        database.executemany("DELETE FROM pictures WHERE key = ?", rows)
        change_code(database)


def listed(database: sqlite3.Connection, key_start: bytes = b"", skip: int = 0, most: int = -1) -> list[Held]:
    """Return the images whose keys start so, with the newest first."""
    return [Held(*row) for row in database.execute(_LISTING, [key_start, key_start + b"\xff" * 17, most, skip])]


def totals(database: sqlite3.Connection) -> tuple[int, int]:
    """Return the numbers of images and of faces."""
    return database.execute("SELECT count(DISTINCT picture), count(*) FROM faces").fetchone()


def forget(file: Path, id: str) -> Held:
    """Erase one image and its faces."""
    with transaction(file, create=False) as database:
        is_id = len(id) == 12 and set(id) <= set("0123456789abcdef")
        if len(found := listed(database, bytes.fromhex(id)) if is_id else []) != 1:
            raise DiscoError(f"The bank holds no picture with the id {id!r:.40}.")
        remove(database, [found[0].key])
    return found[0]
