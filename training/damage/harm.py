"""What makes a whole face a damaged, a covered or a drawn one."""

import random
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from disco_core.faces.packs import CROP_SIZE
from training.policies import taef2

from .brushes import (
    EYES,
    MOUTH,
    NOSE,
    Edit,
    blurred,
    clouds,
    colour,
    coordinates,
    displaced,
    distance,
    happens,
    inside,
    one_of,
    resized,
    shifted,
    skin,
    uniform,
)
from .harmless import lenses


@dataclass
class Autoencoder:
    """Harms faces in a VAE's latents, where a generator's own mistakes are made."""

    encoder: Mapping[str, Tensor]
    decoder: Mapping[str, Tensor]

    def round_trip(self, faces: Tensor) -> Tensor:
        return self._edited(faces, lambda latents: latents, sides=(56, 80, 96))

    def noisy(self, faces: Tensor) -> Tensor:
        def edit(latents: Tensor) -> Tensor:
            noise = torch.randn_like(latents).lerp(latents[:, torch.randperm(latents.shape[1])], happens(faces, 0.3))
            return latents * uniform(faces, 0.75, 1) + uniform(faces, 0.35, 0.8) * noise

        return _on_the_face(faces, self._edited(faces, edit))

    def mixed(self, faces: Tensor) -> Tensor:
        """Each place is torn between this face and another, which stands a little apart."""
        other = shifted(faces.lerp(faces.roll(1, 0), happens(faces, 0.5)), 7, 22)

        def edit(latents: Tensor) -> Tensor:
            own, others = latents.chunk(2)
            shares = torch.rand_like(own).lerp(torch.rand_like(own[:, :1]), happens(faces, 0.6))
            return own.lerp(others, 0.45 + uniform(faces, 0, 1.4) * (shares - 0.5))

        return _on_the_face(faces, self._edited(torch.cat([faces, other]), edit))

    def _edited(self, faces: Tensor, edit: Edit, sides: tuple[int, ...] = (48, 56, 64, 80)) -> Tensor:
        small = resized(faces.clamp(0, 1), random.choice(sides))
        return resized(taef2.decode_maps(self.decoder, edit(taef2.encode_maps(self.encoder, small))), CROP_SIZE)


def damaged(faces: Tensor, vae: Autoencoder) -> Tensor:
    in_pixels = [_blurred, _smeared, _melted, _swirled, _blotched, _mottled, _doubled, _repeated, _erased, _broken]
    return one_of(faces, [*in_pixels, _blurred, _doubled, _fused, _fused, *2 * [vae.noisy, vae.mixed]])


def covered(faces: Tensor) -> Tensor:
    return one_of(faces, [_sunglasses, _masked])


def drawn(faces: Tensor) -> Tensor:
    """Enlarge the eyes, flatten the colours and ink the edges."""
    (x, y), growth = coordinates(), uniform(faces, 0, 0.45)
    pulls = [(growth * inside(distance(*eye, 14, 14), 1), eye) for eye in EYES]
    right, down = (sum(pull * (eye[at] - axis) for pull, eye in pulls) for at, axis in enumerate((x, y)))
    faces = blurred(displaced(faces, torch.as_tensor(right), torch.as_tensor(down)), uniform(faces, 0.8, 1.6))
    grey, levels = faces.mean(dim=1, keepdim=True).clamp(min=0.02), uniform(faces, 2.5, 5)
    flat = (blurred(faces / grey, 2) * (grey * levels).ceil() / levels).lerp(
        colour(faces) / 4 + 0.75, happens(faces, 0.2)
    )
    ink = ((blurred(grey, 2) - grey) / grey.std(dim=(2, 3), keepdim=True) - uniform(faces, 0.06, 0.14)) * 25
    return flat * (1 - ink.clamp(0, 1) * uniform(faces, 0.6, 1))


def _on_the_face(faces: Tensor, harmed: Tensor) -> Tensor:
    """Keep the harm to an area that covers most of the features, or all of the crop."""
    size = uniform(faces, 0.8, 1.3) + happens(faces, 0.4)
    area = distance(uniform(faces, 48, 64), uniform(faces, 60, 72), 38 * size, 46 * size, uniform(faces, 2, 4))
    return faces.lerp(harmed, inside(area, uniform(faces, 0.03, 0.4)))


def _blurred(faces: Tensor) -> Tensor:
    return _on_the_face(faces, blurred(faces, 3.2 * uniform(faces, 0, 1.1).exp()))


def _smeared(faces: Tensor) -> Tensor:
    dragged = displaced(faces, *(4 * happens(faces, 0.4) * clouds(faces, 12, 2, across=1.5)).chunk(2, dim=1))
    return _on_the_face(faces, blurred(dragged, uniform(faces, 5, 14), uniform(faces, 0, 2)))


def _melted(faces: Tensor) -> Tensor:
    size = uniform(faces, 2, 8)
    flow = clouds(faces, size, 2) * (1.5 + 0.55 * size) * uniform(faces, 1, 1.7)
    return _on_the_face(faces, displaced(faces, *flow.chunk(2, dim=1)))


