"""A scene's faces as the base model's vision tower sees them, each cut out and shown alone."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..aspects import MOST_CRITIC_REFERENCES, Scene
from ..images import to_rgb8
from .conversation import Conversation, placed
from .detector import FaceDetector

MOST_REMEMBERED = 2048  # images; a reference comes again with every scene


class FaceFeatures:
    def __init__(self, model: Any, conversation: Conversation, detector: Path) -> None:
        """The conversation's size is that at which a face is shown."""
        self._model, self._conversation, self._detect = model, conversation, FaceDetector(detector)
        self._remembered: dict[tuple[object, ...], Tensor] = {}

    @torch.no_grad()
    def __call__(self, scene: Scene) -> tuple[Tensor, Tensor]:
        """Return [n, width] on the CPU, for each reference's largest face and for the scene's faces."""
        references = torch.cat([self._of_image(reference, 1) for reference in scene.references])
        return references, self._of_image(scene.picture, MOST_CRITIC_REFERENCES) if len(references) else references

    def _of_image(self, image: Tensor, most: int) -> Tensor:
        image = to_rgb8(image).cpu().contiguous()
        key = hashlib.sha256(image.numpy().data).digest(), image.shape, most, self._model.device
        if (features := self._remembered.pop(key, None)) is None:
            nobody = torch.empty(0, self._model.get_input_embeddings().embedding_dim)
            with torch.autocast(self._model.device.type, enabled=False):
                features = torch.cat([nobody, *map(self._of_face, self._detect(image, most))])
        self._remembered[key] = features
        if len(self._remembered) > MOST_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        return features

    def _of_face(self, face: Tensor) -> Tensor:
        """The mean of the tokens that the language model would get. Each face has its own pass, to round alike."""
        inputs = self._conversation.processor.image_processor([self._conversation.square(face)], return_tensors="pt")
        output = self._model.get_image_features(**placed(dict(inputs), self._model))
        tokens = getattr(output, "pooler_output", output)[0]  # transformers 4 gives them bare
        return tokens.float().mean(dim=0, keepdim=True).cpu()
