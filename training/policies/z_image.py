"""Z-Image and Z-Image Turbo. Its time runs from noise at 0 to the image at 1, and a caption has its own length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from diffusers import AutoencoderKL, ZImageTransformer2DModel
from torch import Tensor

from training.config.schema import ModelConfig
from training.prompts import Prompt

from . import pipelines
from .autoencoder import FLUX_VAE, PATCH, packed, pixels_per_token, unpacked, vae_decoder
from .base import Condition, Family
from .latent import TEXT, LatentPolicy

LORA_TARGETS = (
    *(f"attention.{name}" for name in ("to_q", "to_k", "to_v", "to_out.0")),
    *(f"feed_forward.{name}" for name in ("w1", "w2", "w3")),
)


@dataclass
class ZImagePolicy(LatentPolicy):
    lora_targets: Sequence[str] = LORA_TARGETS

    @property
    def guidance_scale(self) -> float:
        """Its makers count guidance from 0, where ComfyUI's CFG counts from 1."""
        return 1 + self.guidance

    @property
    def token_channels(self) -> int:
        return self.transformer.config.in_channels * PATCH**2

    def predict(self, latents: Tensor, timesteps: Tensor, condition: Condition) -> Tensor:
        clips = list(unpacked(latents).unsqueeze(2))  # of one frame each
        captions = condition[TEXT] * (len(clips) // len(condition[TEXT]))
        towards_picture = self.transformer(clips, (1000 - timesteps) / 1000, captions, return_dict=False)[0]
        return -packed(torch.stack(towards_picture).squeeze(2)).permute(0, 2, 3, 1)


def load(config: ModelConfig, device: torch.device) -> ZImagePolicy:
    pipeline = pipelines.load(config, device)

    def text_encoder(prompts: Sequence[Prompt]) -> Condition:
        texts = pipelines.chat_safe(prompts, pipeline.tokenizer)
        captions, _ = pipeline.encode_prompt(
            texts, device, do_classifier_free_guidance=False, max_sequence_length=config.text_tokens
        )
        return {TEXT: captions}

    return _policy(pipeline, config, text_encoder)


def without_text(parts: pipelines.Components, config: ModelConfig) -> ZImagePolicy:
    return _policy(parts, config, pipelines.blank_captions(config, parts.transformer.config.cap_feat_dim))


def _policy(parts: Any, config: ModelConfig, text_encoder: Callable[[Sequence[Prompt]], Condition]) -> ZImagePolicy:
    decoder, unit = vae_decoder(parts.vae, config.tiled_decoding), pixels_per_token(parts.vae)
    return ZImagePolicy(parts.transformer, parts.scheduler, text_encoder, decoder, unit, config.guidance)


ARCHITECTURE = pipelines.Architecture(
    "ZImagePipeline", ZImageTransformer2DModel, AutoencoderKL, without_text, {}, FLUX_VAE, pipelines.QWEN3_4B_BYTES
)
FAMILY = Family(ARCHITECTURE.skeleton, pipelines.fetch, load, published=ARCHITECTURE.published_skeleton)
