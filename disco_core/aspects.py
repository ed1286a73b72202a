"""The three aspects on which NIReward and ADPO judge a scene with known characters. Imports no torch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, get_args

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

Aspect = Literal["prompt_following", "identity_consistency", "visual_quality"]
ASPECTS: tuple[Aspect, ...] = get_args(Aspect)
DISTINCT, DISTINCT_TITLE = "distinct_characters", "Different, recognisable people"  # in % of scenes with several
MOST_CRITIC_REFERENCES = 8  # of a scene that a critic reads


class Scene(NamedTuple):
    """An image and what it was meant to show. Images are [H, W, 3] uint8."""

    picture: Tensor
    prompt: str
    references: Sequence[Tensor]  # one per character, in the prompt's order


class Review(NamedTuple):
    critique: str
    score: float


class AspectScorer(Protocol):
    id: str  # scores compare only when this is equal

    def __call__(self, scenes: Sequence[Scene], /) -> np.ndarray:
        """[scenes, aspects], where higher is better."""
