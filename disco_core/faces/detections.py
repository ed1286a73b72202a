"""Faces that have been located but not yet embedded, and the geometry of their boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

SAME_FACE_OVERLAP = 0.4


@dataclass(frozen=True, eq=False)
class Detections:
    boxes: np.ndarray  # [n, 4]
    confidence: np.ndarray  # [n]
    landmarks: np.ndarray  # [n, 5, 2]

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: np.ndarray | list[int] | slice) -> "Detections":
        return Detections(self.boxes[which], self.confidence[which], self.landmarks[which])

    @property
    def sides(self) -> np.ndarray:
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def widths(self) -> np.ndarray:
        return self.sides[:, 0]

    @property
    def centres(self) -> np.ndarray:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2


NO_DETECTIONS = Detections(*(np.empty(shape, np.float32) for shape in ((0, 4), (0,), (0, 5, 2))))


def concatenate(parts: Sequence[Detections]) -> Detections:
    return Detections(
        np.concatenate([part.boxes for part in parts]),
        np.concatenate([part.confidence for part in parts]),
        np.concatenate([part.landmarks for part in parts]),
    )


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[n, m] intersection over union. Both ends of a side count as pixels, as they do in InsightFace."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2]) + 1
    shared = sides.clip(0).prod(axis=-1)
    first_areas, second_areas = ((boxes[:, 2:] - boxes[:, :2] + 1).prod(axis=-1) for boxes in (first, second))
    return shared / (first_areas[:, None] + second_areas - shared)


def suppressed(found: Detections) -> Detections:
    """Return the most confident box of each face, most confident first."""
    from torchvision.ops import nms  # slow to import, and ComfyUI loads this module at start

    boxes = torch.tensor(found.boxes) + torch.tensor([0, 0, 1, 1])  # both ends of a side count, as in `overlaps`
    return found[nms(boxes, torch.tensor(found.confidence), SAME_FACE_OVERLAP).numpy()]


def unexplained(found: Detections, known: Detections) -> Detections:
    """Those that are not a known face again. Overlap would not tell: passes at two scales box a face differently."""
    larger, smaller = (pick(found.sides[:, None], known.sides) for pick in (np.maximum, np.minimum))
    is_same = (np.abs(found.centres[:, None] - known.centres) < larger / 2) & (larger < 3 * smaller)
    return found[~is_same.all(axis=2).any(axis=1)]


def merged(first: Detections, *others: Detections) -> Detections:
    """Each face once, as the earliest of the parts has it."""
    for other in others:
        first = concatenate([first, unexplained(other, first)])
    return first
