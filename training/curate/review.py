"""The review page, and the decisions that it saves."""

import secrets
from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import chain, starmap
from typing import Any

from PIL import Image
from pydantic import BaseModel, StrictBool

from disco_core.bank.holdings import Held
from disco_core.faces.measurement import LEAST_JUDGED_WIDTH
from disco_core.faces.thresholds import Thresholds
from disco_core.files import write_json, write_text
from training.common.cache import Cache
from training.common.folders import Record
from training.common.pages import render
from training.common.pages.saved import read_saved
from training.common.paths import printable, public_way
from training.evaluate.score import gallery
from training.evaluate.score.looks import thumbnail_of
from training.evaluate.score.rows import drawing_row

from .options import CurateOptions
from .selection import Candidate

PAGE = "review.html"
DECISIONS = Record("decisions.json", "disco-decisions", 1)


class Decision(BaseModel):
    file: str
    sha256: str
    keep: StrictBool


def read_decisions(options: CurateOptions) -> dict[str, Decision]:
    """Return those in the delivery's folder, with any that the command names over them."""
    own = options.output / DECISIONS.file
    files = [own] * own.exists() + ([options.decisions] if options.decisions else [])
    return {each.file: each for file in files for each in read_saved(file, DECISIONS, "pictures", Decision)}


def write_review(
    options: CurateOptions,
    candidates: Sequence[Candidate],
    decisions: Mapping[str, Decision],
    banked: Sequence[Held],
    thresholds: Thresholds,
    notes: Sequence[str],
    cache: Cache,
) -> None:
    stored = DECISIONS.header | {"pictures": [each.model_dump() for each in decisions.values()]}
    if options.decisions:  # so that later runs obey them too
        write_json(options.output / DECISIONS.file, stored)
    matched = sorted({match.other_picture for each in candidates for match in each.matches if match.other_face < 0})
    places = {index: place for place, index in enumerate(matched, len(candidates))}
    held = [banked[index - len(candidates)] for index in matched]

    def described(index: int, each: Candidate) -> dict[str, Any]:
        row, look = each.row | drawing_row(each.measurement, thresholds), each.measurement.values.get("look")
        matches = [
            match._replace(other_picture=places.get(match.other_picture, match.other_picture)) for match in each.matches
        ]
        tile = gallery.tile(row, look, each.kinds, each.reason, matches + gallery.matches_within(row, index))
        return tile | {"kept": each.kept}

    tiles = [*starmap(described, enumerate(candidates)), *map(_bank_tile, held)]
    jpegs = chain((thumbnail_of(each.measurement, cache) for each in candidates), (each.thumbnail for each in held))
    chunks = gallery.write_thumbnails(options.output, jpegs)
    data = gallery.gallery_data(tiles, chunks, public_way(options.folder, options.output))
    page = render(
        "review.html",
        folder=printable(options.folder.resolve().name),
        notes=notes,
        gallery=data | {"decisions": stored, "delivery": f"disco-{secrets.token_hex(8)}"},
        thresholds=thresholds,
        least_judged_width=LEAST_JUDGED_WIDTH,
    )
    write_text(options.output / PAGE, page)
    gallery.remove_other_thumbnails(options.output, chunks)


def _bank_tile(held: Held) -> dict[str, Any]:
    width, height = Image.open(BytesIO(held.thumbnail)).size if held.thumbnail else (1, 1)
    return {"file": f"bank: {held}", "aspect": width / height, "marks": [], "matches": [], "unlisted": True}
