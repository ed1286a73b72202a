"""Fitting a config to a memory budget, with the least sacrifice."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import torch

from disco_core.errors import DiscoError
from training.common.ranks import Ranks
from training.config.schema import Config

from .footprint import CONTEXT_BYTES, MemoryUse

SAVINGS = {
    "offload_text": "text encoders off the GPU",
    "offload_latents": "rollouts off the GPU",
    "tiled_decoding": "tiled decoding",
    "gradient_checkpointing": "gradient checkpointing",
    "quantised": "a 4-bit base",
}


class Fit(NamedTuple):
    config: Config  # with the savings that it needs switched on
    parts: MemoryUse
    budget: float

    @property
    def total(self) -> float:
        return sum(self.parts.values())

    def savings(self) -> str:
        return ", ".join(words for name, words in SAVINGS.items() if getattr(self.config.model, name)) or "no savings"

    def describe_use(self) -> str:
        parts = ", ".join(f"{name} {size / 1e9:.1f}" for name, size in self.parts.items() if size >= 5e7)
        return f"{self.total / 1e9:.1f} GB of {self.budget / 1e9:.1f} GB per GPU" + (f" ({parts})" if parts else "")

    def describe_choices(self) -> str:
        sampling, evaluation = self.config.sampling.micro_batch, self.config.evaluation.micro_batch
        return f"{self.savings()}; micro-batches of {sampling} ({evaluation} to evaluate)"


def fit(config: Config, count: Callable[[Config], MemoryUse], budget: float) -> Fit:
    """The first of the variants that fits, or else the leanest."""
    fits = (Fit(variant, count(variant), budget) for variant in _variants(config))
    return min(fits, key=lambda each: max(each.total, budget))


def check_fits(found: Fit, remedy: str) -> Fit:
    if found.total > found.budget:
        raise DiscoError(
            f"This will not fit. Even with {found.savings()}, it counts {found.describe_use()}. {remedy} "
            "The count is cautious: to try all the same, set --memory-gb to it or a little more."
        )
    return found


def budget_bytes(config: Config, device: torch.device) -> float:
    """By default, all that other programs leave of the GPU. The plan counts CUDA's own share itself."""
    if config.memory_gb or device.type != "cuda":
        return (config.memory_gb or math.inf) * 1e9
    free, total = torch.cuda.mem_get_info(device)
    return min(free + torch.cuda.memory_reserved(device) + CONTEXT_BYTES, total)


def claim_budget(config: Config, ranks: Ranks) -> float:
    """The smallest rank's, so that all make the same plan. torch is held to one that the user has set."""
    budget = min(ranks.gather([budget_bytes(config, ranks.device)]))
    if config.memory_gb and ranks.device.type == "cuda":
        card = torch.cuda.get_device_properties(ranks.device).total_memory
        torch.cuda.set_per_process_memory_fraction(min(max(budget - CONTEXT_BYTES, budget / 2) / card, 1.0))
    return budget


def _variants(config: Config) -> Iterator[Config]:
    """From the best to the leanest: a saving comes only after every mix of those that cost less. Set ones stay."""
    *cheap, dearest = [(None, True) if (value := getattr(config.model, name)) is None else (value,) for name in SAVINGS]
    batches = _halvings(config.sampling.micro_batch), _halvings(config.evaluation.micro_batch)
    for quantised, sampling, evaluation, *others in product(dearest, *batches, *reversed(cheap)):
        yield replace(
            config,
            model=replace(config.model, **dict(zip(SAVINGS, (*reversed(others), quantised), strict=True))),
            sampling=replace(config.sampling, micro_batch=sampling),
            evaluation=replace(config.evaluation, micro_batch=evaluation),
        )


def _halvings(batch: int) -> list[int]:
    return [batch, *_halvings(math.ceil(batch / 2))] if batch > 1 else [1]
