"""What is known about the faces of one image.

Shapes: n faces, d embedding dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from .thresholds import Thresholds, thresholds_of

if TYPE_CHECKING:
    from torch import Tensor

# Narrower than this, strangers reach the similarity of clones.
LEAST_JUDGED_WIDTH = 16


@dataclass(frozen=True, eq=False)
class Faces:
    """Parallel float32 arrays, left to right, in the image's pixels. No face at all is an ordinary value."""

    boxes: np.ndarray  # [n, 4]: x1, y1, x2, y2
    confidence: np.ndarray  # [n]
    landmarks: np.ndarray  # [n, 5, 2]: eyes, nose, corners of the mouth
    embeddings: np.ndarray  # [n, d], of unit length
    embedder: str  # embeddings compare only when this is equal
    mode: str  # how the faces were searched for

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: np.ndarray | list[int] | slice) -> Self:
        return replace(
            self,
            boxes=self.boxes[which],
            confidence=self.confidence[which],
            landmarks=self.landmarks[which],
            embeddings=self.embeddings[which],
        )

    @property
    def thresholds(self) -> Thresholds:
        return thresholds_of(self.embedder)

    @property
    def too_small(self) -> np.ndarray:
        """[n] bool: faces that are counted and compared, but whose similarities cannot be trusted."""
        return self.boxes[:, 2] - self.boxes[:, 0] < LEAST_JUDGED_WIDTH


class FaceAnalyser(Protocol):
    def __call__(self, images: "Sequence[Tensor] | Tensor", /) -> list[Faces]:
        """One result per [H, W, C] image, in order. Images are uint8, or floats from 0 to 1."""
