"""Which faces an image is of. The others are passers-by, pets, statues and the like."""

import numpy as np

from .detections import Detections
from .measurement import DRAWING, LIKELY

# A face's size and sharpness, as shares of those of the main faces.
_FAR_SMALLER = 0.45
_SMALLER, _FAR_BLURRIER = 0.7, 0.62
# The friends behind whoever takes a selfie are far smaller, and still portraits.
_PORTRAIT_WIDTH, _LEAST_PORTRAIT_SHARE = 64, 0.25


def main_faces(
    found: Detections, condition: np.ndarray, sharpness: np.ndarray, confident: float, by_size: bool
) -> np.ndarray:
    """Return [n] bool: the faces that are neither far smaller than the others, nor smaller and far blurrier.

    Each is held against the median of the main faces that are larger. So a crowd that recedes evenly counts whole,
    and a baby does not let in those behind it. A blurred face of full size is no passer-by: it is damaged.
    """
    is_drawn, is_sure = condition[:, DRAWING] >= LIKELY, found.confidence >= confident
    is_photograph = (is_sure & ~is_drawn).any()
    candidates = np.flatnonzero(is_sure | ~is_drawn | ~is_photograph)  # in a photograph, a faint "drawing" is a pet
    sizes, main = found.sides.max(axis=1), np.zeros(len(found), bool)  # a profile or a cut face is narrow, not short
    for index in candidates[np.argsort(-sizes[candidates], kind="stable")]:
        if by_size and main.any():
            share = sizes[index] / np.median(sizes[main])
            is_sharp = sharpness[index] >= _FAR_BLURRIER * np.median(sharpness[main])
            is_portrait = found.widths[index] >= _PORTRAIT_WIDTH and share >= _LEAST_PORTRAIT_SHARE
            if share < _SMALLER and not (is_sharp and is_sure[index] and (share >= _FAR_SMALLER or is_portrait)):
                continue
        main[index] = True
    return main
