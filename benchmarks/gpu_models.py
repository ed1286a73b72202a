"""Each family at its real size or a tiny one, with random weights and no text encoder."""

from collections.abc import Callable
from typing import Any, NamedTuple

import diffusers
import torch

from training.config.schema import ModelConfig
from training.policies import ModelSkeleton, Policy, flux, flux2_klein, z_image
from training.policies.pipelines import Components, skeleton_of

QWEN3_4B_BYTES = 8.05e9
VAE = {
    "down_block_types": ["DownEncoderBlock2D"] * 4,
    "up_block_types": ["UpDecoderBlock2D"] * 4,
    "block_out_channels": [128, 256, 512, 512],
    "layers_per_block": 2,
}
TINY_VAE = {"block_out_channels": [32] * 4, "layers_per_block": 1}
FLUX_LATENTS = {"latent_channels": 16, "shift_factor": 0.0, "use_post_quant_conv": False}


class Shapes(NamedTuple):
    without_text: Callable[[Components, ModelConfig], Policy]
    transformer: Any
    full: dict[str, Any]  # where the makers' config differs from the class's defaults
    tiny: dict[str, Any]
    vae: Any
    latents: dict[str, Any]
    text_bytes: float


SHAPES = {
    "flux": Shapes(
        flux.without_text,
        diffusers.FluxTransformer2DModel,
        {"guidance_embeds": True},
        {"num_layers": 1, "num_single_layers": 1, "num_attention_heads": 1},
        diffusers.AutoencoderKL,
        FLUX_LATENTS,
        text_bytes=9.77e9,  # T5-XXL's encoder and CLIP-L's
    ),
    "z-image": Shapes(
        z_image.without_text,
        diffusers.ZImageTransformer2DModel,
        {},
        {"dim": 384, "n_heads": 3, "n_kv_heads": 3, "n_layers": 1, "n_refiner_layers": 0},
        diffusers.AutoencoderKL,
        FLUX_LATENTS,
        QWEN3_4B_BYTES,
    ),
    "flux2-klein": Shapes(
        flux2_klein.without_text,
        diffusers.Flux2Transformer2DModel,
        {
            "num_layers": 5,
            "num_single_layers": 20,
            "num_attention_heads": 24,
            "joint_attention_dim": 7680,
            "guidance_embeds": False,
        },
        {"num_layers": 1, "num_single_layers": 1, "num_attention_heads": 1},
        diffusers.AutoencoderKLFlux2,
        {},
        QWEN3_4B_BYTES,
    ),
}


def random_parts(name: str, device: torch.device, tiny: bool) -> Components:
    shapes = SHAPES[name]
    torch.manual_seed(0)
    torch.set_default_dtype(torch.bfloat16)
    with device:
        transformer = shapes.transformer(**shapes.full | (shapes.tiny if tiny else {}))
        vae = shapes.vae(**VAE | shapes.latents | (TINY_VAE if tiny else {}))
    torch.set_default_dtype(torch.float32)
    return Components(transformer, vae, diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True))


def random_policy(config: ModelConfig, device: torch.device, tiny: bool) -> Policy:
    return SHAPES[config.family].without_text(random_parts(config.family, device, tiny), config)


def counted_skeleton(config: ModelConfig, tiny: bool) -> ModelSkeleton:
    shapes, parts = SHAPES[config.family], random_parts(config.family, torch.device("meta"), tiny)
    return skeleton_of(shapes.without_text(parts, config), parts.vae, int(shapes.text_bytes))
