"""The `curate` command."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from io import BytesIO

import numpy as np
from PIL import Image

from disco_core.bank import Bank, holdings
from disco_core.bank.chance import describe_rates
from disco_core.bank.holdings import Held
from disco_core.bank.store import bind, transaction
from training.common.cache import Cache, default_cache, open_cache
from training.common.paths import find_pictures, printable
from training.config.presets import scoring_pack
from training.evaluate.records import read_generation
from training.evaluate.score import measure_folder
from training.evaluate.score.entries import Entry, list_entries
from training.evaluate.score.looks import thumbnail_of
from training.evaluate.score.measure import Measurement
from training.evaluate.score.metrics import face_metric
from training.evaluate.score.rows import figure_row

from .delivery import MANIFEST, Delivery
from .options import CurateOptions
from .review import PAGE, read_decisions, write_review
from .selection import KEPT, Candidate, Delivered, select


def curate(options: CurateOptions) -> None:
    pictures, generation = find_pictures(options.folder), read_generation(options.folder)
    entries = [entry for entry in list_entries(options.scoring, pictures, generation) if entry.path]
    unlisted = sorted(pictures.keys() - {entry.file for entry in entries})
    faces = face_metric(options.face_pack or scoring_pack((generation or {}).get("preset")), options.scoring)
    thresholds, decisions = options.scoring.thresholds(faces.model["embedder"]), read_decisions(options)
    if options.bank and options.bank.exists():
        with transaction(options.bank) as bank:  # before the long part
            bind(bank, faces.model["embedder"])
    with Delivery(options.output).folder.lock("curating into"), open_cache(options.cache or default_cache()) as cache:
        delivery, measurements = Delivery(options.output), measure_folder(entries, {"faces": faces}, cache)
        measurements += [Measurement(Entry(file, pictures[file]), error="No prompt names it.") for file in unlisted]
        candidates = [Candidate(each, figure_row(each, thresholds)) for each in measurements]
        delivery.check_nothing_is_lost(candidates)
        contents = {each.row["file"]: each.row["sha256"] for each in candidates}
        obeyed = {file: each.keep for file, each in decisions.items() if contents.get(file) == each.sha256}
        earlier = {file for file, each in delivery.kept.items() if contents.get(file) == each["sha256"]}
        # The bank is held until the delivery is whole, and takes its faces only then.
        with transaction(options.bank) if options.bank else nullcontext() as bank:
            delivered = _delivered(bank, options, delivery, candidates)
            threshold, compared = select(candidates, obeyed, earlier, delivered, thresholds, options.threshold)
            delivery.write(candidates, {"threshold": threshold, "embedder": faces.model["embedder"]})
            if bank:
                _update_bank(bank, delivery, candidates, cache)
        kept = sum(each.kept for each in candidates)
        notes = [
            f"Kept {kept:,} of {len(candidates):,} pictures.",
            describe_rates(threshold, compared, thresholds),
            *[f"{len(decisions) - len(obeyed):,} decisions are for pictures that have changed or gone."]
            * (len(obeyed) < len(decisions)),
        ]
        write_review(options, candidates, decisions, delivered.pictures, thresholds, notes, cache)
    _print_outcome(options, candidates, notes)


def _delivered(
    bank: sqlite3.Connection | None, options: CurateOptions, delivery: Delivery, candidates: Sequence[Candidate]
) -> Delivered:
    """An image that the node added as it was generated, or that this delivery added, is no rival of itself."""
    if not (bank and options.bank):
        return Delivered([], np.empty((0, 0)), np.empty(0, int))
    readable = [each for each in candidates if not each.row["error"]]
    here = {each.look.key for each in readable}
    others = [each for each in holdings.listed(bank) if not (each.key in here and each.delivery in ("", delivery.id))]
    places = {each.key: place for place, each in enumerate(others)}
    embeddings, keys = Bank(options.bank).read(bank, readable[0].faces)
    owners = np.array([places.get(key, -1) for key in keys], int)
    order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
    return Delivered(others, embeddings[order], owners[order])


def _update_bank(bank: sqlite3.Connection, delivery: Delivery, candidates: Sequence[Candidate], cache: Cache) -> None:
    """What review has taken back out of the delivery is forgotten."""
    deliveries = {each.key: each.delivery for each in holdings.listed(bank)}
    kept = {each.look.key: each for each in candidates if each.kept}
    dropped = {each.look.key for each in candidates if not each.row["error"]} - kept.keys()
    new = [key for key in kept if not deliveries.get(key)]
    holdings.remove(bank, [*new, *(key for key in dropped if deliveries.get(key) == delivery.id)])
    for key in new:
        faces, thumbnail = kept[key].faces, Image.open(BytesIO(thumbnail_of(kept[key].measurement, cache)))
        name = f"{printable(delivery.path.resolve().name)}/{kept[key].row['file']}"
        if len(embeddings := faces.embeddings[~faces.too_small & ~faces.damaged]):
            holdings.add(bank, Held(key, name, delivery.id, holdings.small_jpeg(thumbnail)), embeddings)


def _print_outcome(options: CurateOptions, candidates: Sequence[Candidate], notes: Sequence[str]) -> None:
    print(*notes, sep="\n")
    for kind, count in Counter(kind for each in candidates for kind in each.kinds if kind != KEPT).most_common():
        print(f"{count:>9,}  {kind}")
    if uncounted := sum(each.measurement.entry.needs_count for each in candidates):
        print(f"The prompts of {uncounted:,} pictures give no head count. Pass --people a number, or `any`.")
    print(
        f"The reasons are in {printable(options.output / MANIFEST)}. Review them in {printable(options.output / PAGE)}"
    )
