"""Scoring scenes on the three aspects, with a critic or without one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Any

import numpy as np
from torch import Tensor

from disco_core.aspects import ASPECTS, AspectScorer, Scene
from disco_core.errors import DiscoError
from disco_core.faces import Faces
from disco_core.images import as_pil
from disco_core.matching import identity_similarity, match_references, subject
from disco_core.quality import QualityScorer
from training.common.pages import data_uri
from training.judge.rater import Rater
from training.objectives import Scores
from training.prompts import Prompt
from training.prompts.references import shown_reference
from training.scorers import FaceScorer

REFERENCE_SIDE = 96


@dataclass
class SceneScorer:
    """Gives both the rewards and the evaluation. A score is NaN where the judge's answer cannot be read."""

    aspects: AspectScorer

    def __call__(self, images: Tensor, prompt: Prompt) -> Scores:
        return Scores(np.array(self.measure(images, [prompt] * len(images)), float), {})

    def measure(self, images: Tensor, prompts: Sequence[Prompt]) -> list[list[float]]:
        read = cache(shown_reference)
        scenes = [
            Scene(image, prompt.prompt, [read(file) for file in prompt.references])
            for image, prompt in zip(images.cpu(), prompts, strict=True)
        ]
        return self.aspects(scenes).tolist()

    def summarise(self, measurements: Sequence[list[float]], prompts: Sequence[Prompt]) -> dict[str, float]:
        metrics, images = dict[str, float](), len(measurements)
        for aspect, column in zip(ASPECTS, zip(*measurements, strict=True), strict=True):
            scores = list(filter(math.isfinite, column))
            if 2 * len(scores) <= images:
                raise DiscoError(f"Only {len(scores)} of {images} pictures got a {aspect} score. Try a larger judge.")
            metrics[aspect] = fmean(scores)
            if len(scores) < images:
                metrics["unscored"] = images - len(scores)
        return metrics

    def caption(self, measurement: list[float], prompt: Prompt) -> dict[str, Any]:
        return {
            "scores": {name: score for name, score in zip(ASPECTS, measurement, strict=True) if math.isfinite(score)},
            "references": [data_uri(as_pil(shown_reference(file)), REFERENCE_SIDE) for file in prompt.references],
        }


class Panel:
    """Stands in for a critic: the judge for the prompt, ArcFace for identity, and HPS for quality."""

    def __init__(self, rater: Rater, faces: FaceScorer, quality: QualityScorer) -> None:
        self.rater, self.faces, self.quality = rater, faces.analyse, quality
        self.id = f"{rater.id}, {faces.model['embedder']}, {quality.name}"
        self._subjects: dict[int, Faces] = {}

    def __call__(self, scenes: Sequence[Scene]) -> np.ndarray:
        pictures = [scene.picture for scene in scenes]
        reviews = [self.rater.review("prompt_following", scene) for scene in scenes]
        identity = [
            identity_similarity(match_references([self._subject(face) for face in scene.references], faces))
            for scene, faces in zip(scenes, self.faces(pictures), strict=True)
        ]
        quality = self.quality(pictures, [scene.prompt for scene in scenes])
        return np.column_stack([[review.score if review else np.nan for review in reviews], identity, quality])

    def _subject(self, reference: Tensor) -> Faces:
        key = hash(reference.numpy().tobytes())
        if key not in self._subjects:
            self._subjects[key] = subject(self.faces([reference])[0], "a reference picture")
        return self._subjects[key]
