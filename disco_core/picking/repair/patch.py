"""The part of an image in which one face is redrawn: cutting it out, and blending it back."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ...faces import Faces
from ..drawing import region_around

CONTEXT = 2.0  # the crop's side, in lengths of the face
SIDE_MULTIPLE = 64  # suits every VAE and patch size
TOKEN_SIDE = 16
# Distances from the middle of a face, where 1 is the oval that fills its box.
SOLID, FADED = 1.1, 1.4
NEIGHBOUR_CLEAR = 1.2


@dataclass(frozen=True)
class Patch:
    rows: slice
    columns: slice
    weight: Tensor  # [h, w]: 1 on the face, fading to exactly 0 around it and on every other face

    @classmethod
    def around(cls, faces: Faces, index: int, picture: Tensor, is_whole: bool = False) -> "Patch":
        """Return the patch of a square around the face, or of the whole image."""
        box = faces.boxes[index]
        side = max(picture.shape[:2]) if is_whole else CONTEXT * (box[2:] - box[:2]).max()
        left, top, right, bottom = region_around(box, (side, side), (picture.shape[1], picture.shape[0]))
        x, y = torch.arange(left, right) + 0.5, torch.arange(top, bottom)[:, None] + 0.5
        weight = torch.ones(bottom - top, right - left)
        for at, (x1, y1, x2, y2) in enumerate([*faces.boxes.tolist(), *faces.background.tolist()]):
            distance = torch.hypot((2 * x - x1 - x2) / (x2 - x1), (2 * y - y1 - y2) / (y2 - y1))
            weight *= _ramp(distance, FADED, SOLID) if at == index else _ramp(distance, 1, NEIGHBOUR_CLEAR)
        return cls(slice(top, bottom), slice(left, right), weight.to(picture.device))

    def enlarged(self, picture: Tensor, longer_side: int) -> tuple[Tensor, Tensor]:
        """The RGB crop at the size at which it is redrawn, and a mask of where the sampler may draw.

        With a side of 0, it stays as near its own size as a VAE allows.
        """
        scale, unit = (longer_side / max(self.weight.shape), SIDE_MULTIPLE) if longer_side else (1, TOKEN_SIDE)
        size = [max(1, round(side * scale / unit)) * unit for side in self.weight.shape]
        crop = _colours(picture[self.rows, self.columns]).expand(-1, -1, 3)
        drawable = F.interpolate((self.weight > 0).float()[None, None], size, mode="nearest-exact")
        return _resized(crop, size), drawable[0, 0]

    def blended(self, picture: Tensor, redrawn: Tensor) -> Tensor:
        """A copy of the image with the redrawn crop in it. Where the weight is 0, and in alpha, no bit changes."""
        result = picture.clone()
        old, weight = _colours(result[self.rows, self.columns]), self.weight[..., None]
        new = _resized(redrawn[..., :3], list(self.weight.shape)).to(picture.device)
        new = new if old.shape[2] == 3 else new.mean(2, keepdim=True)
        old.copy_(torch.where(weight > 0, old.float().lerp(new, weight).to(old.dtype), old))
        return result

    def added_to(self, mask: Tensor) -> Tensor:
        result = mask.clone()
        result[self.rows, self.columns].clamp_(min=self.weight)
        return result


def _ramp(distance: Tensor, zero: float, one: float) -> Tensor:
    share = ((distance - zero) / (one - zero)).clamp(0, 1)
    return share * share * (3 - 2 * share)


def _colours(picture: Tensor) -> Tensor:
    """A view without the alpha channel."""
    return picture[..., : 3 if picture.shape[2] >= 3 else 1]


def _resized(picture: Tensor, size: list[int]) -> Tensor:
    planes = F.interpolate(picture.float().permute(2, 0, 1)[None], size, mode="bicubic", antialias=True)
    return planes[0].permute(1, 2, 0).clamp(0, 1)
