"""The photoreal miniature: klein's policy and transformer class, between its own text encoder and TAEF2."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from diffusers import FlowMatchEulerDiscreteScheduler, Flux2Transformer2DModel
from torch import Tensor

from training.config.schema import ModelConfig
from training.policies import Family, taef2
from training.policies.base import ModelSkeleton
from training.policies.flux2_klein import KleinPolicy
from training.policies.latent import TEXT
from training.prompts import Prompt, generate_prompts

from ..cartoon import load_transformer
from .model import BASE_WEIGHTS, PEOPLE, embed_head_counts, new_transformer


def new_policy(transformer: Flux2Transformer2DModel, decoder: Callable[[Tensor], Tensor]) -> KleinPolicy:
    return KleinPolicy(
        transformer,
        FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True),
        lambda prompts: {TEXT: embed_head_counts([prompt.people for prompt in prompts])},
        decoder,
        taef2.PIXELS_PER_TOKEN,
        guidance=1,
        takes_references=False,
    )


def load(config: ModelConfig, device: torch.device) -> KleinPolicy:
    decoder = partial(taef2.pixels, taef2.read_taef2("decoder", config.vae, device))
    return new_policy(load_transformer(new_transformer, BASE_WEIGHTS, config, device), decoder)


def skeleton(config: ModelConfig) -> ModelSkeleton:
    """This also fetches TAEF2's decoder, which is 3 MB, so there is nothing more to download."""
    return ModelSkeleton(load(config, torch.device("meta")), other_bytes=0, missing_bytes=0)


def prompts(kind: Literal["train", "test"]) -> list[Prompt]:
    return [prompt for prompt in generate_prompts(kind) if prompt.people in PEOPLE]


FAMILY = Family(skeleton, skeleton, load, prompts)
