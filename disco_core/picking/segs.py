"""Faces in the form that Impact Pack's detailers take: SEGS, and a detector that makes them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import DiscoError
from ..faces import Faces
from ..verdict import judge
from .drawing import face_mask, pixel_boxes, region_around

CROP_FACTOR = 3.0  # FaceDetailer's default


class Seg(NamedTuple):
    """Impact Pack reads these fields by name and by position. Boxes are x1, y1, x2, y2."""

    cropped_image: None
    cropped_mask: np.ndarray
    confidence: float
    crop_region: list[int]
    bbox: list[int]
    label: str
    control_net_wrapper: None


Segs = tuple[tuple[int, int], list[Seg]]  # one image's height and width, and its segments


def segs_of(
    faces: Faces, chosen: np.ndarray, size: tuple[int, int], dilation: int, crop_factor: float | None, hook: Any = None
) -> Segs:
    """A segment for each chosen face. Its mask is the box, widened by `dilation`, less the faces that stay.

    Without a `crop_factor`, each crop is just large enough for its whole mask.
    """
    width, height = size
    staying = face_mask(faces[np.setdiff1d(np.arange(len(faces)), chosen)], size)
    segments = []
    for box, confidence in zip(pixel_boxes(faces[chosen], size), faces.confidence[chosen].tolist(), strict=True):
        sides = box[2:] - box[:2]
        region = region_around(box, sides * crop_factor if crop_factor else sides + abs(dilation) + 2, size)
        if hook is not None:
            region = hook.post_crop_region(width, height, box.tolist(), region)
        left, top, right, bottom = region
        x, y = np.arange(left, right) + 0.5, np.arange(top, bottom)[:, None] + 0.5
        reach = dilation / 2  # Impact Pack's dilation is the side of a kernel
        inside = (box[0] - reach <= x) & (x < box[2] + reach) & (box[1] - reach <= y) & (y < box[3] + reach)
        mask = inside * (1 - staying[top:bottom, left:right])
        segments.append(Seg(None, mask, confidence, region, box.tolist(), "face", None))
    return (height, width), segments


def combined_mask(segs: Segs) -> Tensor:
    shape, segments = segs
    mask = torch.zeros(shape)
    for segment in segments:
        left, top, right, bottom = segment.crop_region
        mask[top:bottom, left:right].clamp_(min=torch.from_numpy(segment.cropped_mask))
    return mask


@dataclass(frozen=True)
class SurplusDetector:
    """A BBOX_DETECTOR that sees only surplus faces. Impact Pack sets the names of the methods and arguments."""

    measure: Callable[[Tensor], list[Faces]]
    lookalike: float

    def detect(
        self,
        image: Tensor,
        threshold: float,
        dilation: int,
        crop_factor: float,
        drop_size: int = 1,
        detailer_hook: Any = None,
    ) -> Segs:
        if len(image) != 1:
            raise DiscoError(f"SEGS describe one picture, and the detector was given a batch of {len(image)}.")
        (faces,) = self.measure(image)
        sides = (faces.boxes[:, 2:] - faces.boxes[:, :2]).min(axis=1)
        chosen = judge(faces, None, self.lookalike).surplus
        chosen = chosen[((faces.confidence > threshold) & (sides > drop_size))[chosen]]
        segs = segs_of(faces, chosen, (image.shape[2], image.shape[1]), dilation, crop_factor, detailer_hook)
        return detailer_hook.post_detection(segs) if hasattr(detailer_hook, "post_detection") else segs

    def detect_combined(self, image: Tensor, threshold: float, dilation: int) -> Tensor:
        return combined_mask(self.detect(image, threshold, dilation, CROP_FACTOR))

    def setAux(self, _: object) -> None:
        """Sets the text of detectors that search by description, which this one does not."""
