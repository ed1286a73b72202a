"""Settling a doubtful face by showing it to the detector again: upright, centred and at a size that it sees well."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from .alignment import as_complex, as_points, crops, template_placements
from .detections import NO_DETECTIONS, Detections, concatenate, suppressed, unexplained
from .pipeline import Engine, View

_SIDE = 96
_FACE_SIDE = 40
_CENTRE = _SIDE / 2 * (1 + 1j)
_FURTHER_TILTS = (35, -35)  # degrees from what the landmarks say, which is often wrong for a tilted head
_MOST_DOUBTS = 64  # per image, so that a busy texture costs a bounded time


def second_look(engine: Engine, pictures: Sequence[Tensor], doubts: Sequence[Detections]) -> list[Detections]:
    """For each image, return those of its doubts of which the detector is then confident."""
    threshold, promise = engine.kind.confident, engine.kind.promising
    doubts = [faces[np.argsort(-faces.confidence)[:_MOST_DOUBTS]] for faces in doubts]
    first = _look(engine, pictures, doubts, (0,), promise)
    settled = [seen[seen.confidence >= threshold] for seen in first]
    promising = [
        unexplained(suppressed(concatenate([seen, faces[faces.confidence >= promise]])), known)
        for faces, seen, known in zip(doubts, first, settled, strict=True)
    ]
    further = _look(engine, pictures, promising, _FURTHER_TILTS, threshold)
    return [suppressed(concatenate(both)) for both in zip(settled, further, strict=True)]


def _look(
    engine: Engine, pictures: Sequence[Tensor], doubts: Sequence[Detections], tilts: Sequence[int], threshold: float
) -> list[Detections]:
    placements = [_placements(faces, tilts) for faces in doubts]
    views = [
        View(crop, _SIDE, _SIDE)
        for picture, own in zip(pictures, placements, strict=True)
        if len(own)
        for crop in crops(picture, own, _SIDE)
    ]
    seen = map(_central, engine.detect(views, threshold))
    return [concatenate([NO_DETECTIONS, *(_placed(next(seen), *placement) for placement in own)]) for own in placements]


def _placements(faces: Detections, tilts: Sequence[int]) -> np.ndarray:
    angles = np.angle(template_placements(faces.landmarks)[:, :1]) + np.radians(tilts)
    turns = np.exp(1j * angles) * faces.sides.mean(axis=1, keepdims=True) / _FACE_SIDE
    return np.stack([turns, as_complex(faces.centres)[:, None] - turns * _CENTRE], axis=-1).reshape(-1, 2)


def _central(found: Detections) -> Detections:
    return found[np.abs(as_complex(found.centres) - _CENTRE) < _FACE_SIDE / 2]


def _placed(found: Detections, turn: complex, shift: complex) -> Detections:
    """From a crop back to the image. The box is the one around the tilted oval of the face."""
    centres = as_points(turn * as_complex(found.centres) + shift)
    half_sides = np.hypot(found.sides * float(turn.real), found.sides[:, ::-1] * float(turn.imag)) / 2
    boxes = np.concatenate([centres - half_sides, centres + half_sides], axis=1)
    return Detections(boxes, found.confidence, as_points(turn * as_complex(found.landmarks) + shift))
