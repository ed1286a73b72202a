"""The sheet in which people overrule the judge. It is written once, and from then on only read."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from disco_core.aspects import Review
from disco_core.errors import DiscoError
from disco_core.files import atomic
from training.common.cli import validate
from training.common.rows import converted, optional_text, required_text, table_rows, text_of
from training.evaluate.compare.tables import spreadsheet_text

from .candidates import Pair
from .labels import LARGEST_FILE, Score

DROP = ("drop", "tie")
SIDES = ("first", "second")
ANSWERS = ("better", "first_score", "second_score", "first_critique", "second_critique")
ENTRIES = (*ANSWERS, "labeller")


class Correction(NamedTuple):
    preferred: int | None  # None drops the pair
    reviews: tuple[Review, ...]
    labeller: str


def write_sheet(path: Path, pairs: Iterable[Pair]) -> None:
    """The judge's answers are left out, so that whatever is filled in is a person's."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["pair", *SIDES, *ENTRIES, "prompt"])
        for pair in pairs:
            sheet.writerow([pair.name, *pair.letters, *[""] * len(ENTRIES), spreadsheet_text(pair.group.prompt.prompt)])


def read_corrections(path: Path, pairs: Mapping[Pair, list[Review | None]], judge: str) -> dict[Pair, Correction]:
    """The rows that were filled in. The judge's reviews stand in for what they leave blank."""
    named = {pair.name: pair for pair in pairs}
    corrections: dict[Pair, Correction] = {}

    def read(row: dict[str, str]) -> None:
        cells = {column: optional_text(row.get(column), column) for column in ("pair", *ENTRIES)}
        if not any(cells[column] for column in ANSWERS):  # a name may be filled in all the way down
            return
        pair = named.get(required_text(cells["pair"], "pair").lower())
        if pair is None:
            raise DiscoError(f"this folder has no pair {cells['pair']!r:.60}. Copy its name from the review page.")
        correction = _correction(pair, cells, pairs[pair], judge)
        if corrections.setdefault(pair, correction) != correction:
            raise DiscoError(f"an earlier line says something else about {pair.name}. Keep one of them.")

    columns = ("pair", *ENTRIES)
    converted(
        path, table_rows(path, text_of(path, "corrections", LARGEST_FILE), columns, required=("pair", *ANSWERS)), read
    )
    return corrections


def _correction(pair: Pair, cells: dict[str, str | None], judged: list[Review | None], judge: str) -> Correction:
    better, person = (cells["better"] or "").lower(), cells["labeller"] or "a person"
    if better in DROP:
        return Correction(None, (), person)
    choices = list(pair.letters.lower())
    if better not in choices:
        raise DiscoError(f'"better" must be {", ".join(pair.letters)} or drop, not {cells["better"] or ""!r:.40}.')
    reviews = tuple(_review(side, cells, review) for side, review in zip(SIDES, judged, strict=True))
    borrowed = [f"{part}s" for part in ("critique", "score") if not all(cells[f"{side}_{part}"] for side in SIDES)]
    credit = f"{person}, with {' and '.join(borrowed)} by {judge}" if borrowed else person
    return Correction(choices.index(better), reviews, credit)


def _review(side: str, cells: dict[str, str | None], judged: Review | None) -> Review:
    critique, written = cells[f"{side}_critique"], cells[f"{side}_score"]
    score = validate(Score, written, f'"{side}_score"') if written else None
    if judged:
        return Review(critique or judged.critique, score or judged.score)
    if critique and score:
        return Review(critique, score)
    raise DiscoError(
        f'the judge gave no review of the {side} picture, so fill in "{side}_score" and "{side}_critique".'
    )
