"""Known characters on the narrative miniature: `adpo`, `fast`, the paper's ADPO, and ADPO without each of our changes.

Each row is the LoRA that `python -m training.run` exports, on characters that training never saw.
"""

import shlex
import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import tyro
from miniature import miniature
from report import mean_and_spread, print_json, print_table
from torch import Tensor

from training.mini.scorers import find_faces
from training.prompts import Prompt
from training.run import main as train
from training.session.startup import LoadedRun

VARIANTS = {
    "adpo": "",
    "fast": "--recipe fast",
    "fast, at adpo's passes": "--recipe fast --epochs {equal_epochs}",
    "adpo-paper": "--recipe adpo-paper",
    "adpo, in one round": "--adpo.round-epochs None --adpo.prompts 600",
    "adpo, on all pairs": "--adpo.pairs-per-prompt None",
    "adpo, with 4 candidates": "--sampling.group-size 4 --adpo.prompts 200",
    "adpo, on likeness alone": "--adpo.no-distinguishability",
}


@dataclass(frozen=True)
class Settings:
    seeds: tuple[int, ...] = (2, 3, 4)
    """The recipes were tuned on seeds 0 and 1, and on the validation scenes."""
    variants: tuple[str, ...] = tuple(VARIANTS)
    options: str = ""
    """More options of `python -m training.run`."""


def main(settings: Settings) -> None:
    results: dict[str, list[dict[str, float]]] = {name: [] for name in ("untrained", *settings.variants)}
    runs = {name: f"mini-narrative {options} {settings.options}" for name, options in VARIANTS.items()}
    adpo, fast = miniature(runs["adpo"], 0), miniature(runs["fast"], 0)
    equal_epochs = round(fast.plan.config.epochs * passes(adpo) / passes(fast))
    results["untrained"].append(tested(adpo) | {"passes": 0, "minutes": 0, "cpu_minutes": 0})
    for name, seed in product(settings.variants, settings.seeds):
        options, began = runs[name].format(equal_epochs=equal_epochs), (time.perf_counter(), time.process_time())
        with TemporaryDirectory() as folder:
            train([*shlex.split(options), "--seed", str(seed), "--output", folder])
            minutes, cpu_minutes = (time.perf_counter() - began[0]) / 60, (time.process_time() - began[1]) / 60
            metrics = tested(miniature(f"mini-narrative --lora.start-from '{folder}'", seed))
        cost = {"passes": passes(miniature(options, seed)), "minutes": minutes, "cpu_minutes": cpu_minutes}
        results[name].append(metrics | cost)
        print(name, seed, results[name][-1], flush=True)
    print_table([{"variant": name, **mean_and_spread(runs, digits=3)} for name, runs in results.items()])
    print_json(results)


def passes(run: LoadedRun) -> float:
    """Count a run's passes of one image through the model. A backward pass counts as one, as in a dry run."""
    config = run.plan.config
    work = run.plan.task.workload(config, run.validator.policy, run.trainer.learner.adapter)
    return work.stored_images * config.sampling.steps + config.epochs * config.sampling.groups * work.passes_per_group


def tested(run: LoadedRun) -> dict[str, float]:
    """Add the right counts, since a model can gain on identity by always drawing two people."""
    counted: list[bool] = []
    scorer = run.scorers.evaluation
    watched: Any = copy(scorer)

    def measure(images: Tensor, prompts: Sequence[Prompt]) -> Any:
        counted.extend(len(faces) == prompt.people for prompt, faces in zip(prompts, find_faces(images), strict=True))
        return scorer.measure(images, prompts)

    watched.measure = measure
    with run.trainer.learner.using(run.starting_weights):
        metrics = replace(run.validator, scorer=watched).test().metrics
    return metrics | {"right_count": 100 * fmean(counted)}


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
