"""Read the decisions that a review page saves."""

import json
from pathlib import Path
from typing import Any

from disco_core.errors import DiscoError

from ..cli import validate
from ..folders import Record
from ..rows import text_of

LARGEST_FILE = 64 << 20


def read_saved[Item](file: Path, record: Record, field: str, kind: type[Item]) -> list[Item]:
    """Return the list that the file holds under `field`."""
    text, listed = text_of(file, "decisions", LARGEST_FILE), list[kind]  # type: ignore[valid-type]
    try:
        found: dict[str, Any] = json.loads(text)
        if {name: found[name] for name in record.header} != record.header:
            raise DiscoError("it has another format or version.")
        return validate(listed, found[field], field)
    except (DiscoError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise DiscoError(f"{file} is not a file of decisions from the review page: {error}") from error
