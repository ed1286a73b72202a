"""What changes a face without damaging it: its pose, its looks, the light and the camera."""

import math
import random

import torch
from torch import Tensor
from torch.nn import functional as F

from disco_core.faces.condition import FACE_WIDTH
from disco_core.faces.packs import CROP_SIZE

from .brushes import (
    EYES,
    MOUTH,
    blurred,
    clouds,
    colour,
    coordinates,
    displaced,
    distance,
    happens,
    inside,
    resized,
    skin,
    sometimes,
    uniform,
)


def posed(portraits: Tensor) -> Tensor:
    """Cut out the crops, about as far off as a detector's landmarks can be, and turn the heads a little."""
    portraits = portraits.lerp(portraits.flip(3), happens(portraits, 0.5))
    (x, y), reach = (axis - CROP_SIZE / 2 for axis in coordinates()), uniform(portraits, 0.2, 1)
    stretch, squash, turn, yaw, right, down = (reach * uniform(portraits, -1, 1) for _ in range(6))
    nearness = inside(distance(56, 68, 30, 60), 1.5)
    return displaced(
        portraits,
        (0.15 * stretch + 0.06 * squash) * x + 0.15 * turn * y + 6 * yaw * nearness + 6 * right,
        (0.15 * stretch - 0.06 * squash) * y - 0.15 * turn * x + 6 * down,
    )


def styled(faces: Tensor) -> Tensor:
    for chance, edit in ((0.12, _make_up), (0.1, _glasses), (0.15, _beard), (0.15, _texture), (0.2, _cut_out)):
        faces = sometimes(faces, chance, edit)
    return faces


def lit(faces: Tensor) -> Tensor:
    """These edits are for every class alike, so that none of them tells one from another."""
    for chance, edit in (
        (0.2, _dark_skin),
        (0.3, _shine),
        (0.2, _shadows),
        (0.08, _coloured_light),
        (0.12, _something_in_front),
        (0.3, _focus),
        (0.15, _clarity),
    ):
        faces = sometimes(faces, chance, edit)
    grey = faces.mean(dim=1, keepdim=True)
    faces = (grey + (faces - grey) * uniform(faces, 0.6, 1.35) * happens(faces, 0.92)).clamp(0, 1)
    faces = faces ** uniform(faces, -0.4, 0.3).exp() * uniform(faces, 0.92, 1.08, 3) * uniform(faces, 0.85, 1.2)
    return sometimes(faces, 0.1, lambda some: some * uniform(some, 0.15, 0.5)).clamp(0, 1)


