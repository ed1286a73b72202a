from dataclasses import replace
from functools import cache
from typing import Any

import torch
from comfy_api.latest import io

from ..disco_core.faces import Faces
from ..disco_core.picking.ranking import all_different
from ..disco_core.picking.repair import Repaired, Repairer
from ..disco_core.picking.repair.judging import Outcome
from . import sockets
from .face_model import FaceModel
from .panel import panel
from .reports import by_picture, counted, likeness_verdict, listed
from .sampling import encode_text, sample, sampler_inputs


class DisCoRepairDuplicates(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoRepairDuplicates",
            display_name="DisCo Repair Duplicates",
            category=sockets.CATEGORY,
            description="Redraws only the repeated faces, and keeps a redraw only if it measures as someone new.",
            search_aliases=["fix same face", "inpaint clones", "face detailer"],
            has_intermediate_output=True,
            inputs=[
                io.Image.Input("image", tooltip="One picture or a batch, from any source."),
                io.Model.Input("model", tooltip="Redraws the faces. It need not be the one that made the picture."),
                io.Clip.Input("clip", tooltip="The model's text encoder."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                sockets.face_model_input(),
                io.String.Input(
                    "prompt",
                    default="",
                    multiline=True,
                    tooltip="The picture's prompt. It is reworded for one person, with varied facial features.",
                ),
                *sampler_inputs(
                    "Each redraw's seed and description derive from it.",
                    0.7,
                    "Raise it if faces stay alike. Lower it if the pose or the light changes.",
                ),
                io.Int.Input("max_tries", default=3, min=1, max=20, tooltip="The most redraws for each surplus face."),
                sockets.lookalike_input(),
                io.Int.Input(
                    "redraw_size",
                    default=768,
                    min=64,
                    max=2048,
                    step=64,
                    tooltip="The side at which a face's crop is redrawn: 512 for SD 1.5, up to 1024 for others.",
                ),
                sockets.min_face_size_input(),
                io.Conditioning.Input("negative", optional=True, tooltip="Unwired, it is the empty prompt."),
            ],
            outputs=[
                io.Image.Output("image", tooltip="The pictures. Outside the mask, every pixel is as it was."),
                io.Mask.Output("mask", tooltip="Where redraws were blended in."),
                sockets.each(io.Boolean, "passed", "whether it has faces, and all are now different people."),
                sockets.each(io.Int, "redrawn", "how many faces were replaced."),
                sockets.report_output(),
                sockets.FACES.Output("faces", tooltip="The measurements after the repair."),
            ],
        )

    @classmethod
    def execute(
        cls,
        image: torch.Tensor,
        clip: Any,
        vae: Any,
        face_model: FaceModel,
        prompt: str,
        seed: int,
        max_tries: int,
        lookalike_threshold: float,
        redraw_size: int,
        min_face_size: int,
        negative: Any = None,
        **sampler: Any,
    ) -> io.NodeOutput:
        lookalike_threshold = lookalike_threshold or face_model.analyser.thresholds.lookalike
        unwanted = cache(lambda: encode_text(clip, "") if negative is None else negative)

        def draw(crop: torch.Tensor, mask: torch.Tensor, description: str, seed: int) -> torch.Tensor:
            conditioning = {"positive": encode_text(clip, description), "negative": unwanted()}
            latent = {"samples": vae.encode(crop[None]), "noise_mask": mask[None, None]}
            return sample(vae, seed=seed, latent_image=latent, **conditioning, **sampler)[1][0]

        def measure(picture: torch.Tensor) -> Faces:
            return face_model.measure(picture[None], min_face_size=min_face_size)[0]

        repair = Repairer(draw, measure, prompt, lookalike_threshold, max_tries, redraw_size)
        # Filled one by one, or a large batch would be held twice.
        images, masks, results = image.new_empty(image.shape), torch.empty(image.shape[:3], device=image.device), []
        for original, picture, mask in zip(image, images, masks, strict=True):
            result = repair(original, seed)
            results.append(replace(result, picture=picture.copy_(result.picture), mask=mask.copy_(result.mask)))
        repaired = sockets.FaceBatch(images, [one.faces for one in results])
        passed = [all_different(faces, lookalike_threshold) for faces in repaired.faces]
        verdicts = [_verdict(one, lookalike_threshold) for one in results]
        return io.NodeOutput(
            repaired.images,
            masks,
            passed,
            [sum(outcome.description is not None for outcome in one.outcomes) for one in results],
            by_picture(
                repaired.faces, [text + _descriptions(one) for text, one in zip(verdicts, results, strict=True)]
            ),
            repaired,
            ui=panel(list(repaired.images), repaired.faces, verdicts, passed, lookalike_threshold),
        )


def _verdict(result: Repaired, threshold: float) -> str:
    done = [_outcome_verdict(outcome) for outcome in result.outcomes] or ["Nothing to redraw."]
    return "\n".join([*done, likeness_verdict(result.faces, threshold)])


def _outcome_verdict(outcome: Outcome) -> str:
    face, tries = f"Face {outcome.index + 1}", counted(outcome.tries, "try", "tries")
    if outcome.description is not None:
        return f"{face} redrawn in {tries}: similarity {outcome.before:.2f} to {outcome.after:.2f}."
    return f"{face} left as it was after {tries}: the redraw {listed(list(dict.fromkeys(outcome.faults)))}."


def _descriptions(result: Repaired) -> str:
    return "".join(f"\nFace {one.index + 1} drawn as: {one.description}" for one in result.outcomes if one.description)
