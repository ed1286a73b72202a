"""Showing measured faces: an annotated image, square crops and masks."""

import math
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from ..faces import Faces
from ..similarity import linked
from ..verdict import Verdict
from ..wording import figure

CROP_MARGIN = 0.25

_PLAIN, _INK, _BACKGROUND, _DAMAGED = "#ffffff", "#16161a", "#a0a0a8", "#ff6b5e"
# Light enough for dark text, and told apart with most kinds of colour blindness. The tags say the same in words.
_CLUSTER_COLOURS = ("#ffb000", "#5cc8ff", "#ff7eb6", "#42d6a4", "#be95ff", "#fff066")


def annotate(picture: Image.Image, verdict: Verdict) -> Image.Image:
    """A copy with each face boxed and numbered from 1. Look-alikes share a colour, and name their closest match."""
    canvas, faces = picture.convert("RGB"), verdict.faces
    draw = ImageDraw.Draw(canvas)
    colours, remarks = colours_of(verdict), remarks_of(verdict)
    # Sized by the faces, so that tags stay apart in a crowd, and by the image, so that a close-up's stay modest.
    face_width = float(np.median(faces.widths)) if len(faces) else 0
    size = max(10, round(min(face_width / 3.5, max(canvas.size) / 40)))
    boxes = pixel_boxes(faces, canvas.size).tolist()
    for box in faces.background.tolist():
        draw.ellipse(box, outline=_BACKGROUND, width=max(1, round(size / 12)))
    for box, colour in zip(boxes, colours, strict=True):
        line = max(1, round(size / (12 if colour == _PLAIN else 6)))
        draw.rounded_rectangle(box, size / 4, outline=_INK, width=line + 1)
        draw.rounded_rectangle(box, size / 4, outline=colour, width=line)
    for number, ((left, top, right, bottom), colour, remark) in enumerate(zip(boxes, colours, remarks, strict=True), 1):
        _tag(canvas, str(number), ((left + right) / 2, top - size / 2), size, colour)
        if remark:
            _tag(canvas, remark, ((left + right) / 2, bottom + size / 2), size, colour)
    return canvas


def pixel_boxes(faces: Faces, size: tuple[int, int]) -> np.ndarray:
    """[n, 4] whole-pixel boxes, at least a pixel wide, inside an image of this width and height."""
    start = np.floor(faces.boxes[:, :2]).clip(0, np.subtract(size, 1))
    return np.concatenate([start, np.ceil(faces.boxes[:, 2:]).clip(start + 1, size)], axis=1).astype(int)


def region_around(box: np.ndarray, extent: ArrayLike, size: tuple[int, int]) -> list[int]:
    """A whole-pixel box of this width and height around `box`, moved and then cut to fit an image of this size."""
    sides = np.ceil(np.asarray(extent)).clip(1, size)
    start = np.round((box[:2] + box[2:] - sides) / 2).clip(0, size - sides)
    return np.concatenate([start, start + sides]).astype(int).tolist()


def face_crops(picture: Image.Image, faces: Faces, side: int, margin: float = CROP_MARGIN) -> list[Image.Image]:
    """A square around each face, with `margin` of its longer side added all round. Beyond the image is black."""
    crops = []
    for left, top, right, bottom in faces.boxes.tolist():
        reach = math.ceil(max(right - left, bottom - top, 1) * (0.5 + margin))
        x, y = round((left + right) / 2), round((top + bottom) / 2)
        square = picture.crop((x - reach, y - reach, x + reach, y + reach))
        crops.append(square.resize((side, side), Image.Resampling.LANCZOS))
    return crops


def face_mask(faces: Faces, size: tuple[int, int]) -> np.ndarray:
    """[H, W] float32 for an image of this width and height: 1 in the oval that fills each face's box, else 0."""
    mask = Image.new("1", size)
    draw = ImageDraw.Draw(mask)
    for left, top, right, bottom in pixel_boxes(faces, size).tolist():
        draw.ellipse((left, top, right - 1, bottom - 1), fill=1)
    return np.array(mask, np.float32)


def remarks_of(verdict: Verdict) -> list[str]:
    """Return what to write under each face, if anything."""
    faces, matches = verdict.faces, np.where(verdict.alike, verdict.similarities, -1)
    remarks = [f"like {row.argmax() + 1}: {figure(row.max())}" if row.max() > -1 else "" for row in matches]
    doubtful = verdict.doubtful.any(axis=1)
    flags = [doubtful & faces.covered, doubtful | faces.too_small, faces.damaged]
    return np.select(flags, ["covered", "too small", "damaged"], np.array(remarks, object)).tolist()


def colours_of(verdict: Verdict) -> list[str]:
    """Return each face's colour, which is shared within each set of look-alikes."""
    shared = {
        face: colour for members, colour in zip(linked(verdict.alike), cycle(_CLUSTER_COLOURS)) for face in members
    }
    return [_DAMAGED if bad else shared.get(face, _PLAIN) for face, bad in enumerate(verdict.faces.damaged)]


def _tag(canvas: Image.Image, text: str, centre: tuple[float, float], size: int, colour: str) -> None:
    """A pill of text around this point, moved in where it would leave the image."""
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(size)
    half = np.array([draw.textlength(text, font) / 2 + 0.4 * size, 0.7 * size])
    middle = np.clip(centre, half, canvas.size - half)
    draw.rounded_rectangle([*(middle - half).round(), *(middle + half).round()], size / 3, fill=colour)
    draw.text((middle[0], middle[1]), text, _INK, font, anchor="mm")
