import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import comfy.model_management
from comfy.patcher_extension import WrappersMP
from comfy_api.latest import io
from torch import Tensor

from ..disco_core.headcount import HeadCount
from ..disco_core.picking.distinct import Draft, Search
from ..disco_core.seeds import derived_seed
from ..disco_core.verdict import Outcome, Verdict, judge
from ..disco_core.wording import counted, numbered
from . import sockets
from .face_model import FaceModel, default_face_model
from .painter import WRAPPER_KEY, Call, ItemPainter
from .panel import Page, panel, show_now, show_status
from .sampling import noise_levels, require_still

logger = logging.getLogger(__name__)

_FINISHED_LEVEL = 0.01  # some schedules end just short of 0


class DisCoDistinctPeople(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoDistinctPeople",
            display_name="DisCo Distinct People",
            category=sockets.CATEGORY,
            description="Put it on the model wire, and any sampler gives the right number of different, whole people.",
            search_aliases=["same face", "fix clones", "different faces", "group photo", "model patch"],
            not_idempotent=True,  # or ComfyUI would reuse the model of a like node, which reports to that one's panel
            inputs=[
                io.Model.Input("model", tooltip="From your loader or last LoRA."),
                io.Vae.Input("vae", tooltip="The model's VAE, to look at what the sampler draws."),
                *sockets.headcount_inputs(),
                io.Float.Input(
                    "max_effort",
                    default=8.0,
                    min=0.0,
                    max=100.0,
                    step=0.5,
                    tooltip="The most extra steps for a picture, as a multiple of the sampler's own. 0 only judges.",
                ),
                sockets.lookalike_input(advanced=True),
                sockets.min_face_size_input(advanced=True),
                sockets.face_model_input(),
            ],
            outputs=[io.Model.Output("model", tooltip="For any sampler or guider.")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        vae: Any,
        people: int,
        prompt: str,
        max_effort: float,
        lookalike_threshold: float,
        min_face_size: int,
        face_model: FaceModel | None = None,
    ) -> io.NodeOutput:
        asked, node = sockets.headcount(people, prompt), cls.hidden.unique_id
        faces = face_model or default_face_model()
        wrapper = DistinctSampling(node, vae, faces, asked, max_effort, lookalike_threshold, min_face_size)
        clone = model.clone()
        clone.remove_wrappers_with_key(WrappersMP.OUTER_SAMPLE, WRAPPER_KEY)
        # Outermost, so that other wrappers, such as caches, see each round as a sampling of its own.
        others = clone.wrappers.get(WrappersMP.OUTER_SAMPLE, {})
        clone.wrappers[WrappersMP.OUTER_SAMPLE] = {WRAPPER_KEY: [wrapper], **others}
        return io.NodeOutput(clone)


@dataclass(frozen=True, eq=False)
class DistinctSampling:
    """Runs in the place of every sampling with the model."""

    node: str
    vae: Any
    face_model: FaceModel
    asked: HeadCount | None
    max_effort: float
    lookalike: float
    min_face_size: int

    def __call__(self, executor: Any, *arguments: Any, **settings: Any) -> Tensor:
        call = Call(executor, *arguments, **settings)
        require_still(call.latent_shapes or [call.latent.shape])
        patcher = call.guider.model_patcher
        if noise_levels(patcher, call.sigmas[-1]) > _FINISHED_LEVEL:
            show_status(self.node, "This sampler leaves noise, so the one that finishes the picture will judge it.")
            return executor(*arguments, **settings)
        show_status(self.node, "Sampling the first try")
        samples = executor(*arguments, **settings)
        outcomes = [self._mend(call, samples, index) for index in range(len(samples))]
        if call.callback and any(rounds for _, rounds in outcomes):  # custom samplers output the last estimate too
            steps = len(call.sigmas) - 1
            call.callback(steps - 1, patcher.model.process_latent_in(samples), samples, steps)
        pages = [page for page, _ in outcomes]
        failed = [index for index, page in enumerate(pages) if page.outcome is not Outcome.PASSED]
        for index in failed:
            logger.warning("Distinct People, picture %d: %s", index + 1, pages[index].text.replace("\n", " "))
        show_now(self.node, panel(pages, first=min(failed, default=0)))
        return samples

    def _mend(self, call: Call, samples: Tensor, index: int) -> tuple[Page, int]:
        """Put the best that can be made of one image in its place. Return its page, and the number of rounds."""
        # Under a mask, as in a detailer, the sampler may see only a part of the image.
        painter = ItemPainter(call, index, self.vae, partial(self._judge, self.asked if call.mask is None else None))
        first = painter.look_at(samples[index, None])
        search, stop = Search(painter, first, derived_seed(call.seed or 0, index)), ""
        place = f"Picture {index + 1} of {len(samples)}, round" if len(samples) > 1 else "Round"
        try:
            for faces in search.run(self.max_effort):
                doing = f"redrawing {numbered(faces)}" if faces else "trying a new seed, for the head count"
                show_status(
                    self.node, f"{place} {search.rounds}: {doing}. Effort {search.effort:.1f} of {self.max_effort:g}."
                )
        except comfy.model_management.OOM_EXCEPTION:
            stop = f"Round {search.rounds} ran out of memory."
        if search.best is not first:
            samples[index] = search.best.latent[0]
        return _page(first, search, stop), search.rounds

    def _judge(self, asked: HeadCount | None, image: Tensor) -> Verdict:
        (faces,) = self.face_model.measure(image[None], min_face_size=self.min_face_size)
        return judge(faces, asked, self.lookalike)


def _page(first: Draft, search: Search, stop: str) -> Page:
    best, redrawn = search.best, search.redrawn_faces
    changes = ["took a new seed"] * search.reseeded + ([f"redrew {numbered(redrawn)}"] if redrawn else [])
    work = f"{counted(search.rounds, 'round', 'rounds')}, and {search.effort:.1f} times the sampler's steps"
    story = (
        f"It {' and '.join(changes) or 'found nothing better'}. That took {work}."
        if search.rounds
        else "It is the first try, untouched."
    )
    if best.verdict.faults and not stop:
        is_stuck = best.verdict.miscount and not search.painter.starts_afresh
        stop = (
            "A pass that starts from a picture cannot change its head count."
            if is_stuck
            else "Raise max_effort, or change the seed or the prompt."
        )
    before = None if best is first else Page(first.preview, first.verdict, "")
    return Page(best.preview, best.verdict, f"{story} {stop}".strip() + f"\n{best.verdict}", None, before, redrawn)
