"""Flow-Factory's FLUX examples of GRPO and DiffusionNFT, as objectives for our loop.

Their rollouts, trained steps, losses and groups are its own. An update takes fewer groups, as ours do on a miniature.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.common.randomness import torch_generator
from training.objectives import Objective, Scores
from training.objectives.grpo import Grpo, advantages
from training.policies import Policy
from training.policies.flow import mean_per_sample
from training.policies.rollout import NO_EXPLORATION, Exploration, Rollout
from training.trainer.loop import Trainer

_EXAMPLE = "--recipe paper --sampling.group-size 16 --optimizer.weight-decay 1e-4"
GRPO_OPTIONS = f"{_EXAMPLE} --sampling.steps 10 --optimizer.updates 2 --grpo.noise 0.7 --grpo.kl-weight 0"
NFT_OPTIONS = f"{_EXAMPLE} --sampling.steps 8 --optimizer.updates 1"


class OneStepGrpo(Grpo):
    """Explores and trains on one of the steps 1 to 3."""

    def exploration(self, steps: int, rng: np.random.Generator) -> Exploration:
        step = rng.integers(1, 4)
        return Exploration(range(step, step + 1), self.config.noise)

    def passes(self, steps: int, group_size: int) -> tuple[float, float]:
        return 0, 1


class Renoised(NamedTuple):
    rollout: Rollout
    sigma: float
    noise: Tensor
    advantage: Tensor


@dataclass
class Nft:
    """DiffusionNFT (Zheng et al., arXiv:2509.16117) at a beta of 1, with the sampling model equal to the trained one.

    The example's EMA decay is a thousandth of the epoch, so the two hardly differ in a short run. Its positive and
    negative losses then add up to one weighted by the advantage, which spares it the sampling model's two passes.
    """

    policy: Policy
    levels: int = 2
    least_sigma: float = 0.3

    def exploration(self, steps: int, rng: np.random.Generator) -> Exploration:
        return NO_EXPLORATION

    def examples(
        self, rollouts: Sequence[Rollout], scores: Scores, rng: np.random.Generator
    ) -> list[tuple[float, Renoised]]:
        (rollout,) = rollouts
        last = sum(sigma >= self.least_sigma for sigma in rollout.sigmas) - 1
        steps = [rng.integers(*ends) for ends in pairwise(np.linspace(0, last, self.levels + 1).astype(int))]
        noises = torch.randn(self.levels, *rollout.final.shape, generator=torch_generator(rng))
        advantage = torch.from_numpy(advantages(scores.rewards)).float()
        return [
            (1 / self.levels, Renoised(rollout, rollout.sigmas[step], noise, advantage))
            for step, noise in zip(steps, noises, strict=True)
        ]

    def losses(self, example: Renoised) -> dict[str, Tensor]:
        rollout, sigma, noise, advantage = example
        noised = torch.lerp(rollout.final, noise, sigma)
        error = noised - sigma * self.policy.velocity(noised, sigma, rollout.condition) - rollout.final
        return {"loss": advantage * mean_per_sample(error.square()) / mean_per_sample(error.detach().abs())}

    def passes(self, steps: int, group_size: int) -> tuple[float, float]:
        return 0, self.levels


def one_step_grpo(trainer: Trainer) -> Objective:
    return OneStepGrpo(trainer.source.sampler.policy, trainer.learner.adapter, trainer.config.grpo)


def nft(trainer: Trainer) -> Objective:
    return Nft(trainer.source.sampler.policy)
