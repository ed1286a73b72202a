"""The commands' options. Nothing here loads torch."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Literal, get_args

import tyro
from annotated_types import Interval

from disco_core.critic.folder import LIMITS, Precision
from disco_core.errors import DiscoError
from disco_core.headcount import MOST_PEOPLE
from training.common.cli import CheckedOptions, Gpus, flag
from training.config.schema import Count, JudgeConfig, PresetName
from training.evaluate.options import ModelOptions
from training.judge import MOST_AT_ONCE

LETTERS = "ABCDEFGH"  # what people call a prompt's candidates
_SIZES, _RANKS = (Interval(ge=least, le=most) for least, most in (LIMITS["size"], LIMITS["rank"]))


@dataclass(frozen=True)
class LabelOptions(ModelOptions):
    """Label pairs of images, with a judge or on a page. Run it again to resume, or to apply people's decisions."""

    # With no default, so that no judge is paid to label cartoons.
    preset: Annotated[tyro.conf.Positional[PresetName | Path], tyro.conf.arg(metavar="PRESET|FOLDER")]
    """The model that generates the candidates, or a folder of images with a sub-folder for each generator."""
    output: Path
    """The folder for images and labels: a new one, or one to resume."""
    prompts: Path | None = None
    """A .jsonl, .csv or .txt file of prompts. Identity is labelled for those that have references. A preset needs
    it. For a folder, the default is what `generate` left, or else each image's caption or metadata."""
    references: Path | None = None
    """The folder at which the references' paths start. By default, it is that of --prompts."""
    judge: JudgeConfig = JudgeConfig()
    """The vision-language model that labels. Without one, every pair is left to people."""
    candidates: Annotated[int, Interval(ge=2, le=len(LETTERS))] | None = None
    """The number of a prompt's images that are compared with each other. By default a preset generates 4, and a
    folder's are taken up to 8 at a time."""
    test_share: Annotated[float, Interval(ge=0, lt=1)] = 0.1
    """The share of the prompts whose labels go to test.jsonl."""
    parallel: Annotated[int, Interval(ge=1, le=MOST_AT_ONCE)] = 8
    """An endpoint is asked this many questions at once."""
    ask_again: bool = False
    """Repeat the questions that got a tie or an unreadable answer."""
    people: Annotated[int, Interval(ge=1, le=MOST_PEOPLE)] | None = None
    """The head count of a folder's images whose captions or metadata give none."""
    decisions: tuple[Path, ...] = ()
    """Files that the review page saved. Those in --output are always read, under any name that ends in .json."""

    def check(self) -> None:
        super().check()
        if self.folder is None:
            if self.prompts is None:
                raise DiscoError(f"{self.preset} needs --prompts. For a folder of that name, write its whole path.")
            if self.people:
                raise DiscoError('--people is for a folder of images. Give the prompts a "people" field.')
            return
        if not self.folder.is_dir():
            raise DiscoError(f"{self.folder} is neither a folder nor a preset ({', '.join(get_args(PresetName))}).")
        folder, output = self.folder.resolve(), self.output.resolve()
        if output.is_relative_to(folder) or folder.is_relative_to(output):
            raise DiscoError("--output and FOLDER must lie apart, so that neither holds the other's pictures.")
        for option in fields(ModelOptions):
            if option.name != "gpus" and getattr(self, option.name) != option.default:
                raise DiscoError(f"{flag(option.name)} is for a preset. A folder's images are generated already.")

    @property
    def folder(self) -> Path | None:
        return self.preset if isinstance(self.preset, Path) else None

    @property
    def group_size(self) -> int:
        return self.candidates or (len(LETTERS) if self.folder else 4)


@dataclass(frozen=True)
class TrainOptions(CheckedOptions):
    """Train a critic on labelled pairs. Run the same command again to resume."""

    labels: tyro.conf.Positional[Path]
    """A .jsonl file, as `label` writes it."""
    output: Path
    """A new folder for the critic."""
    base: str = "Qwen/Qwen2-VL-7B-Instruct"
    """An image-text-to-text model: its name on the hub, or its folder."""
    size: Annotated[int, _SIZES] = 448
    """The side, in pixels, of the square in which the critic sees each image."""
    rank: Annotated[int, _RANKS] = 64
    """The rank of the LoRA."""
    learning_rate: Annotated[float, Interval(ge=1e-9, le=1)] = 1e-4
    """The highest learning rate, which the warm-up reaches."""
    epochs: Annotated[int, Interval(ge=1, le=1000)] = 1
    """The number of passes over the labels."""
    ranking_weight: Annotated[float, Interval(ge=1e-3, le=1000)] = 0.7
    """The weight of the Bradley-Terry loss, beside the critique's."""
    pairs_per_step: Annotated[int, Interval(ge=1, le=4096)] = 8
    """The number of pairs in a step over all GPUs. It is rounded up to a multiple of their number."""
    precision: Precision = "bfloat16"
    """The precision of the base model, also when the critic scores. float32 is faster on a CPU without bfloat16."""
    seed: Annotated[int, Interval(ge=0, le=2**31)] = 0
    """The seed of the LoRA's weights and of the labels' order."""
    gpus: Gpus = 1
    """The number of ranks to start on this machine. Without a GPU, they run on the CPU."""
    gradient_checkpointing: bool = False
    """Save VRAM, at the cost of about a third more time."""
    checkpoint_steps: Count = 50
    """The number of steps between checkpoints."""
    face_pack: str = "opencv"
    """The pack whose detector cuts out the faces that the critic compares: its name, its folder, or none."""


@dataclass(frozen=True)
class AccuracyOptions:
    """Measure how often a critic, and other scorers beside it, prefer the image that the label prefers."""

    labels: tyro.conf.Positional[Path]
    """A .jsonl file of held-out pairs. Any with an image that the critic was trained on are left out."""
    critic: Path
    """The folder that `train` made."""
    output: Path | None = None
    """A new .json file for the table and for every pair's scores and critiques."""
    untrained: bool = True
    """Also ask the base model for a rating from 1 to 5."""
    face_pack: str = "buffalo_l"
    """The ArcFace pack that judges identity: its name, its folder, mini for the cartoons, or none."""
    quality: Literal["hpsv2.1", "hpsv3", "none"] = "hpsv2.1"
    """The preference model that judges every aspect."""
    quality_folder: Path | None = None
    """The folder of that model. By default, it comes from the hub."""
    device: str = "auto"
    """The models run on auto, cpu, cuda or cuda:N."""
