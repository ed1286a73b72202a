"""The miniatures: FLUX's policy and transformer class, between a text encoder and a decoder of their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from diffusers import FlowMatchEulerDiscreteScheduler, FluxTransformer2DModel, ModelMixin
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from disco_core.errors import DiscoError

from ..config import ModelConfig
from ..mini import portraits, story, world
from ..prompts import Prompt
from .base import Condition, Outline
from .flux import FluxPolicy
from .pipelines import DTYPES


@dataclass(frozen=True)
class Miniature:
    weights: Path
    text_width: int
    encode: Callable[[Sequence[Prompt]], Condition]
    draw: Callable[[Tensor], Tensor]
    lesson: Callable[[int], tuple[Tensor, Condition]]
    takes_references: bool = False

    def new_transformer(self) -> FluxTransformer2DModel:
        """About a million parameters, in shapes that ComfyUI takes for a FLUX."""
        return FluxTransformer2DModel(
            num_layers=1,
            num_single_layers=2,
            num_attention_heads=1,
            joint_attention_dim=self.text_width,
            pooled_projection_dim=self.text_width,
        )

    def new_policy(self, transformer: FluxTransformer2DModel | None = None) -> FluxPolicy:
        scheduler = FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)
        transformer = transformer or self.new_transformer()
        return FluxPolicy(
            transformer,
            scheduler,
            self.encode,
            self.draw,
            portraits.SIDE,
            guidance=0,
            takes_references=self.takes_references,
        )


MINIATURES = {
    "mini": Miniature(world.BASE_WEIGHTS, world.TEXT_WIDTH, world.encode, portraits.draw, world.lesson),
    "mini-narrative": Miniature(story.BASE_WEIGHTS, story.TEXT_WIDTH, story.encode, story.draw, story.lesson, True),
}


def outline(config: ModelConfig) -> Outline:
    download(config)
    with torch.device("meta"):
        transformer = MINIATURES[config.family].new_transformer()
    return Outline(MINIATURES[config.family].new_policy(transformer), other_bytes=0, missing_bytes=0)


def download(config: ModelConfig) -> None:
    """The weights ship with the package, so there is only their presence to check."""
    find_weights(config, MINIATURES[config.family].weights)


def load(config: ModelConfig, device: torch.device) -> FluxPolicy:
    miniature = MINIATURES[config.family]
    file = find_weights(config, miniature.weights)
    return miniature.new_policy(load_weights(miniature.new_transformer(), file, config, device))


def find_weights(config: ModelConfig, shipped: Path) -> Path:
    path = shipped if config.source == "built-in" else Path(config.source)
    if not path.is_file():
        raise DiscoError(
            f"There are no miniature weights at {path}. They come with a clone of the repository, and "
            f"`python -m training.mini.pretrain --family {config.family}` makes them."
        )
    return path


def load_weights(transformer: ModelMixin, file: Path, config: ModelConfig, device: torch.device) -> ModelMixin:
    try:
        transformer.load_state_dict(load_file(file))
    except (SafetensorError, RuntimeError) as error:
        raise DiscoError(f"{file} is damaged, or does not hold the weights of {config.family}.") from error
    return torch.nn.Module.to(transformer, device, DTYPES[config.precision])  # diffusers' own `to` warns needlessly
