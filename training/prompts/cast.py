"""Finding the user's reference images for each kind of character."""

import os
import re
from pathlib import Path

from disco_core.errors import DiscoError
from disco_core.images import PICTURE_SUFFIXES, read_picture
from training.common.paths import find_pictures, printable

from .narrative import CHARACTERS

_LAYOUT = (
    f"Sort the references into folders named {', '.join(name.replace(' ', '_') for name in CHARACTERS)}, "
    "or name a single picture so, as in old_man.jpg."
)


def find_references(folder: Path, start: Path) -> dict[str, list[str]]:
    """Each class's images, as paths from `start`. A stray one is an error: a misspelt folder would lose a class."""
    references: dict[str, list[str]] = {}
    for path in find_pictures(folder).values():
        inside = path.relative_to(folder)
        character = _character(inside.parts[0] if inside.parent.name else inside.stem)
        if character not in CHARACTERS:
            raise DiscoError(f"Cannot tell which kind of character {printable(path)} shows. {_LAYOUT}")
        name = Path(os.path.relpath(folder.resolve() / inside, start.resolve())).as_posix()
        if name != printable(name):
            raise DiscoError(f"The name of {printable(path)} is not UTF-8. Rename it.")
        read_picture(path)  # now, and not hours into a run
        references.setdefault(character, []).append(name)
    for path in folder.iterdir():
        if path.is_dir() and _character(path.name) in set(CHARACTERS) - set(references):
            raise DiscoError(f"{path} holds no pictures ({', '.join(PICTURE_SUFFIXES)}). Add some, or remove it.")
    return references


def _character(name: str) -> str:
    """Also from plurals, capitals and the paper's other word for old."""
    words = " ".join(re.split(r"[\s_-]+", name.strip().lower()))
    return words.replace("elderly", "old").replace("men", "man").removesuffix("s")
