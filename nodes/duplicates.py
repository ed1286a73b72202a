from functools import partial

import torch
from comfy_api.latest import io

from ..disco_core.faces import Faces
from ..disco_core.picking.ranking import all_different, surplus
from ..disco_core.picking.segs import CROP_FACTOR, SurplusDetector, combined_mask, segs_of
from . import sockets
from .face_model import FaceModel
from .panel import panel
from .reports import by_picture, likeness_verdict, listed


class DisCoDuplicateDetector(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoDuplicateDetector",
            display_name="DisCo Duplicate Detector",
            category=sockets.CATEGORY,
            description="Finds each look-alike face but the best, for FaceDetailer or any other inpainting.",
            search_aliases=["bbox detector", "facedetailer", "segs", "clone mask"],
            has_intermediate_output=True,
            inputs=[
                sockets.face_model_input(),
                sockets.lookalike_input(),
                sockets.min_face_size_input(),
                io.Int.Input(
                    "dilation",
                    default=10,
                    min=-512,
                    max=512,
                    tooltip="Makes each box of mask and segs this many pixels wider and taller.",
                ),
                io.Float.Input(
                    "crop_factor",
                    default=CROP_FACTOR,
                    min=1.0,
                    max=10.0,
                    step=0.1,
                    tooltip="How many times larger than its face each crop of segs is.",
                ),
                io.Image.Input("image", optional=True, tooltip="Needed for every output but bbox_detector."),
            ],
            outputs=[
                io.Custom("BBOX_DETECTOR").Output("bbox_detector", tooltip="For Impact Pack's FaceDetailer."),
                io.Mask.Output("mask", tooltip="A mask for each picture, with a box on every surplus face."),
                sockets.each(io.Custom("SEGS"), "segs", "its surplus faces, for Impact Pack's detailers."),
                sockets.each(io.Int, "surplus", "how many of its faces are surplus."),
                sockets.report_output(),
            ],
        )

    @classmethod
    def execute(
        cls,
        face_model: FaceModel,
        lookalike_threshold: float,
        min_face_size: int,
        dilation: int,
        crop_factor: float,
        image: torch.Tensor | None = None,
    ) -> io.NodeOutput:
        lookalike_threshold = lookalike_threshold or face_model.analyser.thresholds.lookalike
        detector = SurplusDetector(partial(face_model.measure, min_face_size=min_face_size), lookalike_threshold)
        if image is None:
            return io.NodeOutput(detector, *[sockets.needs_input("image")] * 4)
        pictures, size = detector.measure(image), (image.shape[2], image.shape[1])
        segs = [segs_of(faces, surplus(faces, lookalike_threshold), size, dilation, crop_factor) for faces in pictures]
        verdicts = [_verdict(faces, lookalike_threshold) for faces in pictures]
        passed = [all_different(faces, lookalike_threshold) for faces in pictures]
        masks = torch.empty(image.shape[:3])  # filled one by one, or a large batch would be held twice
        for mask, each in zip(masks, segs, strict=True):
            mask.copy_(combined_mask(each))
        return io.NodeOutput(
            detector,
            masks,
            segs,
            [len(segments) for _, segments in segs],
            by_picture(pictures, verdicts),
            ui=panel(list(image), pictures, verdicts, passed, lookalike_threshold),
        )


def _verdict(faces: Faces, threshold: float) -> str:
    numbers = (surplus(faces, threshold) + 1).tolist()
    found = f"Surplus: face {listed(numbers)}." if numbers else "No surplus face."
    return f"{found}\n{likeness_verdict(faces, threshold)}"
