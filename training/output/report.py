"""A run's report.html: its curves, and the same seeds before and after, from the galleries in `samples/`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from disco_core.files import write_text
from training.common.pages import render
from training.common.pages.charts import INK, as_svg, series_style, style_axes
from training.common.paths import public_name
from training.config.parsing import as_json, flattened
from training.config.presets import caveats_of
from training.config.schema import Config

from .checkpoint import Row
from .folder import RunFolder
from .gallery import load_gallery, read_intervals

DASHES = ("-", "--", "-.", ":")
CHART_COLUMNS = 3


class ReportLayout(NamedTuple):
    """How a task's metrics are shown."""

    template: str  # has the macros `notes`, `legend` and `caption`
    titles: Mapping[str, str]  # of the evaluation's metrics
    short_names: Mapping[str, str]  # for the terminal, where they differ from the keys
    panels: Mapping[str, list[str]]  # the charts, each with the names of its curves
    digits: Mapping[str, int]  # after the point, where they are not three
    progress: str  # the metric beside the progress bar

    def headline(self, metrics: Mapping[str, float]) -> str:
        return "  ".join(
            f"{self.short_names.get(name, name)} {self.figure(name, metrics[name]):>5}" for name in metrics
        )

    def figure(self, name: str, value: float) -> str:
        return f"{value:.{self.digits.get(name, 3)}f}"


@dataclass
class Report:
    folder: RunFolder
    layout: ReportLayout
    warnings: Sequence[str]

    def write(self, history: Sequence[Row], summary: Mapping[str, Any] | None = None) -> None:
        """With a summary, show the test. Until then, show the first validation against the latest."""
        config, validated = self.folder.config, [row for row in history if "eval" in row]
        first, latest = validated[0], validated[-1]
        names = ("before", "after") if summary else (f"epoch-{row['epoch']:05}" for row in (first, latest))
        galleries = [self.folder.samples / name for name in names]
        old, new = map(load_gallery, galleries)
        examples = load_gallery(self.folder.examples)
        page = render(
            "run.html",
            config=config,
            settings=public_settings(config),
            notices=[*caveats_of(config.preset), *self.warnings],
            layout=self.layout,
            finished=bool(summary),
            first=history[0],
            last=history[-1],
            compared=summary["best_epoch"] if summary else latest["epoch"],
            before=summary["before"] if summary else first["eval"],
            after=summary["after"] if summary else latest["eval"],
            intervals=list(map(read_intervals, galleries)),
            examples=[(examples[at], examples[at + 1]) for at in examples if at % 2 == 0 and at + 1 in examples],
            curves=self._curves([flattened(row) for row in history]),
            pairs=[(old[seed], new[seed]) for seed in old if seed in new],
        )
        write_text(self.folder.report, page)

    def _curves(self, rows: Sequence[Row]) -> Markup:
        logged = {name for row in rows for name in row}
        panels = {title: names for title, names in self.layout.panels.items() if logged.intersection(names)}
        lines = -(-len(panels) // CHART_COLUMNS)
        figure = Figure(figsize=(12, 3.5 * lines))
        figure.subplots_adjust(0.05, 0.3 / lines, 0.99, 1 - 0.09 / lines, wspace=0.2, hspace=0.68)
        for place, (title, names) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(lines, CHART_COLUMNS, place)
            for index, name in enumerate(names):
                if points := [(row["epoch"], row[name]) for row in rows if name in row]:
                    label = self.layout.titles.get(name.removeprefix("eval."), name.rpartition("/")[2])
                    marker = "." if len(points) < 40 else None
                    colour, dashes = series_style(index)[0], DASHES[index % len(DASHES)]
                    axes.plot(*zip(*points, strict=True), color=colour, linestyle=dashes, marker=marker, label=label)
            style_axes(axes, title, "epoch")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            if len(names) > 1:
                below: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (-0.1, -0.19), "columnspacing": 1}
                axes.legend(frameon=False, labelcolor=INK, fontsize=9, ncols=2, **below)
        return as_svg(figure)


def public_settings(config: Config) -> dict[str, str]:
    """Return every setting as text for other people's eyes, with paths cut to their last part."""
    settings = flattened(as_json(config))
    settings["model.text_encoders"] = list(map(public_name, settings["model.text_encoders"]))
    return {name: public_name(value) if isinstance(value, str) else str(value) for name, value in settings.items()}
