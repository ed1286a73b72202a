"""Redrawing the surplus and damaged faces of an image. The caller brings the models, as two functions.

An image is [H, W, C], floats from 0 to 1.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ...images import to_rgb8
from ...seeds import derived_seed
from ...verdict import Verdict
from ..redraws import fault_of, in_order_of
from .descriptions import varied_descriptions
from .patch import Patch

NOISE_LEVEL = 0.88  # from which a face is redrawn by default, as a flow model's sigma
MOST_PIXELS_IN_PLACE = 1_600_000
CROP_SIDE = 768

Draw = Callable[[Tensor, Tensor, str, int], Tensor]  # RGB crop, mask, description, seed -> redrawn crop


@dataclass(frozen=True)
class Redraw:
    """What became of one flawed face."""

    index: int
    tries: int
    description: str | None  # of the redraw that was kept
    faults: list[str]  # of those thrown away


@dataclass
class Repaired:
    picture: Tensor
    before: Verdict
    verdict: Verdict  # its faces are in the order of the original's
    mask: Tensor  # [H, W]: how much of each pixel was replaced
    redraws: list[Redraw] = field(default_factory=list)


@dataclass(frozen=True)
class Repairer:
    draw: Draw
    judge: Callable[[Tensor], Verdict]
    prompt: str
    tries: int
    redraw_size: int  # of a face's crop. With 0, a face is redrawn in place, if the image is not too large for that

    def __call__(self, picture: Tensor, seed: int) -> Repaired:
        # Seeded by content: images of a batch get different new faces, and the same ones as when run alone.
        seed = derived_seed(seed, zlib.crc32(to_rgb8(picture).cpu().numpy().tobytes()))
        descriptions, verdict = varied_descriptions(self.prompt, seed, self._is_in_place(picture)), self.judge(picture)
        result = Repaired(picture, verdict, verdict, torch.zeros(picture.shape[:2], device=picture.device))
        for index in verdict.flawed.tolist():
            if _is_flawed(result.verdict, index):
                result = self._redraw(result, index, descriptions, seed)
        return result

    def _is_in_place(self, picture: Tensor) -> bool:
        return not self.redraw_size and picture[..., 0].numel() <= MOST_PIXELS_IN_PLACE

    def _redraw(self, start: Repaired, index: int, descriptions: Iterator[str], seed: int) -> Repaired:
        """Try until this face is whole and like no other, and give the best that came of it, which may be no change."""
        is_in_place = self._is_in_place(start.picture)
        patch = Patch.around(start.verdict.faces, index, start.picture, is_in_place)
        crop, mask = patch.enlarged(start.picture, 0 if is_in_place else self.redraw_size or CROP_SIDE)
        best, faults, kept, tried = start, [], None, 0
        while tried < self.tries and _is_flawed(best.verdict, index):
            tried += 1
            description, own_seed = next(descriptions), derived_seed(seed, index, tried)
            picture = patch.blended(start.picture, self.draw(crop, mask, description, own_seed))
            faces = in_order_of(start.verdict.faces, self.judge(picture).faces)
            if faces is None:
                faults.append("lost or added a face")
            elif fault := fault_of(best.verdict, verdict := best.verdict.of(faces), index):
                faults.append(fault)
            else:
                best, kept = (
                    replace(start, picture=picture, verdict=verdict, mask=patch.added_to(start.mask)),
                    description,
                )
        return replace(best, redraws=[*start.redraws, Redraw(index, tried, kept, faults)])


def _is_flawed(verdict: Verdict, index: int) -> bool:
    return bool(verdict.faces.damaged[index] or verdict.alike[index].any())
