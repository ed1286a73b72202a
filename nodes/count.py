from comfy_api.latest import io

from ..disco_core.rewards import count_reward
from . import sockets
from .panel import Page, images_of, panel
from .reports import by_picture


class DisCoCountScore(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoCountScore",
            display_name="DisCo Count Score",
            category=sockets.CATEGORY,
            description="Checks that each picture has as many faces as you asked for.",
            search_aliases=["count people", "count faces", "headcount"],
            is_input_list=True,
            is_output_node=True,
            inputs=[sockets.faces_input(), *sockets.headcount_inputs(may_skip=False)],
            outputs=[
                sockets.report_output(),
                sockets.each(io.Float, "score", "1 if the count is right, else 0."),
                sockets.each(io.Boolean, "correct", "whether the count is right."),
                sockets.each(io.Int, "found", "the number of faces found."),
                sockets.each(io.Int, "asked", "the number of people asked for."),
            ],
        )

    @classmethod
    def execute(cls, faces: list[sockets.FaceBatch], people: list[int], prompt: list[str]) -> io.NodeOutput:
        pictures, verdicts = sockets.pictures_of(faces), sockets.verdicts_of(faces, people, prompt)
        asked = sockets.people_asked(verdicts)
        scores = list(map(count_reward, pictures, asked))
        return io.NodeOutput(
            by_picture(pictures, list(map(str, verdicts))),
            scores,
            list(map(bool, scores)),
            list(map(len, pictures)),
            asked,
            ui=panel(map(Page, images_of(faces), verdicts, (verdict.details for verdict in verdicts))),
        )
