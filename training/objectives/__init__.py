"""An objective says where sampling explores, which examples a scored group yields, and what each costs."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np
from torch import Tensor

from training.policies.rollout import Exploration, Rollout

Example = TypeVar("Example")


class Objective(Protocol[Example]):
    def exploration(self, steps: int, rng: np.random.Generator) -> Exploration:
        """Choose the steps of a group's rollouts that get noise."""

    def examples(
        self, rollouts: Sequence[Rollout], rewards: np.ndarray, rng: np.random.Generator
    ) -> list[tuple[float, Example]]:
        """Return what to learn from one group: batches, each with its share of the group."""

    def losses(self, example: Example) -> dict[str, Tensor]:
        """Return `loss`, which is minimised, and anything else worth logging, each with a value per sample."""

    def passes(self, steps: int, group_size: int) -> tuple[float, float]:
        """Count the forward passes that learning takes per sampled image: those without gradients, and those with."""
