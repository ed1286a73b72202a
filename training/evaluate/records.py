"""The JSON files by which one command knows another's folder."""

import hashlib
import re
from pathlib import Path
from typing import Any

from training.common.folders import Record
from training.common.paths import public_name

PROMPTS, ROWS = "prompts.jsonl", "images.jsonl"
PICTURES_NOTE = ".pictures"  # where a scored folder is, if the summary cannot say that without giving a path away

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
