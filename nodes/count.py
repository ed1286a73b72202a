from comfy_api.latest import io

from ..disco_core.rewards import count_reward
from . import sockets
from .panel import images_of, panel
from .reports import by_picture, count_verdict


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
            inputs=[sockets.faces_input(), *sockets.headcount_inputs()],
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
        pictures, asked = sockets.pictures_of(faces), sockets.people_asked(people, prompt, faces)
        scores = list(map(count_reward, pictures, asked))
        lines, correct = list(map(count_verdict, pictures, asked)), list(map(bool, scores))
        ui = panel(images_of(faces), pictures, lines, correct)
        return io.NodeOutput(by_picture(pictures, lines), scores, correct, list(map(len, pictures)), asked, ui=ui)
