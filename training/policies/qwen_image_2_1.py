"""Qwen Image 2.1 and its Turbo. It takes latents unpacked, in blocks of 2 × 2, so a cell of our grid is four tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device
from diffusers import AutoencoderKLQwenImage21, QwenImage21Transformer2DModel
from torch import Tensor

from training.config.schema import ModelConfig
from training.prompts import Prompt

from . import pipelines
from .autoencoder import PATCH, packed, pixels_per_token, unpacked, vae_decoder
from .base import Condition, Family
from .latent import TEXT, UnpaddedPolicy


@dataclass
class QwenImagePolicy(UnpaddedPolicy):
    lora_targets: Sequence[str] = ("transformer_blocks.*",)
    distilled_levels: Sequence[float] | None = None

    @property
    def guidance_scale(self) -> float:
        return max(self.guidance, 1)

    @property
    def token_channels(self) -> int:
        return self.transformer.config.in_channels * PATCH**2

    def shift(self, tokens: int, steps: int) -> float:
        return super().shift(tokens * PATCH**2, steps)

    def levels(self, steps: int) -> np.ndarray:
        """Turbo comes with its own. Another number of steps follows the same curve."""
        if not (own := self.distilled_levels):
            return super().levels(steps)
        return np.interp(np.arange(steps) * len(own) / steps, range(len(own) + 1), [*own, 0])

    def predict_alike(self, latents: Tensor, timesteps: Tensor, captions: Tensor) -> Tensor:
        (batch, rows, columns, _), words, maps = latents.shape, captions.shape[1], unpacked(latents)
        # The transformer reads this mask's values, which the meta device does not hold.
        is_image = torch.arange(words + rows * columns, device="cpu" if latents.is_meta else self.device) >= words
        tokens = self.transformer(
            maps.flatten(2).mT,
            captions,
            timesteps.to(self.dtype) / 1000,  # rounded where the pipeline rounds it
            img_shapes=[[(1, *maps.shape[2:])]] * batch,
            img_mask=is_image.expand(batch, -1),
        ).sample
        return packed(tokens[:, words:].mT.reshape(maps.shape)).permute(0, 2, 3, 1)


def load(config: ModelConfig, device: torch.device) -> QwenImagePolicy:
    pipeline = pipelines.load(config, device)
    tokenizer = pipeline.processor.tokenizer

    def caption(text: str) -> Tensor:
        """The pipeline has no limit of its own."""
        if len(tokens := tokenizer.encode(text)) > config.text_tokens:
            text = tokenizer.decode(tokens[: config.text_tokens])
        return pipeline.encode_prompt(text, device=device)[0][0]

    policy = _policy(pipeline, config, lambda prompts: {TEXT: [*map(caption, pipelines.chat_safe(prompts, tokenizer))]})
    policy.distilled_levels = pipeline.config.sample_sigmas
    return policy


def without_text(parts: pipelines.Components, config: ModelConfig) -> QwenImagePolicy:
    transformer = parts.transformer
    for reader in (*transformer.transformer_blocks, transformer.norm_out):  # of the mask that stayed on the CPU
        reader.register_forward_pre_hook(lambda _, *given: send_to_device(given, transformer.device), with_kwargs=True)
    return _policy(parts, config, pipelines.blank_captions(config, transformer.config.context_in_dim))


def _policy(parts: Any, config: ModelConfig, text_encoder: Callable[[Sequence[Prompt]], Condition]) -> QwenImagePolicy:
    decoder, unit = vae_decoder(parts.vae, config.tiled_decoding), pixels_per_token(parts.vae)
    return QwenImagePolicy(parts.transformer, parts.scheduler, text_encoder, decoder, unit, config.guidance)


ARCHITECTURE = pipelines.Architecture(
    "QwenImage21Pipeline",
    QwenImage21Transformer2DModel,
    AutoencoderKLQwenImage21,
    without_text,
    transformer_shapes={},
    vae_shapes={},
    text_bytes=17_540_000_000,  # Qwen3-VL-8B's
)
FAMILY = Family(ARCHITECTURE.skeleton, pipelines.fetch, load, published=ARCHITECTURE.published_skeleton)
