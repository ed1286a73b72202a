"""Sampling from a policy, with noise on chosen steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from .flow import ode_step, sde_step
from .policies import Condition, Policy
from .sizes import Size


class Exploration(NamedTuple):
    steps: range
    noise: float


NO_EXPLORATION = Exploration(range(0), 0.0)


class Move(NamedTuple):
    """A noisy step as it was taken."""

    step: int
    start: Tensor
    landed: Tensor
    log_density: Tensor


@dataclass(frozen=True)
class Rollout:
    """One batch. It is trained on in the same shape, since another shape rounds differently and moves the ratio."""

    condition: Condition
    sigmas: Sequence[float]
    moves: list[Move]
    final: Tensor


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
    moves = []
    for step in range(steps):
        # A step that will be trained on runs as it will then: with gradients off, other kernels may round otherwise.
        with torch.set_grad_enabled(step in exploration.steps):
            velocity = policy.velocity(latents, sigmas[step], condition).detach()
        if step in exploration.steps:
            transition = sde_step(latents, velocity, sigmas, step, exploration.noise)
            landed = transition.mean + transition.std * policy.noise(size, generators)
            moves.append(Move(step, latents, landed, transition.log_density(landed)))
            latents = landed
        else:
            latents = ode_step(latents, velocity, sigmas, step)
    return Rollout(condition, sigmas, moves, latents)
