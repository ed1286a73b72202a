"""The `compare` command."""

import heapq
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from typing import Any

from disco_core.faces.measurement import LEAST_JUDGED_WIDTH
from disco_core.files import atomic
from training.common.folders import OutputFolder
from training.common.pages import render
from training.common.pages.charts import series_style
from training.common.paths import printable
from training.scorers import reads_cartoons

from .. import wording
from ..charts import by_people_chart
from ..options import CompareOptions
from ..thumbnails import Thumbnails, make_thumbnails, severity
from .comparison import BREAKDOWNS, Comparison, leads, make_comparison
from .runs import Run, read_runs
from .tables import MARKDOWN_MARK, as_csv, as_markdown

PAGE, MARKDOWN, CSV = "comparison.html", "comparison.md", "comparison.csv"
MOST_PROMPTS_SHOWN = 8
MOST_TILES = 48
IDENTITIES_SHOWN = 4


def compare(options: CompareOptions) -> Comparison:
    """Write the three files, print the ranking and return the comparison."""
    OutputFolder(options.output, _read_record, [PAGE, MARKDOWN, CSV]).check()
    comparison = make_comparison(read_runs(options))
    texts = {PAGE: _page(comparison), MARKDOWN: as_markdown(comparison), CSV: as_csv(comparison)}
    with ExitStack() as stack:  # no file is replaced until all are written
        for name, text in texts.items():
            stack.enter_context(atomic(options.output / name)).write_bytes(text.encode())
    for each in comparison.ranked:
        figures = (f"{wording.title(name)} {wording.figure(name, each.figures[name])[0]}" for name in comparison.names)
        print(f"{each.rank}. {each.run.name}: {', '.join(figures)}")
    print(*comparison.notes, f"Report: {printable(options.output / PAGE)}", sep="\n")
    return comparison


def _read_record(output: Path) -> dict[str, Any] | None:
    """A comparison is known by the first line of its Markdown, and has no settings to resume with."""
    is_ours = (output / MARKDOWN).is_file() and (output / MARKDOWN).read_bytes().startswith(MARKDOWN_MARK.encode())
    return {} if is_ours else None


def _page(comparison: Comparison) -> str:
    runs = [each.run for each in comparison.runs]
    places = _worst_places(runs)
    shown = [_thumbnails(run, places) for run in runs]
    return render(
        "compare.html",
        comparison=comparison,
        runs=runs,
        styles={run.name: series_style(index) for index, run in enumerate(runs)},
        wording=wording,
        cartoons=reads_cartoons(comparison.baseline.summary["models"]),
        leads=leads,
        headings=BREAKDOWNS,
        chart=by_people_chart([run.summary for run in runs], comparison.names),
        repeated=[each.repeated for each in shown],
        worst=list(zip(*(each.tiles for each in shown), strict=True)),
        most_listed=wording.MOST_LISTED,
        least_judged_width=LEAST_JUDGED_WIDTH,
    )


def _thumbnails(run: Run, places: Sequence[int]) -> Thumbnails:
    rows, files = {row["file"]: row for row in run.rows}, [run.rows[place]["file"] for place in places]
    return make_thumbnails(run.pictures, run.summary, rows.__getitem__, files, IDENTITIES_SHOWN)


def _worst_places(runs: Sequence[Run]) -> list[int]:
    """The runs take turns to name their worst image, so that the choice favours none of them."""
    count = min(MOST_PROMPTS_SHOWN, MOST_TILES // len(runs))
    turns = zip_longest(*(_worst_of(run, count) for run in runs))
    return list(dict.fromkeys(place for turn in turns for place in turn if place is not None))[:count]


def _worst_of(run: Run, count: int) -> list[int]:
    measured = (place for place, row in enumerate(run.rows) if not row["error"])
    return heapq.nlargest(count, measured, key=lambda place: severity(run.rows[place]))
