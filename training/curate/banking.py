"""A delivery's dealings with a bank, which is held from the look-up until the kept images are in place."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from disco_core.bank import Bank, holdings
from disco_core.bank.holdings import Held
from disco_core.bank.store import transaction
from training.common.cache import Cache
from training.common.paths import printable
from training.evaluate.score.looks import thumbnail_of

from .delivery import Delivery
from .selection import Candidate, Delivered


@dataclass
class OpenBank:
    database: sqlite3.Connection | None
    delivery: Delivery
    candidates: Sequence[Candidate]
    others: Delivered

    def update(self, cache: Cache) -> None:
        """Add what is kept, and forget what has left the delivery."""
        if not self.database:
            return
        kept, own = {each.look.key: each for each in self.candidates if each.kept}, self.others.own
        known = own | {each.key for each in self.others.pictures}
        new = [key for key in kept if key not in known]
        holdings.remove(self.database, [*new, *(own - kept.keys())])  # the node may have added a new one
        for key in new:
            faces, thumbnail = kept[key].faces, Image.open(BytesIO(thumbnail_of(kept[key].measurement, cache)))
            name = f"{printable(self.delivery.path.resolve().name)}/{kept[key].row['file']}"
            if len(embeddings := faces.embeddings[~faces.too_small & ~faces.damaged]):
                holdings.add(
                    self.database, Held(key, name, self.delivery.id, holdings.small_jpeg(thumbnail)), embeddings
                )


@contextmanager
def open_bank(
    file: Path | None, delivery: Delivery, candidates: Sequence[Candidate], retouched: Collection[str]
) -> Iterator[OpenBank]:
    """An image that the node added as it was generated, or that this delivery added, is no rival of itself."""
    if not file:
        yield OpenBank(None, delivery, candidates, Delivered([], np.empty((0, 0)), np.empty(0, int), set()))
        return
    readable = [each for each in candidates if not each.row["error"]]
    here = {each.look.key for each in readable}
    with transaction(file) as database:
        held = holdings.listed(database)
        own = {
            each.key for each in held if each.delivery == delivery.id and (each.key in here or each.file in retouched)
        }
        others = [each for each in held if each.key not in own and (each.delivery or each.key not in here)]
        places = {each.key: place for place, each in enumerate(others)}
        embeddings, keys = Bank(file).read(database, readable[0].faces)
        owners = np.array([places.get(key, -1) for key in keys], int)
        order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
        yield OpenBank(database, delivery, candidates, Delivered(others, embeddings[order], owners[order], own))
