"""ADPO on the narrative miniature, beside plain DPO and ADPO without each of its run. A seed's rows share candidates.

Metrics are those of the last update, on characters that training never saw.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import tyro
from miniature import trained
from report import mean_and_spread, print_json, print_table
from torch import Tensor

from training.mini.scorers import find_faces
from training.prompts import Prompt
from training.session.startup import LoadedRun

VARIANTS = {
    "ADPO": "",
    "plain DPO on identity": "--adpo.aspects identity_consistency --adpo.threshold None --adpo.beta-range 0",
    "without dominance": "--adpo.no-dominance",
    "without rejection": "--adpo.threshold None",
    "without adaptive β": "--adpo.beta-range 0",
}


@dataclass(frozen=True)
class Settings:
    seeds: tuple[int, ...] = (1, 2, 3)
    """The preset was tuned on seed 0."""
    options: str = ""
    """More options of `python -m training.run`."""


def main(settings: Settings) -> None:
    results: dict[str, list[dict[str, float]]] = {name: [] for name in ("untrained", *VARIANTS)}
    for seed in settings.seeds:
        with TemporaryDirectory() as folder:
            for name, options in VARIANTS.items():
                run, figures = trained(f"mini-narrative {options} {settings.options} --output '{folder}'", seed)
                results[name].append({**tested(run, run.trainer.learner.ema_weights), "pairs": figures["pairs/kept"]})
                print(name, seed, results[name][-1], flush=True)
            results["untrained"].append({**tested(run, run.starting_weights), "pairs": 0})
    print_table(
        [
            {"variant": name, **mean_and_spread(runs, digits=3), "pairs": round(fmean(run["pairs"] for run in runs))}
            for name, runs in results.items()
        ]
    )
    print_json(results)


def tested(run: LoadedRun, weights: Tensor) -> dict[str, float]:
    """Also identity where two characters were asked for and drawn, which is blending with miscounts left out."""
    both_there: list[float] = []

    def measure(images: Tensor, prompts: Sequence[Prompt]) -> list[list[float]]:
        measured = run.scorers.evaluation.measure(images, prompts)
        for prompt, faces, (_, identity, _) in zip(prompts, find_faces(images), measured, strict=True):
            if prompt.people == len(faces) == 2:
                both_there.append(identity)
        return measured

    watched: Any = copy(run.scorers.evaluation)
    watched.measure = measure
    with run.trainer.learner.using(weights):
        metrics = replace(run.validator, scorer=watched).test().metrics
    return metrics | {"identity_with_both_there": fmean(both_there)}


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
