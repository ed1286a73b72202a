"""Every setting of a run. The defaults are the DisCo paper's for FLUX.1-dev; presets.py varies them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Interval, Le, Lt
from tyro.conf import Positional

from disco_core.aspects import ASPECTS, Aspect
from disco_core.rewards import Aggregation, RewardWeights

from .judge.config import JudgeConfig
from .sizes import Size

PresetName = Literal[
    "mini",
    "mini-narrative",
    "mini-photo",
    "flux-dev",
    "flux-krea",
    "z-image",
    "z-image-turbo",
    "flux2-klein",
    "flux2-klein-base",
]
RecipeName = Literal["paper", "fast", "sft", "adpo"]
QualityName = Literal["hpsv3", "hpsv2.1", "mini"]

Count = Annotated[int, Ge(1)]
Whole = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0), Le(1e6)]
NonNegative = Annotated[float, Interval(ge=0, le=1e6)]
Share = Annotated[float, Interval(ge=0, le=1)]


@dataclass(frozen=True)
class ModelConfig:
    family: Literal["flux", "z-image", "flux2-klein", "mini", "mini-narrative", "mini-photo"] = "flux"
    source: str = "black-forest-labs/FLUX.1-dev"
    """A diffusers pipeline: its name on the hub, or a folder. FLUX.1-dev and Krea are for non-commercial use."""
    precision: Literal["bf16", "fp32"] = "bf16"
    """FLUX overflows in fp16, so that is not offered."""
    guidance: NonNegative = 3.5
    """As the model's own pipeline counts it. Above 0 on Z-Image, or 1 on klein, every step takes two passes."""
    text_tokens: Annotated[int, Interval(ge=1, le=512)] = 128
    reference_size: Annotated[int, Interval(ge=64, le=1024)] = 512
    """References are shrunk to the area of a square with this side. Each then costs as much as such a picture."""
    vae: Path | None = None
    """TAEF2's taef2_decoder.pth, or its folder, for mini-photo. By default, it is downloaded."""
    offload_text: bool | None = None
    """Keep the text encoders off the card. None, here and in the next four, leaves it to --memory-gb."""
    offload_latents: bool | None = None
    """Keep an epoch's rollouts off the card."""
    tiled_decoding: bool | None = None
    """Decode pictures of over 512 px in tiles."""
    gradient_checkpointing: bool | None = None
    """Saves memory, for one more pass per trained step."""
    quantised: bool | None = None
    """Hold the frozen base in 4 bits. A resumed run keeps what it began with."""
    compile: bool = False
    """Compile the transformer's blocks, which takes minutes at start-up."""

    @property
    def is_miniature(self) -> bool:
        return self.family.startswith("mini")

    @property
    def is_cartoon(self) -> bool:
        return self.family in ("mini", "mini-narrative")


@dataclass(frozen=True)
class LoraConfig:
    rank: Count = 64
    alpha: Positive = 128
    start_from: str | None = None
    """An existing LoRA to go on from: a file, a PEFT folder, or Qualcomm-AI-Research/disco."""


@dataclass(frozen=True)
class PromptConfig:
    file: Path | None = None
    """JSONL, CSV or text. By default, 30,000 generated prompts."""
    curriculum_epochs: Whole = 60
    """Epochs over which larger groups are phased in."""
    curriculum_exponent: Positive = 3
    simple_people: Count = 4
    """The largest group that the first epoch asks for."""


@dataclass(frozen=True)
class SamplingConfig:
    groups: Count = 48
    """Prompts per epoch."""
    group_size: Annotated[int, Ge(2)] = 21
    """Pictures per prompt."""
    micro_batch: Count = 3
    """The most pictures per pass through the model. --memory-gb may lower it."""
    size: Size = 512
    """The size of a training image in pixels: a side, or a width and height such as 768x512."""
    steps: Annotated[int, Interval(ge=2, le=1000)] = 14


@dataclass(frozen=True)
class FaceConfig:
    pack: str = "antelopev2"
    """A pack's name or folder. InsightFace's packs are for non-commercial use."""
    mode: Literal["paper", "thorough"] = "paper"
    engine: Literal["auto", "onnxruntime", "torch", "insightface"] = "auto"


@dataclass(frozen=True)
class QualityConfig:
    model: QualityName | None = "hpsv3"
    """The quality reward. None trains without one."""
    folder: Path | None = None
    """Where its files are, if not on the hub."""
    quantised: bool = False
    servers: tuple[str, ...] = ()
    """Addresses of `python -m training.serve`. With none, every rank loads the model itself."""
    patience_seconds: Positive = 600
    """How long to retry servers that fail, before saving and stopping."""


@dataclass(frozen=True)
class RewardConfig:
    weights: RewardWeights = RewardWeights()
    aggregation: Aggregation = "max"
    """Which of a picture's face pairs sets its intra term."""
    group_term: Literal["leave-one-out", "nearest"] = "leave-one-out"
    """The paper's group term, or each face's distance from its nearest match in the other pictures."""
    discount_missing: bool = False
    """Scale the diversity terms by the share of people who are there, so that leaving one out does not pay."""
    grain_penalty: NonNegative = 0
    """Shrink the diversity terms by this much for each level of grain, which hides clones from the embedder."""
    clothing_model: str = "Marqo/marqo-fashionSigLIP"
    """An OpenCLIP model's name on the hub, or its folder. It is used only if a clothing term has weight."""


