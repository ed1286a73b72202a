"""The sheet in which people can also overrule the judge. It is written once, and from then on only read."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from disco_core.errors import DiscoError
from disco_core.files import atomic
from training.common.cli import validate
from training.common.labels import LARGEST_FILE, Score
from training.common.rows import converted, optional_text, required_text, table_rows, text_of
from training.evaluate.compare.tables import spreadsheet_text

from .candidates import Pair
from .decisions import DROP, Decision

SIDES = ("first", "second")
ANSWERS = ("better", "first_score", "second_score", "first_critique", "second_critique")
ENTRIES = (*ANSWERS, "labeller")


def write_sheet(path: Path, pairs: Iterable[Pair]) -> None:
    """The judge's answers are left out, so that whatever is filled in is a person's."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["pair", *SIDES, *ENTRIES, "prompt"])
        for pair in pairs:
            sheet.writerow([pair.name, *pair.letters, *[""] * len(ENTRIES), spreadsheet_text(pair.group.prompt.prompt)])


def read_corrections(path: Path, pairs: Sequence[Pair]) -> list[Decision]:
    """Return a decision for each cell that was filled in, in the pairs' order, however the rows are sorted."""
    named = {pair.name: pair for pair in pairs}
    corrections: dict[Pair, list[Decision]] = {}

    def read(row: dict[str, str]) -> None:
        cells = {column: optional_text(row.get(column), column) for column in ("pair", *ENTRIES)}
        if not any(cells[column] for column in ANSWERS):  # a name may be filled in all the way down
            return
        pair = named.get(required_text(cells["pair"], "pair").lower())
        if pair is None:
            raise DiscoError(f"this folder has no pair {cells['pair']!r:.60}. Copy its name from the review page.")
        decisions = list(_decisions(pair, cells))
        if corrections.setdefault(pair, decisions) != decisions:
            raise DiscoError(f"an earlier line says something else about {pair.name}. Keep one of them.")

    columns = ("pair", *ENTRIES)
    converted(
        path, table_rows(path, text_of(path, "corrections", LARGEST_FILE), columns, required=("pair", *ANSWERS)), read
    )
    return [decision for pair in pairs for decision in corrections.get(pair, ())]


def _decisions(pair: Pair, cells: dict[str, str | None]) -> Iterator[Decision]:
    if better := cells["better"]:
        choices = dict(zip(pair.letters.lower(), pair.keys, strict=True)) | {"drop": DROP, "tie": DROP}
        if better.lower() not in choices:
            raise DiscoError(f'"better" must be {", ".join(pair.letters)} or drop, not {better!r:.40}.')
        yield Decision("better", pair.aspect, pair.keys, choices[better.lower()], cells["labeller"])
    for side, key in zip(SIDES, pair.keys, strict=True):
        if score := cells[f"{side}_score"]:
            yield Decision("score", pair.aspect, (key,), validate(Score, score, f'"{side}_score"'), cells["labeller"])
        if critique := cells[f"{side}_critique"]:
            yield Decision("critique", pair.aspect, (key,), critique, cells["labeller"])
