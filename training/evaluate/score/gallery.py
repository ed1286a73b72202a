"""The gallery of `score`'s report and `curate`'s review: every image, with its faces marked and their matches.

A page holds its first thumbnails. The others are scripts in a folder beside it, which is the one way in which a page
that was opened from disk may load data when it needs it.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from disco_core.aspects import DISTINCT
from disco_core.files import remove, write_text
from training.common.estimates import Row
from training.common.paths import original

from .. import wording
from ..thumbnails import face_marks
from .looks import Look

FOLDER = ".gallery"
PAGE, CHUNK = 96, 24  # images


class Match(NamedTuple):
    face: int
    other_picture: int
    other_face: int  # -1 where only the image is known
    similarity: float


def tile(row: Row, look: Look | None, kinds: Sequence[str], text: str, matches: Iterable[Match]) -> dict[str, Any]:
    """`kinds` are the filters under which the image shows."""
    marks = face_marks(row, (look.width, look.height)) if look else []
    scores = [f"{wording.title(name)} {wording.number(name, value)}" for name, value in row["quality"].items()]
    return {
        "file": row["file"],
        "url": quote(original(row["file"]), errors="surrogateescape"),
        "sha256": row["sha256"],
        "aspect": look and round(look.width / look.height, 4),
        "marks": [[round(each, 1) if isinstance(each, float) else each for each in astuple(mark)] for mark in marks],
        "kinds": kinds,
        "text": " ".join([text, *scores]).strip(),
        "prompt": row["prompt"],
        "matches": [(*match[:3], round(match.similarity, 2)) for match in matches],
    }


def matches_within(row: Row, index: int) -> list[Match]:
    """Return the image's closest pair, if it looks alike."""
    return [Match(row["closest"][0], index, row["closest"][1], row["max_similarity"])] if row["lookalike"] else []


def faults_of(row: Row) -> list[str]:
    if row["error"]:
        return ["Not measured"]
    faults = {"Wrong count": row["count_correct"] is False, "Look-alikes": row["lookalike"], "Damaged": row["damaged"]}
    kinds = [fault for fault, is_so in faults.items() if is_so and row["verdict"] == "Failed"] or [row["verdict"]]
    return kinds + ["Blended or missing characters"] * (row["quality"].get(DISTINCT) == 0)


def write_thumbnails(output: Path, jpegs: Iterable[bytes]) -> list[str | list[str]]:
    """Return, for each chunk of the images, the thumbnails themselves or the name of their script."""
    chunks: list[str | list[str]] = []
    remaining = iter(jpegs)
    while chunk := [base64.b64encode(jpeg).decode() for jpeg in islice(remaining, CHUNK)]:
        if len(chunks) * CHUNK < PAGE:
            chunks.append(chunk)
            continue
        script = f"document.currentScript.thumbnails = {json.dumps(chunk)};\n"
        chunks.append(name := f"{FOLDER}/{hashlib.sha256(script.encode()).hexdigest()[:16]}.js")
        if not (output / name).exists():
            write_text(output / name, script)
    return chunks


def remove_other_thumbnails(output: Path, chunks: Sequence[str | list[str]]) -> None:
    for file in set(output.glob(f"{FOLDER}/*")) - {output / chunk for chunk in chunks if isinstance(chunk, str)}:
        remove(file)


def gallery_data(tiles: Sequence[dict[str, Any]], chunks: Sequence[str | list[str]], way: str | None) -> dict[str, Any]:
    """`way` leads from the page to the images' folder, for enlarging them."""
    folder = way and quote(original(way), errors="surrogateescape")
    return {"pictures": tiles, "chunks": chunks, "chunk": CHUNK, "page": PAGE, "folder": folder}
