"""Measurements kept between runs, by the image's content and the metric's name and settings."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from disco_core.errors import DiscoError

CACHE_FILE = "measurements.sqlite"
FORMAT_VERSION = 1
SAVING_SECONDS = 1.0
_APPLICATION = int.from_bytes(b"DsCo")
_PATIENCE_SECONDS = 60  # for another process that shares the file

_CREATE = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS measurements (
        picture TEXT, name TEXT, settings TEXT, value BLOB, PRIMARY KEY (picture, name, settings)
    );
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""


class Key(NamedTuple):
    picture: str  # the SHA-256 of the file
    name: str
    settings: str  # a digest of everything else that decides the value


class Cache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, key: Key) -> bytes | None:
        query = "SELECT value FROM measurements WHERE picture = ? AND name = ? AND settings = ?"
        found = self._database.execute(query, key).fetchone()
        return found[0] if found else None

    def put(self, items: Iterable[tuple[Key, bytes]]) -> None:
        """One transaction, so a kill loses these at most."""
        rows = [(*key, value) for key, value in items]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO measurements VALUES (?, ?, ?, ?)", rows)

    def absorb(self, path: Path) -> None:
        """Move another cache's measurements here, if there is such a file."""
        if path.is_file() and not path.samefile(self._database.execute("PRAGMA database_list").fetchone()[2]):
            with open_cache(path) as other, self._database:
                rows = other._database.execute("SELECT * FROM measurements")
                self._database.executemany("INSERT OR IGNORE INTO measurements VALUES (?, ?, ?, ?)", rows)
            path.unlink()


class BufferedWriter:
    """Puts values into a cache once a second, since a transaction can cost more than a quick model's batch."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._due = cache, 0.0
        self._waiting: list[tuple[Key, bytes]] = []

    def put(self, items: Iterable[tuple[Key, bytes]]) -> None:
        self._waiting += items
        if time.monotonic() >= self._due:
            self.close()

    def close(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._cache.put(waiting)
        self._due = time.monotonic() + SAVING_SECONDS


def default_cache() -> Path:
    """It holds face embeddings, so it is kept apart from every folder that may be shared."""
    return Path(os.environ.get("DISCO_CACHE") or Path.home() / ".cache" / "comfyui-disco", CACHE_FILE)


@contextmanager
def open_cache(path: Path) -> Iterator[Cache]:
    with suppress(OSError):  # SQLite then says what is wrong
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600, exist_ok=False)  # face embeddings are biometric data
    try:
        with closing(sqlite3.connect(path, timeout=_PATIENCE_SECONDS)) as database:
            application, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if not tables and path.stat().st_size == 0:
                database.executescript(_CREATE)
            elif application != _APPLICATION:
                raise DiscoError(f"{path} is not a cache of measurements. Choose another --cache.")
            elif version != FORMAT_VERSION:
                raise DiscoError(
                    f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. Delete it to "
                    "measure afresh, or choose another --cache."
                )
            yield Cache(database)
    except sqlite3.Error as error:
        raise DiscoError(f"Cannot use {path} as the cache: {error}. Choose another --cache.") from error
