"""An objective says where sampling explores, which examples a scored group yields, and what each costs."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from disco_core.faces import Faces
from training.policies.rollout import Exploration, Rollout


class Scores(NamedTuple):
    rewards: np.ndarray  # for each image one, or one per aspect
    metrics: dict[str, float]
    faces: Sequence[Faces] = ()
    face_rewards: np.ndarray | float = 0  # the part of the rewards that the faces' similarities give


class Objective[Example](Protocol):
    def exploration(self, steps: int, rng: np.random.Generator) -> Exploration:
        """Choose the steps of a group's rollouts that get noise."""

    def examples(
        self, rollouts: Sequence[Rollout], scores: Scores, rng: np.random.Generator
    ) -> list[tuple[float, Example]]:
        """Return what to learn from one group: batches, each with its share of the group."""

    def losses(self, example: Example) -> dict[str, Tensor]:
        """Return `loss`, which is minimised, and anything else worth logging, each with a value per sample."""

    def passes(self, steps: int, group_size: int) -> tuple[float, float]:
        """Count the forward passes that learning takes per sampled image: those without gradients, and those with."""
