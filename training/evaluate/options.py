"""The commands' options. Nothing here loads torch."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro

from disco_core.errors import DiscoError
from disco_core.faces.thresholds import Thresholds, thresholds_of
from disco_core.headcount import MOST_PEOPLE
from training.config import PresetName, QualityConfig, QualityName
from training.judge import JudgeConfig
from training.sizes import parse_size

MOST_PICTURES = 1_000_000
MOST_RUNS = 24
CLIP = "timm/vit_base_patch32_clip_224.openai"  # OpenAI's ViT-B/32, in OpenCLIP's layout


def _at_most_one(options: object, *names: str) -> None:
    given = [name for name in names if getattr(options, name) is not None]
    if len(given) > 1:
        raise DiscoError(f"Give --{given[0]} or --{given[1]}, not both.")


@dataclass(frozen=True)
class GenerateOptions:
    """Draw a picture for each prompt, with its index as the seed. Run the same command again to resume."""

    output: Path
    """The folder for the pictures: a new one, or one to resume."""
    preset: tyro.conf.Positional[PresetName] = "mini"
    lora: str | None = None
    """A file, a PEFT folder, or Qualcomm-AI-Research/disco. By default, the base model draws."""
    lora_alpha: float | None = None
    """For a LoRA file that does not state its own scale."""
    prompts: Path | None = None
    """A .jsonl, .csv or .txt file. By default, the 1,200 generated test prompts."""
    geneval2: Path | None = None
    """GenEval2's geneval2_data.jsonl, to draw its prompts and write the image_paths.json that its scorer reads."""
    testbench: Path | None = None
    """MultiHuman-TestBench's multihuman_metadata.json, to draw its prompts."""
    references: Path | None = None
    """The folder at which the references' paths start. By default, that of --prompts, or TestBench's top folder."""
    text_only: bool = False
    """Leave the references out. A model that takes none does so anyway, and says it."""
    pictures: int | None = None
    """How many to draw. By default, one for each prompt; more go round the prompts again with new seeds."""
    vae: Path | None = None
    """TAEF2's taef2_decoder.pth, or its folder, for mini-photo. By default, it is downloaded."""
    source: str | None = None
    """The model's name on the hub, or its folder. This and the next six default to the preset's."""
    size: int | str | None = None
    steps: int | None = None
    guidance: float | None = None
    text_tokens: int | None = None
    reference_size: int | None = None
    micro_batch: int | None = None
    """The most pictures per pass through the model. --memory-gb may lower it."""
    memory_gb: float | None = None
    """The GPU memory that each rank may use. By default, the card's size."""
    quantised: bool | None = None
    """Hold the model in 4 bits, which changes its pictures. None leaves it to --memory-gb."""
    gpus: int = 1
    """Ranks to start on this machine; without a GPU they run on the CPU. torchrun sets its own."""

    def __post_init__(self) -> None:
        _at_most_one(self, "prompts", "geneval2", "testbench")
        if self.geneval2 and self.pictures is not None:
            raise DiscoError("GenEval2's scorer needs one picture for each prompt, so leave out --pictures.")
        if self.lora_alpha is not None and self.lora is None:
            raise DiscoError("--lora-alpha needs --lora.")
        if self.references and (self.text_only or not (self.prompts or self.testbench)):
            raise DiscoError("--references needs --prompts or --testbench, and no --text-only.")
        if self.reference_size is not None and not 64 <= self.reference_size <= 1024:
            raise DiscoError(f"--reference-size must be from 64 to 1,024, not {self.reference_size}.")
        if self.memory_gb is not None and not 0 < self.memory_gb < math.inf:
            raise DiscoError(f"--memory-gb must be more than 0, not {self.memory_gb}.")
        if self.guidance is not None and not 0 <= self.guidance < math.inf:
            raise DiscoError(f"--guidance must be 0 or more, not {self.guidance}.")
        if self.vae and self.preset != "mini-photo":
            raise DiscoError("--vae is for mini-photo. The other presets take their VAE from --source.")
        try:
            object.__setattr__(self, "size", None if self.size is None else parse_size(self.size))
        except ValueError as error:
            raise DiscoError(f"--size cannot be {self.size}: {error}.") from None
        limits = {"pictures": MOST_PICTURES, "steps": 1000, "text_tokens": 512, "micro_batch": 4096}
        for name, most in (limits | {"gpus": 1024}).items():
            if (value := getattr(self, name)) is not None and not 1 <= value <= most:
                raise DiscoError(f"--{name.replace('_', '-')} must be from 1 to {most:,}, not {value}.")


@dataclass(frozen=True)
class QualitySource:
    folder: Path | None = None
    """Where the model's files are, if not on the hub."""
    servers: tuple[str, ...] = ()
    """Addresses of `python -m training.serve`, to use in place of a local model."""


@dataclass(frozen=True)
class QuantisableSource(QualitySource):
    quantised: bool = False
    """Load 8-bit weights, for cards of 12 GB."""


