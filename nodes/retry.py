from dataclasses import dataclass
from typing import Any

import torch
from comfy_api.latest import io

from ..disco_core.faces import Faces
from ..disco_core.picking.ranking import passes, ranking
from ..disco_core.seeds import derived_seed
from . import sockets
from .face_model import FaceModel
from .panel import panel
from .reports import by_picture, pass_verdict
from .sampling import sample, sampler_inputs


@dataclass(frozen=True, eq=False)
class Try:
    number: int
    seed: int
    samples: torch.Tensor
    image: torch.Tensor
    faces: Faces
    passed: bool


class DisCoSampleUntilDistinct(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoSampleUntilDistinct",
            display_name="DisCo Sample Until Distinct",
            category=sockets.CATEGORY,
            description="A KSampler that tries new seeds until the picture has the right number of different people.",
            search_aliases=["reroll", "retry sampler", "ksampler"],
            has_intermediate_output=True,
            inputs=[
                io.Model.Input("model", tooltip="As in KSampler."),
                io.Conditioning.Input("positive", tooltip="As in KSampler."),
                io.Conditioning.Input("negative", tooltip="As in KSampler."),
                io.Latent.Input("latent_image", tooltip="As in KSampler. A batch gives one picture for each latent."),
                io.Vae.Input("vae", tooltip="Decodes each try, so that its faces can be measured."),
                sockets.face_model_input(),
                *sampler_inputs("The first try's seed. The later ones derive from it.", 1.0, "As in KSampler."),
                *sockets.headcount_inputs(),
                io.Int.Input("max_tries", default=8, min=1, max=100, tooltip="After this many, the best try is kept."),
                sockets.lookalike_input(),
                sockets.min_face_size_input(),
            ],
            outputs=[
                io.Image.Output("image", tooltip="The first try that passed, or else the best."),
                io.Latent.Output("latent", tooltip="Its latent."),
                sockets.each(io.Int, "seed", "the seed with which KSampler draws it again."),
                sockets.each(io.Boolean, "passed", "whether it has the right number of different people."),
                sockets.each(io.Int, "tries", "how many tries were judged."),
                sockets.report_output(),
                sockets.FACES.Output("faces", tooltip="Its measurements."),
            ],
        )

    @classmethod
    def execute(
        cls,
        vae: Any,
        face_model: FaceModel,
        seed: int,
        people: int,
        prompt: str,
        max_tries: int,
        lookalike_threshold: float,
        min_face_size: int,
        **sampler: Any,
    ) -> io.NodeOutput:
        lookalike_threshold = lookalike_threshold or face_model.analyser.thresholds.lookalike
        asked = sockets.headcount(people, prompt)
        histories: list[list[Try]] = [[] for _ in range(sampler["latent_image"]["samples"].shape[0])]
        for number in range(1, max_tries + 1):
            own_seed = seed if number == 1 else derived_seed(seed, number)
            # The whole batch each time: conditioning can differ along it, and KSampler's result depends on its size.
            latent, images = sample(vae, seed=own_seed, **sampler)
            found = face_model.measure(images, min_face_size=min_face_size)
            for history, samples, image, faces in zip(histories, latent["samples"], images, found, strict=True):
                if not (history and history[-1].passed):
                    passed = passes(faces, asked, lookalike_threshold)
                    history.append(Try(number, own_seed, samples.clone(), image.clone(), faces, passed))
            if all(history[-1].passed for history in histories):
                break

        kept = [_best(history, asked, lookalike_threshold) for history in histories]
        result = sockets.FaceBatch(torch.stack([one.image for one in kept]), [one.faces for one in kept])
        verdicts = {
            one: f"Try {one.number}, seed {one.seed}{', kept' * (one is best)}. "
            + pass_verdict(one.faces, asked, lookalike_threshold)
            for history, best in zip(histories, kept, strict=True)
            for one in history
        }
        return io.NodeOutput(
            result.images,
            latent | {"samples": torch.stack([one.samples for one in kept])},
            [one.seed for one in kept],
            [one.passed for one in kept],
            [len(history) for history in histories],
            by_picture(result.faces, ["\n".join(verdicts[one] for one in history) for history in histories]),
            result,
            ui=_panel_of(verdicts, lookalike_threshold, kept[0]),
        )


def _best(history: list[Try], people: int, threshold: float) -> Try:
    return history[ranking([one.faces for one in history], [people] * len(history), threshold)[0]]


def _panel_of(verdicts: dict[Try, str], threshold: float, first: Try) -> dict[str, Any]:
    tries = list(verdicts)
    images, faces, passed = zip(*((one.image, one.faces, one.passed) for one in tries), strict=True)
    return panel(images, faces, list(verdicts.values()), passed, threshold, tries.index(first))
