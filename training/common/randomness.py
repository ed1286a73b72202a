"""Random streams named by their place in a run, so that results depend on neither ranks nor restarts."""

from enum import IntEnum

import numpy as np
import torch


class Stream(IntEnum):
    ADAPTER = 0
    PROMPT = 1
    OBJECTIVE = 2
    NOISE = 3
    PAIRS = 4


def numpy_generator(seed: int, stream: Stream, *place: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *place)))


def torch_generator(rng: np.random.Generator) -> torch.Generator:
    """On the CPU, whose numbers are the same on every machine."""
    return torch.Generator().manual_seed(int(rng.integers(2**63)))


def sample_generators(rng: np.random.Generator, count: int) -> list[torch.Generator]:
    """One generator per image, so that its noise does not depend on the batch that it runs in."""
    return [torch_generator(rng) for _ in range(count)]
