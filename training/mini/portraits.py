"""The miniature's decoder: each place becomes a cartoon portrait, whose 20 colours spell out its identity.

Shapes: b images, p places, k parts.
"""

from itertools import product

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from .world import IDENTITY, PRESENCE

SIDE = 48
WALL, INK, WHITE = torch.tensor([[0.93, 0.92, 0.89], [0.1, 0.09, 0.12], [1.0, 1.0, 1.0]])

# family: (its average colour, how far lightness and hue stray from that, its parts)
_FAMILIES = {
    "skin": ((0.76, 0.57, 0.44), 0.75, 0.1, ["skin", "neck", "nose", "cheeks"]),
    "hair": ((0.42, 0.3, 0.22), 0.8, 0.35, ["hair", "brows", *(f"lock{i}" for i in range(5))]),
    "eyes": ((0.3, 0.4, 0.45), 0.4, 0.6, ["eyes"]),
    "mouth": ((0.36, 0.17, 0.16), 0.25, 0.2, ["mouth"]),
    "card": ((0.74, 0.78, 0.8), 0.2, 0.45, ["card", "halo"]),
    "shirt": ((0.45, 0.45, 0.5), 0.4, 1.0, ["shirt", "collar", *(f"stripe{i}" for i in range(3))]),
}
_SHADE = 0.17  # how far a part strays from its family
PARTS = [part for *_, parts in _FAMILIES.values() for part in parts]
LABELS = {name: label for label, name in enumerate([*PARTS, "ink", "white", "wall"])}


def _colour_map() -> tuple[Tensor, Tensor]:
    """An invertible affine map from an identity to the logits of the parts' colours."""
    lightness_and_hues = torch.tensor([[1.0, 1.0, -0.5], [1.0, 0.0, 1.0], [1.0, -1.0, -0.5]])
    blocks, averages = [], []
    for average, lightness, hue, parts in _FAMILIES.values():
        block = _SHADE * torch.eye(3 * len(parts))
        block[:, :3] = (lightness_and_hues * torch.tensor([lightness, hue, hue])).repeat(len(parts), 1)
        blocks.append(block)
        averages.append(torch.tensor(average).repeat(len(parts)))
    return torch.block_diag(*blocks), torch.cat(averages).logit()


def _stencil(hairstyle: int, glasses: bool, beard: bool) -> np.ndarray:
    """Which part each pixel of a portrait belongs to."""
    stencil = Image.new("L", (SIDE, SIDE), LABELS["wall"])
    pen = ImageDraw.Draw(stencil)
    pen.rounded_rectangle((1, 1, 46, 46), 4, LABELS["card"])
    pen.ellipse((4, 3, 43, 42), LABELS["halo"])
    hair_behind = [(12, 7, 35, 26), (9, 6, 38, 46), (19, 2, 28, 11), (6, 2, 41, 32)][hairstyle]
    pen.rounded_rectangle(hair_behind, 14, LABELS["hair"])
    pen.rounded_rectangle((9, 38, 38, 46), 6, LABELS["shirt"], corners=(True, True, False, False))
    for stripe in range(3):
        pen.line((11, 42 + 2 * stripe, 36, 42 + 2 * stripe), LABELS[f"stripe{stripe}"])
    pen.ellipse((17, 34, 30, 41), LABELS["collar"])
    pen.rounded_rectangle((20, 30, 27, 39), 2, LABELS["neck"])
    pen.ellipse((12, 7, 35, 27), LABELS["hair"])
    pen.ellipse((13, 10, 34, 35), LABELS["skin"])
    if beard:
        pen.chord((13, 20, 34, 36), 0, 180, LABELS["hair"])
    pen.chord((13, 8, 34, 20), 180, 360, LABELS["hair"])
    for lock in range(5):
        pen.ellipse((14 + 4 * lock, 9 + abs(lock - 2), 17 + 4 * lock, 13 + abs(lock - 2)), LABELS[f"lock{lock}"])
    for left in (17, 26):
        pen.line((left, 17, left + 4, 17), LABELS["brows"])
        pen.rectangle((left, 20, left + 4, 22), LABELS["white"])
        pen.rectangle((left + 1, 20, left + 3, 22), LABELS["eyes"])
        pen.line((left + 2, 21, left + 2, 22), LABELS["ink"])
        if glasses:
            pen.rounded_rectangle((left - 2, 18, left + 6, 24), 2, outline=LABELS["ink"])
    for left in (15, 29):
        pen.rectangle((left, 25, left + 3, 26), LABELS["cheeks"])
    pen.rectangle((23, 24, 24, 26), LABELS["nose"])
    pen.line([(20, 29), (21, 30), (26, 30), (27, 29)], LABELS["mouth"])
    return np.asarray(stencil)


_STYLES = product(range(4), (False, True), (False, True))
MIXING, AVERAGE_LOGITS = _colour_map()
STENCILS = torch.from_numpy(np.stack([_stencil(*style) for style in _STYLES])).int()


def draw(latents: Tensor) -> Tensor:
    """[b, rows, columns, 64] latents as uint8 images. A face that is half there is half transparent."""
    _, rows, columns, _ = latents.shape
    presence, identity = latents.float().cpu().nan_to_num().flatten(0, 2).split([PRESENCE, IDENTITY], dim=-1)
    colours = (identity @ MIXING.T + AVERAGE_LOGITS).sigmoid().unflatten(1, (-1, 3))  # [b·p, k, 3]
    palette = torch.cat([colours, torch.stack([INK, WHITE, WALL]).expand(len(colours), -1, -1)], dim=1)
    opacity = (presence.mean(dim=-1) + 0.5).clamp(0, 1)[:, None, None]
    palette = (255 * torch.lerp(WALL, palette, opacity)).round().byte()
    style = 4 * identity[:, 20:24].argmax(dim=-1) + 2 * (identity[:, 24] > 0.6) + (identity[:, 25] > 0.8)
    labels = STENCILS.index_select(0, style) + len(LABELS) * torch.arange(len(style), dtype=torch.int32)[:, None, None]
    labels = labels.view(-1, rows, columns, SIDE, SIDE).transpose(2, 3).reshape(-1, rows * SIDE, columns * SIDE)
    return torch.from_numpy(palette.flatten(0, 1).numpy().take(labels.numpy(), axis=0))
