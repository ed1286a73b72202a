"""Clothes, measured as faces are: a unit embedding of each person's torso, from any OpenCLIP model."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from .bodies import TORSO, region_crops
from .errors import DiscoError
from .faces import Faces
from .fingerprints import model_id
from .hub import model_folder
from .images import as_pil

_FILES = ("open_clip_config.json", "open_clip_model.safetensors")
_CROPS_PER_PASS = 32


class ClothingEmbedder:
    """Its files are fetched at once, and loaded when a torso first needs them."""

    def __init__(self, source: str, device: torch.device) -> None:
        self.folder, self.device = model_folder(source, _FILES), device
        if missing := [file for file in _FILES if not (self.folder / file).is_file()]:
            raise DiscoError(f"{source} is not an OpenCLIP model: it has no {missing[0]}.")
        self.id = model_id(source, self.folder)

    @torch.inference_mode()
    def __call__(self, picture: Tensor, faces: Faces) -> Faces:
        """The people whose torsos show, with embeddings of their clothes in place of their faces'."""
        dressed, crops = region_crops(as_pil(picture), faces, TORSO)
        network, prepare = self._loaded
        # A group's embeddings are stacked, so even an image of nobody needs their length.
        pixels = torch.stack([prepare(crop) for crop in crops or [Image.new("RGB", (1, 1))]])
        features = torch.cat([network(part.to(self.device)) for part in pixels.split(_CROPS_PER_PASS)])[: len(crops)]
        embeddings = torch.nn.functional.normalize(features.float()).cpu().numpy()
        return replace(dressed, embeddings=embeddings, embedder=self.id)

    @cached_property
    def _loaded(self) -> tuple[torch.nn.Module, Any]:
        import open_clip

        try:
            model, prepare = open_clip.create_model_from_pretrained(f"local-dir:{self.folder}")
        except Exception as error:  # the config, timm and safetensors each have errors of their own
            raise DiscoError(f"Cannot load the clothing model {self.id}: {error}") from error
        return model.visual.eval().to(self.device), prepare
