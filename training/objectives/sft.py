"""Online supervised fine-tuning, the paper's baseline: imitate the best image of each group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from training.common.randomness import torch_generator
from training.policies import Policy
from training.policies.rollout import NO_EXPLORATION, Exploration, Rollout

from . import Scores
from .denoising import Denoising, denoising_error


@dataclass
class Sft:
    policy: Policy

    def exploration(self, steps: int, rng: np.random.Generator) -> Exploration:
        return NO_EXPLORATION

    def examples(
        self, rollouts: Sequence[Rollout], scores: Scores, rng: np.random.Generator
    ) -> list[tuple[float, Denoising]]:
        """The winner, noised afresh to each level of the schedule."""
        first = rollouts[0]
        best = torch.cat([rollout.final for rollout in rollouts])[int(scores.rewards.argmax())]
        sigmas = best.new_tensor(first.sigmas[:-1])
        noises = torch.randn(len(sigmas), *best.shape, generator=torch_generator(rng)).to(best)
        return [
            (len(sigma) / len(sigmas), Denoising(best, noise, sigma, first.condition))
            for sigma, noise in zip(sigmas.split(len(first.final)), noises.split(len(first.final)), strict=True)
        ]

    def losses(self, example: Denoising) -> dict[str, Tensor]:
        return {"loss": denoising_error(self.policy, example)}

    def passes(self, steps: int, group_size: int) -> tuple[float, float]:
        return 0, steps / group_size
