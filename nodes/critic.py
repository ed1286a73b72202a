from pathlib import Path

import torch
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ..disco_core.aspects import ASPECTS, Aspect, Review, Scene
from ..disco_core.critic import load_critic
from ..disco_core.critic.folder import CARD, WEIGHTS
from ..disco_core.errors import DiscoError
from ..disco_core.files import is_shut
from ..disco_core.images import to_rgb8
from . import sockets
from .hosting import GIB, HostedModel, in_steps, model_roots

CRITIC = io.Custom("DISCO_CRITIC")
FOLDER = "disco_critics"
PICTURES_PER_STEP = 4  # between progress updates and chances to cancel
WORKING_BYTES = 2 * GIB


class CriticModel:
    """The value on a DISCO_CRITIC wire: a critic whose memory ComfyUI manages."""

    def __init__(self, folder: Path) -> None:
        self.critic = load_critic(folder, "cpu")
        self.hosted = HostedModel("The critic", self.critic, WORKING_BYTES)

    def review(self, aspects: list[Aspect], scenes: list[Scene]) -> dict[Aspect, list[Review]]:
        for aspect in aspects:
            self.critic.check(aspect, scenes)
        self.hosted.load()
        reviews: dict[Aspect, list[Review]] = {aspect: [] for aspect in aspects}
        for step in in_steps(len(scenes), PICTURES_PER_STEP):
            for aspect, found in reviews.items():
                found += self.critic.review(aspect, scenes[step])
        return reviews


class DisCoCriticLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoCriticLoader",
            display_name="DisCo Critic Loader",
            category=sockets.CATEGORY,
            description="Loads a critic that you trained, which judges scenes with known characters.",
            search_aliases=["nireward", "reward model", "vlm judge"],
            inputs=[
                io.Combo.Input(
                    "critic_name",
                    options=list(_critics()),
                    tooltip=f"A folder in models/{FOLDER}, made by python -m training.critic train. "
                    "Its base model is downloaded on first use.",
                )
            ],
            outputs=[CRITIC.Output("critic", tooltip="For Critic Score.")],
        )

    @classmethod
    def execute(cls, critic_name: str) -> io.NodeOutput:
        # ComfyUI checks a menu's value only when it is typed in, and a shared workflow can wire any path here.
        if (folder := _critics().get(critic_name)) is None:
            raise DiscoError(f"There is no critic {critic_name} in ComfyUI's models/{FOLDER}.")
        return io.NodeOutput(CriticModel(folder))

    @classmethod
    def fingerprint_inputs(cls, critic_name: str = "", **_: object) -> object:
        """Training again under the same name must not leave the old critic in ComfyUI's cache."""
        folder = _critics().get(critic_name)
        return folder and [file.stat().st_mtime_ns for file in (folder / CARD, folder / WEIGHTS) if file.exists()]


class DisCoCriticScore(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoCriticScore",
            display_name="DisCo Critic Score",
            category=sockets.CATEGORY,
            description="Writes a critique of each picture, and scores its story, its characters and its looks.",
            search_aliases=["nireward", "critique", "character consistency", "prompt following"],
            is_input_list=True,
            inputs=[
                CRITIC.Input("critic", tooltip="From Critic Loader."),
                io.Image.Input("images", tooltip="A batch, or a list of batches."),
                io.String.Input(
                    "prompt", multiline=True, tooltip="What the pictures were made from: one, or one each."
                ),
                io.Image.Input(
                    "references",
                    optional=True,
                    tooltip="A picture of each character, in the prompt's order. Without them, identity is not judged.",
                ),
            ],
            outputs=[
                sockets.report_output(),
                sockets.each(io.Float, "prompt_following", "how well it shows the prompt. Higher is better."),
                sockets.each(io.Float, "identity_consistency", "how well it keeps each reference's face."),
                sockets.each(io.Float, "visual_quality", "how good it looks."),
                sockets.each(io.String, "critique", "a line for each aspect, with its score and the critic's words."),
            ],
        )

    @classmethod
    def execute(
        cls,
        critic: list[CriticModel],
        images: list[torch.Tensor],
        prompt: list[str],
        references: list[torch.Tensor] | None = None,
    ) -> io.NodeOutput:
        model = sockets.single("critic", critic)
        prompts = sockets.broadcast("prompt", prompt, [len(batch) for batch in images])
        if not all(text.strip() for text in prompts):
            raise DiscoError("The critic judges a picture against its prompt, and the prompt is empty.")
        pictures = [picture for batch in images for picture in batch]
        characters = [to_rgb8(each) for batch in references or [] for each in batch]
        scenes = [Scene(picture, text, characters) for picture, text in zip(pictures, prompts, strict=True)]

        learnt = [aspect for aspect in ASPECTS if aspect in model.critic.card.questions]
        possible = [aspect for aspect in learnt if characters or aspect != "identity_consistency"]
        reviews = model.review(possible or learnt, scenes)  # if nothing can be judged, the critic says why
        critiques = [
            "\n".join(_line(aspect, each[at]) for aspect, each in reviews.items()) for at in range(len(scenes))
        ]
        report = "\n\n".join(f"Picture {number}\n{text}" for number, text in enumerate(critiques, 1))
        scores = [
            [review.score for review in reviews[aspect]] if aspect in reviews else [_not_judged(aspect, learnt)]
            for aspect in ASPECTS
        ]
        return io.NodeOutput(report, *scores, critiques)


def _line(aspect: Aspect, review: Review) -> str:
    return f"{aspect.replace('_', ' ').capitalize()} {review.score:+.2f}: {' '.join(review.critique.split())}"


def _not_judged(aspect: Aspect, learnt: list[Aspect]) -> ExecutionBlocker:
    if aspect in learnt:
        return sockets.needs_input("references")
    return ExecutionBlocker(f"This critic was not trained on {aspect}.")


def _critics() -> dict[str, Path]:
    """By name, from ComfyUI's own folder and those of extra_model_paths.yaml. The first of a name wins."""
    critics: dict[str, Path] = {}
    for root in model_roots(FOLDER):
        for folder in sorted(root.glob("[!.]*")):
            if not is_shut(folder) and (folder / CARD).is_file():
                critics.setdefault(folder.name, folder)
    return critics
