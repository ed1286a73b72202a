"""FLUX.2 klein, base and distilled. References join the image as clean tokens, each at a time position of its own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import AutoencoderKLFlux2, Flux2Transformer2DModel
from diffusers.pipelines.flux2.pipeline_flux2_klein import compute_empirical_mu
from PIL import Image
from torch import Generator, Tensor

from disco_core.errors import DiscoError
from disco_core.images import as_pil, read_picture
from training.config.schema import ModelConfig
from training.prompts import Prompt

from . import pipelines
from .autoencoder import FLUX_VAE_BLOCKS, packed, pixels_per_token, vae_decoder
from .base import Condition, Family, ModelSkeleton
from .latent import TEXT, LatentPolicy

LORA_TARGETS = (
    *(f"attn.{name}" for name in ("to_q", "to_k", "to_v", "to_out.0")),
    *(f"attn.{name}" for name in ("add_q_proj", "add_k_proj", "add_v_proj", "to_add_out")),
    *(f"{block}.linear_{name}" for block in ("ff", "ff_context") for name in ("in", "out")),
    "attn.to_qkv_mlp_proj",
    "attn.to_out",
)
REFERENCE_SPACING = 10  # on the time axis, where the image itself is at 0


@dataclass
class KleinPolicy(LatentPolicy):
    lora_targets: Sequence[str] = LORA_TARGETS
    takes_references: bool = True
    reference_size: int = ModelConfig.reference_size

    @property
    def guidance_scale(self) -> float:
        return max(self.guidance, 1)

    def shift(self, tokens: int, steps: int) -> float:
        return compute_empirical_mu(tokens, steps)

    def draw_noise(self, rows: int, columns: int, generator: Generator) -> Tensor:
        return torch.randn(self.token_channels, rows, columns, generator=generator)

    @torch.no_grad()
    def encode(self, prompts: Sequence[Prompt]) -> Condition:
        condition, encoder = super().encode(prompts), self.image_encoder
        read = partial(_reference_pixels, size=self.reference_size, unit=self.pixels_per_token)
        references = [[encoder(read(Path(name))) for name in prompt.references if encoder] for prompt in prompts]
        return condition | {"references": references}

    def predict(self, latents: Tensor, timesteps: Tensor, condition: Condition) -> Tensor:
        texts, references = condition[TEXT].expand(len(latents), -1, -1), condition["references"]
        if len(references) == 1 or not any(references):
            return self._pass(latents, timesteps, texts, references[0])
        # The transformer takes one set of positions for a batch, and no mask, so these go one at a time.
        samples = zip(latents.split(1), timesteps.split(1), texts.split(1), references, strict=True)
        return torch.cat([self._pass(*sample) for sample in samples])

    def _pass(self, latents: Tensor, timesteps: Tensor, texts: Tensor, references: list[Tensor]) -> Tensor:
        batch, rows, columns, _ = latents.shape
        grids = [latents, *references]
        places = [self._positions(REFERENCE_SPACING * index, *grid.shape[1:3]) for index, grid in enumerate(grids)]
        tokens = self.transformer(
            torch.cat([grid.flatten(1, 2).expand(batch, -1, -1) for grid in grids], dim=1),
            texts,
            timestep=timesteps.to(self.dtype) / 1000,  # rounded where the pipeline rounds it
            img_ids=torch.cat(places),
            txt_ids=self._positions(0, words=texts.shape[1]),
            return_dict=False,
        )[0]
        return tokens[:, : rows * columns].unflatten(1, (rows, columns))

    def _positions(self, time: int, rows: int = 1, columns: int = 1, words: int = 1) -> Tensor:
        spans = ((time, time + 1), (rows,), (columns,), (words,))
        return torch.cartesian_prod(*(torch.arange(*span, device=self.device) for span in spans))


def skeleton(config: ModelConfig) -> ModelSkeleton:
    found = ARCHITECTURE.skeleton(config)
    if config.guidance > 1 and pipelines.model_index(config).get("is_distilled"):
        raise DiscoError(
            f"{pipelines.whole(config)} is step-distilled, and takes no guidance above 1. "
            "Its preset is flux2-klein, and flux2-klein-base is for the model that does."
        )
    return found


def load(config: ModelConfig, device: torch.device) -> KleinPolicy:
    pipeline = pipelines.load(config, device)

    def text_encoder(prompts: Sequence[Prompt]) -> Condition:
        texts = pipelines.chat_safe(prompts, pipeline.tokenizer)
        return {TEXT: pipeline.encode_prompt(texts, device, max_sequence_length=config.text_tokens)[0]}

    return _policy(pipeline, config, text_encoder)


def without_text(parts: pipelines.Components, config: ModelConfig) -> KleinPolicy:
    text = torch.ones(1, config.text_tokens, parts.transformer.config.joint_attention_dim)
    return _policy(parts, config, lambda prompts: {TEXT: text.expand(len(prompts), -1, -1)})


def _policy(parts: Any, config: ModelConfig, text_encoder: Callable[[Sequence[Prompt]], Condition]) -> KleinPolicy:
    vae, unit = parts.vae, pixels_per_token(parts.vae)
    mean, deviation = vae.bn.running_mean, (vae.bn.running_var + vae.config.batch_norm_eps).sqrt()

    def image_encoder(image: Tensor) -> Tensor:
        pixels = (2 * (image.permute(2, 0, 1)[None].contiguous() / 255) - 1).to(mean)
        return (packed(vae.encode(pixels).latent_dist.mode()).permute(0, 2, 3, 1) - mean) / deviation

    decoder = vae_decoder(vae, config.tiled_decoding, lambda grid: grid * deviation + mean)
    return KleinPolicy(
        parts.transformer,
        parts.scheduler,
        text_encoder,
        decoder,
        unit,
        config.guidance,
        image_encoder=image_encoder,
        reference_size=config.reference_size,
    )


def _reference_pixels(path: Path, size: int, unit: int) -> Tensor:
    """Shrunk to the area of a square of `size` if it is larger, and cropped to whole tokens."""
    picture = as_pil(read_picture(path))
    if (scale := math.sqrt(size**2 / (picture.width * picture.height))) < 1:
        picture = picture.resize((int(picture.width * scale), int(picture.height * scale)), Image.Resampling.LANCZOS)
    spare_width, spare_height = picture.width % unit, picture.height % unit
    left, top = spare_width // 2, spare_height // 2
    picture = picture.crop((left, top, left + picture.width - spare_width, top + picture.height - spare_height))
    return torch.from_numpy(np.array(picture))


ARCHITECTURE = pipelines.Architecture(
    "Flux2KleinPipeline",
    Flux2Transformer2DModel,
    AutoencoderKLFlux2,
    without_text,
    {
        "num_layers": 5,
        "num_single_layers": 20,
        "num_attention_heads": 24,
        "joint_attention_dim": 7680,
        "guidance_embeds": False,
    },
    FLUX_VAE_BLOCKS,
    pipelines.QWEN3_4B_BYTES,
)
FAMILY = Family(skeleton, pipelines.fetch, load, published=ARCHITECTURE.published_skeleton)
