"""Writing files so that a reader, or a crash, never sees half of one."""

import errno
import hashlib
import json
import os
import shutil
import signal
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any

PARTIAL_SUFFIX = ".partial"

_CHUNK_BYTES = 2**18
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path at which to build a file or folder, which becomes `target` only if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # Shortened, since the target's own name may be as long as the system allows.
    partial = target.with_name(f".{target.name:.40}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield partial
        for file in partial.rglob("*") if partial.is_dir() else [partial]:
            if file.is_file():
                with file.open("r+b") as handle:  # Windows syncs only what is open for writing
                    os.fsync(handle.fileno())
        partial.replace(target)
    except OSError as error:
        # As it stands, it names no file, or one that the user has never seen.
        if str(error.filename).startswith(str(partial)) or (error.errno in _NO_ROOM and not error.filename):
            raise OSError(error.errno, error.strerror, str(target)) from error
        raise
    finally:
        if partial.exists():  # on a read-only disk, even removing nothing fails
            remove(partial)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block ends, so that files which belong together are replaced together."""
    stops = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    caught: list[int] = []
    handlers = {stop: signal.signal(stop, lambda number, _: caught.append(number)) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        if caught:
            signal.raise_signal(caught[0])


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_shut(folder: Path) -> bool:
    """Whether looking into a folder fails for another reason than that it is not there."""
    try:
        os.scandir(folder).close()
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def file_sha256(path: Path, followed_by: bytes = b"") -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    digest.update(followed_by)
    return digest.hexdigest()


def write_text(target: Path, text: str) -> None:
    with atomic(target) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_private(target: Path, text: str) -> None:
    """Write a file that only its owner may read, where the system has such a thing."""
    with atomic(target) as partial:
        partial.touch(mode=0o600)
        partial.write_text(text, encoding="utf-8")
