from collections.abc import Iterable
from typing import Any, get_args

import numpy as np
import torch
from comfy_api.latest import io
from comfy_execution.graph_utils import is_link
from PIL import Image

from ..disco_core.faces import Faces
from ..disco_core.faces.analyser import Mode
from ..disco_core.images import as_pil
from ..disco_core.picking.drawing import annotate, face_crops, face_mask, pixel_boxes
from ..disco_core.verdict import judge
from . import sockets
from .face_model import FaceModel, default_face_model

_DRAWS = "disco_draws"  # a hidden input
_DRAWN_OUTPUTS = (1, 2, 3)


class DisCoDetectFaces(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoDetectFaces",
            display_name="DisCo Detect Faces",
            category=sockets.CATEGORY,
            description="Finds and measures every face in a batch of pictures. The scoring nodes take its result.",
            search_aliases=["face detection", "crop faces", "face mask"],
            inputs=[
                sockets.face_model_input(),
                io.Image.Input("image", tooltip="One picture or a batch."),
                io.Combo.Input(
                    "mode",
                    options=list(get_args(Mode)),
                    tooltip="thorough also finds close-ups, crowds and tilted heads. paper is the paper's single pass.",
                ),
                sockets.min_face_size_input(),
                io.Int.Input("crop_size", default=256, min=16, max=2048, step=8, tooltip="The side of each face crop."),
                sockets.lookalike_input(),
            ],
            outputs=[
                sockets.FACES.Output("faces", tooltip="The measurements, for the scoring nodes."),
                io.Image.Output(
                    "preview",
                    tooltip="Faces numbered left to right. Look-alikes share a colour. Background faces are ringed.",
                ),
                sockets.each(io.Image, "crops", "a batch of its faces, left to right; one black tile if it has none."),
                io.Mask.Output("masks", tooltip="A mask for each picture, with an oval on every face."),
                io.BoundingBox.Output("bboxes", tooltip="A list of boxes for each picture, empty if it has no face."),
            ],
            hidden=[io.Hidden.prompt, io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        image: torch.Tensor,
        mode: Mode,
        min_face_size: int,
        crop_size: int,
        lookalike_threshold: float,
        face_model: FaceModel | None = None,
    ) -> io.NodeOutput:
        found = (face_model or default_face_model()).measure(image, mode, min_face_size)
        measured = sockets.FaceBatch(image, found)
        boxes = [_bounding_boxes(faces, (image.shape[2], image.shape[1])) for faces in found]
        if (cls.hidden.prompt or {}).get(cls.hidden.unique_id, {}).get("inputs", {}).get(_DRAWS) is False:
            return io.NodeOutput(measured, None, [], None, boxes)
        # Filled in place, since claiming memory for a large batch costs more than drawing in it.
        previews, masks = np.empty((*image.shape[:3], 3), np.float32), np.empty(image.shape[:3], np.float32)
        crops = []
        for pixels, faces, preview, mask in zip(image, found, previews, masks, strict=True):
            picture = as_pil(pixels)
            np.divide(
                np.asarray(annotate(picture, judge(faces, None, lookalike_threshold))), np.float32(255), out=preview
            )
            crops.append(_as_batch(face_crops(picture, faces, crop_size) or [Image.new("RGB", (crop_size, crop_size))]))
            mask[:] = face_mask(faces, picture.size)
        return io.NodeOutput(measured, torch.from_numpy(previews), crops, torch.from_numpy(masks), boxes)


def note_wired_outputs(request: dict[str, Any]) -> dict[str, Any]:
    """Tell each Detect Faces whether its drawings are wired, since they take more memory than its input.

    ComfyUI does not tell a node that. As an input, it also reaches the cache, so wiring one later runs the node again.
    """
    nodes = {id: node for id, node in request.get("prompt", {}).items() if isinstance(node.get("inputs"), dict)}
    links = [value for node in nodes.values() for value in node["inputs"].values() if is_link(value)]
    drawing = {source for source, output in links if output in _DRAWN_OUTPUTS}
    for id, node in nodes.items():
        if node.get("class_type") == "DisCoDetectFaces":
            node["inputs"][_DRAWS] = id in drawing
    return request


def _as_batch(pictures: Iterable[Image.Image]) -> torch.Tensor:
    return torch.from_numpy(np.stack([np.asarray(picture) for picture in pictures]) / np.float32(255))


def _bounding_boxes(faces: Faces, size: tuple[int, int]) -> list[dict[str, Any]]:
    return [
        {"x": left, "y": top, "width": right - left, "height": bottom - top, "label": "face", "score": float(score)}
        for (left, top, right, bottom), score in zip(pixel_boxes(faces, size).tolist(), faces.confidence, strict=True)
    ]
