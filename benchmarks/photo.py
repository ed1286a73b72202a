"""`fast` against `paper` and Flow-Factory's examples on mini-photo, as the referee sees them.

All get the reward terms of `fast`. A finished run is kept in the output folder, so the work can be split and resumed.
"""

import json
import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tyro
from baselines import GRPO_OPTIONS, NFT_OPTIONS, nft, one_step_grpo
from miniature import configured
from pictures import ASSETS
from referee import Judged, Referee, clean_scenes
from report import print_json, print_table
from torch import Tensor
from torchvision.utils import save_image

from disco_core.images import read_picture
from disco_core.rewards import RewardWeights
from training.common.ranks import Ranks
from training.config.presets import defaults
from training.policies.rollout import generate_images
from training.session.startup import LoadedRun, start
from training.tasks.base import passes_per_image

# A baseline learns at a constant rate until its time is up, from two groups for each update.
_BASELINE = "--epochs 2000 --sampling.groups 4 --optimizer.learning-rate"
# With the weights of `fast`, every baseline retreats to the stock faces, which are this model's cleanest.
BASELINE_REWARD = replace(defaults("mini-photo").reward, weights=RewardWeights(0.5, 0.6, 0.15), damage_penalty=0.12)
METHODS = {
    "fast": ("--recipe fast", None),
    "paper": (f"--recipe paper {_BASELINE} 1e-3", None),
    "grpo": (f"{GRPO_OPTIONS} {_BASELINE} 3e-4", one_step_grpo),
    "nft": (f"{NFT_OPTIONS} {_BASELINE} 3e-4 --sampling.groups 2", nft),
}
MOST_DAMAGE = 0.55
SHEET_ROWS = 12

Point = dict[str, float]  # the referee's metrics of a run, after some `minutes` and `passes`


@dataclass(frozen=True)
class Settings:
    output: Path
    """The folder for the runs' figures and for sheet.jpg, which has a column for the base and for each method."""
    seeds: tuple[int, ...] = (21, 22, 23)
    """The methods were tuned on seeds below 20."""
    methods: tuple[str, ...] = tuple(METHODS)
    minutes: float = 9
    """A baseline trains for this much CPU time on one thread. `fast` trains to the end of its preset."""
    pictures: int = 240
    first_picture: int = 0
    """The seed of the first picture that is judged. Tuning uses others."""
    options: str = ""
    """More options of `python -m training.run`, such as --model.vae."""


@dataclass
class Race:
    settings: Settings

    def curve(self, method: str, seed: int) -> list[Point]:
        if not (kept := self.settings.output / f"{method}-{seed}.json").exists():
            kept.write_text(json.dumps(self._train(method, seed)))
        return json.loads(kept.read_text())

    def _train(self, method: str, seed: int) -> list[Point]:
        run, limit = self._start(method, seed), self.settings.minutes
        marks = (limit / 9, limit / 3, math.inf) if method == "fast" else (limit / 3, limit)
        trainer, sampling = run.trainer, run.trainer.config.sampling
        per_image = passes_per_image(trainer.config, run.validator.policy, trainer.objective)
        passes = sampling.groups * sampling.group_size * per_image
        curve = [{"minutes": 0, "passes": 0, **self._base.metrics(self._base)}]
        epoch, minutes = 0, 0.0
        for mark in marks:
            while minutes < mark and epoch < trainer.config.epochs:
                began = time.process_time()
                trainer.train_epoch(epoch)
                epoch, minutes = epoch + 1, minutes + (time.process_time() - began) / 60
            with trainer.learner.using(trainer.learner.ema_weights):
                judged = self._judge(run, f"{method}-{seed}")
            curve.append({"minutes": minutes, "passes": epoch * passes, **judged.metrics(self._base)})
            print(method, seed, curve[-1], flush=True)
        return curve

    def _start(self, method: str, seed: int) -> LoadedRun:
        (options, objective), fast = METHODS[method], defaults("mini-photo", "fast")
        config = configured(f"mini-photo {options} --faces.pack {ASSETS['FACE_PACK']} {self.settings.options}", seed)
        if method != "fast":
            config = replace(config, reward=BASELINE_REWARD, faces=replace(config.faces, mode=fast.faces.mode))
        run = start(config, Ranks())
        if objective:
            run.trainer.objective = run.trainer.source.sampler.objective = objective(run.trainer)
        return run

    def _judge(self, run: LoadedRun, name: str) -> Judged:
        config, prompts = run.validator.config, run.validator.prompts[: self.settings.pictures]
        seeds = range(self.settings.first_picture, self.settings.first_picture + len(prompts))
        batches = zip(batched(prompts, config.micro_batch), batched(seeds, config.micro_batch), strict=True)
        images = torch.cat(
            [generate_images(run.validator.policy, *each, config.size, config.steps) for each in batches]
        )
        save_image(_as_floats(images[:SHEET_ROWS]), self.settings.output / f"{name}.png", nrow=1)
        return self._referee(images, [prompt.people for prompt in prompts])

    @cached_property
    def _base(self) -> Judged:
        return self._judge(self._start("fast", 0), "base")

    @cached_property
    def _referee(self) -> Referee:
        return Referee(clean_scenes(configured(f"mini-photo {self.settings.options}", 0).model.vae))


def main(settings: Settings) -> None:
    torch.set_num_threads(1)
    settings.output.mkdir(parents=True, exist_ok=True)
    race = Race(settings)
    runs = {method: [race.curve(method, seed) for seed in settings.seeds] for method in settings.methods}
    medians = {method: list(map(_median, *curves)) for method, curves in runs.items()}
    print_table([{"method": method, **point} for method, curve in medians.items() for point in curve])
    leads: list[dict[str, Any]] = [
        {"baseline": method, "passed": point["passed"], **lead(medians["fast"], point)}
        for method, curve in medians.items()
        if method != "fast" and "fast" in medians
        for point in curve[1:]
        if point["damage"] <= MOST_DAMAGE and point["passed"] > curve[0]["passed"]
    ]
    if leads:
        print_table(leads)
    names = ["base", *(f"{method}-{settings.seeds[0]}" for method in settings.methods)]
    columns = torch.stack([read_picture(settings.output / f"{name}.png") for name in names])
    save_image(_as_floats(columns), settings.output / "sheet.jpg")
    print_json({"runs": runs, "medians": medians, "leads": leads})


def lead(curve: list[Point], point: Point) -> Point:
    """How many times fewer minutes and passes the curve needs for the point's pass rate. It is 0 if it never has it."""
    rates = np.maximum.accumulate([each["passed"] for each in curve])
    return {
        f"times_fewer_{cost}": point[cost] / np.interp(point["passed"], rates, [at[cost] for at in curve], right=np.inf)
        for cost in ("minutes", "passes")
    }


def _median(*points: Point) -> Point:
    return {name: float(np.median([point[name] for point in points])) for name in points[0]}


def _as_floats(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2) / 255


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
