"""What both quality networks do around their forward pass."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from ..errors import DiscoError
from ..images import to_rgb8
from .inputs import check_inputs
from .models import Images


class QualityNetwork(nn.Module):
    """A QualityScorer. It has no `device` attribute, because ComfyUI sets one of its own."""

    name: str
    reward_scale: float
    batch_size: int
    """Images in one pass. This bounds memory, however many a call brings."""

    def score(self, pictures: list[torch.Tensor], prompts: list[str]) -> torch.Tensor:
        """One pass over [H,W,3] uint8 images, which may be on any device."""
        raise NotImplementedError

    @torch.inference_mode()
    def forward(self, images: Images, prompts: Sequence[str]) -> np.ndarray:
        check_inputs(images, prompts)
        # Prompts of like length share a pass, so that little of it is padding.
        order = sorted(range(len(prompts)), key=lambda index: (len(prompts[index]), prompts[index]))
        batches = [order[start : start + self.batch_size] for start in range(0, len(order), self.batch_size)]
        # A caller's autocast would change the scores. They are read back last, so preparing overlaps with the GPU.
        with torch.autocast(self.weights_device().type, enabled=False):
            passes = [self.score([to_rgb8(images[i]) for i in batch], [prompts[i] for i in batch]) for batch in batches]
        scores = np.empty(len(order))
        scores[order] = [score for result in passes for score in result.tolist()]
        if not np.isfinite(scores).all():
            picture = np.flatnonzero(~np.isfinite(scores))[0]
            raise DiscoError(f"{self.name} scored picture {picture} as {scores[picture]}. Its weights may be damaged.")
        return scores

    def weights_device(self) -> torch.device:
        return next(self.parameters()).device


def normalise(pixels: torch.Tensor) -> torch.Tensor:
    """Both networks take CLIP's colour statistics. `pixels` is [..., 3], in 0–1."""
    return (pixels - pixels.new_tensor(OPENAI_CLIP_MEAN)) / pixels.new_tensor(OPENAI_CLIP_STD)
