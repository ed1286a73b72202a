"""Every setting of a run. The defaults are the DisCo paper's for FLUX.1-dev; presets.py varies them.

A stored run that lacks a setting gets the default given here. So a new setting's default must leave training as it
was, and only a preset or a recipe may turn it on.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from annotated_types import Ge, Gt, Interval, Le, Lt
from tyro.conf import Positional, Suppress

from disco_core.aspects import ASPECTS, Aspect
from disco_core.errors import DiscoError
from disco_core.rewards import Aggregation, GroupTerm, RewardWeights
from training.common.cli import CheckedOptions

from .models import MINIATURES, MODELS, is_single_file
from .sizes import Size

if TYPE_CHECKING:
    PresetName = str
    FamilyName = str
else:
    PresetName = Literal[(*MINIATURES, *MODELS)]
    FamilyName = Literal[(*(model.family for model in MODELS.values()), *MINIATURES)]
RecipeName = Literal["paper", "fast", "sft", "adpo", "adpo-paper"]
QualityName = Literal["hpsv3", "hpsv2.1", "mini"]
FaceMode = Literal["thorough", "paper"]
FaceEngine = Literal["auto", "onnxruntime", "torch", "insightface"]

Count = Annotated[int, Ge(1)]
Whole = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0), Le(1e6)]
NonNegative = Annotated[float, Interval(ge=0, le=1e6)]
Share = Annotated[float, Interval(ge=0, le=1)]
Steps = Annotated[int, Interval(ge=1, le=1000)]
TextTokens = Annotated[int, Interval(ge=1, le=512)]
ReferenceSize = Annotated[int, Interval(ge=64, le=1024)]


@dataclass(frozen=True)
class ModelConfig:
    family: FamilyName = "flux"
    """The model's architecture, which the preset sets."""
    source: str = "black-forest-labs/FLUX.1-dev"
    """A diffusers pipeline's name on the hub or its folder, or a transformer's .safetensors file from ComfyUI."""
    pipeline: str = "black-forest-labs/FLUX.1-dev"
    """When the source is a single file, this diffusers pipeline gives the settings and all the other networks."""
    text_encoders: tuple[Path, ...] = ()
    """The .safetensors files of text encoders, in any order, to use in place of the pipeline's."""
    precision: Literal["bf16", "fp32"] = "bf16"
    """The precision of the weights. FLUX overflows in fp16, so that is not offered."""
    guidance: NonNegative = 3.5
    """The guidance, as the model's pipeline counts it. Except on FLUX.1, guiding takes a second pass."""
    text_tokens: TextTokens = 128
    """The most tokens of a prompt that the model reads."""
    reference_size: ReferenceSize = 512
    """References are shrunk to the area of a square with this side. Each then costs as much as such an image."""
    vae: Path | None = None
    """A .safetensors file to use in place of the pipeline's VAE. For mini-photo, taef2_decoder.pth or its folder."""
    offload_text: bool | None = None
    """Keep the text encoders off the GPU. With None, here and in the next four, --memory-gb decides."""
    offload_latents: bool | None = None
    """Keep an epoch's rollouts off the GPU."""
    tiled_decoding: bool | None = None
    """Decode images of over 512 px in tiles."""
    gradient_checkpointing: bool | None = None
    """Save VRAM at the cost of one more pass for each trained step."""
    quantised: bool | None = None
    """Hold the frozen base in 4 bits. A resumed run keeps what it began with."""
    compile: bool = False
    """Compile the transformer's blocks on a GPU, unless the base is in 4 bits. It takes minutes at start-up."""

    @property
    def single_files(self) -> list[Path]:
        """The files of a full-size model's networks that do not come from its pipeline."""
        files = [Path(self.source) if is_single_file(self.source) else None, self.vae, *self.text_encoders]
        return [] if self.family in MINIATURES else list(filter(None, files))


