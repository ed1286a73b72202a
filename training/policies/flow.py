"""One step of a rectified flow, in float32: rounding latents to bfloat16 would swamp GRPO's clip range.

`sigmas` falls from 1 (noise) to 0 (image), and step i goes from sigmas[i] to sigmas[i + 1].
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor


def mean_per_sample(values: Tensor) -> Tensor:
    return values.flatten(1).mean(dim=1)


def ode_step(latents: Tensor, velocity: Tensor, sigmas: Sequence[float], step: int) -> Tensor:
    return latents + (sigmas[step + 1] - sigmas[step]) * velocity


class Transition(NamedTuple):
    """Where a noisy step may land: a Gaussian around `mean`."""

    mean: Tensor
    diffusion: float
    duration: float

    @property
    def std(self) -> float:
        return self.diffusion * math.sqrt(self.duration)

    def log_prob(self, next_latents: Tensor) -> Tensor:
        """Averaged over a sample's elements, and without the constant, which cancels in every ratio."""
        return -mean_per_sample((next_latents - self.mean).square()) / (2 * self.std**2)

    def kl(self, other: "Transition") -> Tensor:
        """As Flow-GRPO has it, without the duration, so that its weight of 0.01 carries over."""
        return mean_per_sample((self.mean - other.mean).square()) / (2 * self.diffusion**2)


def sde_step(latents: Tensor, velocity: Tensor, sigmas: Sequence[float], step: int, noise: float) -> Transition:
    """Take Flow-GRPO's step (Liu et al., arXiv:2505.05470), which explores and keeps the marginals of the ODE."""
    sigma, dt = sigmas[step], sigmas[step + 1] - sigmas[step]
    diffusion = noise * math.sqrt(sigma / (1 - sigmas[max(step, 1)]))  # the first sigma is 1
    pull = diffusion**2 / (2 * sigma)
    return Transition(latents * (1 + pull * dt) + velocity * ((1 + pull * (1 - sigma)) * dt), diffusion, -dt)
