"""The `curate` command."""

from collections import Counter
from collections.abc import Sequence

from disco_core.bank.chance import describe_rates
from disco_core.bank.store import bind, transaction
from disco_core.files import file_sha256
from training.common.cache import default_cache, open_cache
from training.common.paths import find_pictures, printable
from training.config.presets import scoring_pack
from training.evaluate.records import read_generation
from training.evaluate.score import measure_folder
from training.evaluate.score.entries import Entry, list_entries
from training.evaluate.score.measure import Measurement
from training.evaluate.score.metrics import face_metric
from training.evaluate.score.rows import figure_row

from .banking import open_bank
from .delivery import MANIFEST, Delivery
from .options import CurateOptions
from .review import PAGE, read_decisions, write_review
from .selection import KEPT, Candidate, select


def curate(options: CurateOptions) -> None:
    pictures, generation = find_pictures(options.folder), read_generation(options.folder)
    entries = [entry for entry in list_entries(options.scoring, pictures, generation) if entry.path]
    unlisted = sorted(pictures.keys() - {entry.file for entry in entries})
    faces = face_metric(options.face_pack or scoring_pack((generation or {}).get("preset")), options.scoring)
    thresholds, decisions = options.scoring.thresholds(faces.model["embedder"]), read_decisions(options)
    if options.bank and options.bank.exists():
        with transaction(options.bank) as database:  # before the long part
            bind(database, faces.model["embedder"])
    with Delivery(options.output).folder.lock("curating into"), open_cache(options.cache or default_cache()) as cache:
        delivery, measurements = Delivery(options.output), measure_folder(entries, {"faces": faces}, cache)
        measurements += [
            Measurement(Entry(file, pictures[file]), error="No prompt names it.", sha256=file_sha256(pictures[file]))
            for file in unlisted
        ]
        candidates = [Candidate(each, figure_row(each, thresholds)) for each in measurements]
        contents = {each.row["file"]: each.row["sha256"] for each in candidates}
        delivery.check_nothing_is_lost(set(contents.values()))
        obeyed = {file: each.keep for file, each in decisions.items() if contents.get(file) == each.sha256}
        earlier = {file for file, hash in delivery.pictures.items() if contents.get(file) == hash}
        # Where nothing is left of the earlier run, images of the same names are a new batch, and not retouched.
        retouched = (delivery.pictures.keys() & contents.keys()) - earlier if earlier else set()
        with open_bank(options.bank, delivery, candidates, retouched) as bank:
            threshold, compared = select(candidates, obeyed, earlier, bank.others, thresholds, options.threshold)
            delivery.place(candidates, {"threshold": threshold, "embedder": faces.model["embedder"]})
            bank.update(cache)
        delivery.finish(candidates)
        kept = sum(each.kept for each in candidates)
        lapsed, repeats = len(decisions) - len(obeyed), sum(each.kept and bool(each.matched) for each in candidates)
        notes = [f"Kept {kept:,} of {len(candidates):,} pictures.", describe_rates(threshold, compared, thresholds)]
        notes += [f"{repeats:,} pictures that were kept in review repeat a face."] * bool(repeats)
        notes += [f"{lapsed:,} decisions are for pictures that have changed or gone."] * bool(lapsed)
        write_review(options, candidates, decisions, bank.others.pictures, thresholds, notes, cache)
    _print_outcome(options, candidates, notes)


def _print_outcome(options: CurateOptions, candidates: Sequence[Candidate], notes: Sequence[str]) -> None:
    print(*notes, sep="\n")
    for kind, count in Counter(kind for each in candidates for kind in each.kinds if kind != KEPT).most_common():
        print(f"{count:>9,}  {kind}")
    if uncounted := sum(each.measurement.entry.needs_count for each in candidates):
        print(f"The prompts of {uncounted:,} pictures give no head count. Pass --people a number, or `any`.")
    print(
        f"The reasons are in {printable(options.output / MANIFEST)}. Review them in {printable(options.output / PAGE)}"
    )