@dataclass(frozen=True)
class LoraConfig:
    rank: Count = 64
    """The rank of the LoRA."""
    alpha: Positive = 128
    """The LoRA's output is scaled by alpha over the rank."""
    start_from: str | None = None
    """Go on from an existing LoRA: a file, a run's or a PEFT folder, or Qualcomm-AI-Research/disco."""
    targets: tuple[str, ...] = ()
    """The linear layers to train, by the ends of their names, where * stands for anything. By default, the family's."""


@dataclass(frozen=True)
class PromptConfig:
    file: Path | None = None
    """The training prompts, as JSONL, CSV or text. By default, 30,000 are generated."""
    curriculum_epochs: Whole = 60
    """The number of epochs over which larger groups are phased in."""
    curriculum_exponent: Positive = 3
    """Larger groups are phased in by the curriculum's progress raised to this power."""
    simple_people: Count = 4
    """The largest group that the first epoch asks for."""


@dataclass(frozen=True)
class SamplingConfig:
    groups: Count = 48
    """The number of prompts in an epoch."""
    group_size: Annotated[int, Ge(2)] = 21
    """The number of images generated for each prompt."""
    micro_batch: Count = 3
    """The most images in one pass through the model. --memory-gb may lower it."""
    size: Size = 512
    """The size of a training image in pixels: a side, or a width and height such as 768x512."""
    steps: Annotated[int, Interval(ge=2, le=1000)] = 14
    """The number of denoising steps for a training image."""


@dataclass(frozen=True)
class FaceConfig:
    pack: str = "antelopev2"
    """The name or folder of the face pack. Of the named ones, only opencv may be used commercially."""
    mode: FaceMode = "paper"
    """paper detects faces in one pass. thorough also finds close-ups, small faces and tilted heads."""
    engine: FaceEngine = "auto"
    """The library that runs the face models."""


@dataclass(frozen=True)
class QualityConfig:
    model: QualityName | None = "hpsv3"
    """The model behind the quality reward. None trains without one."""
    folder: Path | None = None
    """The folder of its files. By default, they come from the hub."""
    quantised: bool = False
    """Keep HPSv3's decoder in 8 bits."""
    servers: tuple[str, ...] = ()
    """The addresses of `python -m training.serve`. With none, every rank loads the model itself."""
    patience_seconds: Positive = 600
    """Servers that fail are retried for this long, before the run saves and stops."""


@dataclass(frozen=True)
class CustomReward:
    function: str
    """FILE.py:NAME or module:NAME. It takes images, prompts and faces, and gives a number for each image."""
    weight: Annotated[float, Interval(ge=-1e6, le=1e6)] = 1.0
    """The weight of those numbers in the reward."""
    servers: tuple[str, ...] = ()
    """The addresses of `python -m training.serve` that run the function. With none, every rank runs it."""


@dataclass(frozen=True)
class RewardConfig:
    weights: RewardWeights = RewardWeights()
    aggregation: Aggregation = "max"
    """This chooses which of an image's face pairs sets its intra term."""
    group_term: GroupTerm = "leave-one-out"
    """Use the paper's group term, or each face's distance from its nearest match in the other images."""
    discount_missing: bool = False
    """Scale the diversity terms by the share of people who are there, so that leaving one out does not pay."""
    grain_penalty: NonNegative = 0
    """Shrink the diversity terms by this much for each level of grain, which hides clones from the embedder."""
    damage_penalty: NonNegative = 0
    """Shrink the diversity terms by this much for each damaged face, which the embedder takes for a new person."""
    clothing_model: str = "Marqo/marqo-fashionSigLIP"
    """The name on the hub, or the folder, of an OpenCLIP model. It is used only if a clothing term has weight."""
    custom: Suppress[dict[str, CustomReward]] = field(default_factory=dict)
    """Rewards of your own, by name. They are set in a --config file."""

    @property
    def all_weights(self) -> dict[str, float]:
        return asdict(self.weights) | {name: reward.weight for name, reward in self.custom.items()}


