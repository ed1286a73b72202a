"""Krea 2, Raw and Turbo. Its pipeline pads each caption to 512 tokens and masks them. Here they are left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from diffusers import AutoencoderKLQwenImage, Krea2Pipeline, Krea2Transformer2DModel
from torch import Tensor

from training.config.schema import ModelConfig
from training.prompts import Prompt

from . import pipelines
from .autoencoder import pixels_per_token, vae_decoder
from .base import Condition, Family
from .latent import TEXT, UnpaddedPolicy

TURBO_SHIFT = 1.15  # at any size


@dataclass
class Krea2Policy(UnpaddedPolicy):
    lora_targets: Sequence[str] = ("transformer_blocks.*",)
    is_distilled: bool = False

    @property
    def guidance_scale(self) -> float:
        """Its makers count guidance from 0, where ComfyUI's CFG counts from 1."""
        return 1 + self.guidance

    def shift(self, tokens: int, steps: int) -> float:
        return TURBO_SHIFT if self.is_distilled else super().shift(tokens, steps)

    def predict_alike(self, latents: Tensor, timesteps: Tensor, captions: Tensor) -> Tensor:
        _, rows, columns, _ = latents.shape
        positions = Krea2Pipeline.prepare_position_ids(captions.shape[1], rows, columns, self.device)
        times = (timesteps / 1000).to(self.dtype)  # rounded where the pipeline rounds it
        return self.transformer(latents.flatten(1, 2), captions, times, positions).sample.view_as(latents)


def load(config: ModelConfig, device: torch.device) -> Krea2Policy:
    pipeline = pipelines.load(config, device)

    def text_encoder(prompts: Sequence[Prompt]) -> Condition:
        texts = pipelines.chat_safe(prompts, pipeline.tokenizer)
        padded, masks = pipeline.encode_prompt(texts, device, max_sequence_length=config.text_tokens)
        return {TEXT: [caption[mask] for caption, mask in zip(padded, masks, strict=True)]}

    policy = _policy(pipeline, config, text_encoder)
    policy.is_distilled = pipeline.config.is_distilled
    return policy


def without_text(parts: pipelines.Components, config: ModelConfig) -> Krea2Policy:
    shapes = parts.transformer.config
    return _policy(parts, config, pipelines.blank_captions(config, shapes.num_text_layers, shapes.text_hidden_dim))


def _policy(parts: Any, config: ModelConfig, text_encoder: Callable[[Sequence[Prompt]], Condition]) -> Krea2Policy:
    decoder, unit = vae_decoder(parts.vae, config.tiled_decoding), pixels_per_token(parts.vae)
    return Krea2Policy(parts.transformer, parts.scheduler, text_encoder, decoder, unit, config.guidance)


ARCHITECTURE = pipelines.Architecture(
    "Krea2Pipeline",
    Krea2Transformer2DModel,
    AutoencoderKLQwenImage,
    without_text,
    transformer_shapes={},
    vae_shapes={},
    text_bytes=8_880_000_000,  # Qwen3-VL-4B's
)
FAMILY = Family(ARCHITECTURE.skeleton, pipelines.fetch, load, published=ARCHITECTURE.published_skeleton)
