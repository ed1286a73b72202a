"""Trains a critic from a small real model, and tests it on people whom it never saw. Downloads 0.5 GB.

The faces need `pip install --no-deps random-face openvino`.
"""

import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import tyro
from critic_pairs import Kind, degraded, write_pairs, wrong_count
from critic_people import CRITIQUES, Studio
from report import print_json, print_table
from torch.nn.functional import adaptive_avg_pool2d

from disco_core.critic.comparison import Comparison
from disco_core.critic.detector import FaceDetector
from disco_core.critic.folder import DETECTOR, Precision
from disco_core.images import read_picture
from training.common.cli import plain_errors
from training.common.labels import Label, read_labels
from training.critic.accuracy import agreement, cell, measure_accuracy
from training.critic.options import AccuracyOptions, TrainOptions
from training.critic.train import train

THUMBNAIL = 32  # the side at which the pixels of two faces are compared


@dataclass(frozen=True)
class Settings:
    base: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    pairs: tuple[int, int, int] = (360, 40, 140)
    """To train on: wrong counts, each of the three faults of identity, and degraded images."""
    held_out: tuple[int, int, int] = (60, 60, 60)
    """To test on, in the same order."""
    size: int = 256
    """At 128 this model sees too little."""
    seed: int = 0
    precision: Precision = "bfloat16"
    detector_pack: str = TrainOptions.face_pack
    """The pack whose detector the critic uses. With none, it compares no faces."""
    face_pack: str = "none"
    """An ArcFace pack to test beside the critic."""
    untrained: bool = True
    """Also test the base model."""
    folder: Path | None = None
    """Keep the pairs, the critic and its critiques here. A stopped training resumes, and a finished one is tested."""


def kinds(studio: Studio, counts: int, identities: int, flaws: int) -> dict[str, Kind]:
    return {
        "count": Kind("prompt_following", wrong_count, counts),
        **{fault: Kind("identity_consistency", partial(studio.pair, fault), identities) for fault in CRITIQUES},
        "degraded": Kind("visual_quality", degraded, flaws),
    }


def by_pixels(detect: FaceDetector, labels: list[Label]) -> dict[Label, list[float]]:
    """Score identity by the aligned faces' raw pixels, to show how much of the answer those give away."""

    def pixels(*paths: Path) -> torch.Tensor:
        faces = [face.permute(2, 0, 1).float() for path in paths for face in detect(read_picture(path), 2)]
        return torch.stack([adaptive_avg_pool2d(face, THUMBNAIL).flatten() for face in faces])

    seen = {label: (pixels(*label.references), *map(pixels, label.pictures)) for label in labels if label.references}
    comparison = Comparison(3 * THUMBNAIL**2)
    comparison.centre.copy_(torch.cat([faces for each in seen.values() for faces in each]).mean(dim=0))
    return {
        label: [float(comparison.cues(references, faces)[0]) for faces in scenes]
        for label, (references, *scenes) in seen.items()
    }


def accuracy(labels: list[Label], scores: dict[Label, list[float]]) -> dict[str, Any] | None:
    if labels[0] not in scores:
        return None
    margins = [scores[label][label.preferred] - scores[label][1 - label.preferred] for label in labels]
    return agreement(margins, [label.pictures for label in labels])._asdict() | {"ties": margins.count(0)}


def main(settings: Settings) -> None:
    studio, scores = Studio(), dict[str, dict[Label, list[float]]]()
    with tempfile.TemporaryDirectory() as scratch:
        folder = settings.folder or Path(scratch)
        critic = folder / "critic"
        if not critic.exists():
            learnt = write_pairs(folder / "train", kinds(studio, *settings.pairs), f"train {settings.seed}")
            small = TrainOptions(
                learnt, critic, settings.base, settings.size, rank=16, learning_rate=5e-4, pairs_per_step=2
            )
            train(replace(small, precision=settings.precision, seed=settings.seed, face_pack=settings.detector_pack))
        held_out = write_pairs(folder / "test", kinds(studio, *settings.held_out), f"test {settings.seed}")
        options = AccuracyOptions(
            held_out, critic, folder / "accuracy.json", settings.untrained, settings.face_pack, "none"
        )
        labels = read_labels(held_out)
        for label, pair in zip(labels, measure_accuracy(options)["pairs"], strict=True):
            for name, both in pair["scores"].items():
                scores.setdefault(name, {})[label] = both
        if (critic / DETECTOR).exists():
            scores["pixels"] = by_pixels(FaceDetector(critic / DETECTOR), labels)
    by_kind = {
        kind: {
            name: accuracy([label for label in labels if label.labeller == kind], found)
            for name, found in scores.items()
        }
        for kind in dict.fromkeys(label.labeller for label in labels)
    }
    print_table([{"pairs": kind} | {name: cell(each) for name, each in row.items()} for kind, row in by_kind.items()])
    print_json({"accuracy": by_kind})


if __name__ == "__main__":
    with plain_errors():
        main(tyro.cli(Settings, description=__doc__))
