"""The `score` command."""

import json
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from disco_core.errors import DiscoError
from disco_core.faces.packs import DEFAULT_PACK
from disco_core.files import atomic, write_json
from training.judge import load_judge
from training.presets import PRESETS

from . import wording
from .asked import list_entries
from .cache import CACHE_FILE, open_cache
from .contact_sheet import render_report
from .instruments import face_instrument, quality_instrument
from .inventory import Entry, find_pictures, printable
from .judged import action_instrument, body_type_instrument
from .measure import Instrument, Instruments, measure
from .options import ScoreOptions
from .people import clothing_instrument, identity_instrument
from .records import GENERATION, ROWS, SUMMARY
from .results import Results
from .testbench import KINDS

REPORT = "report.html"


def score(options: ScoreOptions) -> dict[str, Any]:
    """Measure the folder, write the three files, print the figures and return the summary."""
    pictures, generation = find_pictures(options.folder), GENERATION.read(options.folder)
    entries = list_entries(options, pictures, generation)
    _check_output(options.output)
    instruments = _instruments(options, entries, generation or {})
    thresholds = options.thresholds(instruments["faces"].model["embedder"])
    with open_cache(options.cache or options.output / CACHE_FILE) as cache:
        results = Results(measure(tqdm(entries, "Scoring", unit="picture"), instruments, cache), options, thresholds)

    summary = SUMMARY.header | results.summary() | _describe(instruments, generation)
    summary["unlisted"] = sorted(pictures.keys() - {entry.file for entry in entries})
    summary["folder"] = _way_to(options.folder.resolve(), options.output.resolve())
    _write(options.output, map(results.full_row, range(len(entries))), summary, render_report(results, summary))
    _print_figures(summary, options.output)
    return summary


def _instruments(options: ScoreOptions, entries: Sequence[Entry], generation: dict[str, Any]) -> Instruments:
    """Each one named here is cached, and reaches every table and chart if its values are numbers."""
    pack = options.face_pack or (
        PRESETS[generation["preset"]].faces.pack if generation.get("miniature") else DEFAULT_PACK
    )
    usual = generation.get("quality", "hpsv2.1" if options.testbench else None)
    names = options.quality if options.quality is not None else tuple(filter(None, [usual]))
    if names and (bare := next((entry for entry in entries if entry.prompt is None), None)):
        cause = bare.doubt or "It holds none."
        raise DiscoError(f"{names[0]} needs each picture's prompt, so give --prompts. {bare.file}: {cause}")
    faces = face_instrument(pack, options)
    chosen = {"faces": faces}
    if options.references:
        chosen["identity_similarity"] = identity_instrument(options.references, entries, pack, options, faces)
    if options.judge.model:
        chosen |= _judged(options, faces)
    if options.clothing:
        chosen["clothing_similarity"] = clothing_instrument(options, faces)
    return chosen | {name: quality_instrument(options.quality_config(name), options.device) for name in names}


def _judged(options: ScoreOptions, faces: Instrument) -> Instruments:
    judge = load_judge(options.judge, options.device)
    chosen = {
        f"action_{kind}": action_instrument(judge, kind, options.ask_again) for kind in KINDS if options.testbench
    }
    if options.body_types:
        chosen["body_type_similarity"] = body_type_instrument(judge, faces, options.ask_again)
    return chosen


def _describe(instruments: Instruments, generation: dict[str, Any] | None) -> dict[str, Any]:
    faces = instruments["faces"]
    return {
        "miniature": faces.model["embedder"] == "mini" or bool(generation and generation["miniature"]),
        "generation": generation,
        "models": {**faces.runtime, "detector": faces.model["detector"], "embedder": faces.model["embedder"]},
        "mode": faces.model["mode"],
        "min_face_size": faces.model["min_face_size"],
        "scorers": {name: each.model for name, each in instruments.items() if each is not faces},
    }


def _way_to(folder: Path, output: Path) -> str:
    """Relative where it can be, so that `compare` still finds the pictures after both folders move."""
    return printable(Path(os.path.relpath(folder, output) if folder.anchor == output.anchor else folder).as_posix())


def _check_output(output: Path) -> None:
    """Fail before the long part if the results could not be written, or would replace someone else's files."""
    taken = [name for name in (SUMMARY.file, ROWS, REPORT) if (output / name).exists()]
    if taken and not SUMMARY.find(output):
        raise DiscoError(f"{output / taken[0]} was not written by this command. Choose another --output.")
    try:
        output.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output).close()
    except OSError as error:
        raise DiscoError(f"Cannot write to the folder {output}: {error.strerror}.") from None


def _write(output: Path, rows: Iterable[dict[str, Any]], summary: dict[str, Any], report: str) -> None:
    """No file is replaced until all three are written, so a full disk leaves the earlier results whole."""
    with atomic(output / ROWS) as rows_file, atomic(output / REPORT) as report_file:
        with rows_file.open("w", encoding="utf-8", newline="\n") as lines:
            lines.writelines(json.dumps(row, ensure_ascii=False, allow_nan=False) + "\n" for row in rows)
        report_file.write_text(report, encoding="utf-8")
        write_json(output / SUMMARY.file, summary)


def _print_figures(summary: dict[str, Any], output: Path) -> None:
    figures = {
        wording.title(name): wording.inline(name, estimate) if estimate else "needs --people or --prompts"
        for name, estimate in summary["intervals"].items()
    }
    figures["With look-alikes"] = f"{summary['with_lookalikes']:,} of {summary['measured']:,} pictures"
    print("Metrics are in percent, with 95% intervals.")
    for title, figure in figures.items():
        print(f"{title:<24}{figure}")
    notes = (
        [wording.MINIATURE] * summary["miniature"] + wording.directions(summary["quality"]) + wording.caveats(summary)
    )
    print(*notes, f"Report: {printable(output / REPORT)}", sep="\n")
