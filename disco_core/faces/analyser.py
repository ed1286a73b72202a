"""From images to Faces."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal, cast

import numpy as np
import torch
from torch import Tensor

from ..errors import DiscoError, UnmeasurableImage
from ..fingerprints import sampled_id
from ..images import to_rgb8
from ..workers import in_parallel
from .alignment import TEMPLATE, as_points
from .condition import measure_condition
from .detections import Detections
from .engines import EngineName, choose_engine, face_device, open_engine
from .foreground import main_faces
from .measurement import Faces
from .onnx.graph import read_signature
from .packs import CROP_SIZE, Pack
from .pipeline import Engine
from .search import paper_search, thorough_search
from .thresholds import thresholds_of

Mode = Literal["thorough", "paper"]

MOST_FACES = 1000  # in one image; comparing them takes time and memory by the square

_SEARCHES = {"thorough": thorough_search, "paper": paper_search}
# What is held at once, however long the batch.
_CHUNK_PICTURES = 24
_CHUNK_PIXELS = 24 * 1024**2


class Analyser:
    """A loaded face pack. Threads may share one; they take turns."""

    def __init__(self, pack: Pack, engine: EngineName = "auto", device: str = "auto") -> None:
        self.pack = pack
        self._device = face_device(device)
        self.engine = choose_engine(engine, self._device)
        self._embedder = sampled_id(pack.embedder)
        self.thresholds = thresholds_of(self._embedder)
        (self._dimensions,) = (shape[1] or 0 for shape in read_signature(pack.embedder)[1].values())
        self._turn = threading.Lock()
        self._opened: Engine | None
        self._opened, self.module = open_engine(pack, self.engine, self._device)

    @property
    def device(self) -> str:
        """Where the networks run now: a host may have moved `module`."""
        return str(self._opened.device if self._opened else self._device)

    @property
    def description(self) -> dict[str, str]:
        return {
            "pack": self.pack.name,
            "detector": self.pack.detector.stem,
            "embedder": self._embedder,
            "engine": self.engine,
            "device": self.device,
        }

    def release(self) -> None:
        """Close the ONNX sessions, which reopen on the next call. The torch engine is freed by moving `module`."""
        with self._turn:
            if self.module is None:
                self._opened = None

    @torch.inference_mode()
    def check(self) -> None:
        """Run both networks once, though a blank image has no face that would reach the embedder."""
        self([blank := torch.zeros(CROP_SIZE, CROP_SIZE, 3, dtype=torch.uint8)])
        engine = cast(Engine, self._opened)
        engine.embed([blank.to(engine.device)], [as_points(TEMPLATE)[None]])

    def __call__(
        self, images: Sequence[Tensor] | Tensor, mode: Mode = "thorough", min_face_size: int = 0
    ) -> list[Faces]:
        """Return one result per image, in order.

        Faces narrower than `min_face_size` pixels are background. At 0, `thorough` mode tells background for itself.
        """
        if mode not in _SEARCHES:
            raise DiscoError(f"The detection mode must be {' or '.join(_SEARCHES)}, not '{mode}'.")
        if min_face_size < 0:
            raise DiscoError(f"The least face size cannot be negative, but is {min_face_size}.")
        if isinstance(images, Tensor) and images.ndim != 4:
            raise DiscoError(f"A batch must be [pictures, height, width, channels], not {list(images.shape)}.")
        with self._turn:
            engine = self._opened = self._opened or open_engine(self.pack, self.engine, self._device)[0]
            analyse = partial(self._analyse, engine, mode=mode, min_face_size=min_face_size)
            # On torch, a lone image needs all of its threads. insightface's detector cannot be shared.
            is_spread = self.engine == "onnxruntime" or (self.engine == "torch" and len(images) > 1)
            if is_spread and engine.device.type == "cpu":
                return in_parallel(lambda image: analyse([to_rgb8(torch.as_tensor(image, device="cpu"))])[0], images)
            return [faces for chunk in _chunks(images, engine.device) for faces in analyse(chunk)]

    @torch.inference_mode()
    def _analyse(self, engine: Engine, pictures: list[Tensor], mode: str, min_face_size: int) -> list[Faces]:
        found = [faces[np.argsort(faces.centres[:, 0], kind="stable")] for faces in _SEARCHES[mode](engine, pictures)]
        wide = [faces[faces.widths >= min_face_size] for faces in found]
        if (most := max(map(len, wide))) > MOST_FACES:
            raise UnmeasurableImage(
                f"A picture holds {most:,} faces, and the limit is {MOST_FACES:,}. Crop it, or set a least face size."
            )
        states = _per_image(measure_condition, pictures, wide, columns=4)
        chosen = [
            main_faces(faces, state[:, :3], state[:, 3], engine.kind.confident, by_size=not min_face_size)
            if mode == "thorough"
            else np.ones(len(faces), bool)
            for faces, state in zip(wide, states, strict=True)
        ]
        main = [faces[is_main] for faces, is_main in zip(wide, chosen, strict=True)]
        embeddings, results = _per_image(engine.embed, pictures, main, self._dimensions), []
        for every, faces, vectors, state, is_main in zip(found, main, embeddings, states, chosen, strict=True):
            units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
            background = np.delete(every.boxes, np.flatnonzero(every.widths >= min_face_size)[is_main], axis=0)
            measured = faces.boxes, faces.confidence, faces.landmarks, units
            results.append(Faces(*measured, self._embedder, mode, state[is_main, :3], background))
        return results


def _per_image(
    measure: Callable[[list[Tensor], list[np.ndarray]], np.ndarray],
    pictures: list[Tensor],
    found: list[Detections],
    columns: int,
) -> list[np.ndarray]:
    """Measure all faces in one call, and return each image's rows."""
    rows = measure(pictures, [faces.landmarks for faces in found]) if any(found) else np.empty((0, columns), np.float32)
    return np.split(rows, np.cumsum([len(faces) for faces in found])[:-1])


def _chunks(images: Sequence[Tensor] | Tensor, device: torch.device) -> Iterator[list[Tensor]]:
    chunk: list[Tensor] = []
    for image in images:
        chunk.append(to_rgb8(torch.as_tensor(image, device=device)))
        if len(chunk) == _CHUNK_PICTURES or sum(picture[..., 0].numel() for picture in chunk) >= _CHUNK_PIXELS:
            yield chunk
            chunk = []
    if chunk:
        yield chunk
