"""Redrawing the surplus faces of an image. The caller brings the models, as two functions.

An image is [H, W, C], floats from 0 to 1.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ...faces import Faces
from ...images import to_rgb8
from ...seeds import derived_seed
from ..ranking import surplus
from .descriptions import varied_descriptions
from .judging import Outcome, closest, fault_of, in_order_of
from .patch import Patch

Draw = Callable[[Tensor, Tensor, str, int], Tensor]  # RGB crop, mask, description, seed -> redrawn crop
Measure = Callable[[Tensor], Faces]


@dataclass
class Repaired:
    picture: Tensor
    faces: Faces  # in the order of the original's
    mask: Tensor  # [H, W]: how much of each pixel was replaced
    outcomes: list[Outcome] = field(default_factory=list)


@dataclass(frozen=True)
class Repairer:
    draw: Draw
    measure: Measure
    prompt: str
    threshold: float
    tries: int
    redraw_size: int

    def __call__(self, picture: Tensor, seed: int) -> Repaired:
        # Seeded by content: images of a batch get different new faces, and the same ones as when run alone.
        seed = derived_seed(seed, zlib.crc32(to_rgb8(picture).cpu().numpy().tobytes()))
        descriptions = varied_descriptions(self.prompt, seed)
        result = Repaired(picture, self.measure(picture), torch.zeros(picture.shape[:2], device=picture.device))
        for index in surplus(result.faces, self.threshold).tolist():
            if closest(result.faces, index) >= self.threshold:
                result = self._redraw(result, index, descriptions, seed)
        return result

    def _redraw(self, start: Repaired, index: int, descriptions: Iterator[str], seed: int) -> Repaired:
        """Try until this face is like no other, and give the best that came of it, which may be no change."""
        patch = Patch.around(start.faces, index, start.picture)
        crop, mask = patch.enlarged(start.picture, self.redraw_size)
        best, faults, kept, tried = start, [], None, 0
        while tried < self.tries and closest(best.faces, index) >= self.threshold:
            tried += 1
            description, own_seed = next(descriptions), derived_seed(seed, index, tried)
            picture = patch.blended(start.picture, self.draw(crop, mask, description, own_seed))
            faces = in_order_of(start.faces, self.measure(picture))
            if faces is None:
                faults.append("lost or added a face")
            elif fault := fault_of(best.faces, faces, index, self.threshold):
                faults.append(fault)
            else:
                best, kept = Repaired(picture, faces, patch.added_to(start.mask)), description
        outcome = Outcome(index, closest(start.faces, index), closest(best.faces, index), tried, kept, faults)
        return Repaired(best.picture, best.faces, best.mask, [*start.outcomes, outcome])
