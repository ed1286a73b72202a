"""The miniature's face analyser and quality scorer. Like the real ones, they see pixels and never latents.

Shapes: b images, p places.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from disco_core.errors import UnmeasurableImage
from disco_core.faces import Faces

from .portraits import AVERAGE_LOGITS, INK, LABELS, MIXING, PARTS, SIDE, STENCILS, WALL
from .world import GRID, IDENTITY_NORM

DETECTED_OPACITY = 0.7
PLACES = {SIDE: 1, 2 * SIDE: 2, GRID * SIDE: GRID**2}  # by an image's side: a portrait, a scene, a group

_CORNERS = SIDE * torch.cartesian_prod(torch.arange(GRID), torch.arange(GRID))  # [p, 2] as row, column
# For each part, one pixel that shows it in every style of portrait.
_PROBES = _CORNERS[:, None] + torch.stack([STENCILS.eq(LABELS[part]).all(0).nonzero()[0] for part in [*PARTS, "ink"]])
_UNMIXING = MIXING.inverse()
_BOXES = torch.cat([_CORNERS.flip(1), _CORNERS.flip(1) + SIDE], dim=1).float().numpy()
_LANDMARKS = _BOXES[:, None, :2] + np.array([(19, 21), (28, 21), (24, 25), (20, 29), (27, 29)], np.float32)


def read_places(images: Sequence[Tensor] | Tensor) -> tuple[Tensor, Tensor]:
    """Each place's opacity [b, p] and identity [b, p, 60]."""
    side = len(images[0])
    if side not in PLACES or any(image.shape[:2] != (side, side) for image in images):
        raise UnmeasurableImage("The scorers named mini can read only the miniature's pictures.")
    probes = _PROBES[: PLACES[side]]
    probed = torch.stack([image[probes[..., 0], probes[..., 1]] for image in images]) / 255
    opacity = ((WALL - probed[:, :, -1]) / (WALL - INK)).mean(dim=-1).clamp(0, 1)
    colours = WALL + (probed[:, :, :-1] - WALL) / opacity.clamp(min=0.1)[..., None, None]
    return opacity, (colours.flatten(2).logit(eps=1e-3) - AVERAGE_LOGITS) @ _UNMIXING.T


def find_faces(images: Sequence[Tensor] | Tensor) -> list[Faces]:
    opacity, identity = read_places(images)
    boxes, landmarks = _BOXES[: opacity.shape[1]], _LANDMARKS[: opacity.shape[1]]
    return [
        Faces(boxes, confidence, landmarks, embeddings, embedder="mini", mode="mini")[confidence >= DETECTED_OPACITY]
        for confidence, embeddings in zip(opacity.numpy(), normalize(identity, dim=-1).numpy(), strict=True)
    ]


class MiniQuality:
    """10 for a flawless image, as HPSv3 gives a good one. Ghosts, and garish or washed-out faces, lose points."""

    name = "mini"
    reward_scale = 0.3  # its scores differ little within a group, and would have no say at HPSv3's 0.1

    def __call__(self, images: Sequence[Tensor] | Tensor, prompts: Sequence[str]) -> np.ndarray:
        opacity, identity = read_places(images)
        ghostliness = (4 * opacity * (1 - opacity)).amax(dim=1)
        oddness = (identity.norm(dim=-1) / IDENTITY_NORM).log().abs().clamp(max=1)
        oddness = (opacity * oddness).sum(dim=1) / opacity.sum(dim=1).clamp(min=1)
        return (10 * opacity.amax(dim=1) * (1 - ghostliness / 2) * (1 - oddness)).numpy()
