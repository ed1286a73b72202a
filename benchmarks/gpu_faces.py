"""Face analysis of a batch of 21 on the device, against the same networks called per image and per face."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pictures import ASSETS, load_pictures

from disco_core.faces import Faces
from disco_core.faces.analyser import Analyser
from disco_core.faces.engines import open_engine
from disco_core.faces.packs import find_pack
from disco_core.faces.search import paper_search


def face_row(device: torch.device, batch: int, rounds: int) -> dict[str, Any]:
    pack = find_pack(str(ASSETS["FACE_PACK"]))
    sources = [np.array(picture.resize((512, 512))) for picture in load_pictures(ASSETS["GROUP_PICTURES"])]
    pictures = torch.from_numpy(np.stack([sources[index % len(sources)] for index in range(batch)])).to(device)
    ours, (engine, _) = Analyser(pack, "torch", str(device)), open_engine(pack, "torch", device)

    def one_by_one() -> list[list[np.ndarray]]:
        """As stock insightface works: resizing and cropping on the host, and a call for each image and face."""
        return [
            [engine.embed([picture], [points[None]]) for points in paper_search(engine, [picture])[0].landmarks]
            for picture in pictures.cpu()
        ]

    found = ours(pictures, "paper")
    stock_seconds, our_seconds = (
        _median_seconds(work, rounds) for work in (one_by_one, lambda: ours(pictures, "paper"))
    )
    halved = _in_half_precision(Analyser(pack, "torch", str(device)))
    return {
        "pictures": batch,
        "faces": sum(map(len, found)),
        "one_by_one_per_second": batch / stock_seconds,
        "ours_per_second": batch / our_seconds,
        "speedup": stock_seconds / our_seconds,
        "least_cosine_to_cpu": _least_cosine(found, Analyser(pack, "torch", "cpu")(pictures.cpu(), "paper")),
        "least_cosine_in_fp16": _least_cosine(found, halved(pictures, "paper")),
        "fp16_per_second": batch / _median_seconds(lambda: halved(pictures, "paper"), rounds),
    }


def _in_half_precision(analyser: Analyser) -> Analyser:
    """The product runs in float32. This shows what float16 networks would gain, and what they would change."""
    assert analyser.module is not None
    for network in analyser.module.half().children():
        network.register_forward_pre_hook(lambda module, inputs: inputs[0].half())
        network.register_forward_hook(lambda module, inputs, outputs: [output.float() for output in outputs])
    return analyser


def _median_seconds(work: Callable[[], object], rounds: int) -> float:
    """Results come back to the host, so each call has waited for the device. The first is a warm-up."""
    moments = [time.perf_counter()]
    for _ in range(rounds + 1):
        work()
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments)[1:]))


def _least_cosine(first: list[Faces], second: list[Faces]) -> str:
    if list(map(len, first)) != list(map(len, second)):
        return "counts differ"
    cosines = np.concatenate([(a.embeddings * b.embeddings).sum(axis=1) for a, b in zip(first, second, strict=True)])
    return f"{cosines.min():.5f}"
