"""The commands' options. Nothing here loads torch."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro
from annotated_types import Gt, Interval, Le

from disco_core.errors import DiscoError
from disco_core.faces.thresholds import Thresholds, thresholds_of
from disco_core.headcount import MOST_PEOPLE
from training.common.cli import CheckedOptions, Gpus
from training.common.custom import function_name
from training.config.schema import (
    FaceEngine,
    FaceMode,
    JudgeConfig,
    NonNegative,
    Positive,
    PresetName,
    QualityConfig,
    QualityName,
    ReferenceSize,
    Steps,
    TextTokens,
    Whole,
)
from training.config.sizes import Size

MOST_PICTURES = 1_000_000
MOST_RUNS = 24
CLIP = "timm/vit_base_patch32_clip_224.openai"  # OpenAI's ViT-B/32, in OpenCLIP's layout

Similarity = Annotated[float, Gt(0), Le(1)]


@dataclass(frozen=True, kw_only=True)
class ModelOptions(CheckedOptions):
    """The options of every command that generates images. Those that are None are left to the preset."""

    lora: str | None = None
    """A LoRA file, a run's or a PEFT folder, or Qualcomm-AI-Research/disco. By default, the base model is used."""
    lora_alpha: float | None = None
    """The alpha of a LoRA file that does not state its own scale."""
    lora_strength: Annotated[float, Interval(ge=-10, le=10)] = 1.0
    """The LoRA's strength, where 1 is as it was trained."""
    source: str | None = None
    """The model's name on the hub, its folder, or its transformer's file. By default, it is the preset's."""
    pipeline: str | None = None
    """When the source is a single file, this diffusers pipeline gives the settings and all the other networks."""
    text_encoders: tuple[Path, ...] | None = None
    """The .safetensors files of text encoders, in any order, to use in place of the pipeline's."""
    size: Size | None = None
    """The size of an image in pixels: a side, or a width and height such as 768x512."""
    steps: Steps | None = None
    """The number of denoising steps."""
    guidance: NonNegative | None = None
    """The guidance, as the model's pipeline counts it."""
    text_tokens: TextTokens | None = None
    """The most tokens of a prompt that the model reads."""
    reference_size: ReferenceSize | None = None
    """References are shrunk to the area of a square with this side."""
    micro_batch: Annotated[int, Interval(ge=1, le=4096)] | None = None
    """The most images in one pass through the model. --memory-gb may lower it."""
    vae: Path | None = None
    """A .safetensors file to use in place of the pipeline's VAE. For mini-photo, taef2_decoder.pth or its folder."""
    memory_gb: Positive | None = None
    """The VRAM that each rank may use. By default, it is all of the GPU's."""
    quantised: bool | None = None
    """Hold the model in 4 bits, which changes its images. None leaves it to --memory-gb."""
    gpus: Gpus = 1
    """The number of ranks to start on this machine. Without a GPU, they run on the CPU."""

    def check(self) -> None:
        if self.lora is None and (self.lora_alpha is not None or self.lora_strength != 1):
            raise DiscoError("--lora-strength and --lora-alpha need --lora.")


@dataclass(frozen=True)
class GenerateOptions(ModelOptions):
    """Generate an image for each prompt, each from its own seed. Run the same command again to resume."""

    output: Path
    """The folder for the images: a new one, or one to resume."""
    preset: tyro.conf.Positional[PresetName] = "mini"
    """The model that generates them."""
    prompts: Path | None = None
    """A .jsonl, .csv or .txt file of prompts. By default, the generated test prompts are used."""
    geneval2: Path | None = None
    """GenEval2's geneval2_data.jsonl. Its prompts are used, and the image_paths.json for its scorer is written."""
    testbench: Path | None = None
    """MultiHuman-TestBench's multihuman_metadata.json, whose prompts are used."""
    references: Path | None = None
    """The folder at which the references' paths start. By default, that of --prompts, or TestBench's top folder."""
    text_only: bool = False
    """Leave the references out. A model that takes none does so anyway, and says it."""
    pictures: Annotated[int, Interval(ge=1, le=MOST_PICTURES)] | None = None
    """The number of images. By default there is one for each prompt; more go round the prompts with new seeds."""
    first_seed: Annotated[int, Interval(ge=0, le=2**62)] = 0
    """The seed of 0.png. Each further image takes the next."""

    def check(self) -> None:
        super().check()
        self.allow_one_of("prompts", "geneval2", "testbench")
        if self.geneval2 and self.pictures is not None:
            raise DiscoError("GenEval2's scorer needs one picture for each prompt, so leave out --pictures.")
        if self.references and (self.text_only or not (self.prompts or self.testbench)):
            raise DiscoError("--references needs --prompts or --testbench, and no --text-only.")


@dataclass(frozen=True)
class QualitySource:
    folder: Path | None = None
    """The folder of the model's files. By default, they come from the hub."""
    servers: tuple[str, ...] = ()
    """The addresses of `python -m training.serve`, to use in place of a local model."""


@dataclass(frozen=True)
class QuantisableSource(QualitySource):
    quantised: bool = False
    """Load 8-bit weights, for GPUs of 12 GB."""


