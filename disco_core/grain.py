"""How grainy an image is. Grain makes one face look like two to an embedder, so a policy could learn to add it.

Detail leaves some parts of an image smooth, and grain leaves none. So grain is read off the smoothest parts.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from .faces import Faces

_BLOCK = 8
_SMOOTHEST = 0.05
# What clean images stay under, or nearly, in 8-bit levels. Faces have few smooth parts, so only fine grain shows.
_CLEAN_PICTURE, _CLEAN_FACE = 0.8, 2.0


def grain(picture: Tensor, faces: Faces) -> float:
    """Noise beyond a clean image's, in 8-bit levels, over an [H, W, 3] uint8 image or on its faces alone."""
    boxes = faces.boxes.round().clip(min=0).astype(int)
    on_faces = [_noise_floor(picture[top:bottom, left:right], reach=1) for left, top, right, bottom in boxes]
    on_a_face = torch.stack(on_faces).mean().item() if on_faces else 0
    return max(_noise_floor(picture, reach=4).item() - _CLEAN_PICTURE, on_a_face - _CLEAN_FACE, 0)


def _noise_floor(picture: Tensor, reach: int) -> Tensor:
    """Second differences over `reach` pixels cancel shading and edges, and keep grain up to that size."""
    detail = picture.permute(2, 0, 1).float()
    if min(detail.shape[1:]) < 2 * reach + _BLOCK:
        return detail.new_zeros(())
    for axis in (1, 2):
        before, centre, after = (detail.narrow(axis, k * reach, detail.shape[axis] - 2 * reach) for k in range(3))
        detail = before - 2 * centre + after
    energy = avg_pool2d(detail.square().mean(dim=0, keepdim=True), _BLOCK)
    return energy.quantile(_SMOOTHEST).sqrt() / 6  # the filter multiplies white noise by 6