@dataclass(frozen=True)
class ScoreOptions:
    """Count the faces in a folder of pictures, and find those that repeat."""

    folder: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="FOLDER")]
    """The pictures. Sub-folders are included."""
    output: Path
    """The folder for images.jsonl, summary.json and report.html."""
    people: int | None = None
    """How many people every picture should show."""
    prompts: Path | None = None
    """A .jsonl, .csv or .txt file of prompts, matched to pictures by its `file` column or as 0.png, 1.png and so on.
    By default, the prompts that `generate` left, or else those inside ComfyUI's PNGs."""
    testbench: Path | None = None
    """MultiHuman-TestBench's multihuman_metadata.json, for pictures named 0.png, 1.png and so on."""
    references: Path | None = None
    """Add identity similarity. The folder at which the paths of TestBench's or the prompts' references start."""
    face_pack: str | None = None
    """A face pack's name or folder: buffalo_l by default, and mini for the cartoon miniature's pictures. InsightFace's
    packs are for non-commercial use only."""
    mode: Literal["thorough", "paper"] = "thorough"
    """thorough also finds close-ups, small faces and tilted heads. paper is the single pass of published figures."""
    min_face_size: int = 0
    """Ignore faces narrower than this many pixels, such as passers-by."""
    duplicate: float | None = None
    """Faces at least this similar are the same person. The metrics use it. By default, 0.5, or 0.57 for opencv."""
    lookalike: float | None = None
    """Faces at least this similar are marked as alike. By default, 0.4, or 0.45 for opencv."""
    measured_only: bool = False
    """Leave missing and unreadable pictures out of the metrics. Otherwise they count as failures."""
    quality: tuple[QualityName, ...] | None = None
    """Quality models to add; they need every picture's prompt. By default, the preset's for a folder from `generate`,
    hpsv2.1 for TestBench, and otherwise none."""
    hpsv3: QuantisableSource = QuantisableSource()
    hpsv2: QualitySource = QualitySource()
    clothing: bool = False
    """Add how alike the clothes in each picture are."""
    clothing_model: str = CLIP
    """An OpenCLIP model's name on the hub, or its folder."""
    body_types: bool = False
    """Add how many people in each picture share a body type, by asking the judge."""
    judge: JudgeConfig = JudgeConfig()
    """The judge of body types, and of TestBench's actions."""
    ask_again: bool = False
    """Ask the judge again about the pictures for which it gave an unreadable answer."""
    engine: Literal["auto", "onnxruntime", "torch", "insightface"] = "auto"
    """What runs the face models."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    cache: Path | None = None
    """The file that keeps measurements, face embeddings among them. By default, measurements.sqlite in --output."""

    def __post_init__(self) -> None:
        _at_most_one(self, "people", "prompts", "testbench")
        if self.body_types and not self.judge.model:
            raise DiscoError("--body-types needs --judge.model.")
        if self.judge.model and not (self.testbench or self.body_types):
            raise DiscoError("The judge has nothing to answer. Add --testbench or --body-types.")
        if self.clothing_model != CLIP and not self.clothing:
            raise DiscoError("--clothing-model needs --clothing.")
        if self.people is not None and not 1 <= self.people <= MOST_PEOPLE:
            raise DiscoError(f"--people must be from 1 to {MOST_PEOPLE}, not {self.people}.")
        for name, source in self._quality_sources.items():
            if source != type(source)() and name not in (self.quality or ()):
                raise DiscoError(f"There are options for {name}, so add --quality {name}.")
            if source.servers and source != type(source)(servers=source.servers):
                raise DiscoError(f"A server loads its own {name}, so give its address and no other option for it.")

    def thresholds(self, embedder: str) -> Thresholds:
        found = thresholds_of(embedder).overridden(self.lookalike, self.duplicate)
        if 0 in (self.lookalike, self.duplicate) or not 0 < found.lookalike <= found.duplicate <= 1:
            raise DiscoError(f"Keep 0 < --lookalike ({found.lookalike}) <= --duplicate ({found.duplicate}) <= 1.")
        return found

    def quality_config(self, name: QualityName) -> QualityConfig:
        return QualityConfig(name, **asdict(self._quality_sources.get(name, QualitySource())))

    @property
    def _quality_sources(self) -> dict[str, QualitySource]:
        return {"hpsv3": self.hpsv3, "hpsv2.1": self.hpsv2}


@dataclass(frozen=True)
class CompareOptions:
    """Set scored runs side by side, with confidence intervals for their differences from the first."""

    runs: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="SCORES SCORES [SCORES ...]")]
    """Folders that `score` wrote. The first is the baseline."""
    output: Path
    """The folder for comparison.html, comparison.md and comparison.csv."""
    names: tuple[str, ...] = ()
    """What to call the runs. By default, their folders' names."""

    def __post_init__(self) -> None:
        if not 2 <= len(self.runs) <= MOST_RUNS:
            raise DiscoError(f"Give from 2 to {MOST_RUNS} folders of scores, not {len(self.runs)}.")
        if self.names and not len(self.names) == len(set(self.names)) == len(self.runs):
            raise DiscoError(f"--names needs {len(self.runs)} different names, one for each run.")
