"""Comparable runs as the metrics that the page, the Markdown and the CSV all show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from disco_core.aspects import DISTINCT
from disco_core.metrics import COUNT, METRIC_TITLES
from training.common.estimates import difference
from training.common.intervals import Estimate
from training.config.presets import MINIATURE_CAVEAT

from .. import wording
from .runs import Run

Figures = dict[str, Estimate | None]

BREAKDOWNS = {"people": "By head count", "tag": "By tag"}


class RankedRun(NamedTuple):
    run: Run
    rank: int
    average: float
    figures: Figures
    differences: Figures  # from the baseline; empty for the baseline itself


class Part(NamedTuple):
    """The images of one head count or tag."""

    label: str
    pictures: int
    figures: list[Figures]  # of each run


@dataclass(frozen=True)
class Comparison:
    names: list[str]  # of the metrics that every run has
    runs: list[RankedRun]  # in the order given
    breakdowns: dict[str, list[Part]]
    notes: list[str]
    method: dict[str, str]

    @property
    def baseline(self) -> Run:
        return self.runs[0].run

    @property
    def ranked(self) -> list[RankedRun]:
        return sorted(self.runs, key=lambda each: each.rank)


def make_comparison(runs: Sequence[Run]) -> Comparison:
    first = runs[0]
    scorers = {
        name: [wording.scorer(run.summary, name) if name in run.summary["quality"] else "none" for run in runs]
        for name in dict.fromkeys(name for run in runs for name in run.summary["quality"])
    }
    shared = [name for name, models in scorers.items() if len(set(models)) == 1]
    names = [name for name in METRIC_TITLES if first.summary[name] is not None] + shared
    averages = [_average(run.summary, names) for run in runs]
    ranked = [
        RankedRun(
            run,
            rank=1 + sum(other > average + 1e-9 for other in averages),
            average=average,
            figures=_figures(run.summary, names),
            differences={name: difference(name, first.rows, run.rows) for name in names if run is not first},
        )
        for run, average in zip(runs, averages, strict=True)
    ]
    notes = [MINIATURE_CAVEAT] * any(run.summary["miniature"] for run in runs) + wording.directions(names)
    notes += [f"{run.name}: {caveat}" for run in runs for caveat in wording.caveats(run.summary)]
    notes += [_left_out(name, runs, models) for name, models in scorers.items() if name not in shared]
    method = wording.face_method(first.summary) | {wording.title(name): scorers[name][0] for name in shared}
    method |= {f"Pictures of {run.name}": origin for run in runs if (origin := wording.origin(run.summary))}
    breakdowns = {field: parts for field in BREAKDOWNS if len(parts := list(_parts(runs, field, names))) > 1}
    return Comparison(names, ranked, breakdowns, notes, method)


def leads(name: str, figures: Figures, rivals: Sequence[Figures]) -> bool:
    """Whether this is the best of the rivals' metrics, its own among them, and they are not all level."""
    values = [found.value for rival in rivals if (found := rival[name])]
    best = min if name in wording.LOWER_IS_BETTER else max
    return (own := figures[name]) is not None and own.value == best(values) and len(set(values)) > 1


def _average(summary: dict[str, Any], names: Sequence[str]) -> float:
    """Spread passes 100 only through faces that nobody asked for, which must not win a place.

    Known characters are meant to repeat, so their runs are ranked by the count and by being told apart.
    """
    averaged = (COUNT, DISTINCT) if DISTINCT in names else METRIC_TITLES
    return fmean(min(summary["intervals"][name][0], 100) for name in averaged if name in names)


def _figures(record: dict[str, Any], names: Sequence[str]) -> Figures:
    return {name: (numbers := record["intervals"][name]) and Estimate(*numbers) for name in names}


def _parts(runs: Sequence[Run], field: str, names: Sequence[str]) -> Iterator[Part]:
    each_run = [{part[field]: part for part in run.summary[f"by_{field}"]} for run in runs]
    for value, part in each_run[0].items():
        yield Part(str(value or "not given"), part["pictures"], [_figures(parts[value], names) for parts in each_run])


def _left_out(name: str, runs: Sequence[Run], models: Sequence[str]) -> str:
    each = "; ".join(f"{run.name}: {model}" for run, model in zip(runs, models, strict=True))
    return f"{wording.title(name)} is left out, since the runs were not all scored by the same model ({each})."
