"""Where a person's torso and body should be, judged from the face of someone upright."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from .faces import Faces

LEAST_SHOWN = 0.5  # face heights below the chin, under which there is only a neck to see


class Region(NamedTuple):
    width: float  # in face widths, centred on the face
    top: float  # in face heights below the chin
    bottom: float


TORSO = Region(2.0, 0.25, 2.25)  # narrower than the shoulders, to keep the neighbours' clothes out
BODY = Region(3.5, -1.25, 6.5)


def region_crops(picture: Image.Image, faces: Faces, region: Region) -> tuple[Faces, list[Image.Image]]:
    """The faces of those who are shown below the neck, and this region of each, as far as the image holds it."""
    left, top, right, chin = faces.boxes.T
    middle, reach, height = (left + right) / 2, region.width * (right - left) / 2, chin - top
    corners = [middle - reach, chin + region.top * height, middle + reach, chin + region.bottom * height]
    boxes = np.stack(corners, axis=1).round().clip(0, picture.size * 2).astype(int)
    shown = (picture.height - chin >= LEAST_SHOWN * height) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    return faces[shown], [picture.crop(box) for box in boxes[shown].tolist()]
