"""ADPO: denoise a pair's winner better than the starting model does, and its loser worse."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from training.common.randomness import torch_generator
from training.config.schema import AdpoConfig
from training.policies import Policy
from training.policies.adapter import Adapter
from training.policies.rollout import NO_EXPLORATION, Exploration, Rollout

from . import Scores
from .denoising import Denoising, denoising_error


class Example(NamedTuple):
    pair: Denoising  # the winner at each noise level, then the loser at the same ones
    beta: float


def adaptive_beta(gap: float, config: AdpoConfig) -> float:
    return config.beta * (1 + config.beta_range * (1 - math.exp(-config.beta_slope * (gap - config.beta_centre))))


@dataclass
class Adpo:
    policy: Policy
    adapter: Adapter
    config: AdpoConfig

    def exploration(self, steps: int, rng: np.random.Generator) -> Exploration:
        return NO_EXPLORATION

    def examples(
        self, rollouts: Sequence[Rollout], scores: Scores, rng: np.random.Generator
    ) -> list[tuple[float, Example]]:
        """The group is a winner and a loser, and each has a reward per aspect."""
        (rollout,), (winner, loser), levels = rollouts, scores.rewards, self.config.noise_levels
        sigma = rollout.final.new_tensor(rng.choice(rollout.sigmas[:-1], levels))
        noise = torch.randn(levels, *rollout.final.shape[1:], generator=torch_generator(rng)).to(rollout.final)
        clean = rollout.final.repeat_interleave(levels, dim=0)
        pair = Denoising(clean, torch.cat([noise, noise]), sigma.repeat(2), rollout.condition)
        return [(1.0, Example(pair, adaptive_beta((winner - loser).mean(), self.config)))]

    def losses(self, example: Example) -> dict[str, Tensor]:
        with self.adapter.reference_model():
            reference = denoising_error(self.policy, example.pair)
        winner, loser = (denoising_error(self.policy, example.pair) - reference).chunk(2)
        return {
            "loss": -logsigmoid(-example.beta * (winner - loser)),
            "pair_accuracy": (winner < loser).float(),
            "error_change/winner": winner,
            "error_change/loser": loser,
        }

    def passes(self, steps: int, group_size: int) -> tuple[float, float]:
        return self.config.noise_levels, self.config.noise_levels
