import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from training.policies.flow import ode_step, sde_step


def schedule(steps, shift):
    even = np.linspace(1, 0, steps + 1)
    return (shift * even / (1 + (shift - 1) * even)).tolist()


def test_a_step_by_hand():
    # g² = 0.81, so the mean is 2·(1 − 0.2025) + 1·(1 + 0.405)·(−0.25).
    transition = sde_step(torch.tensor([[2.0]]), torch.tensor([[1.0]]), [1, 0.5, 0.25, 0], 1, noise=0.9)
    assert (transition.mean.item(), transition.std) == pytest.approx((1.24375, 0.45))


def test_the_first_step_borrows_the_second_sigma():
    transition = sde_step(torch.ones(1, 1), torch.ones(1, 1), [1, 0.96, 0], 0, noise=0.9)
    assert transition.diffusion == pytest.approx(4.5)


@given(st.integers(2, 50), st.floats(1, 4), st.floats(0.1, 1.5), st.data())
def test_ratio_and_kl_are_the_gaussians_on_every_step(steps, shift, noise, data):
    sigmas, step = schedule(steps, shift), data.draw(st.integers(0, steps - 1))
    latents, first, second, next_latents = torch.randn(4, 3, 5, generator=torch.Generator().manual_seed(step)).double()
    ours = [sde_step(latents, velocity, sigmas, step, noise) for velocity in (first, second)]
    exact = [torch.distributions.Normal(transition.mean, transition.std) for transition in ours]
    log_ratio = (exact[0].log_prob(next_latents) - exact[1].log_prob(next_latents)).mean(1)
    assert torch.allclose(ours[0].log_prob(next_latents) - ours[1].log_prob(next_latents), log_ratio)
    kl = torch.distributions.kl_divergence(*exact).mean(1)
    assert torch.allclose(ours[0].kl(ours[1]), kl * (sigmas[step] - sigmas[step + 1]))


def test_the_sde_reaches_the_same_distribution_as_the_ode():
    mean, std, sigmas = 2.0, 0.5, schedule(400, 1)

    def exact_velocity(x, sigma):
        variance = (1 - sigma) ** 2 * std**2 + sigma**2
        return (sigma - (1 - sigma) * std**2) / variance * (x - (1 - sigma) * mean) - mean

    generator = torch.Generator().manual_seed(0)
    plain = noisy = torch.randn(20_000, 1, generator=generator)
    for step, sigma in enumerate(sigmas[:-1]):
        plain = ode_step(plain, exact_velocity(plain, sigma), sigmas, step)
        transition = sde_step(noisy, exact_velocity(noisy, sigma), sigmas, step, noise=0.9)
        noisy = transition.mean + transition.std * torch.randn(noisy.shape, generator=generator)
    for samples in (plain, noisy):
        assert math.dist((samples.mean(), samples.std()), (mean, std)) < 0.02
