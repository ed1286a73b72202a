"""The faces that the network learns from.

MobileStyleGAN gives many ordinary people. The thumbnails of ComfyUI's templates (Comfy Org, MIT) add what large models
draw: profiles, coloured light, make-up, sunglasses and cartoons. thumbnails.tsv places and labels those. It is
model-labelled.
"""

import csv
from dataclasses import replace
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from disco_core.errors import DiscoError
from disco_core.faces.alignment import crops, template_placements
from disco_core.faces.analyser import Analyser
from disco_core.faces.condition import CLASSES, FACE_WIDTH
from disco_core.faces.packs import CROP_SIZE, find_pack
from disco_core.images import to_rgb8
from training.config.presets import defaults
from training.mini.photo.policy import load
from training.mini.photo.stylegan import StyleGan
from training.policies.flow import ode_step
from training.prompts import Prompt

SIDE = 144  # an aligned crop, with a margin to move it in
_MARGIN = (SIDE - CROP_SIZE) / 2 * (1 + 1j)
_STYLEGAN_PLACEMENT = (0.857 + 0j, 16.0 + 15.6j)  # its faces are all aligned alike
_MINIATURE_RECIPES = (("whole", 0.8, 0.8, 1.0), ("damaged", 1.35, 0.5, 0.84))  # the noise, and the range of confidence
_MINIATURE_IMAGES = 160


class Portraits(NamedTuple):
    pixels: Tensor  # [n, 3, SIDE, SIDE] uint8
    widths: Tensor  # [n]: of the face in its source
    classes: Tensor  # [n]: indices into CLASSES


def synthetic_portraits(count: int) -> Portraits:
    """Few of StyleGAN's faces have dark skin, so a third are steered towards the darkest of the others."""
    gan = StyleGan()

    def drawn(styles: Tensor) -> list[tuple[Tensor, float, int]]:
        faces = (to_rgb8(gan.draw(style).permute(1, 2, 0)) for style in tqdm(styles, "Drawing faces", disable=None))
        return [_portrait(face, *_STYLEGAN_PLACEMENT, "whole") for face in faces]

    styles = gan.styles(count - count // 3)
    plain = drawn(styles)
    cheeks = torch.stack([pixels[:, 76:92, 50:94].float().mean() for pixels, _, _ in plain])
    centre = styles.mean(dim=0).lerp(styles[cheeks <= cheeks.quantile(0.05)].mean(dim=0), 1.2)
    return _stacked(plain + drawn(centre + 0.6 * (gan.styles(count // 3) - styles.mean(dim=0))))


def thumbnail_portraits() -> Portraits:
    portraits = []
    with Path(__file__).with_name("thumbnails.tsv").open(encoding="utf-8", newline="") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            try:
                file = files(f"comfyui_workflow_templates_media_{row['bundle']}") / "templates" / row["file"]
            except ModuleNotFoundError as error:
                raise DiscoError(f"{error}. `make damage` installs what this command needs.") from error
            with Image.open(str(file)) as image:
                image.seek(int(row["frame"]))
                pixels = torch.from_numpy(np.array(image.convert("RGB")))
            portraits.append(_portrait(pixels, complex(row["turn"]), complex(row["shift"]), row["class"]))
    return _stacked(portraits)


def miniature_portraits(vae: Path | None, face_pack: str) -> Portraits:
    """Return a generator's own mistakes. From weak noise, mini-photo draws whole faces, and from strong, damaged ones.

    That is true of most, so the faces of which the detector's confidence says otherwise are left out.
    """
    config, cpu = defaults("mini-photo"), torch.device("cpu")
    policy, analyser = load(replace(config.model, vae=vae), cpu), Analyser(find_pack(face_pack), device="cpu")
    sigmas, portraits = policy.sigmas(config.sampling.size, config.sampling.steps), []
    for (kind, strength, least, most), seed in product(_MINIATURE_RECIPES, range(_MINIATURE_IMAGES)):
        latents = strength * policy.noise(config.sampling.size, [torch.Generator().manual_seed(5000 + seed)])
        condition = policy.encode([Prompt("", 3 + seed // 16 % 3)])
        for step in range(len(sigmas) - 1):
            latents = ode_step(latents, policy.velocity(latents, sigmas[step], condition).detach(), sigmas, step)
        image = policy.decode(latents)[0].contiguous()
        (faces,) = analyser([image], min_face_size=1)
        landmarks = faces.landmarks[(least <= faces.confidence) & (faces.confidence < most)]
        portraits += [_portrait(image, turn, shift, kind) for turn, shift in template_placements(landmarks)]
    return _stacked(portraits)


def _portrait(picture: Tensor, turn: complex, shift: complex, kind: str) -> tuple[Tensor, float, int]:
    """Cut at twice the size and halve, since a crop has no antialiasing of its own."""
    large = crops(picture, np.array([[turn / 2, shift - turn * _MARGIN]]), 2 * SIDE)[0].permute(2, 0, 1)
    return F.avg_pool2d(large.float(), 2).round().byte(), FACE_WIDTH * abs(turn), CLASSES.index(kind)


def _stacked(portraits: list[tuple[Tensor, float, int]]) -> Portraits:
    pixels, widths, classes = zip(*portraits, strict=True)
    return Portraits(torch.stack(pixels), torch.tensor(widths), torch.tensor(classes))
