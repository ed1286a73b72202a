from pathlib import Path

import torch
from comfy_api.latest import io

from ..disco_core.errors import DiscoError
from ..disco_core.files import is_shut
from ..disco_core.quality import MODELS, load_quality
from . import sockets
from .hosting import GIB, HostedModel, in_steps, model_roots

QUALITY_MODEL = io.Custom("DISCO_QUALITY_MODEL")
PICTURES_PER_STEP = 8  # between progress updates and chances to cancel

# The menu's entry: the model, whether it is quantised, and the memory that a pass needs beside the weights.
CHOICES = {
    "hpsv3": ("hpsv3", False, 1.7 * GIB),
    "hpsv3 (8-bit)": ("hpsv3", True, 0.9 * GIB),
    "hpsv2.1": ("hpsv2.1", False, 0.5 * GIB),
}


class QualityModel:
    """The value on a DISCO_QUALITY_MODEL wire: a scorer whose memory ComfyUI manages."""

    def __init__(self, choice: str) -> None:
        name, quantised, working_bytes = CHOICES[choice]
        self.scorer = load_quality(name, _folder(name), "cpu", quantised)
        self.hosted = HostedModel(choice, self.scorer, working_bytes)

    def score(self, images: list[torch.Tensor], prompts: list[str]) -> list[float]:
        self.hosted.load()
        steps = in_steps(len(images), PICTURES_PER_STEP)
        return [score for step in steps for score in self.scorer(images[step], prompts[step]).tolist()]


class DisCoQualityModelLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoQualityModelLoader",
            display_name="DisCo Quality Model Loader",
            category=sockets.CATEGORY,
            description="Loads a Human Preference Score model, which rates a picture and its fit to the prompt.",
            search_aliases=["hps", "aesthetic score", "human preference"],
            inputs=[
                io.Combo.Input(
                    "model",
                    options=list(CHOICES),
                    default="hpsv2.1",
                    tooltip="hpsv2.1 needs 4 GB. hpsv3, DisCo's reward, needs 16 GB, or 10 GB in 8-bit. "
                    "Each is downloaded to models/hps on first use.",
                )
            ],
            outputs=[QUALITY_MODEL.Output("quality_model", tooltip="For HPS Score.")],
        )

    @classmethod
    def execute(cls, model: str) -> io.NodeOutput:
        if model not in CHOICES:
            raise DiscoError(f"There is no quality model {model}. Choose one of {', '.join(CHOICES)}.")
        return io.NodeOutput(QualityModel(model))


class DisCoHPSScore(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoHPSScore",
            display_name="DisCo HPS Score",
            category=sockets.CATEGORY,
            description="Rates each picture as people would: how good it looks, and how well it follows the prompt.",
            search_aliases=["hpsv3", "hpsv2", "image quality"],
            is_input_list=True,
            inputs=[
                QUALITY_MODEL.Input("quality_model", tooltip="From Quality Model Loader."),
                io.Image.Input("images", tooltip="A batch, or a list of batches."),
                io.String.Input(
                    "prompt", multiline=True, tooltip="What the pictures were made from: one, or one each."
                ),
            ],
            outputs=[
                sockets.report_output(),
                sockets.each(io.Float, "score", "on the model's own scale: about 10 for hpsv3, and 30 for hpsv2.1."),
                sockets.each(io.Float, "quality", "the score scaled to about 1, for Reward and Pick Best."),
            ],
        )

    @classmethod
    def execute(cls, quality_model: list[QualityModel], images: list[torch.Tensor], prompt: list[str]) -> io.NodeOutput:
        model = sockets.single("quality_model", quality_model)
        pictures = [picture for batch in images for picture in batch]
        prompts = sockets.broadcast("prompt", prompt, [len(batch) for batch in images])
        if not all(text.strip() for text in prompts):
            raise DiscoError("HPS rates a picture against its prompt, and the prompt is empty.")
        scores = model.score(pictures, prompts)
        lines = [f"Picture {number}: {model.scorer.name} {score:.2f}" for number, score in enumerate(scores, 1)]
        return io.NodeOutput("\n".join(lines), scores, [score * model.scorer.reward_scale for score in scores])


def _folder(name: str) -> Path:
    """Return the first folder that has the weights, or else the one that takes downloads."""
    folders = [root / name for root in model_roots("hps") if not is_shut(root / name)]
    if not folders:
        raise DiscoError(f"This user cannot read ComfyUI's folder models/hps/{name}. Give it permission.")
    return next((folder for folder in folders if (folder / MODELS[name].weights).is_file()), folders[0])
