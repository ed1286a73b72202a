from comfy_api.latest import io
from torch import Tensor

from ..disco_core.errors import DiscoError
from ..disco_core.picking.ranking import ranking
from ..disco_core.wording import listed
from . import sockets
from .face_model import FaceModel, default_face_model
from .panel import Page, images_of, panel
from .reports import by_picture
from .sampling import Latent, latent_at


class DisCoPickBest(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoPickBest",
            display_name="DisCo Pick Best",
            category=sockets.CATEGORY,
            description="Keeps the pictures that have the right number of people, all of them different.",
            search_aliases=["best of n", "filter pictures", "select image"],
            is_input_list=True,
            is_output_node=True,
            inputs=[
                sockets.FACES.Input(
                    "faces", optional=True, tooltip="In place of image: pictures that another DisCo node has measured."
                ),
                *sockets.headcount_inputs(),
                io.Int.Input(
                    "keep", default=1, min=1, max=4096, tooltip="The most pictures to keep of those that pass."
                ),
                sockets.lookalike_input(),
                sockets.if_none_pass_input(),
                io.Latent.Input("latent", optional=True, tooltip="The latents that the pictures were decoded from."),
                io.Float.Input(
                    "quality",
                    optional=True,
                    force_input=True,
                    tooltip="One score per picture, as from HPS Score. It orders the pictures that pass.",
                ),
                io.Image.Input("image", optional=True, tooltip="The pictures: a batch, or a list of batches."),
                sockets.face_model_input(),
            ],
            outputs=[
                io.Image.Output("image", is_output_list=True, tooltip="The pictures kept, best first."),
                io.Latent.Output("latent", is_output_list=True, tooltip="Their latents, if latent is wired."),
                io.Image.Output("rejects", is_output_list=True, tooltip="All the other pictures, best first."),
                io.Boolean.Output("passed", tooltip="Whether any picture passed."),
                io.Int.Output("index", is_output_list=True, tooltip="Each kept picture's place in the input, from 0."),
                sockets.report_output(),
                sockets.FACES.Output("faces", is_output_list=True, tooltip="The kept pictures' measurements."),
            ],
        )

    @classmethod
    def execute(
        cls,
        people: list[int],
        prompt: list[str],
        keep: list[int],
        lookalike_threshold: list[float],
        if_none_pass: list[str],
        latent: list[Latent] | None = None,
        quality: list[float] | None = None,
        faces: list[sockets.FaceBatch] | None = None,
        image: list[Tensor] | None = None,
        face_model: list[FaceModel] | None = None,
    ) -> io.NodeOutput:
        faces = _measured(faces, image, face_model)
        pictures, images = sockets.pictures_of(faces), images_of(faces)
        if not pictures:
            raise DiscoError("There is nothing to pick from: the batch holds no picture.")
        threshold = sockets.single("lookalike_threshold", lookalike_threshold)
        verdicts = sockets.verdicts_of(faces, people, prompt, threshold)
        scores = None if quality is None else sockets.quality_scores(quality, len(pictures))
        latents = None if latent is None else _one_by_one(latent, len(pictures))

        order, passed = ranking(verdicts, scores), [verdict.passed for verdict in verdicts]
        fallback = [] if sockets.single("if_none_pass", if_none_pass) == "block" else order[:1]
        kept = [at for at in order if passed[at]][: sockets.single("keep", keep)] or fallback

        ranks, is_kept = {at: rank for rank, at in enumerate(order, 1)}, set(kept)
        hint = "\nThere was only one picture to pick from. Raise the latent's batch_size." * (passed == [False])
        texts = [
            f"{'Kept' if at in is_kept else 'Not kept'}, rank {ranks[at]}. {verdict}{hint}"
            for at, verdict in enumerate(verdicts)
        ]
        return io.NodeOutput(
            sockets.or_blocked([images[at][None] for at in kept]),
            sockets.or_blocked([latents[at] for at in kept]) if latents else [sockets.needs_input("latent")],
            sockets.or_blocked([images[at][None] for at in order if at not in is_kept]),
            any(passed),
            sockets.or_blocked(kept),
            f"{_summary(passed, kept)}\n\n{by_picture(pictures, texts)}",
            sockets.or_blocked([sockets.FaceBatch(images[at][None], [pictures[at]]) for at in kept]),
            ui=panel(map(Page, images, verdicts, texts), order[0]),
        )


def _measured(
    faces: list[sockets.FaceBatch] | None, image: list[Tensor] | None, face_model: list[FaceModel] | None
) -> list[sockets.FaceBatch]:
    if image is None:
        if faces is None:
            raise DiscoError("There is nothing to pick from. Wire your pictures to image.")
        return faces
    if faces is not None:
        raise DiscoError("Wire image or faces, but not both: faces already holds its pictures.")
    model = sockets.single("face_model", face_model) if face_model else default_face_model()
    return [sockets.FaceBatch(batch, model.measure(batch)) for batch in image]


def _one_by_one(batches: list[Latent], pictures: int) -> list[Latent]:
    latents = [latent_at(batch, index) for batch in batches for index in range(batch["samples"].shape[0])]
    if len(latents) != pictures:
        raise DiscoError(f"latent holds {len(latents)} latents for {pictures} pictures. Wire the ones they came from.")
    return latents


def _summary(passed: list[bool], kept: list[int]) -> str:
    tally = f"{sum(passed)} of {len(passed)} passed."
    if not kept:
        return f"{tally} The branch is blocked."
    return f"{tally} Kept picture {listed([at + 1 for at in kept])}{'' if any(passed) else ', which came closest'}."
