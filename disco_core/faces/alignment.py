"""Cutting faces out of an image, upright and at a set size.

A point is the complex number x + iy. A placement is a pair (turn, shift) that takes the point z of a crop to
turn * z + shift in the image: `turn` rotates and scales.
"""

import numpy as np
import torch
from torch import Tensor

# Where ArcFace expects the eyes, the nose and the corners of the mouth in its 112 px crop.
TEMPLATE = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)

_CROPS_AT_ONCE = 16


def as_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0].astype(np.float64) + 1j * points[..., 1]


def as_points(numbers: np.ndarray) -> np.ndarray:
    return np.stack([numbers.real, numbers.imag], axis=-1).astype(np.float32)


def template_placements(landmarks: np.ndarray) -> np.ndarray:
    """[n, 2]: the inverse of the similarity transform that brings each face closest to the template."""
    points = as_complex(landmarks)
    centres = points.mean(axis=1)
    spread = points - centres[:, None]
    turns = np.square(np.abs(spread)).sum(axis=1) / (spread.conj() * (TEMPLATE - TEMPLATE.mean())).sum(axis=1)
    return np.stack([turns, centres - turns * TEMPLATE.mean()], axis=1)


def crops(picture: Tensor, placements: np.ndarray, size: int) -> Tensor:
    """[n, size, size, 3] uint8, sampled bilinearly and black outside the image. There is at least one."""
    parts = (placements[start : start + _CROPS_AT_ONCE] for start in range(0, len(placements), _CROPS_AT_ONCE))
    return torch.cat([float_crops(picture, part, size).round_().byte() for part in parts])


def float_crops(picture: Tensor, placements: np.ndarray, size: int) -> Tensor:
    """The same, unrounded. It reads only the pixels that it needs, where grid_sample would need all as floats."""
    height, width, _ = picture.shape
    turns, shifts = torch.from_numpy(as_points(placements)).to(picture.device)[..., None, None].unbind(1)
    across = torch.arange(size, dtype=torch.float32, device=picture.device)
    down = across[:, None]
    columns, column_shares = _neighbours(turns[:, 0] * across - turns[:, 1] * down + shifts[:, 0], width)
    rows, row_shares = _neighbours(turns[:, 1] * across + turns[:, 0] * down + shifts[:, 1], height)
    corners = rows[:, None] * width + columns
    pixels = picture.reshape(-1, 3).index_select(0, corners.flatten()).view(*corners.shape, 3)
    return (pixels * (row_shares[:, None] * column_shares)[..., None]).sum(dim=(0, 1))


def _neighbours(positions: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The pixel on either side of each position along one axis, and the share that each has in it."""
    before = positions.floor()
    sides = torch.stack([before, before + 1])
    inside = sides.clamp(0, length - 1)
    return inside.int(), (1 - (positions - sides).abs()) * (inside == sides)
