"""Trains a critic from a small real model, and tests it on people whom it never saw. Downloads 0.5 GB."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import tyro
from critic_pairs import write_pairs
from report import print_json, print_table

from disco_core.aspects import ASPECTS
from disco_core.critic.folder import Precision
from training.common.cli import plain_errors
from training.critic.accuracy import cell, measure_accuracy
from training.critic.options import AccuracyOptions, TrainOptions
from training.critic.train import train


@dataclass(frozen=True)
class Settings:
    base: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    pairs: tuple[int, int, int] = (360, 120, 140)
    """To train on: wrong counts, swapped faces and degraded images."""
    held_out: int = 60
    """Pairs for each aspect."""
    size: int = 256
    """At 128 this model sees too little."""
    seed: int = 0
    precision: Precision = "bfloat16"
    face_pack: str = "none"
    """An ArcFace pack to test beside the critic."""
    folder: Path | None = None
    """Keep the pairs, the critic and its critiques here. A stopped training resumes."""


def main(settings: Settings) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = settings.folder or Path(scratch)
        learnt = write_pairs(
            folder / "train", dict(zip(ASPECTS, settings.pairs, strict=True)), f"train {settings.seed}"
        )
        held_out = write_pairs(folder / "test", dict.fromkeys(ASPECTS, settings.held_out), f"test {settings.seed}")
        started = time.process_time()
        train(
            TrainOptions(
                learnt,
                folder / "critic",
                settings.base,
                settings.size,
                rank=16,
                learning_rate=5e-4,
                pairs_per_step=2,
                precision=settings.precision,
                seed=settings.seed,
            )
        )
        seconds = time.process_time() - started
        options = AccuracyOptions(
            held_out, folder / "critic", folder / "accuracy.json", True, settings.face_pack, "none"
        )
        accuracy = measure_accuracy(options)["accuracy"]
    names = [name for name in accuracy["identity_consistency"] if name != "pairs"]
    print_table(
        [{"aspect": aspect} | {name: cell(row.get(name)) for name in names} for aspect, row in accuracy.items()]
    )
    print_json({"accuracy": accuracy, "train_cpu_seconds": seconds})


if __name__ == "__main__":
    with plain_errors():
        main(tyro.cli(Settings, description=__doc__))
