"""Each family at its real size or a tiny one, with random weights and no text encoder."""

from dataclasses import replace
from typing import Any

import torch
from diffusers import FlowMatchEulerDiscreteScheduler

from training.config.schema import ModelConfig
from training.policies import Policy, flux, flux2_klein, z_image
from training.policies.pipelines import Architecture, Components

_ONE_BLOCK = {"num_layers": 1, "num_single_layers": 1, "num_attention_heads": 1}
_ONE_LAYER = {"dim": 384, "n_heads": 3, "n_kv_heads": 3, "n_layers": 1, "n_refiner_layers": 0}
_TINY_VAE: dict[str, Any] = {"block_out_channels": [32] * 4, "layers_per_block": 1}
_FAMILIES = {
    "flux": (flux.ARCHITECTURE, _ONE_BLOCK),
    "z-image": (z_image.ARCHITECTURE, _ONE_LAYER),
    "flux2-klein": (flux2_klein.ARCHITECTURE, _ONE_BLOCK),
}


def architecture(config: ModelConfig, tiny: bool) -> Architecture:
    full, smaller = _FAMILIES[config.family]
    if not tiny:
        return full
    return replace(full, transformer_shapes=full.transformer_shapes | smaller, vae_shapes=full.vae_shapes | _TINY_VAE)


def random_policy(config: ModelConfig, device: torch.device, tiny: bool) -> Policy:
    made = architecture(config, tiny)
    torch.manual_seed(0)
    torch.set_default_dtype(torch.bfloat16)
    with device:
        networks = made.transformer_class(**made.transformer_shapes), made.vae_class(**made.vae_shapes)
    torch.set_default_dtype(torch.float32)
    return made.without_text(Components(*networks, FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)), config)
