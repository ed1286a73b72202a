"""The JSON files by which one command knows another's folder."""

import hashlib
import re
from pathlib import Path
from typing import Any

from disco_core.files import remove, write_private
from training.common.folders import Record
from training.common.paths import original, printable, public_name, public_way

PROMPTS, ROWS = "prompts.jsonl", "images.jsonl"
# These say where a scored folder or the references are, if a record cannot say that without giving a path away.
PICTURES_NOTE, REFERENCES_NOTE = ".pictures", ".references"

GENERATION = Record("generation.json", "disco-generation", 1)
SUMMARY = Record("summary.json", "disco-score", 2)


def read_generation(folder: Path) -> dict[str, Any] | None:
    """Return the record of `generate`. Its source is made public, since a stored one may hold a whole path."""
    if record := GENERATION.read(folder):
        record["settings"]["source"] = public_source(record["settings"]["source"])
    return record


def public_source(source: str) -> str:
    """Name a model without its path. A hash of the path still tells two folders of one name apart."""
    name = public_name(source)
    if name == source or re.search("@[0-9a-f]{8}$", source):
        return source
    return f"{name}@{hashlib.sha256(ascii(source).encode()).hexdigest()[:8]}"


def note_folder(folder: Path, output: Path, note: str) -> str:
    """Return the way to a folder, for a record in `output`: a relative path, or else a name and a private note."""
    if way := public_way(folder, output):
        remove(output / note)
        return way
    write_private(output / note, printable(folder.resolve()))
    return printable(folder.resolve().name)


def noted_folder(way: str, output: Path, note: str) -> Path:
    """Return the folder for which `note_folder` gave this way."""
    return output / original((output / note).read_text(encoding="utf-8") if (output / note).exists() else way)
