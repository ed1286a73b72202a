"""The `score` command."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from disco_core.errors import DiscoError
from disco_core.faces.measurement import LEAST_JUDGED_WIDTH
from disco_core.files import atomic, uninterrupted, write_json
from training.common.cache import CACHE_FILE, Cache, default_cache, open_cache
from training.common.folders import OutputFolder
from training.common.pages import render
from training.common.paths import find_pictures, printable, public_way
from training.config.presets import MINIATURE_CAVEAT, scoring_judge, scoring_pack
from training.judge import load_judge
from training.scorers import reads_cartoons

from .. import wording
from ..charts import by_people_chart
from ..options import ScoreOptions
from ..records import PICTURES_NOTE, REFERENCES_NOTE, ROWS, SUMMARY, note_folder, noted_folder, read_generation
from ..testbench import KINDS
from ..thumbnails import make_thumbnails, severity
from .characters import References, critic_metrics, following_metric, identity_metrics
from .entries import Entry, list_entries
from .gallery import faults_of, gallery_data, matches_within, remove_other_thumbnails, tile, write_thumbnails
from .judged import action_metric, body_type_metric
from .looks import LOOK, thumbnail_of
from .measure import CachedMetric, CachedMetrics, Measurement, measure_all
from .metrics import clothing_metric, custom_metric, face_metric, quality_metric
from .results import REPEATED_IDENTITIES, Results

REPORT = "report.html"


def score(options: ScoreOptions) -> dict[str, Any]:
    """Measure the folder, write the three files, print the metrics and return the summary."""
    pictures, generation = find_pictures(options.folder), read_generation(options.folder)
    entries = list_entries(options, pictures, generation)
    _check_output(options.output)
    metrics = _metrics(options, entries, generation or {})
    thresholds = options.thresholds(metrics["faces"].model["embedder"])
    with open_cache(options.cache or default_cache()) as cache:
        if not options.cache:
            cache.absorb(options.output / CACHE_FILE)  # where the first release kept it
        results = Results(measure_folder(entries, metrics, cache), options, thresholds)
        gallery = _gallery(results, cache)

    summary = SUMMARY.header | results.summary() | _describe(metrics, generation)
    summary["unlisted"] = sorted(pictures.keys() - {entry.file for entry in entries})
    summary["folder"] = note_folder(options.folder, options.output, PICTURES_NOTE)
    report = _render_report(results, summary, gallery)
    _write(options.output, map(results.full_row, range(len(entries))), summary, report)
    remove_other_thumbnails(options.output, gallery["chunks"])
    _print_metrics(summary, options.output)
    return summary


def measure_folder(entries: Sequence[Entry], metrics: CachedMetrics, cache: Cache) -> list[Measurement]:
    """Measure what the cache lacks, and how each image looks."""
    measurements = measure_all(tqdm(entries, "Measuring", unit="picture"), {"look": LOOK, **metrics}, cache)
    if all(each.error for each in measurements):
        raise DiscoError(f"No picture could be read. {next(each.error for each in measurements if each.entry.path)}")
    return measurements


def _metrics(options: ScoreOptions, entries: Sequence[Entry], generation: dict[str, Any]) -> CachedMetrics:
    """Each one named here is cached, and reaches every table and chart if its values are numbers."""
    pack = options.face_pack or scoring_pack(generation.get("preset"))
    usual = generation.get("quality", "hpsv2.1" if options.testbench else None)
    names = options.quality if options.quality is not None else tuple(filter(None, [usual]))
    readers = [*names, *["--critic"] * bool(options.critic)]
    if readers and (bare := next((entry for entry in entries if entry.prompt is None), None)):
        cause = bare.doubt or "It holds none."
        raise DiscoError(f"{readers[0]} needs each picture's prompt, so give --prompts. {bare.file}: {cause}")
    faces, references = face_metric(pack, options), _references(options, entries, generation)
    chosen = {"faces": faces}
    judge = options.judge if options.judge.model else scoring_judge(generation.get("preset"))
    if references:
        chosen |= identity_metrics(references, pack, options, faces)
    if references and judge.model and not (options.testbench or options.body_types):
        chosen["prompt_following"] = following_metric(judge, references, options)
    elif options.judge.model:
        chosen |= _judged(options, faces)
    if options.critic:
        chosen |= critic_metrics(options.critic, references, options.device)
    if options.clothing:
        chosen["clothing_similarity"] = clothing_metric(options, faces)
    for name, address in options.rewards.items():
        chosen[f"reward/{name}"] = custom_metric(name, address)
    return chosen | {name: quality_metric(options.quality_config(name), options.device) for name in names}


def _references(options: ScoreOptions, entries: Sequence[Entry], generation: dict[str, Any]) -> References | None:
    """Those that the options name, or else those from which `generate` drew, if they are still there."""
    if options.references:
        return References(options.references, entries)
    if not generation.get("references") or options.prompts or not all(entry.references for entry in entries):
        return None
    try:
        return References(noted_folder(generation["references"], options.folder, REFERENCES_NOTE), entries)
    except DiscoError:
        print("The references have moved, so identity is not scored. Give their folder as --references.")
        return None


def _judged(options: ScoreOptions, faces: CachedMetric) -> CachedMetrics:
    if not (options.testbench or options.body_types):
        raise DiscoError("The judge has nothing to answer. Add --testbench, --body-types or --references.")
    judge = load_judge(options.judge, options.device)
    chosen = {f"action_{kind}": action_metric(judge, kind, options.ask_again) for kind in KINDS if options.testbench}
    if options.body_types:
        chosen["body_type_similarity"] = body_type_metric(judge, faces, options.ask_again)
    return chosen


def _describe(metrics: CachedMetrics, generation: dict[str, Any] | None) -> dict[str, Any]:
    faces = metrics["faces"]
    return {
        "miniature": reads_cartoons(faces.model) or bool(generation and generation["miniature"]),
        "generation": generation,
        "models": {**faces.runtime, "detector": faces.model["detector"], "embedder": faces.model["embedder"]},
        "mode": faces.model["mode"],
        "min_face_size": faces.model["min_face_size"],
        "scorers": {name: each.model for name, each in metrics.items() if each is not faces},
    }


def _check_output(output: Path) -> None:
    """Fail before the long part if the results could not be written, or would replace someone else's files."""
    OutputFolder(output, SUMMARY.find, [SUMMARY.file, ROWS, REPORT]).check()
    try:
        output.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output).close()
    except OSError as error:
        raise DiscoError(f"Cannot write to the folder {output}: {error.strerror}.") from None


