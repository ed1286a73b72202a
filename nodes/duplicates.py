from functools import partial

import torch
from comfy_api.latest import io

from ..disco_core.picking.segs import CROP_FACTOR, SurplusDetector, combined_mask, segs_of
from ..disco_core.verdict import Outcome, Verdict, judge
from ..disco_core.wording import numbered
from . import sockets
from .face_model import FaceModel, default_face_model
from .panel import Page, panel
from .reports import by_picture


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
                io.Boolean.Output("any_surplus", tooltip="Whether there is anything to redraw, for a switch."),
            ],
        )

    @classmethod
    def execute(
        cls,
        lookalike_threshold: float,
        min_face_size: int,
        dilation: int,
        crop_factor: float,
        image: torch.Tensor | None = None,
        face_model: FaceModel | None = None,
    ) -> io.NodeOutput:
        face_model = face_model or default_face_model()
        detector = SurplusDetector(partial(face_model.measure, min_face_size=min_face_size), lookalike_threshold)
        if image is None:
            return io.NodeOutput(detector, *[sockets.needs_input("image")] * 5)
        pictures, size = detector.measure(image), (image.shape[2], image.shape[1])
        verdicts = [judge(faces, None, lookalike_threshold) for faces in pictures]
        segs = [segs_of(each.faces, each.surplus, size, dilation, crop_factor) for each in verdicts]
        masks = torch.empty(image.shape[:3])  # filled one by one, or a large batch would be held twice
        for mask, each in zip(masks, verdicts, strict=True):
            mask.copy_(combined_mask(segs_of(each.faces, each.surplus, size, dilation, crop_factor=None)))
        texts = list(map(_describe, verdicts))
        return io.NodeOutput(
            detector,
            masks,
            segs,
            [len(each.surplus) for each in verdicts],
            by_picture(pictures, texts),
            bool(masks.any()),
            ui=panel(map(Page, image, verdicts, texts, map(_badge, verdicts))),
        )


def _describe(verdict: Verdict) -> str:
    found = f"Surplus: {numbered(verdict.surplus)}." if len(verdict.surplus) else "No surplus face."
    return f"{found}\n{verdict.details}"


def _badge(verdict: Verdict) -> tuple[Outcome, str] | None:
    """Finding surplus faces is this node's job, and no failure."""
    return (Outcome.UNJUDGED, f"{len(verdict.surplus)} to redraw") if len(verdict.surplus) else None