@dataclass(frozen=True)
class GrpoConfig:
    noise: Annotated[float, Gt(0), Le(2)] = 0.9
    """The noise level of an exploring step."""
    window: Count | None = None
    """Explore and train on this many steps in a row, placed at random. None takes all but the last."""
    window_reach: Share = 0.5
    """The share of the schedule, from its start, within which the window lies."""
    clip: Positive = 1e-4
    kl_weight: NonNegative = 0.01


@dataclass(frozen=True)
class AdpoConfig:
    prompts: Annotated[int, Interval(ge=1, le=1_000_000)] = 2000
    """How many prompts get --sampling.group-size candidates. --sampling.groups is then the pairs per epoch."""
    candidates: Path | None = None
    """Where they are stored, by default in the run's folder. Runs that name the same folder share them."""
    critic: Path | None = None
    """A folder from `python -m training.critic train`. Without one, the judge, the faces and HPS score."""
    critic_servers: tuple[str, ...] = ()
    """Addresses of `python -m training.serve` that run that critic."""
    judge: JudgeConfig = JudgeConfig("Qwen/Qwen2-VL-7B-Instruct")
    aspects: tuple[Aspect, ...] = ASPECTS
    dominance: bool = True
    """A winner must be better on every aspect. Otherwise their mean decides."""
    threshold: Annotated[float, Interval(ge=-1e6, le=1e6)] | None = -0.5
    """A winner's least score on each aspect: in standard deviations from the mean, or in a critic's logits."""
    beta: Positive = 5000
    beta_range: Share = 0.3
    """How far beta follows the gap between a pair's scores. 0 fixes it."""
    beta_slope: Annotated[float, Gt(0), Le(100)] = 2
    beta_centre: Annotated[float, Interval(ge=0, le=5)] = 0.4
    """The gap that gets exactly --adpo.beta."""
    noise_levels: Count = 1
    """How many times a pair is noised within its batch."""


@dataclass(frozen=True)
class OptimizerConfig:
    name: Literal["adamw", "adafactor"] = "adamw"
    learning_rate: Positive = 1e-4
    warmup_share: Share = 0
    """The share of the run over which the rate rises from 0."""
    final_rate_share: Share = 1.0
    """The rate falls in a straight line to this share of itself."""
    updates: Count = 2
    """Optimizer steps per epoch, which share its groups equally."""
    weight_decay: NonNegative = 1e-4
    max_gradient_norm: Positive = 1.0
    ema: Annotated[float, Ge(0), Lt(1)] = 0.9
    """Decay of the averaged weights, which are the ones evaluated and exported."""


@dataclass(frozen=True)
class EvaluationConfig:
    prompts: Path | None = None
    """By default, the generated test set, which shares no scene with the training prompts."""
    every: Count = 30
    """Epochs between validations."""
    validation_pictures: Count = 96
    """Pictures in each validation. These choose the best checkpoint."""
    test_pictures: Count = 1200
    """Pictures in the reported before and after, on other seeds."""
    size: Size = 1024
    steps: Annotated[int, Interval(ge=1, le=1000)] = 28
    micro_batch: Count = 4
    quality: QualityName | None = "hpsv2.1"
    quality_folder: Path | None = None


@dataclass(frozen=True)
class CheckpointConfig:
    minutes: NonNegative = 15
    """Save at the end of an epoch once this long has passed. 0 saves every epoch."""
    keep: Count = 2
    """Recent checkpoints to keep, besides the best."""


@dataclass(frozen=True)
class Config:
    """Train a LoRA that draws the right number of different people. Run the same command again to resume."""

    preset: Positional[PresetName] = "flux-dev"
    recipe: RecipeName = "paper"
    output: Path | None = None
    """The run's folder. By default, runs/PRESET-RECIPE-SEED."""
    seed: Whole = 0
    epochs: Count = 480
    objective: Literal["grpo", "sft", "adpo"] = "grpo"
    trackers: tuple[Literal["tensorboard", "wandb"], ...] = ("tensorboard",)
    timeout_minutes: Positive = 60
    """How long a rank waits for the others before it gives up."""
    memory_gb: Positive | None = None
    """The GPU memory that each rank may use, to which the run fits itself. By default, the card's size."""
    model: ModelConfig = ModelConfig()
    lora: LoraConfig = LoraConfig()
    prompts: PromptConfig = PromptConfig()
    sampling: SamplingConfig = SamplingConfig()
    faces: FaceConfig = FaceConfig()
    quality: QualityConfig = QualityConfig()
    reward: RewardConfig = RewardConfig()
    grpo: GrpoConfig = GrpoConfig()
    adpo: AdpoConfig = AdpoConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    checkpoints: CheckpointConfig = CheckpointConfig()

    @property
    def folder(self) -> Path:
        return self.output or Path("runs", f"{self.preset}-{self.recipe}-{self.seed}")

    @property
    def groups_per_update(self) -> int:
        return self.sampling.groups // self.optimizer.updates

    @property
    def critic(self) -> Path | None:
        """The critic that scores this run, in place of every other scorer."""
        return self.adpo.critic if self.objective == "adpo" else None