@dataclass(frozen=True)
class GrpoConfig:
    noise: Annotated[float, Gt(0), Le(2)] = 0.9
    """The noise level of an exploring step."""
    window: Count | None = None
    """Explore and train on this many steps in a row, placed at random. None takes all but the last."""
    window_reach: Share = 0.5
    """The share of the schedule, from its start, within which the window lies."""
    clip: Positive = 1e-4
    """The policy ratio is clipped at this distance from 1."""
    kl_weight: NonNegative = 0.01
    """The weight of the KL divergence from the base model."""


@dataclass(frozen=True)
class DirectConfig:
    steps: Count = 4
    """This many of an image's denoising steps are trained, spread over its schedule."""
    damage_weight: NonNegative = 0.075
    """The weight of the faces' damage in the gradient, beside the reward's intra and group weights."""
    kl_weight: NonNegative = 0.3
    """The weight of the squared distance from the base model's velocity."""
    reference_share: Annotated[float, Gt(0), Le(1)] = 0.25
    """The base model runs on this share of the trained steps, whose KL term is weighted up to match."""


@dataclass(frozen=True)
class JudgeConfig(CheckedOptions):
    model: str | None = None
    """The name on the hub, or the folder, of a vision-language model. With a URL, it is the name at that endpoint."""
    url: str | None = None
    """An OpenAI-compatible endpoint, up to /chat/completions. It is sent the images, and DISCO_JUDGE_KEY if set."""
    retries: Whole = 8
    """A request is repeated this often after a rate limit or an outage, before the command stops."""
    reply_tokens: Count = 256
    """The longest reply of a local model. Raise it for one that reasons first."""

    flag_prefix = "judge."

    def check(self) -> None:
        if self.url and not self.model:
            raise DiscoError("--judge.url needs --judge.model, the model's name at that endpoint.")


@dataclass(frozen=True)
class AdpoConfig:
    prompts: Annotated[int, Interval(ge=1, le=1_000_000)] = 2000
    """This many prompts get --sampling.group-size candidates in a round. --sampling.groups is the pairs per epoch."""
    round_epochs: Count | None = None
    """After every so many epochs, the LoRA generates fresh candidates. With None, the first ones serve throughout."""
    candidates: Path | None = None
    """The folder of the first candidates, by default within the run's. Runs that name the same folder share them."""
    pairs: Path | None = None
    """Train on the pairs in this train.jsonl from `python -m training.critic label`, and generate no candidates."""
    critic: Path | None = None
    """A folder from `python -m training.critic train`. Without one, the judge, the faces and HPS score."""
    critic_servers: tuple[str, ...] = ()
    """The addresses of `python -m training.serve` that run that critic."""
    judge: JudgeConfig = JudgeConfig("Qwen/Qwen2-VL-7B-Instruct")
    aspects: tuple[Aspect, ...] = ASPECTS
    """The aspects that decide which candidate of a pair wins."""
    distinguishability: bool = False
    """Without a critic, twins and blends score low on identity. Otherwise only each face's likeness counts."""
    identity_weight: Positive = 1
    """Under `fast`, this is the weight of identity in the reward, where each other aspect has 1."""
    dominance: bool = True
    """A winner must be better on every aspect. Otherwise their mean decides."""
    threshold: Annotated[float, Interval(ge=-1e6, le=1e6)] | None = -0.5
    """A winner must score this much on each aspect: in standard deviations from the mean, or in a critic's logits."""
    pairs_per_prompt: Count | None = None
    """Keep only this many of a prompt's pairs: those that differ most in identity. None keeps all."""
    beta: Positive = 5000
    """The scale of the difference in denoising errors within the DPO loss."""
    beta_range: Share = 0.3
    """This sets how far beta follows the gap between a pair's scores. 0 fixes beta."""
    beta_slope: Annotated[float, Gt(0), Le(100)] = 2
    """This sets how quickly beta rises with the gap."""
    beta_centre: Annotated[float, Interval(ge=0, le=5)] = 0.4
    """The gap that gets exactly --adpo.beta."""
    noise_levels: Count = 1
    """A pair is noised this many times within its batch."""


