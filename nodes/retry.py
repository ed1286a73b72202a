import logging
from dataclasses import dataclass
from typing import Any

import comfy.model_management
import torch
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ..disco_core.picking.ranking import demerits
from ..disco_core.seeds import derived_seed
from ..disco_core.verdict import Verdict, judge
from ..disco_core.wording import counted
from . import sockets
from .face_model import FaceModel, default_face_model
from .panel import Page, Preview, panel, preview, show_status
from .reports import by_picture
from .sampling import require_still, sample, sampler_inputs

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Try:
    number: int
    seed: int
    verdict: Verdict
    preview: Preview


class Tries:
    """The tries of one latent of the batch. Only the best one's image is held."""

    def __init__(self) -> None:
        self.all: list[Try] = []

    def add(self, one: Try, samples: torch.Tensor, image: torch.Tensor) -> None:
        if not self.all or demerits(one.verdict) < demerits(self.best.verdict):
            self.best: Try = one
            self.samples, self.image = samples.clone(), image.clone()
        self.all.append(one)

    @property
    def is_settled(self) -> bool:
        """More tries mend only a fault. What cannot be judged now could not be judged then."""
        return bool(self.all) and not self.best.verdict.faults

    def describe(self, one: Try, stop: str) -> str:
        none = f" None of {counted(len(self.all), 'try', 'tries')} passed{stop}." * (not one.verdict.passed)
        return f"Try {one.number}, seed {one.seed}{f', kept.{none}' if one is self.best else '.'} {one.verdict}"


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
                sockets.if_none_pass_input(optional=True),
            ],
            hidden=[io.Hidden.unique_id],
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
        seed: int,
        people: int,
        prompt: str,
        max_tries: int,
        lookalike_threshold: float,
        min_face_size: int,
        if_none_pass: str = "keep the best",
        face_model: FaceModel | None = None,
        **sampler: Any,
    ) -> io.NodeOutput:
        asked, start = sockets.headcount(people, prompt), sampler["latent_image"]["samples"]
        require_still([part.shape for part in start.unbind()] if start.is_nested else [start.shape])
        face_model = face_model or default_face_model()
        batch, stop = [Tries() for _ in range(start.shape[0])], ""
        for number in range(1, max_tries + 1):
            show_status(cls.hidden.unique_id, f"Try {number} of {max_tries}")
            own_seed = seed if number == 1 else derived_seed(seed, number)
            try:
                # The whole batch each time: KSampler's result for a seed depends on its size.
                latent, images = sample(vae, seed=own_seed, **sampler)
                found = face_model.measure(images, min_face_size=min_face_size)
            except comfy.model_management.OOM_EXCEPTION:
                if number == 1:
                    raise
                stop = f", and try {number} ran out of memory"
                break
            for tries, samples, image, own in zip(batch, latent["samples"], images, found, strict=True):
                if not tries.is_settled:
                    tries.add(
                        Try(number, own_seed, judge(own, asked, lookalike_threshold), preview(image)), samples, image
                    )
            if all(tries.is_settled for tries in batch):
                break

        texts = {one: tries.describe(one, stop) for tries in batch for one in tries.all}
        passed = [tries.best.verdict.passed for tries in batch]
        if not all(passed):
            logger.warning("Sample Until Distinct: %d of %d pictures did not pass.", passed.count(False), len(passed))
        given = [tries for tries in batch if tries.best.verdict.passed or if_none_pass != "block"]
        image = samples = faces = ExecutionBlocker(None)
        if given:
            image, samples = torch.stack([each.image for each in given]), _latent_of(latent, batch, given)
            faces = sockets.FaceBatch(image, [tries.best.verdict.faces for tries in given])
        return io.NodeOutput(
            image,
            samples,
            [tries.best.seed for tries in batch],
            passed,
            [len(tries.all) for tries in batch],
            by_picture(
                [each.best.verdict.faces for each in batch],
                ["\n".join(map(texts.__getitem__, each.all)) for each in batch],
            ),
            faces,
            ui=panel(
                (Page(one.preview, one.verdict, text) for one, text in texts.items()), list(texts).index(batch[0].best)
            ),
        )


def _latent_of(last: dict[str, Any], batch: list[Tries], given: list[Tries]) -> dict[str, Any]:
    """A noise mask or batch index of the whole batch would not fit a part of it."""
    return (last if given == batch else {}) | {"samples": torch.stack([tries.samples for tries in given])}
