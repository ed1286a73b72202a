from dataclasses import replace
from functools import cache
from typing import Any

import node_helpers
import torch
from comfy_api.latest import io

from ..disco_core.errors import DiscoError
from ..disco_core.headcount import HeadCount
from ..disco_core.picking.redraws import closest
from ..disco_core.picking.repair import NOISE_LEVEL, Redraw, Repaired, Repairer
from ..disco_core.verdict import Verdict, judge
from ..disco_core.wording import counted, figure, listed
from . import sockets
from .face_model import FaceModel, default_face_model
from .panel import Page, panel
from .reports import by_picture
from .sampling import denoise_at, encode_text, for_inpainting, sample, sampler_inputs, without_layout


class DisCoRepairDuplicates(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoRepairDuplicates",
            display_name="DisCo Repair Duplicates",
            category=sockets.CATEGORY,
            description="Redraws only the repeated and damaged faces, and keeps a redraw only if it is whole and new.",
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
                    tooltip="The picture's prompt. Varied facial features are added to it.",
                ),
                *sampler_inputs(
                    "Each redraw's seed and description derive from it.",
                    0.0,
                    "0 starts from the same amount of noise on every model. Any other value is as in KSampler.",
                ),
                io.Int.Input("max_tries", default=6, min=1, max=20, tooltip="The most redraws for each face."),
                sockets.lookalike_input(),
                io.Int.Input(
                    "redraw_size",
                    default=0,
                    min=0,
                    max=2048,
                    step=64,
                    tooltip="0 redraws a face in place. A size redraws it as an enlarged crop: 512 for SD 1.5, or 768.",
                ),
                sockets.min_face_size_input(),
                io.Conditioning.Input(
                    "negative", optional=True, tooltip="Its text alone is used. Unwired, it is empty."
                ),
                io.Int.Input(
                    "people",
                    default=0,
                    min=sockets.ANY_NUMBER,
                    max=1000,
                    optional=True,
                    tooltip="The head count to check. 0 reads it from the prompt, if it can. -1 checks none.",
                ),
                io.Float.Input(
                    "guidance",
                    default=3.5,
                    min=0.0,
                    max=100.0,
                    step=0.1,
                    optional=True,
                    tooltip="As in FluxGuidance. FLUX.1 Fill wants about 30. Most other models ignore it.",
                ),
            ],
            outputs=[
                io.Image.Output("image", tooltip="The pictures. Outside the mask, every pixel is as it was."),
                io.Mask.Output("mask", tooltip="Where redraws were blended in."),
                sockets.each(io.Boolean, "passed", "whether it now passes the verdict."),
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
        prompt: str,
        seed: int,
        max_tries: int,
        lookalike_threshold: float,
        redraw_size: int,
        min_face_size: int,
        negative: Any = None,
        people: int = 0,
        guidance: float = 3.5,
        face_model: FaceModel | None = None,
        **sampler: Any,
    ) -> io.NodeOutput:
        asked, doubt = _head_count(people, prompt)
        face_model = face_model or default_face_model()
        unwanted = cache(lambda: encode_text(clip, "") if negative is None else without_layout(negative))
        sampler["denoise"] = sampler["denoise"] or denoise_at(sampler["model"], sampler["scheduler"], NOISE_LEVEL)

        def draw(crop: torch.Tensor, mask: torch.Tensor, description: str, seed: int) -> torch.Tensor:
            wanted = node_helpers.conditioning_set_values(encode_text(clip, description), {"guidance": guidance})
            inputs = for_inpainting(sampler["model"], vae, wanted, unwanted(), crop[None], mask)
            return sample(vae, seed=seed, **inputs, **sampler)[1][0]

        def judged(picture: torch.Tensor) -> Verdict:
            return judge(face_model.measure(picture[None], min_face_size=min_face_size)[0], asked, lookalike_threshold)

        repair = Repairer(draw, judged, prompt, max_tries, redraw_size)
        # Filled one by one, or a large batch would be held twice.
        images, masks, results = image.new_empty(image.shape), torch.empty(image.shape[:3], device=image.device), []
        for original, picture, mask in zip(image, images, masks, strict=True):
            result = repair(original, seed)
            results.append(replace(result, picture=picture.copy_(result.picture), mask=mask.copy_(result.mask)))
        repaired = sockets.FaceBatch(images, [one.verdict.faces for one in results])
        pages = [_page(original, one, doubt) for original, one in zip(image, results, strict=True)]
        return io.NodeOutput(
            repaired.images,
            masks,
            [one.verdict.passed for one in results],
            [len(page.redrawn) for page in pages],
            by_picture(
                repaired.faces, [page.text + _descriptions(one) for page, one in zip(pages, results, strict=True)]
            ),
            repaired,
            ui=panel(pages),
        )


def _head_count(people: int, prompt: str) -> tuple[HeadCount | None, str]:
    """The prompt is there to describe the people, and a repair cannot change their number. So it need not state one."""
    try:
        return sockets.headcount(people, prompt), ""
    except DiscoError as doubt:
        return None, f"\n{doubt}" if prompt.strip() else ""


def _page(original: torch.Tensor, result: Repaired, doubt: str) -> Page:
    done = [_describe(redraw, result) for redraw in result.redraws] or ["Nothing to redraw."]
    redrawn = [redraw.index for redraw in result.redraws if redraw.description]
    before = Page(original, result.before, "") if redrawn else None
    return Page(result.picture, result.verdict, "\n".join([str(result.verdict), *done]) + doubt, None, before, redrawn)


def _describe(redraw: Redraw, result: Repaired) -> str:
    face, tries = f"Face {redraw.index + 1}", counted(redraw.tries, "try", "tries")
    if redraw.description is None:
        return f"{face} left as it was after {tries}: the redraw {listed(dict.fromkeys(redraw.faults))}."
    if result.before.faces.damaged[redraw.index]:
        return f"{face} was damaged, and was redrawn in {tries}."
    before, after = (figure(closest(verdict, redraw.index)) for verdict in (result.before, result.verdict))
    return f"{face} redrawn in {tries}: similarity {before} to {after}."


def _descriptions(result: Repaired) -> str:
    return "".join(f"\nFace {one.index + 1} drawn as: {one.description}" for one in result.redraws if one.description)
