"""Metrics against head count, a panel for each figure and a line for each run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from training.common.pages.charts import as_svg, series_style, style_axes

from .wording import PERCENTS, title

_MOST_COLUMNS = 4


def by_people_chart(summaries: Sequence[dict[str, Any]], names: Sequence[str]) -> Markup | None:
    """None when there is only one head count, and so nothing to draw."""
    runs = [[part for part in summary["by_people"] if part["people"]] for summary in summaries]
    people = np.array([part["people"] for part in runs[0]])
    if len(people) < 2:
        return None
    columns = len(names) if len(names) <= _MOST_COLUMNS else 3
    lines = -(-len(names) // columns)
    figure = Figure(figsize=(12, 3.2 * lines))
    figure.set_layout_engine("constrained", wspace=0.06, hspace=0.08)
    offsets = (np.arange(len(runs)) - (len(runs) - 1) / 2) * min(0.08, 0.04 * np.ptp(people), 0.5 / len(runs))
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(lines, columns, place)
        for index, (parts, offset) in enumerate(zip(runs, offsets, strict=True)):
            value, low, high = np.array([part["intervals"][name] or [None] * 3 for part in parts], float).T
            colour, marker, _ = series_style(index)
            axes.vlines(people + offset, low, high, colour, linewidth=1.2, alpha=0.55)
            axes.plot(people + offset, value, color=colour, marker=marker, markersize=5, linewidth=1.6)
        if name in PERCENTS:
            axes.set_ylim(-3, min(max(axes.get_ylim()[1], 104), 1.25 * _highest(runs, name)))
        axes.xaxis.set_major_locator(MaxNLocator(10, integer=True))
        style_axes(axes, title(name) + (", %" if name in PERCENTS else ""), "people asked for")
    return as_svg(figure)


def _highest(runs: Sequence[Sequence[dict[str, Any]]], name: str) -> float:
    """The largest value, so that the wide interval of a small part does not flatten the lines."""
    return max(100, *(part["intervals"][name][0] for parts in runs for part in parts if part["intervals"][name]))
