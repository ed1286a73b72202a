"""The flow-matching loss: how badly a policy denoises a finished image."""

from typing import NamedTuple

import torch
from torch import Tensor

from training.policies import Condition, Policy
from training.policies.flow import mean_per_sample


class Denoising(NamedTuple):
    clean: Tensor
    noise: Tensor
    sigma: Tensor
    condition: Condition


def denoising_error(policy: Policy, task: Denoising) -> Tensor:
    clean, noise, sigma, condition = task
    noisy = torch.lerp(clean, noise, sigma.view(-1, *[1] * (noise.ndim - 1)))
    velocity = policy.velocity(noisy, sigma, condition, guided=False)  # guidance overshoots the target on purpose
    return mean_per_sample((velocity - (noise - clean)).square())
