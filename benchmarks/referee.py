"""An independent judge of the photoreal miniature's images. No reward and no node under test may use its models.

An image passes if YuNet finds the asked number of faces, and no two reach 0.45 for SFace. Damage is the chance that a
face lies further from clean faces, in DINOv2, than one of the base model's does. 0.5 is no damage.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from pictures import ASSETS
from scipy.stats import mannwhitneyu
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel

from disco_core.faces import Faces
from disco_core.faces.alignment import crops, template_placements
from disco_core.faces.analyser import Analyser
from disco_core.faces.packs import CROP_SIZE, find_pack
from disco_core.metrics import GIS, set_metrics
from disco_core.similarity import has_match
from training.mini.photo import scenes
from training.mini.photo.model import PEOPLE
from training.mini.photo.stylegan import StyleGan
from training.policies import taef2

CLONE = 0.45
NEIGHBOURS = 5
CLEAN_SCENES = 160
MOST_FACES = 480  # of a set, for its damage. Chance then moves the figure by about 0.02.
_IMAGENET_MEAN, _IMAGENET_STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


class Judged(NamedTuple):
    faces: list[Faces]
    people: Sequence[int]
    cleanness: np.ndarray  # of each face: its mean cosine to the nearest clean faces

    @property
    def counted(self) -> np.ndarray:
        return np.array([len(faces) for faces in self.faces]) == self.people

    @property
    def cloned(self) -> np.ndarray:
        return np.array([has_match(faces, CLONE) for faces in self.faces])

    def metrics(self, base: "Judged") -> dict[str, float]:
        further = mannwhitneyu(base.cleanness, self.cleanness).statistic / len(base.cleanness) / len(self.cleanness)
        return {
            "passed": 100 * (self.counted & ~self.cloned).mean(),
            "right_count": 100 * self.counted.mean(),
            "with_a_clone": 100 * self.cloned.mean(),
            "identity_spread": set_metrics(self.faces, self.people)[GIS],
            "damage": float(further),
        }


class Referee:
    def __init__(self, clean_images: Tensor) -> None:
        self._analyser = Analyser(find_pack(str(ASSETS["OPENCV_PACK"])), device="cpu")
        self._dino = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        self._clean = self._embed(clean_images, self._analyser(clean_images))

    def __call__(self, images: Tensor, people: Sequence[int]) -> Judged:
        """Judge [batch, height, width, 3] uint8 images, which were meant to show these numbers of people."""
        found = self._analyser(images)
        cosines = self._embed(images, found) @ self._clean.T
        return Judged(found, people, cosines.topk(NEIGHBOURS).values.mean(dim=1).numpy())

    @torch.inference_mode()
    def _embed(self, images: Tensor, found: Sequence[Faces]) -> Tensor:
        pairs = ((image.contiguous(), faces) for image, faces in zip(images, found, strict=True) if faces)
        aligned = torch.cat([crops(image, template_placements(faces.landmarks), CROP_SIZE) for image, faces in pairs])
        pixels = ((aligned[:MOST_FACES] / 255 - _IMAGENET_MEAN) / _IMAGENET_STD).permute(0, 3, 1, 2)
        return normalize(torch.cat([self._dino(batch).pooler_output for batch in pixels.split(32)]))


def clean_scenes(vae: Path | None) -> Tensor:
    """Return scenes like the miniature's training images, through TAEF2, of strangers whom it never saw.

    They hold no stock face, or a model that was cured of those would seem damaged. They are made once, and kept.
    """
    if not (kept := ASSETS["ASSETS"] / "clean-scenes.pt").exists():
        torch.manual_seed(1)
        gan, cpu = StyleGan(), torch.device("cpu")
        encoder, decoder = taef2.read_taef2("encoder", vae, cpu), taef2.read_taef2("decoder", vae, cpu)
        strangers = [gan.draw(style) for style in gan.styles(MOST_FACES)]
        cast = scenes.Cast(strangers, stock=[strangers])
        images = (scenes.flawed_scene(cast, people).image for people in np.resize(PEOPLE, CLEAN_SCENES))
        torch.save(taef2.decode(decoder, torch.stack([taef2.encode(encoder, image) for image in images])), kept)
    return torch.load(kept)
