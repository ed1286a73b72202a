"""The insightface library as it is, one image and one face at a time: the reference for the other engines."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..errors import DiscoError
from .detections import NO_DETECTIONS, Detections
from .detectors import SCRFD, detector_kind
from .onnx.graph import read_signature
from .onnx.runtime_network import providers, require_device, session_options
from .packs import Pack
from .pipeline import View


class Stock:
    kind = SCRFD

    def __init__(self, pack: Pack, device: torch.device) -> None:
        if detector_kind(len(read_signature(pack.detector)[1])) is not SCRFD:
            raise DiscoError(f"insightface cannot run the detector of the pack {pack.name}. Choose the engine auto.")
        import onnxruntime
        from insightface.model_zoo.arcface_onnx import ArcFaceONNX
        from insightface.model_zoo.scrfd import SCRFD as StockDetector

        detector, embedder = (
            onnxruntime.InferenceSession(str(file), session_options(), providers(device))
            for file in (pack.detector, pack.embedder)
        )
        require_device(detector, device)
        require_device(embedder, device)
        self.device = device
        self.detector = StockDetector(session=detector)  # given the file too, it would open a session per size
        self.embedder = ArcFaceONNX(str(pack.embedder), embedder)

    def detect(self, views: Sequence[View], threshold: float) -> list[Detections]:
        self.detector.det_thresh = threshold
        return [self._detect(view) for view in views]

    def embed(self, pictures: Sequence[Tensor], landmarks: Sequence[np.ndarray]) -> np.ndarray:
        from insightface.app.common import Face

        pairs = zip(map(_bgr, pictures), landmarks, strict=True)
        return np.stack([self.embedder.get(pixels, Face(kps=points)) for pixels, faces in pairs for points in faces])

    def _detect(self, view: View) -> Detections:
        if 1 in view.fitted:  # a sliver, which the library would fail to resize
            return NO_DETECTIONS
        rows, landmarks = self.detector.detect(_bgr(view.picture), input_size=(view.width, view.height))
        return Detections(rows[:, :4], rows[:, 4], landmarks.reshape(-1, 5, 2))


def _bgr(picture: Tensor) -> np.ndarray:
    return picture.flip(2).cpu().numpy()
