"""Find the images in a folder, and write paths as text that is safe to print and to share."""

import os
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PureWindowsPath

from disco_core.errors import DiscoError
from disco_core.images import PICTURE_SUFFIXES, UNREADABLE_SUFFIXES

MOST_IN_A_FOLDER = 100_000  # images, since every face is compared with every other

_SUFFIXES = {*PICTURE_SUFFIXES, *UNREADABLE_SUFFIXES}


def find_pictures(folder: Path) -> dict[str, Path]:
    """Return every image under the folder that is not hidden, by its relative name, in order."""
    if not folder.is_dir():
        raise DiscoError(f"{folder} is not a folder.")
    if len(found := list(islice(_walk(folder), MOST_IN_A_FOLDER + 1))) > MOST_IN_A_FOLDER:
        raise DiscoError(f"{folder} holds more than the limit of {MOST_IN_A_FOLDER:,} pictures. Take it in parts.")
    found.sort(key=lambda path: path.parts)  # Windows would order paths without case
    pictures = {printable(path.relative_to(folder).as_posix()): path for path in found}
    if not pictures:
        raise DiscoError(f"{folder} holds no pictures ({', '.join(PICTURE_SUFFIXES)}).")
    return pictures


def printable(text: object) -> str:
    """Return text that can be written as UTF-8, which a file name need not be."""
    return str(text).encode(errors="backslashreplace").decode()


def original(name: str) -> str:
    """Return the file name that `printable` was given."""
    return re.sub(r"\\u(dc[0-9a-f]{2})", lambda escape: chr(int(escape[1], 16)), name)


def public_name(source: str) -> str:
    """Return a name on the hub as it is, and only the last part of a path, for a file that may be shared."""
    is_on_the_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and not Path(source).exists()
    return source if is_on_the_hub else printable(PureWindowsPath(source).name or source)


def public_way(folder: Path, start: Path) -> str | None:
    """Return the relative path from `start` to `folder`, or None if it would spell out where they are kept."""
    folder, start = folder.resolve(), start.resolve()
    if folder.anchor != start.anchor:
        return None
    shared = Path(os.path.commonpath([folder, start]))
    if shared == shared.parent or shared in Path.home().resolve().parents:
        return None
    return printable(Path(os.path.relpath(folder, start)).as_posix())


def _walk(root: Path) -> Iterator[Path]:
    """Visit each folder once. Those behind a link come last, so that an image goes by its own name if it can."""
    seen, waiting = set(), deque([root])
    while waiting:
        if (folder := waiting.popleft()).resolve() in seen:
            continue
        seen.add(folder.resolve())
        for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
            if path.is_dir():
                (waiting.append if path.is_symlink() else waiting.appendleft)(path)
            elif path.suffix.lower() in _SUFFIXES:
                yield path
