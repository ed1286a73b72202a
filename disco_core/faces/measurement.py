"""What is known about the faces of one image.

Shapes: n main faces, b background faces, d embedding dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from .thresholds import Thresholds, thresholds_of

if TYPE_CHECKING:
    from torch import Tensor

# Narrower than this, strangers reach the similarity of clones.
LEAST_JUDGED_WIDTH = 16
DAMAGE, COVERING, DRAWING = range(3)  # the columns of `Faces.condition`
LIKELY = 0.5
DAMAGED = 0.65  # higher, since half of the faces that the network learned from were damaged, and few real ones are


@dataclass(frozen=True, eq=False)
class Faces:
    """Parallel float32 arrays, left to right, in the image's pixels. No face at all is an ordinary value."""

    boxes: np.ndarray  # [n, 4]: x1, y1, x2, y2
    confidence: np.ndarray  # [n]
    landmarks: np.ndarray  # [n, 5, 2]: eyes, nose, corners of the mouth
    embeddings: np.ndarray  # [n, d], of unit length
    embedder: str  # embeddings compare only when this is equal
    mode: str  # how the faces were searched for
    # [n, 3]: how likely each is to be damaged, covered and drawn. Without it, all are whole.
    condition: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    # [b, 4]: the boxes of faces that are shown, but neither counted nor compared.
    background: np.ndarray = field(default_factory=lambda: np.empty((0, 4), np.float32))

    def __post_init__(self) -> None:
        if not len(self.condition):
            object.__setattr__(self, "condition", np.zeros((len(self), 3), np.float32))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: np.ndarray | list[int] | slice) -> "Faces":
        return replace(
            self,
            boxes=self.boxes[which],
            confidence=self.confidence[which],
            landmarks=self.landmarks[which],
            embeddings=self.embeddings[which],
            condition=self.condition[which],
        )

    @property
    def thresholds(self) -> Thresholds:
        return thresholds_of(self.embedder)

    @property
    def widths(self) -> np.ndarray:
        return self.boxes[:, 2] - self.boxes[:, 0]

    @property
    def too_small(self) -> np.ndarray:
        """[n] bool: faces that are counted, but whose similarities cannot be trusted."""
        return self.widths < LEAST_JUDGED_WIDTH

    @property
    def damage(self) -> np.ndarray:
        """[n]: from 0 for a whole face to 1 for one that is smeared, blotched, doubled or melted."""
        return self.condition[:, DAMAGE]

    @property
    def damaged(self) -> np.ndarray:
        return (self.damage >= DAMAGED) & ~self.too_small & (not self.is_drawing)

    @property
    def covered(self) -> np.ndarray:
        """[n] bool: faces behind a mask or sunglasses."""
        return self.condition[:, COVERING] >= LIKELY

    @property
    def is_drawing(self) -> bool:
        """Whether the faces are, on the whole, not those of photographed people."""
        return len(self) > 0 and bool(self.condition[:, DRAWING].mean() >= LIKELY)


class FaceAnalyser(Protocol):
    def __call__(self, images: "Sequence[Tensor] | Tensor", /) -> list[Faces]:
        """One result per [H, W, C] image, in order. Images are uint8, or floats from 0 to 1."""
