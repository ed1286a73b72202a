from collections.abc import Sequence
from typing import get_args

import numpy as np
from comfy_api.latest import io

from ..disco_core.images import to_rgb8
from ..disco_core.rewards import (
    Aggregation,
    GroupTerm,
    RewardWeights,
    face_terms,
    total_reward,
)
from . import sockets
from .panel import Page, images_of, panel
from .reports import by_picture

TERMS = {
    "intra": "faces that differ within the picture",
    "group": "faces that differ from those in the other pictures",
    "count": "the right number of faces",
    "quality": "the quality score, if one is wired",
}


def _penalty_input(name: str, unit: str, in_fast: float) -> io.Float.Input:
    tooltip = f"Shrink the diversity terms by this much for each {unit}. fast uses {in_fast}."
    return io.Float.Input(
        name, default=0.0, min=0.0, max=10.0, step=0.05, optional=True, advanced=True, tooltip=tooltip
    )


class DisCoReward(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        weights = [
            io.Float.Input(
                f"{term}_weight",
                default=getattr(RewardWeights, term),
                min=0.0,
                max=10.0,
                step=0.01,
                advanced=True,
                tooltip=f"The weight of {meaning}. The default is the paper's.",
            )
            for term, meaning in TERMS.items()
        ]
        return io.Schema(
            node_id="DisCoReward",
            display_name="DisCo Reward",
            category=sockets.CATEGORY,
            description="The score that DisCo trains on: distinct faces, the right count and, optionally, quality.",
            search_aliases=["score group picture", "rank pictures"],
            is_input_list=True,
            is_output_node=True,
            inputs=[
                sockets.faces_input(),
                *sockets.headcount_inputs(may_skip=False),
                *weights,
                sockets.aggregation_input(),
                io.Float.Input(
                    "quality",
                    optional=True,
                    force_input=True,
                    tooltip="From HPS Score's quality output: one value per picture. Unwired, it adds nothing.",
                ),
                io.Combo.Input(
                    "group_term",
                    options=list(get_args(GroupTerm)),
                    optional=True,
                    advanced=True,
                    tooltip="leave-one-out is the paper's group term. The trainer's fast recipe uses nearest.",
                ),
                io.Boolean.Input(
                    "discount_missing",
                    default=False,
                    optional=True,
                    advanced=True,
                    tooltip="Scale the diversity terms by the share of people who are there, as the fast recipe does.",
                ),
                _penalty_input("grain_penalty", "level of grain", in_fast=0.25),
                _penalty_input("damage_penalty", "damaged face", in_fast=0.5),
            ],
            outputs=[
                sockets.report_output(),
                sockets.each(io.Float, "reward", "the weighted sum of the terms. Higher is better."),
            ],
        )

    @classmethod
    def execute(
        cls,
        faces: list[sockets.FaceBatch],
        people: list[int],
        prompt: list[str],
        aggregation: list[Aggregation],
        quality: list[float] | None = None,
        group_term: Sequence[GroupTerm] = ("leave-one-out",),
        discount_missing: Sequence[bool] = (False,),
        grain_penalty: Sequence[float] = (0.0,),
        damage_penalty: Sequence[float] = (0.0,),
        **weights: list[float],
    ) -> io.NodeOutput:
        pictures, verdicts = sockets.pictures_of(faces), sockets.verdicts_of(faces, people, prompt)
        terms = face_terms(
            [to_rgb8(image) for image in images_of(faces)] if any(grain_penalty) else [],
            pictures,
            sockets.people_asked(verdicts),
            sockets.single("aggregation", aggregation),
            sockets.single("group_term", group_term),
            sockets.single("discount_missing", discount_missing),
            sockets.single("grain_penalty", grain_penalty),
            sockets.single("damage_penalty", damage_penalty),
        )
        if quality is not None:
            terms["quality"] = np.array(sockets.quality_scores(quality, len(pictures)))
        chosen = {term: sockets.single(f"{term}_weight", weights[f"{term}_weight"]) for term in TERMS}
        rewards = total_reward(terms, RewardWeights(**chosen))
        lines = [
            f"reward {rewards[at]:.3f} ({', '.join(f'{term} {values[at]:.2f}' for term, values in terms.items())}).\n"
            + verdict.details
            for at, verdict in enumerate(verdicts)
        ]
        ui = panel(map(Page, images_of(faces), verdicts, lines), first=int(rewards.argmax()))
        return io.NodeOutput(by_picture(pictures, lines), rewards.tolist(), ui=ui)
