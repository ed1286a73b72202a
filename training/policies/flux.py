"""FLUX.1, whose guidance is an input to its one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from diffusers import AutoencoderKL, FluxTransformer2DModel
from torch import Tensor

from training.config.schema import ModelConfig
from training.prompts import Prompt

from . import pipelines
from .autoencoder import FLUX_VAE, pixels_per_token, vae_decoder
from .base import Condition, Family
from .latent import TEXT, LatentPolicy

LORA_TARGETS = (
    *(f"attn.{name}" for name in ("to_q", "to_k", "to_v", "to_out.0")),
    *(f"attn.{name}" for name in ("add_q_proj", "add_k_proj", "add_v_proj", "to_add_out")),
    *(f"{block}.net.{name}" for block in ("ff", "ff_context") for name in ("0.proj", "2")),
)


@dataclass
class FluxPolicy(LatentPolicy):
    lora_targets: Sequence[str] = LORA_TARGETS

    def predict(self, latents: Tensor, timesteps: Tensor, condition: Condition) -> Tensor:
        batch, rows, columns, _ = latents.shape
        axes = (torch.arange(length, device=self.device) for length in (1, rows, columns))
        return self.transformer(
            latents.flatten(1, 2),
            timestep=timesteps.to(self.dtype) / 1000,  # rounded where the pipeline rounds it
            guidance=torch.full_like(timesteps, self.guidance) if self.transformer.config.guidance_embeds else None,
            img_ids=torch.cartesian_prod(*axes).float(),
            txt_ids=timesteps.new_zeros(condition[TEXT].shape[1], 3),
            return_dict=False,
            **{name: value.expand(batch, *value.shape[1:]) for name, value in condition.items()},
        )[0].view_as(latents)


def load(config: ModelConfig, device: torch.device) -> FluxPolicy:
    pipeline = pipelines.load(config, device)

    def text_encoder(prompts: Sequence[Prompt]) -> Condition:
        texts = [prompt.prompt for prompt in prompts]
        tokens, pooled, _ = pipeline.encode_prompt(texts, device=device, max_sequence_length=config.text_tokens)
        return {TEXT: tokens, "pooled_projections": pooled}

    return _policy(pipeline, config, text_encoder)


def without_text(parts: pipelines.Components, config: ModelConfig) -> FluxPolicy:
    shapes = parts.transformer.config
    condition = {
        TEXT: torch.ones(1, config.text_tokens, shapes.joint_attention_dim),
        "pooled_projections": torch.ones(1, shapes.pooled_projection_dim),
    }
    return _policy(
        parts, config, lambda prompts: {name: torch.cat([value] * len(prompts)) for name, value in condition.items()}
    )


def _policy(parts: Any, config: ModelConfig, text_encoder: Callable[[Sequence[Prompt]], Condition]) -> FluxPolicy:
    decoder, unit = vae_decoder(parts.vae, config.tiled_decoding), pixels_per_token(parts.vae)
    return FluxPolicy(parts.transformer, parts.scheduler, text_encoder, decoder, unit, config.guidance)


ARCHITECTURE = pipelines.Architecture(
    "FluxPipeline",
    FluxTransformer2DModel,
    AutoencoderKL,
    without_text,
    {"guidance_embeds": True},
    FLUX_VAE,
    text_bytes=9_770_000_000,  # T5-XXL's encoder and CLIP-L's
)
FAMILY = Family(ARCHITECTURE.skeleton, pipelines.fetch, load, published=ARCHITECTURE.published_skeleton)
