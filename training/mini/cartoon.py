"""The cartoon miniatures: FLUX's policy and transformer class, between a text encoder and a decoder of their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from diffusers import FlowMatchEulerDiscreteScheduler, FluxTransformer2DModel, ModelMixin
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from disco_core.errors import DiscoError
from training.config.schema import ModelConfig
from training.policies import Family
from training.policies.base import Condition, ModelSkeleton
from training.policies.flux import FluxPolicy
from training.policies.pipelines import DTYPES
from training.prompts import Prompt

from . import cast, portraits, story, world


@dataclass(frozen=True)
class Miniature:
    weights: Path
    text_width: int
    encode: Callable[[Sequence[Prompt]], Condition]
    draw: Callable[[Tensor], Tensor]
    lesson: Callable[[int], tuple[Tensor, Condition]]
    takes_references: bool = False
    read: Callable[[Tensor], Tensor] | None = None  # undoes `draw`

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
            image_encoder=self.read,
        )

    def load(self, config: ModelConfig, device: torch.device) -> FluxPolicy:
        return self.new_policy(load_transformer(self.new_transformer, self.weights, config, device))

    def skeleton(self, config: ModelConfig) -> ModelSkeleton:
        return ModelSkeleton(self.load(config, torch.device("meta")), other_bytes=0, missing_bytes=0)

    def family(self) -> Family:
        """The weights ship with the package, so downloading only checks them."""
        return Family(self.skeleton, self.skeleton, self.load)


CARTOON_MODELS = {
    "mini": Miniature(world.BASE_WEIGHTS, world.TEXT_WIDTH, world.encode, portraits.draw, world.lesson),
    "mini-narrative": Miniature(
        story.BASE_WEIGHTS, story.TEXT_WIDTH, story.encode, story.draw, story.lesson, True, story.read
    ),
}
GROUPS = CARTOON_MODELS["mini"].family()
SCENES = replace(CARTOON_MODELS["mini-narrative"].family(), prompts=cast.scenes)


def load_transformer(
    build: Callable[[], ModelMixin], shipped: Path, config: ModelConfig, device: torch.device
) -> ModelMixin:
    """Load a miniature's weights: those that ship with the package, or the file that the config names."""
    file = shipped if config.source == "built-in" else Path(config.source)
    if not file.is_file():
        raise DiscoError(
            f"There are no miniature weights at {file}. They come with a clone of the repository, and "
            f"`python -m training.mini.pretrain --family {config.family}` makes them."
        )
    with torch.device("meta"):
        transformer = build()
    try:
        transformer.load_state_dict(load_file(file), assign=True)
    except (SafetensorError, RuntimeError) as error:
        raise DiscoError(f"{file} is damaged, or does not hold the weights of {config.family}.") from error
    return torch.nn.Module.to(transformer, device, DTYPES[config.precision])  # diffusers' own `to` warns needlessly
