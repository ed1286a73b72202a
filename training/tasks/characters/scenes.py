"""Scoring scenes on the three aspects, with a critic or without one, and measuring who is in them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from disco_core.aspects import ASPECTS, DISTINCT, Aspect, AspectScorer, Scene
from disco_core.errors import DiscoError
from disco_core.faces import Faces
from disco_core.images import as_pil
from disco_core.matching import Recognition, recognise, subject
from disco_core.quality import QualityScorer
from training.common.intervals import Estimate, clopper_pearson, student
from training.common.pages import data_uri
from training.config.schema import Config
from training.judge.rater import Rater
from training.objectives import Scores
from training.output.folder import RunFolder
from training.output.gallery import save_gallery
from training.prompts import Prompt
from training.prompts.references import shown_reference
from training.scorers import FaceScorer

REFERENCE_SIDE = 96
EXAMPLES = 6  # pairs in the report
LIKENESS, FACE_IDENTITY, PASSED = "likeness", "face_identity", "passed"
SHARES = DISTINCT, PASSED

Measured = dict[str, float]  # an image's figures by name, without those that it did not get


class Recogniser:
    """Finds the references' people in scenes."""

    def __init__(self, faces: FaceScorer) -> None:
        self.analyse, self.id = faces.analyse, faces.model["embedder"]
        self._references: dict[int, Faces] = {}

    def __call__(self, scenes: Sequence[Scene]) -> list[Recognition | None]:
        """A scene gets None if a reference shows no face, as in a drawn style."""
        casts = [list(map(self._faces, scene.references)) for scene in scenes]
        return [
            recognise([subject(each, "a reference") for each in cast], faces) if all(map(len, cast)) else None
            for cast, faces in zip(casts, self.analyse([scene.picture for scene in scenes]), strict=True)
        ]

    def _faces(self, reference: Tensor) -> Faces:
        key = hash(reference.numpy().tobytes())
        if key not in self._references:
            self._references[key] = self.analyse([reference])[0]
        return self._references[key]


@dataclass
class Panel:
    """Stands in for a critic: the judge for the prompt, ArcFace for identity, and HPS for quality."""

    rater: Rater | None
    recogniser: Recogniser
    quality: QualityScorer | None
    distinguishability: bool

    @property
    def id(self) -> str:
        identity = self.recogniser.id + " with distinguishability" * self.distinguishability
        rater, quality = self.rater.id if self.rater else "", self.quality.name if self.quality else ""
        return ", ".join(filter(None, [rater, identity, quality]))

    def __call__(self, scenes: Sequence[Scene]) -> np.ndarray:
        return self.score(scenes, self.recogniser(scenes))

    def score(self, scenes: Sequence[Scene], recognitions: Sequence[Recognition | None]) -> np.ndarray:
        reviews = [self.rater and self.rater.review("prompt_following", scene) for scene in scenes]
        following = [review.score if review else np.nan for review in reviews]
        identity = [
            np.nan if not each else each.score if self.distinguishability else each.likeness for each in recognitions
        ]
        pictures, prompts = [scene.picture for scene in scenes], [scene.prompt for scene in scenes]
        quality = self.quality(pictures, prompts) if self.quality else np.full(len(scenes), np.nan)
        return np.column_stack([following, identity, quality])


@dataclass
class SceneScorer:
    """Gives both the rewards and the evaluation. A score is NaN where there is no scorer, or no readable answer."""

    aspects: AspectScorer
    recogniser: Recogniser
    needed: Sequence[Aspect]

    @property
    def columns(self) -> list[int]:
        return [ASPECTS.index(aspect) for aspect in self.needed]

    def __call__(self, images: Tensor, prompt: Prompt) -> Scores:
        return Scores(np.asarray(self.aspects(_scenes(images, [prompt] * len(images))), float), {})

    def measure(self, images: Tensor, prompts: Sequence[Prompt]) -> list[Measured]:
        """The face models measure too, so that a critic does not mark its own work."""
        scenes, measurements = _scenes(images, prompts), []
        recognitions, panel = self.recogniser(scenes), self.aspects if isinstance(self.aspects, Panel) else None
        rows = panel.score(scenes, recognitions) if panel else self.aspects(scenes)
        for scores, seen in zip(rows.tolist(), recognitions, strict=True):
            figures: Measured = dict(zip(ASPECTS, scores, strict=True))
            if seen:
                figures |= {} if panel else {FACE_IDENTITY: seen.score}
                figures |= {LIKENESS: seen.likeness}
                figures |= {DISTINCT: seen.distinct, PASSED: seen.passed} if len(seen.matches) > 1 else {}
            measurements.append({name: figure for name, figure in figures.items() if math.isfinite(figure)})
        return measurements

    def summarise(self, measurements: Sequence[Measured], prompts: Sequence[Prompt]) -> dict[str, Estimate]:
        metrics, images = dict[str, Estimate](), len(measurements)
        for name in (*ASPECTS, FACE_IDENTITY, LIKENESS, *SHARES):
            scores = np.array([each[name] for each in measurements if name in each], float)
            if name in self.needed and 2 * len(scores) <= images:
                raise DiscoError(f"Only {len(scores)} of {images} pictures got a {name} score. Try a larger judge.")
            if len(scores):
                metrics[name] = clopper_pearson(int(scores.sum()), len(scores)) if name in SHARES else student(scores)
            if name in ASPECTS and 0 < len(scores) < images:
                metrics["unscored"] = Estimate(images - len(scores), None, None)
        return metrics

    def caption(self, measurement: Measured, prompt: Prompt) -> dict[str, Any]:
        references = [data_uri(as_pil(shown_reference(file)), REFERENCE_SIDE) for file in prompt.references]
        return {"scores": measurement, "references": references}

    def save_examples(self, config: Config, offered: Iterable[tuple[Prompt, Tensor]]) -> None:
        """Put each prompt's winning and losing image in the report, so that a scorer's taste shows before training."""
        if (folder := RunFolder(config)).saved_epochs():
            return
        pairs = list(islice(offered, EXAMPLES))
        prompts, images = [prompt for prompt, _ in pairs for _ in range(2)], torch.cat([both for _, both in pairs])
        shown = [
            (as_pil(image), {"seed": index, "prompt": prompt.prompt} | self.caption(measured, prompt))
            for index, (prompt, image, measured) in enumerate(
                zip(prompts, images, self.measure(images, prompts), strict=True)
            )
        ]
        save_gallery(folder.examples, shown, {})
        print(f"After epoch 0, {folder.report} shows some winners and losers. Look at them.", flush=True)


def _scenes(images: Tensor, prompts: Sequence[Prompt]) -> list[Scene]:
    read = cache(shown_reference)
    return [
        Scene(image, prompt.prompt, [read(file) for file in prompt.references])
        for image, prompt in zip(images.cpu(), prompts, strict=True)
    ]