@dataclass(frozen=True)
class OptimizerConfig:
    name: Literal["adamw", "adafactor"] = "adamw"
    """The optimizer that updates the LoRA."""
    learning_rate: Positive = 1e-4
    """The highest learning rate of the run."""
    warmup_share: Share = 0
    """The share of the run over which the rate rises from 0."""
    final_rate_share: Share = 1.0
    """The rate falls in a straight line to this share of itself."""
    updates: Count = 2
    """The number of optimizer steps in an epoch, which share its groups equally."""
    weight_decay: NonNegative = 1e-4
    """The optimizer's weight decay."""
    max_gradient_norm: Positive = 1.0
    """The gradient is clipped to this norm."""
    ema: Annotated[float, Ge(0), Lt(1)] = 0.9
    """The decay of the EMA weights, which are the ones evaluated and exported."""


@dataclass(frozen=True)
class EvaluationConfig:
    prompts: Path | None = None
    """The evaluation prompts. By default, a generated set that shares no scene with the training prompts."""
    every: Count = 30
    """The number of epochs between validations."""
    validation_pictures: Count = 96
    """The number of images in each validation. These choose the best checkpoint."""
    test_pictures: Count = 1200
    """The number of images, on other seeds, in the reported before and after."""
    size: Size = 1024
    """The size of an evaluation image in pixels: a side, or a width and height such as 1344x768."""
    steps: Steps = 28
    """The number of denoising steps for an evaluation image."""
    micro_batch: Count = 4
    """The most evaluation images in one pass through the model. --memory-gb may lower it."""
    quality: QualityName | None = "hpsv2.1"
    """The quality model of the evaluation. None evaluates without one."""
    quality_folder: Path | None = None
    """The folder of its files. By default, they come from the hub."""


@dataclass(frozen=True)
class CheckpointConfig:
    minutes: NonNegative = 15
    """Save at the end of an epoch once this long has passed. 0 saves every epoch."""
    keep: Count = 2
    """The number of recent checkpoints to keep, besides the best."""


@dataclass(frozen=True)
class Config:
    preset: Positional[PresetName] = "flux-dev"
    """The model to train."""
    recipe: RecipeName = "paper"
    """The way in which it is trained."""
    output: Path | None = None
    """The run's folder. By default, it is runs/PRESET-RECIPE-SEED."""
    seed: Whole = 0
    """All of the run's randomness derives from this."""
    epochs: Count = 480
    """The length of the run. Raise it to train a run further, even a finished one."""
    objective: Literal["grpo", "direct", "sft", "adpo"] = "grpo"
    """The loss, which the recipe sets."""
    known_characters: bool = False
    """Reward --adpo.aspects in place of DisCo's terms. `fast` does so by default if the prompts have references."""
    trackers: tuple[Literal["tensorboard", "wandb"], ...] = ("tensorboard",)
    """The metrics are also logged to these."""
    timeout_minutes: Positive = 60
    """A rank waits this long for the others before it gives up."""
    memory_gb: Positive | None = None
    """The VRAM that each rank may use, to which the run fits itself. By default, it is all that the GPU has free."""
    model: ModelConfig = ModelConfig()
    lora: LoraConfig = LoraConfig()
    prompts: PromptConfig = PromptConfig()
    sampling: SamplingConfig = SamplingConfig()
    faces: FaceConfig = FaceConfig()
    quality: QualityConfig = QualityConfig()
    reward: RewardConfig = RewardConfig()
    grpo: GrpoConfig = GrpoConfig()
    direct: DirectConfig = DirectConfig()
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
