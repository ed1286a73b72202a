"""A folder in a run's `samples/`: the first images of an evaluation, their captions, and the metrics' intervals."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from disco_core.files import atomic, remove, write_json
from training.common.folders import read_object
from training.common.pages import data_uri

CAPTIONS, INTERVALS = "pictures.json", "intervals.json"
SIDE = 384


def save_gallery(
    folder: Path, shown: Sequence[tuple[Image.Image, dict[str, Any]]], intervals: Mapping[str, list[float]]
) -> None:
    remove(folder)  # left by a run that was killed before its next checkpoint
    with atomic(folder) as partial:
        write_json(partial / CAPTIONS, [caption for _, caption in shown])
        write_json(partial / INTERVALS, intervals)
        for image, caption in shown:
            image.save(partial / f"{caption['seed']}.png", compress_level=1)


def load_gallery(folder: Path) -> dict[int, dict[str, Any]]:
    """Return the captions by seed, each with its image. Whatever a user has deleted or spoiled is left out."""
    captions = {}
    with suppress(OSError, ValueError):
        for caption in json.loads((folder / CAPTIONS).read_bytes()):
            with suppress(OSError), Image.open(folder / f"{caption['seed']}.png") as image:
                captions[caption["seed"]] = caption | {"src": data_uri(image, SIDE), "size": image.size}
    return captions


def read_intervals(folder: Path) -> dict[str, list[float]]:
    return read_object(folder / INTERVALS) or {}
