"""Flow-GRPO (Liu et al., arXiv:2505.05470): make the noisy steps that led to a group's better images more likely."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.config.schema import GrpoConfig
from training.policies import Policy
from training.policies.adapter import Adapter
from training.policies.flow import Transition, sde_step
from training.policies.rollout import Exploration, Rollout, SdeStep

from . import Scores


class Example(NamedTuple):
    rollout: Rollout
    sde: SdeStep
    advantage: Tensor


def advantages(rewards: np.ndarray) -> np.ndarray:
    return ((rewards - rewards.mean()) / (rewards.std() + 1e-4)).clip(-5, 5)


@dataclass
class Grpo:
    policy: Policy
    adapter: Adapter
    config: GrpoConfig

    def exploration(self, steps: int, rng: np.random.Generator) -> Exploration:
        noisy = range(steps - 1)  # the last step is nearly certain, and its density too sharp to train on
        if window := self.config.window:
            reach = min(round(self.config.window_reach * steps), len(noisy))
            first = rng.integers(max(reach - window, 0) + 1)
            noisy = noisy[first : first + window]
        return Exploration(noisy, self.config.noise)

    def examples(
        self, rollouts: Sequence[Rollout], scores: Scores, rng: np.random.Generator
    ) -> list[tuple[float, Example]]:
        credit = torch.from_numpy(advantages(scores.rewards)).to(rollouts[0].final)
        batches = credit.split([len(rollout.final) for rollout in rollouts])
        return [
            (len(advantage) / len(credit) / len(rollout.sde_steps), Example(rollout, sde, advantage))
            for rollout, advantage in zip(rollouts, batches, strict=True)
            for sde in rollout.sde_steps
        ]

    def losses(self, example: Example) -> dict[str, Tensor]:
        rollout, sde, advantage = example
        clip, reference = self.config.clip, None
        if self.config.kl_weight:
            with self.adapter.disabled():
                reference = self.recompute_transition(rollout, sde)
        transition = self.recompute_transition(rollout, sde)
        ratio = (transition.log_prob(sde.next_latents) - sde.log_prob).exp()
        surrogate = torch.maximum(-advantage * ratio, -advantage * ratio.clamp(1 - clip, 1 + clip))
        ratios = {"ratio_error": (ratio - 1).abs(), "clip_fraction": ((ratio - 1).abs() > clip).float()}
        if reference is None:
            return {"loss": surrogate, **ratios}
        kl = transition.kl(reference)
        return {"loss": surrogate + self.config.kl_weight * kl, "kl": kl, **ratios}

    def passes(self, steps: int, group_size: int) -> tuple[float, float]:
        trained = self.config.window or steps - 1
        return trained * bool(self.config.kl_weight), trained

    def recompute_transition(self, rollout: Rollout, sde: SdeStep) -> Transition:
        velocity = self.policy.velocity(sde.start, rollout.sigmas[sde.step], rollout.condition)
        return sde_step(sde.start, velocity, rollout.sigmas, sde.step, self.config.noise)