def _write(output: Path, rows: Iterable[dict[str, Any]], summary: dict[str, Any], report: str) -> None:
    """No file is replaced until all three are written, so a full disk leaves the earlier results whole."""
    with uninterrupted(), atomic(output / ROWS) as rows_file, atomic(output / REPORT) as report_file:
        with rows_file.open("w", encoding="utf-8", newline="\n") as lines:
            lines.writelines(json.dumps(row, ensure_ascii=False, allow_nan=False) + "\n" for row in rows)
        report_file.write_text(report, encoding="utf-8")
        write_json(output / SUMMARY.file, summary)


def _gallery(results: Results, cache: Cache) -> dict[str, Any]:
    rows, options = results.rows, results.options
    order = sorted(
        range(len(rows)), key=lambda at: (1, *severity(rows[at])) if not rows[at]["error"] else (0,), reverse=True
    )
    places = {index: place for place, index in enumerate(order)}

    def described(index: int) -> dict[str, Any]:
        row, measurement = results.full_row(index), results.measurements[index]
        matches = [*results.matches(index), *matches_within(row, index)]
        matches = [each._replace(other_picture=places[each.other_picture]) for each in matches]
        copy = [f"It is a copy of {row['copy_of']}."] * bool(row["copy_of"])
        kinds, text = faults_of(row) + ["Copy"] * len(copy), " ".join(row["reasons"] + copy)
        return tile(row, measurement.values.get("look"), kinds, text, matches)

    chunks = write_thumbnails(options.output, (thumbnail_of(results.measurements[index], cache) for index in order))
    return gallery_data(list(map(described, order)), chunks, public_way(options.folder, options.output))


def _render_report(results: Results, summary: dict[str, Any], gallery: dict[str, Any]) -> str:
    rows, folder = results.rows, results.options.folder
    measured = {row["file"]: index for index, row in enumerate(rows)}
    shown = make_thumbnails(folder, summary, lambda file: results.full_row(measured[file]), (), REPEATED_IDENTITIES)
    no_head_count = set(summary["without_head_count"])
    troubles = [(row["file"], row["error"]) for row in rows if row["error"]]
    troubles += [(file, "No prompt names it.") for file in summary["unlisted"]]
    troubles += [
        (row["file"], row["doubt"] or "It holds no prompt.")
        for row in rows
        if row["doubt"] or row["file"] in no_head_count
    ]
    return render(
        "score.html",
        folder=printable(folder.resolve().name),
        summary=summary,
        wording=wording,
        cartoons=reads_cartoons(summary["models"]),
        notices=[MINIATURE_CAVEAT] * summary["miniature"],
        chart=by_people_chart([summary], list(summary["intervals"])),
        repeated=shown.repeated,
        gallery=gallery,
        troubles=troubles,
        most_listed=wording.MOST_LISTED,
        least_judged_width=LEAST_JUDGED_WIDTH,
    )


def _print_metrics(summary: dict[str, Any], output: Path) -> None:
    shown = {
        wording.title(name): wording.inline(name, estimate) if estimate else "needs --people or --prompts"
        for name, estimate in summary["intervals"].items()
    }
    shown["Verdicts"] = wording.verdicts(summary)
    shown["With look-alikes"] = f"{summary['with_lookalikes']:,} of {summary['measured']:,} pictures"
    print("Shares are in percent, and ranges are 95% intervals.")
    for title, figure in shown.items():
        print(f"{title:<{max(map(len, shown)) + 2}}{figure}")
    notes = (
        [MINIATURE_CAVEAT] * summary["miniature"] + wording.directions(summary["quality"]) + wording.caveats(summary)
    )
    print(*notes, f"Report: {printable(output / REPORT)}", sep="\n")
