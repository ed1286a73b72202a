"""Sampling from a policy, with noise on chosen steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from training.config.sizes import Size
from training.prompts import Prompt

from .base import Condition, Policy
from .flow import ode_step, sde_step


class Exploration(NamedTuple):
    steps: range
    noise: float
    kept: Sequence[int] = ()  # the steps whose starting latents are wanted


NO_EXPLORATION = Exploration(range(0), 0.0)


class SdeStep(NamedTuple):
    """A noisy step as it was taken."""

    step: int
    start: Tensor
    next_latents: Tensor
    log_prob: Tensor


@dataclass(frozen=True)
class Rollout:
    """One batch. It is trained on in the same shape, since another shape rounds differently and moves the ratio."""

    condition: Condition
    sigmas: Sequence[float]
    sde_steps: list[SdeStep]
    final: Tensor
    kept: dict[int, Tensor] = field(default_factory=dict)  # the latents that a step started from


def roll_out(
    policy: Policy,
    condition: Condition,
    generators: Sequence[Generator],
    size: Size,
    steps: int,
    exploration: Exploration = NO_EXPLORATION,
) -> Rollout:
    """One sample per generator. With no exploration, this is the model's own pipeline."""
    sigmas = policy.sigmas(size, steps)
    latents = policy.noise(size, generators)
    sde_steps, kept = [], {}
    for step in range(steps):
        if step in exploration.kept:
            kept[step] = latents
        # A step that will be trained on runs as it will then: with gradients off, other kernels may round otherwise.
        with torch.set_grad_enabled(step in exploration.steps):
            velocity = policy.velocity(latents, sigmas[step], condition).detach()
        if step in exploration.steps:
            transition = sde_step(latents, velocity, sigmas, step, exploration.noise)
            next_latents = transition.mean + transition.std * policy.noise(size, generators)
            sde_steps.append(SdeStep(step, latents, next_latents, transition.log_prob(next_latents)))
            latents = next_latents
        else:
            latents = ode_step(latents, velocity, sigmas, step)
    return Rollout(condition, sigmas, sde_steps, latents, kept)


def generate_images(policy: Policy, prompts: Sequence[Prompt], seeds: Sequence[int], size: Size, steps: int) -> Tensor:
    """Generate an image for each prompt, as the model's own pipeline would from that seed."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    return policy.decode(roll_out(policy, policy.encode(prompts), generators, size, steps).final)
