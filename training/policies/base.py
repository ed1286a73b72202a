from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import torch
from diffusers import ModelMixin
from torch import Generator, Tensor

from training.config.schema import ModelConfig
from training.config.sizes import Size
from training.prompts import Prompt, generate_prompts

# Encoded prompts, which only their policy looks into. Each value has an entry for each prompt.
# One prompt serves a batch of any size.
Condition = dict[str, Any]


class Policy(Protocol):
    transformer: ModelMixin
    lora_targets: Sequence[str]
    pixels_per_token: int
    takes_references: bool
    device: torch.device
    latent_device: torch.device

    @property
    def passes_per_step(self) -> int:
        """2 under true classifier-free guidance."""

    def place(self, config: ModelConfig, device: torch.device) -> None:
        """Put the transformer on the device, quantised on the way if the config says so."""

    def encode(self, prompts: Sequence[Prompt]) -> Condition:
        """References are paths that open as they are."""

    def noise(self, size: Size, generators: Sequence[Generator]) -> Tensor:
        """Float32 latents for images of this size, one from each generator."""

    def sigmas(self, size: Size, steps: int) -> list[float]:
        """`steps` + 1 noise levels, from 1 to 0."""

    def velocity(self, latents: Tensor, sigma: float | Tensor, condition: Condition, guided: bool = True) -> Tensor:
        """The prediction of noise minus image, in float32. `sigma` is one level, or one per sample."""

    def pixels(self, latents: Tensor) -> Tensor:
        """[batch, height, width, 3] floats from 0 to 1, with gradients. The cartoons have only uint8."""

    def decode(self, latents: Tensor) -> Tensor:
        """[batch, height, width, 3] uint8."""

    def encode_image(self, image: Tensor) -> Tensor:
        """The latents, as a batch of one, of a [height, width, 3] uint8 image whose sides are whole tokens."""


class ModelSkeleton(NamedTuple):
    """What is known of a model before its weights are read."""

    policy: Policy  # on the meta device: good for shapes, and cannot decode
    other_bytes: int  # text encoders and decoder
    missing_bytes: int  # still to download
    text_bytes: int = 0  # the text encoders' part of other_bytes
    decoding_bytes_per_pixel: int = 0
    decoding_flops_per_pixel: float = 0


@dataclass(frozen=True)
class Family:
    """All that varies between model families. `families.py` lists them."""

    skeleton: Callable[[ModelConfig], ModelSkeleton]  # checks that the model can be had, without fetching its weights
    download: Callable[[ModelConfig], object]
    load: Callable[[ModelConfig, torch.device], Policy]  # the transformer may stay on the CPU until it is placed
    prompts: Callable[[Literal["train", "test"]], list[Prompt]] = generate_prompts  # where the user gives none
    published: Callable[[ModelConfig], ModelSkeleton] | None = None  # the preset's model, from its shapes alone
