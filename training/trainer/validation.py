"""Measure the policy on seeds that it never trains on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple, Protocol

from PIL import Image
from torch import Tensor
from tqdm import tqdm

from disco_core.images import as_pil
from training.common.intervals import Estimate
from training.common.ranks import Ranks
from training.config.schema import EvaluationConfig
from training.policies import Policy
from training.policies.rollout import generate_images
from training.prompts import Prompt

SHOWN = 12
VALIDATION_SEEDS = 1_000_000  # far above the test's, which are the images' indices

Intervals = dict[str, list[float]]  # the ends of each metric's 95% interval


class EvalScorer[Measurement](Protocol):
    """How a task measures its validation and test images."""

    def measure(self, images: Tensor, prompts: Sequence[Prompt]) -> list[Measurement]: ...

    def summarise(self, measurements: Sequence[Measurement], prompts: Sequence[Prompt]) -> dict[str, Estimate]:
        """Return the metrics of a whole set, with their intervals."""

    def caption(self, measurement: Measurement, prompt: Prompt) -> dict[str, Any]:
        """Return, as JSON, what the task's part of the report shows beside one image."""


class Outcome(NamedTuple):
    estimates: dict[str, Estimate]
    shown: list[tuple[Image.Image, dict[str, Any]]]  # the first few images, with their captions

    @property
    def metrics(self) -> dict[str, float]:
        return {name: estimate.value for name, estimate in self.estimates.items()}

    @property
    def intervals(self) -> Intervals:
        return {
            name: [low, high] for name, (_, low, high) in self.estimates.items() if low is not None and high is not None
        }


@dataclass
class Validator:
    config: EvaluationConfig
    prompts: Sequence[Prompt]
    policy: Policy
    scorer: EvalScorer
    ranks: Ranks

    def validate(self) -> Outcome:
        """Make the periodic measurement, which chooses the best checkpoint."""
        return self._evaluate(self.prompts[::-1], self.config.validation_pictures, VALIDATION_SEEDS)

    def test(self) -> Outcome:
        """Make the reported measurement, which chooses nothing."""
        return self._evaluate(self.prompts, self.config.test_pictures, 0)

    def _evaluate(self, prompts: Sequence[Prompt], count: int, first_seed: int) -> Outcome:
        asked, mine = [prompts[index % len(prompts)] for index in range(count)], []
        batches = self.ranks.share(list(batched(range(count), self.config.micro_batch)))
        for batch in tqdm(batches, "Evaluating", leave=False, delay=5, disable=not self.ranks.is_main or None):
            own, seeds = [asked[index] for index in batch], [first_seed + index for index in batch]
            images = generate_images(self.policy, own, seeds, self.config.size, self.config.steps)
            for index, measurement, image in zip(batch, self.scorer.measure(images, own), images, strict=True):
                mine.append((index, measurement, as_pil(image) if index < SHOWN else None))
        results = sorted(self.ranks.gather(mine), key=lambda result: result[0])
        shown = [
            (image, {"seed": first_seed + index, "prompt": prompt.prompt} | self.scorer.caption(measurement, prompt))
            for (index, measurement, image), prompt in zip(results, asked, strict=True)
            if image
        ]
        return Outcome(self.scorer.summarise([measurement for _, measurement, _ in results], asked), shown)
