"""What is known about each quality model without loading it. Imports no torch, so that `--help` stays quick."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from ..errors import DiscoError

if TYPE_CHECKING:
    import numpy as np
    import torch

QualityName = Literal["hpsv3", "hpsv2.1"]
Images: TypeAlias = "torch.Tensor | Sequence[torch.Tensor]"


class QualityScorer(Protocol):
    name: str
    reward_scale: float
    """A raw score times this is DisCo's quality reward."""

    def __call__(self, images: Images, prompts: Sequence[str]) -> np.ndarray:
        """A raw score for each [H,W,C] image, uint8 or float in 0–1, with the prompt at the same place."""


@dataclass(frozen=True)
class QualityModel:
    reward_scale: float
    repository: str
    weights: str
    base_repository: str
    """The model that was fine-tuned. Its makers publish bare weights, so the small files come from here."""
    base_files: tuple[str, ...]
    base_type: str
    has_rubric: bool = False


MODELS = {
    "hpsv3": QualityModel(
        reward_scale=1 / 10,
        repository="MizzenAI/HPSv3",
        weights="HPSv3.safetensors",
        base_repository="Qwen/Qwen2-VL-7B-Instruct",
        base_files=("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.json"),
        base_type="qwen2_vl",
        has_rubric=True,
    ),
    "hpsv2.1": QualityModel(
        reward_scale=1 / 30,  # FLUX.1-dev averages 31.7 here and 10.4 on HPSv3, so either reward is near 1
        repository="xswu/HPSv2",
        weights="HPS_v2.1_compressed.pt",
        base_repository="laion/CLIP-ViT-H-14-laion2B-s32B-b79K",
        base_files=("config.json", "tokenizer.json", "tokenizer_config.json"),
        base_type="clip",
    ),
}


def describe(name: str) -> QualityModel:
    if name not in MODELS:
        raise DiscoError(f"There is no quality model {name!r}. Choose {' or '.join(MODELS)}.")
    return MODELS[name]
