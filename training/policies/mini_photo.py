"""The photoreal miniature: klein's policy and transformer class, between its own text encoder and TAEF2."""

from collections.abc import Callable
from functools import partial

import torch
from diffusers import FlowMatchEulerDiscreteScheduler, Flux2Transformer2DModel
from torch import Tensor

from ..config import ModelConfig
from ..mini.photo.model import BASE_WEIGHTS, embed_head_counts, new_transformer
from . import taef2
from .base import Outline
from .flux2_klein import KleinPolicy
from .latent import TEXT
from .mini import find_weights, load_weights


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


def outline(config: ModelConfig) -> Outline:
    download(config)  # TAEF2's decoder is 3 MB
    with torch.device("meta"):
        transformer = new_transformer()
    return Outline(new_policy(transformer, torch.nn.Identity()), other_bytes=0, missing_bytes=0)


def download(config: ModelConfig) -> None:
    find_weights(config, BASE_WEIGHTS)
    taef2.find_taef2("decoder", config.vae)


def load(config: ModelConfig, device: torch.device) -> KleinPolicy:
    transformer = load_weights(new_transformer(), find_weights(config, BASE_WEIGHTS), config, device)
    return new_policy(transformer, partial(taef2.decode, taef2.read_taef2("decoder", config.vae, device)))
