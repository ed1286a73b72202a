"""Distinct People against plain sampling and against Sample Until Distinct, on mini-photo in a real ComfyUI.

Every node has its default settings. It needs the files that `make test` fetches, and TAEF2's.
"""

import sys
import tempfile
import time
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tyro
from PIL import Image
from referee import Referee, clean_scenes
from report import print_json, print_table
from torch import Tensor
from torchvision.utils import save_image
from tqdm import tqdm

from disco_core.headcount import HeadCount
from disco_core.images import to_rgb8
from disco_core.seeds import derived_seed
from disco_core.verdict import judge
from training.mini.photo.model import PEOPLE

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.assets import TAEF2
from support.comfy import Graph, Host
from support.comfy_picking import face_model
from support.faces import analyser
from support.photo import ksampler_images, ksampler_inputs, photo_models

METHODS = ("plain", "retry", "distinct")
SHEET_ROWS = 6


@dataclass(frozen=True)
class Settings:
    output: Path
    """The folder for each method's images, and for sheet.jpg, which pairs the first of plain and of distinct."""
    seed: int = 0
    """The seed from which those of the images derive."""
    pictures: int = 40
    """The number of images for each head count and method."""


def main(settings: Settings) -> None:
    images, rows, referee = {}, [], Referee(clean_scenes(TAEF2))
    with closing(Host(Path(tempfile.mkdtemp(prefix="comfy-")))) as host:
        host.wait_until_ready()
        sample(host, "plain", 2, 0)  # loads the models
        for people in PEOPLE:
            seeds = [derived_seed(settings.seed, people, index) for index in range(settings.pictures)]
            for method in METHODS:
                samples = [sample(host, method, people, seed) for seed in tqdm(seeds, f"{method}, {people} people")]
                images[method, people] = own = torch.stack([image for image, _ in samples])
                (settings.output / method).mkdir(parents=True, exist_ok=True)
                for index, image in enumerate(own):
                    Image.fromarray(image.numpy()).save(settings.output / method / f"{people}-{index}.png")
                judged = referee(own, [people] * len(own))
                if method == "plain":
                    base = judged
                figures, costs = judged.metrics(base), np.mean([cost for _, cost in samples], axis=0)
                passed = np.mean([judge(faces, HeadCount(people, "")).passed for faces in analyser()(own)])
                rows.append(
                    {"method": method, "people": people, "passed": 100 * passed, "referee": figures["passed"]}
                    | {"damage": figures["damage"], **dict(zip(("passes", "decodes", "seconds"), costs, strict=True))}
                    | {"passes_per_passing_picture": costs[0] / passed if passed else None}
                )
    sheet = torch.stack(
        [images[method, people][:SHEET_ROWS] for people in PEOPLE for method in ("plain", "distinct")], 1
    )
    sheet = torch.cat(sheet.chunk(2, dim=1))  # two head counts side by side
    save_image(sheet.flatten(0, 1).permute(0, 3, 1, 2) / 255, settings.output / "sheet.jpg", nrow=4)
    print_table(rows)
    cost = {
        each: {row["people"]: row["passes_per_passing_picture"] for row in rows if row["method"] == each}
        for each in METHODS
    }
    print_json({"seed": settings.seed, "rows": rows, "passes_per_passing_picture": cost})


def sample(host: Host, method: str, people: int, seed: int) -> tuple[Tensor, tuple[float, ...]]:
    """Return a uint8 image, and the model passes, decodes and seconds that it took."""
    graph = Graph()
    models: dict[str, Any] = photo_models(host, graph)
    counting = graph.add("StandInCounting", model=models["model"], vae=models["vae"], run=uuid.uuid4().hex)
    models |= {"model": counting.out(0), "vae": counting.out(1)}
    ours = {"vae": models["vae"], "face_model": face_model(graph), "people": people}
    if method == "retry":
        image = graph.add("DisCoSampleUntilDistinct", **ksampler_inputs(graph, models, people, seed), **ours).out()
    else:
        if method == "distinct":
            models["model"] = graph.add("DisCoDistinctPeople", model=models["model"], **ours).out()
        image = ksampler_images(graph, models, people, seed)
    counts = graph.add("StandInCounts", counts=counting.out(2), after=image).out()
    start = time.perf_counter()
    result = host.values(graph, image=image, counts=counts)
    return to_rgb8(result["image"][0][0]), (*result["counts"][0], time.perf_counter() - start)


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
