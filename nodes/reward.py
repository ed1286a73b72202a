import numpy as np
from comfy_api.latest import io

from ..disco_core.ranking import passes
from ..disco_core.rewards import Aggregation, RewardWeights, count_reward, group_rewards, intra_reward, total_reward
from . import sockets
from .panel import images_of, panel
from .reports import by_picture, count_verdict, likeness_verdict

TERMS = {
    "intra": "faces that differ within the picture",
    "group": "faces that differ from those in the other pictures",
    "count": "the right number of faces",
    "quality": "the quality score, if one is wired",
}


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
                *sockets.headcount_inputs(),
                *weights,
                sockets.aggregation_input(),
                io.Float.Input(
                    "quality",
                    optional=True,
                    force_input=True,
                    tooltip="From HPS Score's quality output: one value per picture. Unwired, it adds nothing.",
                ),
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
        **weights: list[float],
    ) -> io.NodeOutput:
        pictures, asked = sockets.pictures_of(faces), sockets.people_asked(people, prompt, faces)
        terms = {
            "intra": np.array(
                [intra_reward(picture, sockets.single("aggregation", aggregation)) for picture in pictures]
            ),
            "group": group_rewards(pictures),
            "count": np.array(list(map(count_reward, pictures, asked))),
        }
        if quality is not None:
            terms["quality"] = np.array(sockets.quality_scores(quality, len(pictures)))
        chosen = {term: sockets.single(f"{term}_weight", weights[f"{term}_weight"]) for term in TERMS}
        rewards = total_reward(terms, RewardWeights(**chosen))
        lookalike = pictures[0].thresholds.lookalike
        lines = [
            f"reward {rewards[at]:.3f} ({', '.join(f'{term} {values[at]:.2f}' for term, values in terms.items())}).\n"
            f"{count_verdict(picture, asked[at])}\n{likeness_verdict(picture, lookalike)}"
            for at, picture in enumerate(pictures)
        ]
        passed = [passes(picture, number, lookalike) for picture, number in zip(pictures, asked, strict=True)]
        ui = panel(images_of(faces), pictures, lines, passed, first=int(rewards.argmax()))
        return io.NodeOutput(by_picture(pictures, lines), rewards.tolist(), ui=ui)
