"""Scored runs read back, checked to be comparable, and paired image by image."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from disco_core.errors import DiscoError
from training.common.estimates import Row
from training.common.paths import printable
from training.output.folder import read_run_settings

from ..options import CompareOptions
from ..records import PICTURES_NOTE, ROWS, SUMMARY, noted_folder
from ..wording import face_method


@dataclass(frozen=True)
class Run:
    name: str
    summary: dict[str, Any]
    rows: list[Row]  # those that the metrics count, in an order that pairs them with any comparable run's
    pictures: Path


def read_runs(options: CompareOptions) -> list[Run]:
    names = map(printable, options.names or _short_names(options.runs))
    baseline, *others = (_read(name, folder) for name, folder in zip(names, options.runs, strict=True))
    for run in others:
        if differences := list(_differences(baseline, run)):
            raise DiscoError("\n  ".join([f"{run.name} cannot be compared with {baseline.name}:", *differences]))
    return [baseline, *others]


def _short_names(folders: Sequence[Path]) -> list[str]:
    """The folders' names, with as many of their parents as it takes to tell them apart."""
    paths = [folder.resolve().parts for folder in folders]
    for depth in range(1, max(map(len, paths)) + 1):
        if len(set(names := ["/".join(parts[-depth:]) for parts in paths])) == len(paths):
            return names
    raise DiscoError("The same folder is given twice.")


def _read(name: str, folder: Path) -> Run:
    summary = SUMMARY.read(folder)
    if read_run_settings(folder):
        raise DiscoError(
            f"{folder} is a training run. Make images with `generate --lora {folder}`, `score` them, "
            "and compare the scores."
        )
    if summary is None:
        raise DiscoError(f"{folder} holds no scores. Give the --output of `score`, not a folder of pictures.")
    try:
        rows = map(json.loads, (folder / ROWS).read_bytes().splitlines())
        counted = sorted((row for row in rows if not (row["error"] and summary["measured_only"])), key=_request)
    except (ValueError, LookupError, TypeError) as error:
        raise DiscoError(f"{folder / ROWS} is damaged ({error}). Run `score` again.") from error
    if len(counted) != summary["pictures"]:
        raise DiscoError(f"{folder / ROWS} does not have the rows that its summary counts. Run `score` again.")
    return Run(name, summary, counted, noted_folder(summary["folder"], folder, PICTURES_NOTE))


def _request(row: Row) -> tuple[str, int, str]:
    """Images of the same request pair up in their own order, since sorting keeps it."""
    return row["prompt"] or "", row["people"] or 0, row["tag"] or ""


def _differences(baseline: Run, run: Run) -> Iterator[str]:
    theirs = face_method(baseline.summary)
    for setting, value in face_method(run.summary).items():
        if value != theirs[setting]:
            yield f"{setting}: {value} against {theirs[setting]}."
    if len(run.rows) != len(baseline.rows):
        yield f"Pictures: {len(run.rows):,} against {len(baseline.rows):,}. Spread falls as a set grows."
    elif unpaired := Counter(map(_request, run.rows)) - Counter(map(_request, baseline.rows)):
        prompt, people, tag = next(iter(unpaired))
        yield (
            f"Prompts: {unpaired.total():,} of its pictures have no partner with the same prompt, head count and tag, "
            f'such as "{prompt:.80}" (people: {people or "unknown"}, tag: {tag or "none given"}).'
        )
