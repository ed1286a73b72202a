"""Random values, shapes and filters for editing a batch of aligned faces, each in a way of its own.

Faces are [n, 3, 112, 112] floats from 0 to 1, on torch's default device. Lengths are in their pixels.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from disco_core.faces.packs import CROP_SIZE

Edit = Callable[[Tensor], Tensor]
Number = Tensor | float

EYES, NOSE, MOUTH = ((38.3, 51.6), (73.5, 51.6)), (56.0, 70.0), (56.0, 92.0)


def uniform(faces: Tensor, low: Number, high: Number, channels: int = 1) -> Tensor:
    return low + (high - low) * torch.rand(len(faces), channels, 1, 1)


def happens(faces: Tensor, chance: float) -> Tensor:
    return (uniform(faces, 0, 1) < chance).float()


def sometimes(faces: Tensor, chance: float, edit: Edit) -> Tensor:
    chosen = torch.randperm(len(faces))[: max(round(chance * len(faces)), 1)]
    return faces.index_copy(0, chosen, edit(faces[chosen]))


def one_of(faces: Tensor, edits: Sequence[Edit]) -> Tensor:
    """Give each edit an equal share of the faces, which are in a random order."""
    return torch.cat([edit(part) for edit, part in zip(edits, faces.tensor_split(len(edits)), strict=True)])


def coordinates() -> tuple[Tensor, Tensor]:
    across = torch.arange(CROP_SIZE, dtype=torch.float32)
    return across, across[:, None]


def distance(x: Number, y: Number, half_width: Number, half_height: Number, power: Number = 2.0) -> Tensor:
    """Return 1 on the edge of an oval, which a higher power makes squarer, and 0 at its centre."""
    across, down = coordinates()
    return (((across - x) / half_width).abs() ** power + ((down - y) / half_height).abs() ** power) ** (1 / power)


def inside(distances: Tensor, softness: Number) -> Tensor:
    return ((1 - distances) / softness + 0.5).clamp(0, 1)


def blurred(maps: Tensor, along: Number, across: Number | None = None) -> Tensor:
    """Apply a Gaussian blur, which with two widths is a smear in a random direction."""
    padded, angle = F.pad(maps, [8] * 4, mode="replicate"), uniform(maps, 0, math.pi)
    u, v = torch.fft.rfftfreq(padded.shape[3]), torch.fft.fftfreq(padded.shape[2])[:, None]
    first = along * (u * angle.cos() + v * angle.sin())
    second = (along if across is None else across) * (v * angle.cos() - u * angle.sin())
    spectrum = torch.fft.rfft2(padded) * (-2 * math.pi**2 * (first**2 + second**2)).exp()
    return torch.fft.irfft2(spectrum, padded.shape[2:])[..., 8:-8, 8:-8]


def clouds(faces: Tensor, size: Number, channels: int = 1, across: Number | None = None) -> Tensor:
    """Return smooth noise with a standard deviation of 1."""
    noise = blurred(torch.randn(len(faces), channels, CROP_SIZE + 16, CROP_SIZE + 16), size, across)[..., 8:-8, 8:-8]
    std, mean = torch.std_mean(noise, dim=(2, 3), keepdim=True)
    return (noise - mean) / std


def displaced(maps: Tensor, right: Tensor, down: Tensor) -> Tensor:
    """Read each pixel from this far away. Larger maps are cut to a crop around their centre."""
    x, y = coordinates()
    grid = torch.stack(torch.broadcast_tensors(x + right, y + down), dim=-1)[:, 0] - (CROP_SIZE - 1) / 2
    return F.grid_sample(maps, 2 * grid / maps.shape[3], "bicubic", "border", align_corners=False)


def shifted(faces: Tensor, least: float, most: float) -> Tensor:
    length, angle = uniform(faces, least, most), uniform(faces, 0, 2 * math.pi)
    return displaced(faces, length * angle.cos(), length * angle.sin())


def resized(maps: Tensor, side: int) -> Tensor:
    return F.interpolate(maps, side, mode="bilinear", antialias=side < maps.shape[3])


def colour(faces: Tensor) -> Tensor:
    return uniform(faces, 0, 1).lerp(uniform(faces, 0, 1, 3), uniform(faces, 0, 1))


def skin(faces: Tensor) -> Tensor:
    return faces[..., 60:76, 34:78].mean(dim=(2, 3), keepdim=True)
