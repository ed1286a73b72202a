"""Each family at its real size or a tiny one, with random weights and no text encoder."""

from dataclasses import replace
from inspect import signature
from typing import Any

import torch
from diffusers import FlowMatchEulerDiscreteScheduler

from training.config.schema import ModelConfig
from training.families import policy_module
from training.policies import Policy
from training.policies.pipelines import Architecture, Components

# What makes a network tiny, wherever its class has the setting.
_TINY: dict[str, Any] = {"num_layers": 1, "num_single_layers": 1, "num_attention_heads": 1, "layers_per_block": 1}
_TINY |= {"dim": 384, "n_heads": 3, "n_kv_heads": 3, "n_layers": 1, "n_refiner_layers": 0}
_TINY |= {"block_out_channels": [32] * 4}


def architecture(config: ModelConfig, tiny: bool) -> Architecture:
    full: Architecture = policy_module(config.family).ARCHITECTURE
    if not tiny:
        return full
    transformer, vae = (
        {name: value for name, value in _TINY.items() if name in signature(kind).parameters}
        for kind in (full.transformer_class, full.vae_class)
    )
    return replace(full, transformer_shapes=full.transformer_shapes | transformer, vae_shapes=full.vae_shapes | vae)


def random_policy(config: ModelConfig, device: torch.device, tiny: bool) -> Policy:
    made = architecture(config, tiny)
    torch.manual_seed(0)
    torch.set_default_dtype(torch.bfloat16)
    with device:
        networks = made.transformer_class(**made.transformer_shapes), made.vae_class(**made.vae_shapes)
    torch.set_default_dtype(torch.float32)
    return made.without_text(Components(*networks, FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)), config)