def _swirled(faces: Tensor) -> Tensor:
    x, y, radius = uniform(faces, 46, 66), uniform(faces, 56, 80), uniform(faces, 34, 55)
    angle = uniform(faces, 1.5, 4) * (2 * happens(faces, 0.5) - 1) * (1 - distance(x, y, radius, radius)).clamp(min=0)
    across, down = coordinates()
    offset = torch.complex(*torch.broadcast_tensors(across - x, down - y)) * ((1j * angle).exp() - 1)
    return displaced(faces, offset.real, offset.imag)


def _blotched(faces: Tensor) -> Tensor:
    softness = uniform(faces, 0.05, 0.9)
    for index in range(10):
        shape = uniform(faces, 4, 14), uniform(faces, 4, 14), uniform(faces, 2, 6)
        spot = inside(distance(uniform(faces, 28, 84), uniform(faces, 38, 98), *shape), softness)
        paint = (skin(faces) * uniform(faces, 0.2, 1.7)).lerp(uniform(faces, 0, 1, 3), uniform(faces, 0, 1))
        faces = faces.lerp(paint, spot * uniform(faces, 0.7, 1) * happens(faces, 1 if index < 5 else 0.5))
    return faces


def _mottled(faces: Tensor) -> Tensor:
    size = uniform(faces, 1.5, 6)
    stains = clouds(faces, size, 3).lerp(clouds(faces, size), uniform(faces, 0, 1))
    return _on_the_face(faces, faces + stains * uniform(faces, 0.2, 0.5) * (skin(faces).mean(1, keepdim=True) + 0.15))


def _doubled(faces: Tensor) -> Tensor:
    ghost = shifted(faces.lerp(faces.roll(1, 0), happens(faces, 0.2)), 8, 32)
    return _on_the_face(faces, faces.lerp(ghost, uniform(faces, 0.38, 0.58)))


def _fused(faces: Tensor) -> Tensor:
    """Two heads that share an eye or a cheek."""
    side, apart = 2 * happens(faces, 0.5) - 1, uniform(faces, 22, 48)
    twin = displaced(faces.lerp(faces.roll(1, 0), happens(faces, 0.3)), -side * apart, uniform(faces, -10, 10))
    beyond = side * (coordinates()[0] - 56) - apart * uniform(faces, 0.3, 0.6)
    return faces.lerp(twin, (beyond / uniform(faces, 4, 24) + 0.5).clamp(0, 1))


def _repeated(faces: Tensor) -> Tensor:
    """Extra eyes, or features out of place."""
    for index in range(4):
        area = distance(
            uniform(faces, 36, 76), uniform(faces, 32, 92), uniform(faces, 14, 44), uniform(faces, 8, 20), 4
        )
        x, y = coordinates()
        source = shifted(faces, 14, 34).lerp(
            displaced(faces, 0 * x, (2 * (66 - y)).expand_as(faces[:, :1])), happens(faces, 0.2)
        )
        faces = faces.lerp(source, inside(area, uniform(faces, 0.05, 0.5)) * happens(faces, 1 if index < 2 else 0.5))
    return faces


def _erased(faces: Tensor) -> Tensor:
    places, bare = torch.tensor([*EYES, NOSE, MOUTH]), blurred(faces, 9).lerp(skin(faces), uniform(faces, 0, 1))
    for x, y in places[torch.rand(len(faces), 4).argsort()[:, :3]].permute(1, 2, 0)[..., None, None, None]:
        faces = faces.lerp(bare, inside(distance(x, y, uniform(faces, 16, 24), uniform(faces, 12, 17)), 0.4))
    return faces


def _broken(faces: Tensor) -> Tensor:
    """Blocks that are flat, or that have slipped."""
    blocks = random.choice([6, 8, 10, 13])
    flat = F.interpolate(resized(faces, blocks), CROP_SIZE)
    slips = F.interpolate(torch.randn(len(faces), 2, blocks, blocks), CROP_SIZE) * uniform(faces, 5, 14)
    return _on_the_face(faces, flat.lerp(displaced(faces, *slips.chunk(2, dim=1)), happens(faces, 0.5)))


def _sunglasses(faces: Tensor) -> Tensor:
    glass = colour(faces) * uniform(faces, 0, 0.8) ** 3 + uniform(faces, 0, 0.05) * clouds(faces, 6)
    area = inside(lenses(faces), 0.08).maximum(inside(distance(56, 48, uniform(faces, 6, 50), 1.5), 0.8))
    return faces.lerp(glass, area * uniform(faces, 0.88, 1.1).clamp(max=1))


def _masked(faces: Tensor) -> Tensor:
    top, power = uniform(faces, 56, 68), uniform(faces, 1.4, 4)
    area = inside(distance(uniform(faces, 52, 60), top + 30, uniform(faces, 34, 48), 30, power), 0.05)
    return faces.lerp(colour(faces) * (1 + uniform(faces, -0.1, 0.15).relu() * clouds(faces, 10, across=2)), area)
