from comfy_api.latest import io

from ..disco_core.metrics import METRIC_TITLES, set_metrics
from ..disco_core.wording import counted
from . import sockets
from .reports import across_pictures, by_picture

_MEANINGS = {
    "count_accuracy": "The percentage of pictures with as many faces as were asked for.",
    "unique_face_accuracy": "The percentage of pictures in which no face appears twice.",
    "global_identity_spread": "Different people in the whole set, as a percentage of people asked for.",
}


class DisCoSetMetrics(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoSetMetrics",
            display_name="DisCo Set Metrics",
            category=sockets.CATEGORY,
            description="Gives the DisCo paper's three metrics for a batch or list of pictures.",
            search_aliases=["evaluate", "benchmark", "unique face accuracy", "identity spread"],
            is_input_list=True,
            inputs=[
                sockets.faces_input(),
                *sockets.headcount_inputs(may_skip=False),
                sockets.threshold_input(
                    "duplicate_threshold",
                    "Faces this similar count as one person. 0 takes the face pack's own: 0.5, or 0.57 for opencv.",
                ),
            ],
            outputs=[
                sockets.report_output(),
                *(io.Float.Output(name, tooltip=_MEANINGS[name]) for name in METRIC_TITLES),
            ],
        )

    @classmethod
    def execute(
        cls, faces: list[sockets.FaceBatch], people: list[int], prompt: list[str], duplicate_threshold: list[float]
    ) -> io.NodeOutput:
        pictures = sockets.pictures_of(faces)
        duplicate = sockets.single("duplicate_threshold", duplicate_threshold)
        metrics = set_metrics(pictures, sockets.people_asked(sockets.verdicts_of(faces, people, prompt)), duplicate)
        paragraphs = ["\n".join(f"{title}: {metrics[name]:.1f}%" for name, title in METRIC_TITLES.items())]
        if faceless := sum(not picture for picture in pictures):
            paragraphs.append(f"{counted(faceless, 'picture', 'pictures')} with no face passed unique face accuracy.")
        report = by_picture(pictures, [], *paragraphs, across_pictures(pictures, duplicate))
        return io.NodeOutput(report, *(metrics[name] for name in METRIC_TITLES))
