"""How long the miniature trains until it reaches 92 / 98 / 95 and holds that: `fast` against `paper`."""

import statistics
import time
from dataclasses import dataclass
from typing import Any

import tyro
from miniature import evaluated, miniature
from report import print_json, print_table

TARGET = {"count_accuracy": 92, "unique_face_accuracy": 98, "global_identity_spread": 95}
MOST_SPREAD = 101  # above this, extra faces inflate it
HELD = 3  # evaluations in a row


@dataclass(frozen=True)
class Settings:
    """Time each recipe on each seed, taking turns."""

    seeds: tuple[int, ...] = (11, 12, 13, 14, 15)
    """The presets were tuned on seeds below 10."""
    recipes: tuple[str, ...] = ("fast", "paper")
    every: int = 10
    """Epochs between evaluations, which are not timed."""
    options: str = ""
    """More options of `python -m training.run`, for tuning."""
    cpu_time: bool = False
    """Time the process rather than the clock, for a busy machine. Use it with OMP_NUM_THREADS=1."""


def main(settings: Settings) -> None:
    runs = []
    for seed in settings.seeds:
        for recipe in settings.recipes:
            runs.append({"recipe": recipe, "seed": seed, **train(recipe, seed, settings)})
            print(runs[-1], flush=True)
    medians = [summarise(recipe, [run for run in runs if run["recipe"] == recipe]) for recipe in settings.recipes]
    print_table(medians)
    speedup = medians[-1]["seconds"] / medians[0]["seconds"]
    print(f"{settings.recipes[0]} gets there {speedup:.1f} times sooner. A run that never held counts in full.")
    print_json({"runs": runs, "medians": medians, "speedup": speedup, "cpu_time": settings.cpu_time})


def train(recipe: str, seed: int, settings: Settings) -> dict[str, Any]:
    """The preset's whole run. `seconds` is the training time at the first of the evaluations that held."""
    clock = time.process_time if settings.cpu_time else time.perf_counter
    run = miniature(f"--recipe {recipe} {settings.options}", seed)
    epochs = run.trainer.config.epochs
    streak: list[tuple[int, float]] = []
    seconds, reached = 0.0, None
    for epoch in range(1, epochs + 1):
        start = clock()
        run.trainer.train_epoch(epoch - 1)
        seconds += clock() - start
        if not reached and epoch % settings.every == 0:
            streak = [*streak, (epoch, seconds)] if on_target(evaluated(run)) else []
            reached = streak[0] if len(streak) == HELD else None
    first_epoch, first_seconds = reached or (epochs, seconds)
    return {"held": bool(reached), "epoch": first_epoch, "seconds": first_seconds, **evaluated(run)}


def on_target(metrics: dict[str, float]) -> bool:
    return (
        all(metrics[name] >= least for name, least in TARGET.items())
        and metrics["global_identity_spread"] <= MOST_SPREAD
    )


def summarise(recipe: str, runs: list[dict[str, Any]]) -> dict[str, Any]:
    medians = {name: statistics.median(run[name] for run in runs) for name in ("epoch", "seconds", *TARGET, "quality")}
    return {"recipe": recipe, "held": f"{sum(run['held'] for run in runs)}/{len(runs)}", **medians}


if __name__ == "__main__":
    main(tyro.cli(Settings))
