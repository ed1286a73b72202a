"""The flawed group photographs from which the photoreal miniature learns.

An image is [3, height, width] floats from 0 to 1. Randomness comes from torch's global generator.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from disco_core.faces import FaceAnalyser, Faces
from disco_core.picking.repair.patch import Patch
from training.config.presets import PHOTO_SIZE
from training.config.sizes import width_and_height

from .model import PEOPLE
from .stylegan import StyleGan

WIDTH, HEIGHT = width_and_height(PHOTO_SIZE)
CROP_SIDE = 64  # the `redraw_size` to give Repair Duplicates

MISCOUNTED = 0.15  # the share of images that are off by one person
WITH_CLONES = 0.45  # the share of images in which two or more people are one stock face
CLONED = 0.5  # the chance that each further person of such an image is that face too
STOCK = 0.1  # the chance that anyone else has a stock face
STOCK_FACES = 8
VARIANTS = 40  # of each stock face
VARIATION = 0.25  # how much of a stranger's style is mixed into a variant

_KEPT_SHARE = 0.7
_STOCK_TRUNCATION = 0.8  # stock faces lie nearer the average face, as a real model's do
# Heads stand a whole number of tokens apart. At free places, so small a model would learn no sharp faces.
_COLUMNS, _ROWS = range(24, WIDTH - 16, 16), (32, 48)
_SIDES = (56, 64, 72)  # of a StyleGAN image once it is shrunk
_FACE_BOX = np.array([-0.27, -0.34, 0.27, 0.4])  # about where a detector puts it, in sides from the centre


class Cast(NamedTuple):
    strangers: list[Tensor]
    stock: list[list[Tensor]]  # the variants of each stock face


class Place(NamedTuple):
    x: int
    y: int
    side: int


class Scene(NamedTuple):
    image: Tensor
    places: list[Place]
    has_clones: bool


def draw_cast(strangers: int, find_faces: FaceAnalyser) -> Cast:
    """Draw the faces from which all scenes are composed.

    Those of which the detector is least sure are left out, so that a miscount is the model's and not the detector's.
    """
    gan = StyleGan()
    styles = gan.styles(round(strangers / _KEPT_SHARE))
    faces = [gan.draw(style) for style in tqdm(styles, "Drawing faces", disable=None)]
    portraits = (_with_head(torch.full((3, HEIGHT, WIDTH), 0.5), Place(88, 32, _SIDES[1]), face) for face in faces)
    confidence = [find_faces([picture.permute(1, 2, 0)])[0].confidence.max(initial=0) for picture in portraits]
    surest = np.argsort(confidence)[::-1][:strangers]

    mean, kept = styles.mean(dim=0), (1 - VARIATION**2) ** 0.5
    variants = [
        mean + _STOCK_TRUNCATION * (kept * (styles[index] - mean) + VARIATION * (gan.styles(VARIANTS) - mean))
        for index in surest[:STOCK_FACES]
    ]
    return Cast([faces[index] for index in surest], [[gan.draw(style) for style in own] for own in variants])


def flawed_scene(cast: Cast, people: int) -> Scene:
    """Compose an image that was meant to show `people` different people."""
    if _happens(MISCOUNTED):
        people = _one_of([count for count in (people - 1, people + 1) if count <= max(PEOPLE)])
    places = _places(people)
    shade = torch.linspace(0.05, -0.05, HEIGHT)[:, None]
    picture = (0.25 + 0.45 * torch.rand(()) + 0.12 * torch.rand(3, 1, 1) + shade).expand(-1, -1, WIDTH)
    faces, has_clones = _flawed_faces(cast, people)
    back_to_front = sorted(zip(places, faces, strict=True), key=lambda head: head[0].y)
    for place, _ in back_to_front:
        picture = _with_shoulders(picture, place)
    for place, face in back_to_front:
        picture = _with_head(picture, place, face)
    return Scene(picture, places, has_clones)


def repair_crop(picture: Tensor, places: Sequence[Place]) -> Tensor:
    """Cut out one of the heads, as Repair Duplicates does before it redraws a face."""
    boxes, unused = np.array([np.tile([x, y], 2) + side * _FACE_BOX for x, y, side in places]), np.empty(0)
    pixels = picture.permute(1, 2, 0)
    patch = Patch.around(Faces(boxes, unused, unused, unused, "", ""), _one_of(range(len(places))), pixels)
    return patch.enlarged(pixels, CROP_SIDE)[0].permute(2, 0, 1)


def _flawed_faces(cast: Cast, people: int) -> tuple[list[Tensor], bool]:
    pools = [_one_of(cast.stock) if _happens(STOCK) else cast.strangers for _ in range(people)]
    if has_clones := _happens(WITH_CLONES):
        lead = _one_of(cast.stock)
        pools = [lead if index < 2 or _happens(CLONED) else pool for index, pool in enumerate(pools)]
    faces = [_one_of(pools[index]) for index in torch.randperm(people)]
    return [face.flip(2) if _happens(0.5) else face for face in faces], has_clones


def _places(people: int) -> list[Place]:
    """Give each head a place in its own share of the width, clear of its neighbours' faces."""
    share = WIDTH / people
    columns = [[x for x in _COLUMNS if abs(x - share * (index + 0.5)) <= 0.35 * share] for index in range(people)]
    while True:
        places = [Place(_one_of(own), _one_of(_ROWS), _one_of(_SIDES)) for own in columns]
        if all(right.x - left.x >= 0.275 * (left.side + right.side) for left, right in pairwise(places)):
            return places


def _with_shoulders(picture: Tensor, place: Place) -> Tensor:
    x, y, side = place
    clothes = 0.5 * torch.rand(()) + 0.25 * torch.rand(3, 1, 1)
    return picture.lerp(clothes, _oval(x, y + 0.95 * side, 0.5 * side, 0.6 * side, softness=0.08))


def _with_head(picture: Tensor, place: Place, face: Tensor) -> Tensor:
    x, y, side = place
    head = F.interpolate(face[None], side, mode="bicubic", antialias=True)[0].clamp(0, 1)
    left, top = x - side // 2, y - side // 2
    layer = F.pad(head, (left, WIDTH - left - side, top, HEIGHT - top - side))
    return picture.lerp(layer, _oval(x, y, 0.34 * side, 0.49 * side, softness=0.1))


def _oval(x: float, y: float, half_width: float, half_height: float, softness: float) -> Tensor:
    across, down = torch.arange(WIDTH) + 0.5 - x, torch.arange(HEIGHT)[:, None] + 0.5 - y
    return ((1 - torch.hypot(across / half_width, down / half_height)) / softness).clamp(0, 1)


def _one_of[Item](choices: Sequence[Item]) -> Item:
    return choices[int(torch.randint(len(choices), ()))]


def _happens(chance: float) -> bool:
    return bool(torch.rand(()) < chance)
