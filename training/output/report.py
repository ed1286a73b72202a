"""A run's report.html: its curves, and the same seeds before and after, from the galleries in `samples/`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup
from matplotlib.figure import Figure
from PIL import Image

from disco_core.files import atomic, remove, write_json, write_text
from training.common.pages import data_uri, render
from training.common.pages.charts import INK, as_svg, series_style, style_axes
from training.common.paths import public_name
from training.config.parsing import as_json, flattened
from training.config.presets import caveats_of
from training.config.schema import Config

from .checkpoint import Row
from .folder import RunFolder

DASHES = ("-", "--", "-.", ":")
GALLERY_SIDE = 384


class ReportLayout(NamedTuple):
    """How a task's metrics are shown."""

    template: str  # has the macros `notes`, `legend` and `caption`
    titles: Mapping[str, str]  # of the evaluation's metrics
    short_names: Mapping[str, str]  # for the terminal, where they differ from the keys
    panels: Mapping[str, list[str]]  # six charts, each with the names of its curves
    digits: Mapping[str, int]  # after the point, where they are not three
    progress: str  # the metric beside the progress bar

    def headline(self, metrics: Mapping[str, float]) -> str:
        return "  ".join(f"{self.short_names.get(name, name)} {self.figure(name, metrics):>5}" for name in metrics)

    def figure(self, name: str, metrics: Mapping[str, float]) -> str:
        return f"{metrics[name]:.{self.digits.get(name, 3)}f}"


@dataclass
class Report:
    folder: RunFolder
    layout: ReportLayout
    warnings: Sequence[str]

    def write(self, history: Sequence[Row], summary: Mapping[str, Any] | None = None) -> None:
        """With a summary, show the test. Until then, show the first validation against the latest."""
        config, validated = self.folder.config, [row for row in history if "eval" in row]
        first, latest = validated[0], validated[-1]
        galleries = ("before", "after") if summary else (f"epoch-{row['epoch']:05}" for row in (first, latest))
        old, new = (_load_gallery(self.folder.samples / name) for name in galleries)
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
            curves=self._curves([flattened(row) for row in history]),
            pairs=[(old[seed], new[seed]) for seed in old if seed in new],
        )
        write_text(self.folder.report, page)

    def _curves(self, rows: Sequence[Row]) -> Markup:
        figure = Figure(figsize=(12, 6))
        figure.subplots_adjust(left=0.05, right=0.99, top=0.95, bottom=0.08, hspace=0.38, wspace=0.2)
        for axes, (title, names) in zip(figure.subplots(2, 3).flat, self.layout.panels.items(), strict=True):
            for index, name in enumerate(names):
                if points := [(row["epoch"], row[name]) for row in rows if name in row]:
                    label = self.layout.titles.get(name.removeprefix("eval."), name.rpartition("/")[2])
                    marker = "." if len(points) < 40 else None
                    colour, dashes = series_style(index)[0], DASHES[index % len(DASHES)]
                    axes.plot(*zip(*points, strict=True), color=colour, linestyle=dashes, marker=marker, label=label)
            axes.set_visible(bool(axes.lines))
            style_axes(axes, title, "epoch")
            if len(names) > 1 and axes.lines:
                axes.legend(frameon=False, labelcolor=INK, fontsize=9)
        return as_svg(figure)


def public_settings(config: Config) -> dict[str, str]:
    """Return every setting as text for other people's eyes, with paths cut to their last part."""
    settings = flattened(as_json(config))
    settings["model.text_encoders"] = list(map(public_name, settings["model.text_encoders"]))
    return {name: public_name(value) if isinstance(value, str) else str(value) for name, value in settings.items()}


def save_gallery(folder: Path, shown: Sequence[tuple[Image.Image, dict[str, Any]]]) -> None:
    remove(folder)  # left by a run that was killed before its next checkpoint
    with atomic(folder) as partial:
        write_json(partial / "pictures.json", [caption for _, caption in shown])
        for image, caption in shown:
            image.save(partial / f"{caption['seed']}.png", compress_level=1)


def _load_gallery(folder: Path) -> dict[int, dict[str, Any]]:
    """Return the captions by seed, each with its image. Whatever a user has deleted or spoiled is left out."""
    captions = {}
    with suppress(OSError, ValueError):
        for caption in json.loads((folder / "pictures.json").read_bytes()):
            with suppress(OSError), Image.open(folder / f"{caption['seed']}.png") as image:
                captions[caption["seed"]] = caption | {"src": data_uri(image, GALLERY_SIDE), "size": image.size}
    return captions
