"""A comparison as Markdown and as CSV. Names, tags and prompts are the user's, and stay text in both."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from ..wording import inline, title
from .comparison import BREAKDOWNS, Comparison

MARKDOWN_MARK = "<!-- comfyui-disco -->"
CSV_COLUMNS = "run,rank,split,part,pictures,metric,value,low,high,difference,difference_low,difference_high"

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$!#@]|:(?=//)|(?<=www)\.")


def as_markdown(comparison: Comparison) -> str:
    names, titles = comparison.names, [title(name) for name in comparison.names]
    ranking = [
        [str(each.rank), each.run.name, f"{each.average:.1f}", *(inline(name, each.figures[name]) for name in names)]
        for each in comparison.ranked
    ]
    differences = [
        [each.run.name, *(inline(name, each.differences[name], signed=True) for name in names)]
        for each in comparison.ranked
        if each.differences
    ]
    blocks = [
        MARKDOWN_MARK,
        "# Comparison",
        f"Pictures in each run: {len(comparison.baseline.rows):,}. Metrics are in percent, with 95% intervals.",
        *(f"> Note: {_escaped(note)}" for note in comparison.notes),
        _table(["Rank", "Run", "Average", *titles], ranking, text_columns=2),
        f"## Paired differences from {_escaped(comparison.baseline.name)}",
        _table(["Run", *titles], differences, text_columns=1),
    ]
    for field, parts in comparison.breakdowns.items():
        lines = [
            [part.label, each.run.name, f"{part.pictures:,}", *(inline(name, figures[name]) for name in names)]
            for part in parts
            for each, figures in zip(comparison.runs, part.figures, strict=True)
        ]
        blocks += [f"## {BREAKDOWNS[field]}", _table([field.capitalize(), "Run", "Pictures", *titles], lines, 2)]
    blocks += ["## Method", _table(["Setting", "Value"], list(comparison.method.items()), text_columns=2)]
    return "\n\n".join(blocks) + "\n"


def as_csv(comparison: Comparison) -> str:
    """One line for each run, part and metric. The byte order mark is how Excel knows UTF-8."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(CSV_COLUMNS.split(","))
    table.writerows(_csv_lines(comparison))
    return "\N{BYTE ORDER MARK}" + text.getvalue()


def spreadsheet_text(text: str) -> str:
    """With an apostrophe before whatever a spreadsheet would run as a formula, or turn into a number or a date."""
    dated = re.fullmatch(r"true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d.*", text, re.I)
    text = re.sub(r"([;\t\r\n]\s*)(?=[-=+@])", r"\1'", text)  # where ; is the separator, a new cell starts there
    return text if text[:1].isalpha() and not dated else f"'{text}"


def _csv_lines(comparison: Comparison) -> Iterator[list[object]]:
    for index, each in enumerate(comparison.runs):
        sets = [("all", "", len(each.run.rows), each.figures, each.differences)]
        sets += [
            (
                field,
                part.label if field == "people" else spreadsheet_text(part.label),
                part.pictures,
                part.figures[index],
                {},
            )
            for field, parts in comparison.breakdowns.items()
            for part in parts
        ]
        for split, part, pictures, figures, differences in sets:
            for name in comparison.names:
                numbers = [value for found in (figures[name], differences.get(name)) for value in found or [None] * 3]
                rounded = [value and round(value, 6) for value in numbers]
                yield [spreadsheet_text(each.run.name), each.rank, split, part, pictures, name, *rounded]


def _table(header: Sequence[str], lines: Sequence[Sequence[str]], text_columns: int) -> str:
    rule = ["---"] * text_columns + ["---:"] * (len(header) - text_columns)
    return "\n".join(f"| {' | '.join(map(_escaped, cells))} |" for cells in [header, rule, *lines])


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