def photographed(faces: Tensor, width: int) -> Tensor:
    """Return the network's input for faces that are this wide in their image, with its grain and compression."""
    width = max(width // random.choice([1, 1, 1, 2]), min(width, 22))  # some images were enlarged
    small = resized(faces, round(CROP_SIZE * width / FACE_WIDTH))
    grain = torch.randn_like(small).lerp(torch.randn_like(small[:, :1]), happens(faces, 0.7))
    small = small + grain * happens(faces, 0.35) * uniform(faces, 0, 1) ** 2 * (0.03 + 0.15 * skin(faces)[:, 1:2])
    small = (255 * sometimes(small, 0.3, _compressed).clamp(0, 1)).round() / 255
    return F.avg_pool2d(resized(small, CROP_SIZE), 2)


def _make_up(faces: Tensor) -> Tensor:
    size = uniform(faces, 0.8, 1.3)
    eyes = sum(inside(distance(x, y - 2, 11 * size, 6 * size), 0.8) for x, y in EYES)
    cheeks = sum(inside(distance(x, 73, 10, 8), 1.8) for x in (32, 80))
    lips = inside(distance(*MOUTH, 17, 6), 0.4)
    for area, strength in ((eyes, 0.9), (lips, 0.9), (cheeks, 0.3)):
        faces = faces.lerp(faces * 1.2 * uniform(faces, 0, 1, 3), area * uniform(faces, 0, strength))
    return faces


def lenses(faces: Tensor) -> Tensor:
    """Return the distance from the nearer lens of a pair of glasses."""
    shape, drop = (uniform(faces, 13, 18), uniform(faces, 8, 15), uniform(faces, 2, 5)), uniform(faces, -1, 4)
    return torch.minimum(*(distance(x, y + drop, *shape) for x, y in EYES))


def _glasses(faces: Tensor) -> Tensor:
    rims, thickness = lenses(faces), uniform(faces, 0.04, 0.13)
    frame = inside((rims - 1).abs() / thickness, 0.8).maximum(
        inside(distance(56, 49, 60, 10 * thickness), 0.8) * (rims > 1)
    )
    return faces.lerp(colour(faces) * uniform(faces, 0, 1), frame)


def _beard(faces: Tensor) -> Tensor:
    jaw = inside(distance(56, 104, uniform(faces, 24, 42), uniform(faces, 22, 28)), 0.3)
    hair = (skin(faces) * uniform(faces, 0.05, 0.35) + uniform(faces, 0, 0.8) ** 3) * (1 + 0.25 * clouds(faces, 0.6))
    return faces.lerp(hair, jaw * (1 - inside(distance(*MOUTH, 17, 6), 0.4)) * uniform(faces, 0.4, 1))


def _texture(faces: Tensor) -> Tensor:
    """Freckles, wrinkles and strands of hair."""
    marks = (clouds(faces, uniform(faces, 0.7, 5), across=0.7) - uniform(faces, 0.8, 2)).clamp(0, 1)
    return faces * (1 - marks * uniform(faces, 0.1, 0.4))


def _cut_out(faces: Tensor) -> Tensor:
    """A headscarf, a hood or a plain wall."""
    head = distance(56, uniform(faces, 52, 64), uniform(faces, 42, 56), uniform(faces, 58, 76))
    return colour(faces).lerp(faces, inside(head, uniform(faces, 0.03, 0.15)))


def _dark_skin(faces: Tensor) -> Tensor:
    darker = (faces.clamp(0, 1) / skin(faces).amax(dim=1, keepdim=True).clamp(min=0.2)) ** uniform(faces, 0.8, 1.6)
    return faces.lerp(darker * uniform(faces, 0.18, 0.5), inside(distance(56, 62, 52, 72), 0.3))


def _shine(faces: Tensor) -> Tensor:
    """Highlights on the forehead, nose, cheeks, lips and chin. On dark skin they stand out as much as blotches do."""
    places = (56, 26, 16, 12), (56, 46, 6, 10), (56, 66, 5, 5), (34, 66, 9, 6), (78, 66, 9, 6), (56, 97, 10, 3)
    glare = torch.zeros_like(faces[:, :1])
    for x, y, *reach in places:
        shape = (each * uniform(faces, 0.4, 1.2) for each in reach)
        spot = distance(x + uniform(faces, -0.5, 0.5) * reach[0], y + uniform(faces, -3, 3), *shape)
        glare = glare + (-spot.square()).exp() * uniform(faces, -0.1, 0.6).relu()
    glare = glare * (1 + 0.2 * clouds(faces, uniform(faces, 0.8, 2)))
    return faces.lerp(uniform(faces, 0.85, 1, 3).expand_as(faces), (glare * uniform(faces, 0.4, 1.3)).clamp(0, 1))


def _shadows(faces: Tensor) -> Tensor:
    shade = (clouds(faces, 22) * uniform(faces, 0.5, 5)).sigmoid()
    return faces * (1.15 - shade * uniform(faces, 0.2, 0.85))


def _coloured_light(faces: Tensor) -> Tensor:
    return faces * uniform(faces, 0.3, 1.3, 3).lerp(uniform(faces, 0.3, 1.3, 3), (2 * clouds(faces, 30)).sigmoid())


def _something_in_front(faces: Tensor) -> Tensor:
    """A neighbour's head, a hand or the frame, which reaches in from one side."""
    angle, radius = uniform(faces, 0, 2 * math.pi), uniform(faces, 25, 300)
    away = radius + uniform(faces, 28, 54)
    area = inside(distance(56 + away * angle.cos(), 66 + away * angle.sin(), radius, radius), 2 / radius)
    neighbour = displaced(faces.roll(1, 0), -90 * angle.cos(), -90 * angle.sin())
    return faces.lerp(neighbour.lerp(colour(faces), happens(faces, 0.4)) * happens(faces, 0.6), area)


def _focus(faces: Tensor) -> Tensor:
    return faces.lerp(blurred(faces, uniform(faces, 0.6, 1.6)), uniform(faces, -1.5, 1))


def _clarity(faces: Tensor) -> Tensor:
    """The hard local contrast that large models like."""
    return faces.lerp(blurred(faces, uniform(faces, 2, 10)), uniform(faces, -1, -0.2))


def _compressed(images: Tensor) -> Tensor:
    """Round the cosine transform of each block of 8 px, as JPEG does."""
    side, waves = images.shape[3], torch.arange(8)
    basis = F.normalize((math.pi / 8 * waves[:, None] * (waves + 0.5)).cos(), dim=1)
    blocks = F.pad(images, [0, -side % 8] * 2, mode="replicate").unfold(2, 8, 8).unfold(3, 8, 8)
    step = uniform(images, 0.003, 0.025)[..., None, None] * (2 + waves + waves[:, None])
    blocks = basis.T @ ((basis @ blocks @ basis.T / step).round() * step) @ basis
    return blocks.transpose(3, 4).flatten(4).flatten(2, 3)[..., :side, :side]
