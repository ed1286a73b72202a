"""Face analysis on the CPU against stock insightface, and GIS against the bare matrix product.

Needs the assets that `make test` fetches. Both sides of a comparison use as many threads as torch does.
"""

import statistics
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import tyro
from insightface.app import FaceAnalysis
from pictures import ASSETS, load_pictures
from PIL import Image
from report import print_json, print_table

from disco_core.faces import Faces
from disco_core.faces.analyser import Analyser
from disco_core.faces.detectors import SCRFD
from disco_core.faces.packs import Pack, find_pack
from disco_core.faces.search import MAIN_SIDE
from disco_core.faces.thresholds import ARCFACE
from disco_core.metrics import set_metrics
from disco_core.similarity import pair_similarities

SIDES = (512, 1024, 2048)


@dataclass(frozen=True)
class Settings:
    face_pack: str = str(ASSETS["FACE_PACK"])
    pictures: Path = ASSETS["GROUP_PICTURES"]
    """A folder of square images. If it is missing, parts of the test photograph are used."""
    rounds: int = 3
    gis_faces: int = 100_000
    cpu_time: bool = False
    """Time the process rather than the clock, for a busy machine. Use it with OMP_NUM_THREADS=1."""


def main(settings: Settings) -> None:
    warnings.simplefilter("ignore", FutureWarning)  # insightface's use of scikit-image
    clock = time.process_time if settings.cpu_time else time.perf_counter
    pack, pictures = find_pack(settings.face_pack), load_pictures(settings.pictures)
    ours, stock, analysis = Analyser(pack, device="cpu"), stock_analyser(pack), []
    for mode in ("paper", "thorough"):
        for side in SIDES:
            pixels = [np.array(picture.resize((side, side), Image.Resampling.LANCZOS)) for picture in pictures]
            row = compare(partial(ours, mode=mode), stock, pixels, settings.rounds, clock)
            analysis.append({"mode": mode, "side": side, **row})
    print_table(analysis)
    spread = time_spread(settings.gis_faces, clock)
    print_table([spread])
    setup = {**ours.description, "threads": torch.get_num_threads(), "pictures": len(pictures)}
    print_json({**setup, "cpu_time": settings.cpu_time, "analysis": analysis, "gis": spread})


def stock_analyser(pack: Pack) -> FaceAnalysis:
    """Its cheapest setting that finds these faces: one pass, where its default makes two."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its sessions starve each other
    stock = FaceAnalysis(
        str(pack.detector.parent),
        allowed_modules=["detection", "recognition"],
        providers=["CPUExecutionProvider"],
        sess_options=options,
    )
    stock.prepare(ctx_id=0, det_thresh=SCRFD.confident, det_size=(MAIN_SIDE, MAIN_SIDE))
    return stock


def compare(
    ours: Callable[..., list[Faces]], stock: FaceAnalysis, pixels: list[np.ndarray], rounds: int, clock: Callable
) -> dict[str, Any]:
    """The two take turns image by image, each given the layout it wants, and each image counts at its median."""
    our_seconds, stock_seconds, same = 0.0, 0.0, 0
    for rgb in pixels:
        run_ours, run_stock = partial(ours, [torch.from_numpy(rgb)]), partial(stock.get, rgb[..., ::-1].copy())
        theirs = np.array([face.normed_embedding for face in run_stock()], ndmin=2)
        same += verdict(run_ours()[0].embeddings) == verdict(theirs)
        turns = [(seconds(run_ours, clock), seconds(run_stock, clock)) for _ in range(rounds)]
        our_seconds += statistics.median(turn[0] for turn in turns)
        stock_seconds += statistics.median(turn[1] for turn in turns)
    return {
        "stock_per_second": len(pixels) / stock_seconds,
        "ours_per_second": len(pixels) / our_seconds,
        "speedup": stock_seconds / our_seconds,
        "same_verdicts": f"{same}/{len(pixels)}",
    }


def verdict(embeddings: np.ndarray) -> tuple[int, bool, bool]:
    closest = pair_similarities(embeddings).max(initial=-1)
    return (
        len(embeddings) if embeddings.size else 0,
        bool(closest >= ARCFACE.duplicate),
        bool(closest >= ARCFACE.lookalike),
    )


def time_spread(count: int, clock: Callable) -> dict[str, Any]:
    """Images of five faces, of which every tenth is a near copy of another."""
    tracemalloc.start()
    rng = np.random.default_rng(0)
    embeddings = rng.standard_normal((count, 512), np.float32)
    embeddings[::10] = 0.5 * embeddings[::10] + embeddings[rng.integers(count, size=len(embeddings[::10]))]
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    five = Faces(np.zeros((5, 4)), np.ones(5), np.zeros((5, 5, 2)), embeddings[:5], "random", "paper")
    pictures = [replace(five, embeddings=embeddings[start : start + 5]) for start in range(0, count - 4, 5)]
    bare = seconds(partial(blocked_product, embeddings), clock)
    gis = seconds(partial(set_metrics, pictures, [5] * len(pictures)), clock)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"faces": count, "product_seconds": bare, "gis_seconds": gis, "ratio": gis / bare, "peak_gb": peak / 1e9}


def blocked_product(embeddings: np.ndarray, block: int = 2048) -> None:
    for top in range(0, len(embeddings), block):
        for left in range(top, len(embeddings), block):
            embeddings[top : top + block] @ embeddings[left : left + block].T


def seconds(work: Callable, clock: Callable) -> float:
    start = clock()
    work()
    return clock() - start


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
