"""What the families share. Latents are [batch, rows, columns, channels]: a grid of the transformer's tokens."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from torch import Generator, Tensor

from disco_core.errors import DiscoError
from disco_core.images import to_rgb8
from training.config.schema import ModelConfig
from training.config.sizes import Size, width_and_height
from training.prompts import Prompt

from .autoencoder import PATCH, packed
from .base import Condition
from .quantisation import quantise

TEXT = "encoder_hidden_states"  # the part of a condition that guidance replaces


@dataclass
class LatentPolicy(ABC):
    transformer: Any
    scheduler: FlowMatchEulerDiscreteScheduler
    text_encoder: Callable[[Sequence[Prompt]], Condition]
    decoder: Callable[[Tensor], Tensor]
    pixels_per_token: int
    guidance: float
    lora_targets: Sequence[str] = ()
    takes_references: bool = False
    image_encoder: Callable[[Tensor], Tensor] | None = None  # the families that take references have one

    def __post_init__(self) -> None:
        self.device = self.latent_device = self.transformer.device
        self.dtype = self.transformer.dtype

    @abstractmethod
    def predict(self, latents: Tensor, timesteps: Tensor, condition: Condition) -> Tensor:
        """One pass: noise minus image, as a grid. `timesteps` are each sample's sigma times 1000."""

    @property
    def guidance_scale(self) -> float:
        """Of true classifier-free guidance, where 1 is none."""
        return 1

    def shift(self, tokens: int, steps: int) -> float:
        """How far the schedule leans towards noise, if the scheduler has no fixed shift of its own."""
        schedule = self.scheduler.config
        slope = (schedule.max_shift - schedule.base_shift) / (schedule.max_image_seq_len - schedule.base_image_seq_len)
        return schedule.base_shift + slope * (tokens - schedule.base_image_seq_len)

    def levels(self, steps: int) -> np.ndarray:
        """The noise levels before that shift."""
        return np.linspace(1, 1 / steps, steps)

    def draw_noise(self, rows: int, columns: int, generator: Generator) -> Tensor:
        """[channels, rows, columns], drawn in the pipeline's order, so that a seed gives the same image in both."""
        return packed(torch.randn(self.token_channels // PATCH**2, rows * PATCH, columns * PATCH, generator=generator))

    @property
    def token_channels(self) -> int:
        return self.transformer.config.in_channels

    @property
    def passes_per_step(self) -> int:
        return 1 if self.guidance_scale == 1 else 2

    def place(self, config: ModelConfig, device: torch.device) -> None:
        # In torch 2.11, cuDNN's attention reuses a backward plan for a gradient of other strides, and reads out of
        # bounds. FLUX's single and double blocks give it just that.
        torch.backends.cuda.enable_cudnn_sdp(False)
        if config.quantised:
            quantise(self.transformer, device)
        self.transformer.to(device)
        self.device, self.latent_device = device, torch.device("cpu") if config.offload_latents else device

    @torch.no_grad()
    def encode(self, prompts: Sequence[Prompt]) -> Condition:
        if not self.takes_references and any(prompt.references for prompt in prompts):
            raise DiscoError("This model draws from text alone, and cannot take a prompt's references.")
        return {name: self._on_device(value) for name, value in self.text_encoder(prompts).items()}

    def noise(self, size: Size, generators: Sequence[Generator]) -> Tensor:
        noise = torch.stack([self.draw_noise(*self._grid(size), generator) for generator in generators])
        return noise.to(self.latent_device).permute(0, 2, 3, 1).contiguous()

    def sigmas(self, size: Size, steps: int) -> list[float]:
        if steps == 1:  # a scheduler that stretches to a last level would divide by 0
            return [1, 0]
        shift = self.shift(math.prod(self._grid(size)), steps)
        self.scheduler.set_timesteps(sigmas=self.levels(steps), mu=shift)
        return self.scheduler.sigmas.tolist()

    def velocity(self, latents: Tensor, sigma: float | Tensor, condition: Condition, guided: bool = True) -> Tensor:
        timesteps = (latents.new_ones(len(latents)) * sigma * 1000).to(self.device)
        conditions = [condition | self._no_text, condition] if guided and self.guidance_scale != 1 else [condition]
        inputs = latents.to(self.device, self.dtype)
        # In turn and not in one batch, where captions of two lengths would need a mask and so a slower kernel.
        unguided, *prompted = (self.predict(inputs, timesteps, each).float() for each in conditions)
        velocity = unguided + self.guidance_scale * (prompted[0] - unguided) if prompted else unguided
        return velocity.to(latents.device)

    def pixels(self, latents: Tensor) -> Tensor:
        return self.decoder(latents.to(self.device))

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        return torch.stack(list(map(to_rgb8, self.pixels(latents))))

    @torch.no_grad()
    def encode_image(self, image: Tensor) -> Tensor:
        if not self.image_encoder:
            raise DiscoError("This model cannot learn from images that it did not generate.")
        return self.image_encoder(image).float().to(self.latent_device)

    @cached_property
    def _no_text(self) -> Condition:
        return {TEXT: self.encode([Prompt("", 0)])[TEXT]}

    def _grid(self, size: Size) -> tuple[int, int]:
        width, height = width_and_height(size)
        return height // self.pixels_per_token, width // self.pixels_per_token

    def _on_device(self, value: Any) -> Any:
        return value.to(self.device, self.dtype) if isinstance(value, Tensor) else list(map(self._on_device, value))


class UnpaddedPolicy(LatentPolicy):
    """Its captions keep their own lengths, so each takes a pass of its own, with no padding and no mask."""

    @abstractmethod
    def predict_alike(self, latents: Tensor, timesteps: Tensor, captions: Tensor) -> Tensor:
        """Do as `predict`, for samples that share a caption."""

    def predict(self, latents: Tensor, timesteps: Tensor, condition: Condition) -> Tensor:
        batch = len(latents) // len(condition[TEXT])
        captions = [caption.expand(batch, *caption.shape) for caption in condition[TEXT]]
        return torch.cat(list(map(self.predict_alike, latents.split(batch), timesteps.split(batch), captions)))
