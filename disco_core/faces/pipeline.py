"""Batched detection and embedding. Pixels stay on the networks' device; only boxes and embeddings come back."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from .alignment import crops, template_placements
from .detections import Detections, suppressed
from .detectors import DetectorKind
from .packs import CROP_SIZE
from .resizing import resize_into

# The most that one call of a network takes. A CPU is fastest on what fits in its caches.
_CALL_PIXELS = {"cpu": 256**2, "gpu": 24 * 640**2}
_CALL_FACES = {"cpu": 2, "gpu": 128}


class View(NamedTuple):
    """An image, scaled to fit the top left of a black canvas whose sides are multiples of 32."""

    picture: Tensor
    height: int
    width: int

    @property
    def fitted(self) -> tuple[int, int]:
        """The rows and columns that the image covers, rounded down as insightface does."""
        aspect = self.picture.shape[0] / self.picture.shape[1]
        if aspect > self.height / self.width:
            return self.height, max(int(self.height / aspect), 1)
        return max(int(self.width * aspect), 1), self.width

    @property
    def scale(self) -> float:
        return self.fitted[0] / len(self.picture)


class Engine(Protocol):
    @property
    def kind(self) -> DetectorKind: ...

    @property
    def device(self) -> torch.device: ...

    def detect(self, views: Sequence[View], threshold: float) -> list[Detections]:
        """The faces of each view, in its image's pixels."""

    def embed(self, pictures: Sequence[Tensor], landmarks: Sequence[np.ndarray]) -> np.ndarray:
        """The embeddings of all faces in order, not yet of unit length. There is at least one face."""


class Network(Protocol):
    @property
    def device(self) -> torch.device: ...

    def __call__(self, batch: Tensor, /) -> list[Tensor]: ...


@dataclass(frozen=True)
class Pipeline:
    detector: Network
    embedder: Network
    kind: DetectorKind
    embedder_scales_input: bool  # exports from MXNet take pixels from 0 to 255

    @property
    def device(self) -> torch.device:
        return self.detector.device

    @property
    def _processor(self) -> str:
        return "cpu" if self.device.type == "cpu" else "gpu"

    def detect(self, views: Sequence[View], threshold: float) -> list[Detections]:
        alike = defaultdict(list)
        for index, view in enumerate(views):
            alike[view.picture.shape, view.height, view.width].append(index)
        found: dict[int, Detections] = {}
        for (_, height, width), indices in alike.items():
            step = max(_CALL_PIXELS[self._processor] // (height * width), 1)
            for batch in (indices[start : start + step] for start in range(0, len(indices), step)):
                found.update(zip(batch, self._detect_alike([views[i] for i in batch], threshold), strict=True))
        return [found[index] for index in range(len(views))]

    def embed(self, pictures: Sequence[Tensor], landmarks: Sequence[np.ndarray]) -> np.ndarray:
        aligned = torch.cat([
            crops(picture, template_placements(points), CROP_SIZE)
            for picture, points in zip(pictures, landmarks, strict=True)
            if len(points)
        ])  # fmt: skip
        batches = aligned.split(_CALL_FACES[self._processor])
        return torch.cat([self.embed_aligned(batch) for batch in batches]).cpu().numpy()

    def embed_aligned(self, aligned: Tensor) -> Tensor:
        batch = aligned.to(self.embedder.device).permute(0, 3, 1, 2).float()
        return self.embedder(batch if self.embedder_scales_input else (batch - 127.5) / 127.5)[0]

    def _detect_alike(self, views: list[View], threshold: float) -> list[Detections]:
        picture, height, width = views[0]
        rows, columns = views[0].fitted
        pictures = torch.stack([view.picture for view in views]) if len(views) > 1 else picture[None]
        canvases = picture.new_zeros((len(views), 3, height, width), dtype=torch.float32)
        resize_into(canvases[..., :rows, :columns], pictures)
        hits = self.kind.find_hits(self.detector(self.kind.prepare(canvases.to(self.device))), threshold).cpu().numpy()
        owners, places = hits[:, 0], hits[:, 2:] / views[0].scale
        found = Detections(places[:, :4], hits[:, 1], places[:, 4:].reshape(-1, 5, 2))
        return [suppressed(found[owners == index]) for index in range(len(views))]
