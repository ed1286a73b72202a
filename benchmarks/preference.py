"""Known characters on the narrative miniature: `adpo`, `fast`, the paper's ADPO, and ADPO without each of our changes.

Metrics are those of the last update, on characters that training never saw.
"""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import tyro
from miniature import miniature, trained
from report import mean_and_spread, print_json, print_table
from torch import Tensor

from disco_core.similarity import has_match
from training.mini.scorers import find_faces
from training.prompts import Prompt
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
    seeds: tuple[int, ...] = (1, 2, 3)
    """The recipes were tuned on seed 0, and on the validation scenes."""
    variants: tuple[str, ...] = tuple(VARIANTS)
    options: str = ""
    """More options of `python -m training.run`."""


def main(settings: Settings) -> None:
    results: dict[str, list[dict[str, float]]] = {name: [] for name in ("untrained", *settings.variants)}
    adpo, fast = (miniature(f"mini-narrative {VARIANTS[name]} {settings.options}", 0) for name in ("adpo", "fast"))
    equal_epochs = round(fast.plan.config.epochs * passes(adpo) / passes(fast))
    results["untrained"].append(tested(adpo, adpo.starting_weights) | {"passes": 0, "cpu_minutes": 0})
    for name in settings.variants:
        for seed in settings.seeds:
            options, began = VARIANTS[name].format(equal_epochs=equal_epochs), time.process_time()
            with TemporaryDirectory() as folder:
                run, _ = trained(f"mini-narrative {options} {settings.options} --output '{folder}'", seed)
            cost = {"passes": passes(run), "cpu_minutes": (time.process_time() - began) / 60}
            results[name].append(tested(run, run.trainer.learner.ema_weights) | cost)
            print(name, seed, results[name][-1], flush=True)
    print_table([{"variant": name, **mean_and_spread(runs, digits=3)} for name, runs in results.items()])
    print_json(results)


def passes(run: LoadedRun) -> float:
    """Count a run's passes of one image through the model. A backward pass counts as one, as in a dry run."""
    config = run.plan.config
    work = run.plan.task.workload(config, run.validator.policy, run.trainer.learner.adapter)
    return work.stored_images * config.sampling.steps + config.epochs * config.sampling.groups * work.passes_per_group


def tested(run: LoadedRun, weights: Tensor) -> dict[str, float]:
    """Add the looser share of couples who are both there and are not duplicates. Identity always sees blending."""
    apart: list[bool] = []
    scorer: Any = copy(run.scorers.evaluation)
    scorer.aspects = replace(scorer.aspects, distinguishability=True)
    watched = copy(scorer)

    def measure(images: Tensor, prompts: Sequence[Prompt]) -> Any:
        couples = (faces for prompt, faces in zip(prompts, find_faces(images), strict=True) if prompt.people == 2)
        apart.extend(len(faces) == 2 and not has_match(faces, faces.thresholds.duplicate) for faces in couples)
        return scorer.measure(images, prompts)

    watched.measure = measure
    with run.trainer.learner.using(weights):
        metrics = replace(run.validator, scorer=watched).test().metrics
    return metrics | {"not_duplicates": 100 * fmean(apart)}


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
