"""The face terms of the reward, as a loss that has a gradient with respect to an image's pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from disco_core.faces import Faces
from disco_core.faces.alignment import float_crops, template_placements
from disco_core.faces.condition import damage_logits
from disco_core.faces.engines import open_engine
from disco_core.faces.packs import CROP_SIZE, find_pack
from disco_core.faces.pipeline import Pipeline
from disco_core.rewards import RewardWeights
from disco_core.similarity import pooled

# Faces are pushed apart until they are under these shares of the look-alike threshold, within and between images.
_INTRA_MARGIN, _GROUP_MARGIN = 0.3, 0.75
_WHOLE_LOGIT = -3  # about where a face is plainly whole, and its damage stops counting


@dataclass
class FaceLoss:
    pack: str
    device: torch.device
    weights: RewardWeights
    damage_weight: float

    def __call__(self, pixels: Tensor, index: int, group: Sequence[Faces], rng: np.random.Generator) -> Tensor:
        """`pixels` are [height, width, 3] from 0 to 1. The detected landmarks and all other faces are constants."""
        placements, lookalike = template_placements(group[index].landmarks), group[index].thresholds.lookalike
        aligned = float_crops(255 * pixels, placements, CROP_SIZE)
        # A pattern that only fools the embedder seldom does so in a mirror too.
        own = normalize(self._pipeline.embed_aligned(aligned.flip(2) if rng.random() < 0.5 else aligned))
        embeddings, owners = pooled(group)
        is_neighbour = torch.from_numpy(owners == index).to(own.device)
        similarities = own @ torch.from_numpy(embeddings).to(own).T
        within = similarities[:, is_neighbour] * (1 - torch.eye(len(own), device=own.device))
        intra = (within.amax(dim=1) - _INTRA_MARGIN * lookalike).relu()
        across = ((similarities * ~is_neighbour).amax(dim=1) - _GROUP_MARGIN * lookalike).relu()
        damage = softplus(damage_logits(aligned, placements) - _WHOLE_LOGIT)
        return (self.weights.intra * intra + self.weights.group * across + self.damage_weight * damage).sum()

    @cached_property
    def _pipeline(self) -> Pipeline:
        """The torch engine, whichever one measures, since no other gives gradients."""
        return cast(Pipeline, open_engine(find_pack(self.pack), "torch", self.device)[0])
