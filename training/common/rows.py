"""Reading records from JSONL, CSV or text as editors and spreadsheets save them, with each fault's line."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from disco_core.errors import DiscoError
from disco_core.headcount import LONGEST_PROMPT, MOST_PEOPLE

_FAULTS_SHOWN = 10
_HEADER_SEARCH_LINES = 20

Rows = Iterator[tuple[int, Any]]  # each record with the line on which it starts


def converted[T](path: Path, rows: Rows, convert: Callable[[Any], T]) -> list[T]:
    """Every row, in order, or an error that lists the faulty lines. None is ever skipped."""
    records, faults = [], []
    for line, row in rows:
        try:
            records.append(convert(row))
        except DiscoError as error:
            faults.append(f"{path}, line {line}: {error}")
    if faults:
        more = [f"... and {len(faults) - _FAULTS_SHOWN:,} more lines."] if len(faults) > _FAULTS_SHOWN else []
        raise DiscoError("\n".join(faults[:_FAULTS_SHOWN] + more))
    return records


def text_of(path: Path, kind: str, largest: int) -> str:
    if not path.is_file():
        raise DiscoError(f"There is no {kind} file at {path}.")
    if path.stat().st_size > largest:
        raise DiscoError(f"{path} is larger than the limit of {largest >> 20} MB for a {kind} file.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DiscoError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None


def filled_lines(text: str) -> Rows:
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def json_rows(path: Path, text: str) -> Rows:
    for number, line in filled_lines(text):
        try:
            yield number, json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise DiscoError(f"{path}, line {number}: not valid JSON ({cause}). Write one object a line.") from None


def table_rows(path: Path, text: str, columns: Sequence[str], required: Sequence[str] = ()) -> Rows:
    """The rows below the header, which is known by the first of `columns`."""
    lines = io.StringIO(text).readlines()
    above, delimiter, header = _find_header(path, lines, columns)
    if missing := [name for name in required if name not in header]:
        raise DiscoError(f'{path}, line {above}: the header has no "{missing[0]}" column.')
    table = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for cells in table:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error(f'more cells than the header has; put "quotes" around text that holds {delimiter!r}')
            if any(cell.strip() for cell in cells) and _names(cells)[: len(header)] != header:
                yield line, dict(zip(header, cells, strict=False))
            line = above + table.line_num + 1
    except csv.Error as error:
        raise DiscoError(f"{path}, line {line}: {error}.") from None


def _find_header(path: Path, lines: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """The number of lines down to the header, the delimiter that sets the first column apart in it, and its names."""
    for number, line in enumerate(lines[:_HEADER_SEARCH_LINES], 1):
        for delimiter in "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|":
            names = _names(next(csv.reader([line[:LONGEST_PROMPT]], delimiter=delimiter, skipinitialspace=True)))
            if columns[0] in names:
                if twice := [name for name in columns if names.count(name) > 1]:
                    raise DiscoError(f'{path}, line {number}: there are two "{twice[0]}" columns.')
                while not names[-1]:
                    names.pop()
                return number, delimiter, names
    raise DiscoError(f'{path}: no header with a "{columns[0]}" column in the first {_HEADER_SEARCH_LINES} lines.')


def _names(cells: list[str]) -> list[str]:
    return ["_".join(cell.lower().split()) for cell in cells]


def fields_of(row: object, example: str) -> dict[str, Any]:
    if not isinstance(row, dict):
        raise DiscoError(f"expected an object such as {example}.")
    return dict(zip(_names(list(row)), row.values(), strict=True))


def optional_text(value: object, field: str) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise DiscoError(f'"{field}" must be text, not {value!r:.40}.')
    if len(value) > LONGEST_PROMPT:
        raise DiscoError(f'"{field}" is longer than the limit of {LONGEST_PROMPT:,} characters.')
    if re.search("[\0\ud800-\udfff]", value):
        raise DiscoError(f'"{field}" holds characters that are not text. Save the file as UTF-8.')
    return value.strip() or None


def required_text(value: object, field: str) -> str:
    if (text := optional_text(value, field)) is None:
        raise DiscoError(f'"{field}" is missing or empty.')
    return text


def number_in(value: object) -> float | None:
    """Spreadsheets also write 3 as 3.0, 3,00 and 3.00E+00. A comma before three digits may part thousands."""
    written = re.fullmatch(r"[0-9]+(?:\.[0-9]+|,[0-9]{1,2})?(?:E\+[0-9]+)?", str(value).strip())
    return float(written[0].replace(",", ".")) if written else None


def head_count(value: object) -> int:
    people = number_in(value) or 0.0
    if not people.is_integer() or not 1 <= people <= MOST_PEOPLE:
        raise DiscoError(f'"people" must be a whole number from 1 to {MOST_PEOPLE}, not {value!r:.40}.')
    return int(people)
