"""Keep a command's output folder from other files, from a rerun with other settings, and from a second process."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from disco_core.errors import DiscoError
from disco_core.files import PARTIAL_SUFFIX, remove


def read_object(file: Path, *keys: str) -> dict[str, Any] | None:
    """Return the file's JSON object if it has these keys. Someone else's file of the same name gives None."""
    try:
        found = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) and found.keys() >= set(keys) else None


class Record(NamedTuple):
    """The JSON file by which a command knows its own folder."""

    file: str
    format: str
    version: int

    @property
    def header(self) -> dict[str, Any]:
        return {"format": self.format, "format_version": self.version}

    def find(self, folder: Path) -> dict[str, Any] | None:
        """Return the record, of any version."""
        found = read_object(folder / self.file, "format")
        return found if found and found["format"] == self.format else None

    def read(self, folder: Path) -> dict[str, Any] | None:
        found = self.find(folder)
        if found and (version := found.get("format_version")) != self.version:
            raise DiscoError(
                f"{folder / self.file} has format version {version}, and this release reads {self.version}."
            )
        return found


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    read_record: Callable[[Path], dict[str, Any] | None]  # gives None for a folder that the command did not write
    outputs: Sequence[str] = ("[!.]*",)  # patterns of the files that may not be there without the record
    work: Sequence[str] = ()  # patterns of the files that other settings would spoil
    option: str = "--output"

    def check(self) -> dict[str, Any] | None:
        """Refuse someone else's folder. Return the record if there is work to resume, and None if there is not."""
        if blocking := next((path for path in (self.path, *self.path.parents) if path.is_file()), None):
            raise DiscoError(f"{blocking} is a file, where a folder is needed. Choose another {self.option}.")
        if (record := self.read_record(self.path)) is None and (other := self._first(self.outputs)):
            raise DiscoError(
                f"{self.path} already holds {other.name}, which was not written by this command. "
                f"Choose another {self.option}."
            )
        return record if self._first(self.work) else None

    def refuse_changes(self, was: Mapping[str, object], now: Mapping[str, object]) -> None:
        if changes := [f"{name}: was {was.get(name)}, now {now[name]}" for name in now if was.get(name) != now[name]]:
            problem = f"{self.path} holds work done with other settings. Restore them, or choose another {self.option}:"
            raise DiscoError("\n  ".join([problem, *changes]))

    @contextmanager
    def lock(self, doing: str, patience: float = 0) -> Iterator[None]:
        """Hold the folder against a second process, and clear what a killed one left half-written."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=patience)
        except Timeout:
            raise DiscoError(f"Another process is {doing} {self.path}.") from None
        with lock:
            for leftover in [*self.path.glob(f".*{PARTIAL_SUFFIX}")]:
                remove(leftover)
            yield

    def _first(self, patterns: Sequence[str]) -> Path | None:
        return next((file for pattern in patterns for file in self.path.glob(pattern)), None)