@dataclass(frozen=True)
class FolderOptions(CheckedOptions):
    """The options of every command that measures the faces in a folder."""

    folder: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="FOLDER")]
    """The folder of images. Its sub-folders are included."""
    output: Path
    """The folder for images.jsonl, summary.json and report.html."""
    people: Annotated[int, Interval(ge=1, le=MOST_PEOPLE)] | Literal["any"] | None = None
    """The number of people that every image should show, or `any` to check no count."""
    prompts: Path | None = None
    """A .jsonl, .csv or .txt file of prompts, matched to images by its `file` column or as 0.png, 1.png and so on.
    By default, the prompts are those that `generate` left, or else each image's caption or metadata."""
    face_pack: str | None = None
    """The name or folder of the face pack. By default it is buffalo_l, or a miniature's own for its images. Of the
    named ones, only opencv may be used commercially."""
    mode: FaceMode = "thorough"
    """thorough also finds close-ups, small faces and tilted heads. paper is the single pass of published metrics."""
    min_face_size: Whole = 0
    """Faces narrower than this many pixels are background. At 0, thorough mode tells passers-by by size and blur."""
    engine: FaceEngine = "auto"
    """The library that runs the face models."""
    device: str = "auto"
    """The models run on auto, cpu, cuda or cuda:N."""
    cache: Path | None = None
    """The file that keeps measurements, face embeddings among them. By default, it is in ~/.cache/comfyui-disco."""


@dataclass(frozen=True)
class ScoreOptions(FolderOptions):
    """Count the faces in a folder of images, and find those that repeat."""

    testbench: Path | None = None
    """MultiHuman-TestBench's multihuman_metadata.json, for images named 0.png, 1.png and so on."""
    references: Path | None = None
    """Score known characters. Give the folder at which the paths of TestBench's or the prompts' references start.
    A folder from `generate` knows its own."""
    critic: Path | None = None
    """Add the scores of a critic: a folder from `python -m training.critic train`."""
    duplicate: Similarity | None = None
    """Faces this similar are the same person, which the metrics count. By default it is 0.5, or 0.57 for opencv."""
    lookalike: Similarity | None = None
    """Faces this similar fail the verdict. By default it is 0.34, or 0.45 for opencv."""
    measured_only: bool = False
    """Leave missing and unreadable images out of the metrics. Otherwise they count as failures."""
    quality: tuple[QualityName, ...] | None = None
    """The quality models to add, which need every image's prompt. By default, a folder from `generate` gets its
    preset's, and TestBench gets hpsv2.1. Pass --quality with no value to skip quality scoring."""
    hpsv3: QuantisableSource = QuantisableSource()
    hpsv2: QualitySource = QualitySource()
    reward: tuple[str, ...] = ()
    """Add rewards of your own, each as FILE.py:NAME or module:NAME. Their code is executed."""
    clothing: bool = False
    """Add how alike the clothes in each image are."""
    clothing_model: str = CLIP
    """The name on the hub, or the folder, of the OpenCLIP model that compares clothes."""
    body_types: bool = False
    """Add how many people in each image share a body type, by asking the judge."""
    judge: JudgeConfig = JudgeConfig()
    """The judge of body types, of TestBench's actions, or else of how scenes with references follow their prompts."""
    ask_again: bool = False
    """Ask the judge again about the images for which it gave an unreadable answer."""

    def check(self) -> None:
        self.allow_one_of("people", "prompts", "testbench")
        if len(self.rewards) < len(self.reward):
            raise DiscoError("Each function in --reward needs a name of its own.")
        if self.body_types and not self.judge.model:
            raise DiscoError("--body-types needs --judge.model.")
        if self.clothing_model != CLIP and not self.clothing:
            raise DiscoError("--clothing-model needs --clothing.")
        for name, source in self._quality_sources.items():
            if source != type(source)() and name not in (self.quality or ()):
                raise DiscoError(f"There are options for {name}, so add --quality {name}.")
            if source.servers and source != type(source)(servers=source.servers):
                raise DiscoError(f"A server loads its own {name}, so give its address and no other option for it.")

    @property
    def rewards(self) -> dict[str, str]:
        return {function_name(address): address for address in self.reward}

    def thresholds(self, embedder: str) -> Thresholds:
        found = thresholds_of(embedder).overridden(self.lookalike, self.duplicate)
        if found.lookalike > found.duplicate:
            raise DiscoError(f"--lookalike ({found.lookalike}) cannot be more than --duplicate ({found.duplicate}).")
        return found

    def quality_config(self, name: QualityName) -> QualityConfig:
        return QualityConfig(name, **asdict(self._quality_sources.get(name, QualitySource())))

    @property
    def _quality_sources(self) -> dict[str, QualitySource]:
        return {"hpsv3": self.hpsv3, "hpsv2.1": self.hpsv2}


@dataclass(frozen=True)
class CompareOptions(CheckedOptions):
    """Set scored runs side by side, with confidence intervals for their differences from the first."""

    runs: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="SCORES SCORES [SCORES ...]")]
    """The folders that `score` wrote. The first is the baseline."""
    output: Path
    """The folder for comparison.html, comparison.md and comparison.csv."""
    names: tuple[str, ...] = ()
    """The names to show for the runs. By default, they are the folders' names."""

    def check(self) -> None:
        if not 2 <= len(self.runs) <= MOST_RUNS:
            raise DiscoError(f"Give from 2 to {MOST_RUNS} folders of scores, not {len(self.runs)}.")
        if self.names and not len(self.names) == len(set(self.names)) == len(self.runs):
            raise DiscoError(f"--names needs {len(self.runs)} different names, one for each run.")
