"""The identity bank: a look-up against the bare matrix product, the cost of adding, and its model of chance."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from pictures import ASSETS
from report import print_json, print_table
from torch.nn import functional as F

from disco_core.bank import Bank
from disco_core.bank.chance import automatic_threshold, chance_rate
from disco_core.bank.holdings import Held
from disco_core.faces import Faces
from disco_core.faces.analyser import Analyser
from disco_core.faces.packs import find_pack
from disco_core.images import PICTURE_SUFFIXES, read_picture

DIMENSIONS = 512
PAGE = 4096


@dataclass(frozen=True)
class Settings:
    faces: int = 100_000
    rounds: int = 15
    people: Path | None = None
    """Portraits on which to check the model of chance, in a folder for each person or named PERSON-N."""
    face_pack: str = str(ASSETS["FACE_PACK"])


def main(settings: Settings) -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = timings(Path(folder, "bank.sqlite"), settings)
    if settings.people:
        results |= calibration(settings.people, Analyser(find_pack(settings.face_pack)))
    for rows in results.values():
        print_table(rows)
    print_json(results)


def timings(file: Path, settings: Settings) -> dict[str, list[dict[str, Any]]]:
    rng = np.random.default_rng(0)
    held, bank = random_faces(rng, settings.faces), Bank(file)
    bank.check(Held(b"held"), held)
    first_read = milliseconds(lambda: bank.check(Held(b"new"), held[:0]))
    look_ups = [look_up(bank, held, random_faces(rng, count), settings.rounds) for count in (1, 5, 20)]
    before = np.fromfile(file, np.uint8).reshape(-1, PAGE)
    adding = milliseconds(lambda: bank.check(Held(b"new"), random_faces(rng, 5)))
    after = np.fromfile(file, np.uint8).reshape(-1, PAGE)
    pages = int((after[: len(before)] != before).any(axis=1).sum()) + len(after) - len(before)
    storage = {
        "faces": settings.faces,
        "file_MB": before.size / 1e6,
        "first_read_ms": first_read,
        "look_up_and_add_5_ms": adding,
        "changed_kB": pages * PAGE / 1e3,
    }
    return {"look_ups": look_ups, "storage": [storage]}


def look_up(bank: Bank, held: Faces, faces: Faces, rounds: int) -> dict[str, Any]:
    """The three take turns, so that a busy machine slows them alike. The product counts in its faster order."""
    jobs = (
        lambda: bank.check(Held(b"new"), faces, "nothing"),
        lambda: faces.embeddings @ held.embeddings.T,
        lambda: held.embeddings @ faces.embeddings.T,
    )
    ours, *products = np.median([[milliseconds(job) for job in jobs] for _ in range(rounds)], axis=0).tolist()
    return {"faces": len(faces), "look_up_ms": ours, "product_ms": min(products), "ratio": ours / min(products)}


def calibration(folder: Path, analyser: Analyser) -> dict[str, list[dict[str, Any]]]:
    files = [file for file in sorted(folder.rglob("*")) if file.suffix.lower() in PICTURE_SUFFIXES]
    # In a wide border, so that a tight portrait is found as a face in a group would be.
    found = analyser([F.pad(read_picture(file), (0, 0, 200, 200, 200, 200), value=64) for file in files], "paper")
    embeddings = np.concatenate([faces.embeddings for faces in found if len(faces) == 1])
    names = np.array([_person(file, folder) for file, faces in zip(files, found, strict=True) if len(faces) == 1])
    pairs = np.triu_indices(len(names), 1)
    similarities, is_same = (embeddings @ embeddings.T)[pairs], (names[:, None] == names)[pairs]
    strangers, same = similarities[~is_same], similarities[is_same]
    return {
        "strangers": [
            {
                "similarity": threshold,
                "pairs_in_a_million": round(1e6 * float((strangers >= threshold).mean())),
                "estimated": round(1e6 * chance_rate(threshold, 1)),
            }
            for threshold in (0.25, 0.3, 0.35, 0.4)
        ],
        "same_person": [
            {
                "bank_size": size,
                "threshold": automatic_threshold(size),
                "percent_caught": 100 * float((same >= automatic_threshold(size)).mean()),
            }
            for size in (10, 100, 1000, 10_000, 100_000)
        ],
    }


def _person(file: Path, folder: Path) -> str:
    return file.relative_to(folder).parts[0].partition("-")[0]


def random_faces(rng: np.random.Generator, count: int) -> Faces:
    vectors = rng.standard_normal((count, DIMENSIONS), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    boxes = np.tile(np.array([0, 0, 100, 100], np.float32), (count, 1))
    return Faces(boxes, np.ones(count, np.float32), np.zeros((count, 5, 2), np.float32), vectors, "random", "paper")


def milliseconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return 1000 * (time.perf_counter() - start)


if __name__ == "__main__":
    main(tyro.cli(Settings))
