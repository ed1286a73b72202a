from comfy_api.latest import io

from ..disco_core.rewards import Aggregation, group_rewards, intra_reward
from ..disco_core.similarity import has_match, max_similarity
from ..disco_core.verdict import judge
from . import sockets
from .panel import Page, images_of, panel
from .reports import across_pictures, by_picture


class DisCoDiversityScore(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoDiversityScore",
            display_name="DisCo Diversity Score",
            category=sockets.CATEGORY,
            description="Tells which faces are the same person, within each picture and across the batch.",
            search_aliases=["same face", "duplicate faces", "clones", "face similarity"],
            is_input_list=True,
            is_output_node=True,
            inputs=[
                sockets.faces_input(),
                sockets.lookalike_input(),
                sockets.threshold_input(
                    "duplicate_threshold",
                    "Two faces this similar or more are one person. 0 takes the pack's own: 0.5, or 0.57 for opencv.",
                ),
                sockets.aggregation_input(),
            ],
            outputs=[
                sockets.report_output(),
                sockets.each(
                    io.Float, "within_picture", "1 minus the similarity of its faces; 0.5 with fewer than two."
                ),
                sockets.each(io.Float, "across_batch", "above 0.5 if it makes the batch more varied, below if less."),
                sockets.each(io.Float, "max_similarity", "how alike its closest two faces are; 0 with fewer than two."),
                sockets.each(io.Boolean, "has_lookalike", "whether two of its faces reach the look-alike threshold."),
                sockets.each(io.Boolean, "has_duplicate", "whether two of its faces reach the duplicate threshold."),
            ],
        )

    @classmethod
    def execute(
        cls,
        faces: list[sockets.FaceBatch],
        lookalike_threshold: list[float],
        duplicate_threshold: list[float],
        aggregation: list[Aggregation],
    ) -> io.NodeOutput:
        pictures = sockets.pictures_of(faces)
        lookalike = sockets.single("lookalike_threshold", lookalike_threshold)
        own = pictures[0].thresholds.overridden(lookalike, sockets.single("duplicate_threshold", duplicate_threshold))
        verdicts = [judge(picture, None, own.lookalike, own.duplicate) for picture in pictures]
        closing = [across_pictures(pictures, own.duplicate)] if len(pictures) > 1 else []
        texts = ["\n".join([verdict.details, *closing]) for verdict in verdicts]
        return io.NodeOutput(
            by_picture(pictures, list(map(str, verdicts)), *closing),
            [intra_reward(picture, sockets.single("aggregation", aggregation)) for picture in pictures],
            group_rewards(pictures).tolist(),
            [max_similarity(picture) or 0.0 for picture in pictures],
            [bool(verdict.alike.any()) for verdict in verdicts],
            [has_match(picture, own.duplicate) for picture in pictures],
            ui=panel(map(Page, images_of(faces), verdicts, texts)),
        )
