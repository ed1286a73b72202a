"""What a training run will take in VRAM, disk and time, counted by tracing its model on the meta device."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

from disco_core.lora import Lora
from training.config.schema import Config, LoraConfig
from training.config.sizes import Size, width_and_height
from training.policies import Policy
from training.policies.adapter import Adapter

from .footprint import Footprint, MemoryUse

STATE_COPIES = 4  # weights, their EMA, and Adam's two moments, in float32
SCORING_BYTES = 1.5e9  # face analysis, and the quality model's activations
DECODER_GRADIENT_FACTOR = 4  # in decodings: a VAE keeps about 2.5 times its peak for the backward pass
FACE_SECONDS = 0.05  # for an image. The small pack took 0.007 on an H100
OFFLOAD_BYTES_PER_SECOND = 6e9  # of a text encoder that visits the GPU, as measured on an H100


class Workload(NamedTuple):
    """What a task asks of the model."""

    passes_per_image: float  # to generate it and learn from it
    passes_per_group: float  # in each epoch
    learning_batch: int  # the most images in a backward pass
    kept_steps: int  # whose latents are kept until the update
    stored_images: int = 0  # generated outside the epochs' groups
    stored_loras: int = 0  # besides the checkpoints
    trains_through_decoder: bool = False


class Cost(NamedTuple):
    passes: float  # through the model, per trained image
    pass_flops: float
    idle_share: float
    hours: float


class Estimator:
    """Puts an adapter into the skeleton's transformer. It counts as if every prompt were the heaviest."""

    def __init__(
        self,
        footprint: Footprint,
        lora: LoraConfig,
        workload: Callable[[Config, Policy, Adapter], Workload],
        ranks: int,
        start: Lora | None = None,
    ) -> None:
        self.footprint, self.policy, self.ranks = footprint, footprint.skeleton.policy, ranks
        with torch.device("meta"):
            self.adapter = Adapter(self.policy.transformer, self.policy.lora_targets, lora, start)
        self.workload = lambda config: workload(config, self.policy, self.adapter)

    def memory_use(self, config: Config, scorers: Mapping[str, float]) -> MemoryUse:
        footprint, sampling, work = self.footprint, config.sampling, self.workload(config)
        step = footprint.trace(sampling.size).learning_bytes(bool(config.model.gradient_checkpointing))
        latents = 0 if config.model.offload_latents else (work.kept_steps + 2) * self._latent_bytes(config)
        groups = config.optimizer.updates * math.ceil(config.groups_per_update / self.ranks)
        rollouts = groups * (footprint.condition_bytes + sampling.group_size * latents)
        decoding = footprint.decoding_bytes(config, sampling.size)
        epoch = rollouts + max(
            work.learning_batch * step, decoding * (DECODER_GRADIENT_FACTOR if work.trains_through_decoder else 1)
        )
        lora = (STATE_COPIES + 2) * 4 * self.adapter.size  # and the gradient, summed and fresh
        return footprint.memory_use(config, {"LoRA": lora, **scorers}, epoch, SCORING_BYTES)

    def disk_bytes(self, config: Config) -> float:
        """Beside the recent checkpoints lie the best and the one being written. Each also holds a LoRA."""
        kept = min(config.checkpoints.keep, config.epochs)
        work = self.workload(config)
        checkpoints = ((kept + 2) * (STATE_COPIES + 1) + 1 + work.stored_loras) * 4 * self.adapter.size
        galleries = (_validations(config) + 2) * 12 * 2 * math.prod(width_and_height(config.evaluation.size))
        return checkpoints + galleries + work.stored_images * self._latent_bytes(config) // 2

    def ram_bytes(self, config: Config) -> float:
        """Of one rank: its state after the last epoch and after this one, and text encoders that are off the GPU."""
        return 2 * STATE_COPIES * 4 * self.adapter.size + self.footprint.skeleton.text_bytes * bool(
            config.model.offload_text
        )

    def estimate(self, config: Config, rate: float, scoring_flops: float) -> Cost:
        """`rate` is a GPU's FLOP per second, and `scoring_flops` are those of the scorers for one image."""
        sampling, evaluation, work = config.sampling, config.evaluation, self.workload(config)
        skeleton, per_update = self.footprint.skeleton, config.groups_per_update
        # A weight takes two bytes, and two operations for each token.
        encoding = skeleton.text_bytes * config.model.text_tokens / rate
        encoding += skeleton.text_bytes * bool(config.model.offload_text) / OFFLOAD_BYTES_PER_SECOND

        def image_seconds(size: Size, passes: float, decodings: int = 1) -> float:
            decoding = skeleton.decoding_flops_per_pixel * math.prod(width_and_height(size))
            flops = passes * self.footprint.trace(size).pass_flops + decodings * decoding + scoring_flops
            return flops / rate + FACE_SECONDS

        pass_flops, per_step = self.footprint.trace(sampling.size).pass_flops, self.policy.passes_per_step
        idle_share = 1 - per_update / (self.ranks * math.ceil(per_update / self.ranks))
        fresh = sampling.group_size * image_seconds(sampling.size, 0, 3 if work.trains_through_decoder else 1)
        group = work.passes_per_group * pass_flops / rate + encoding + fresh * (not work.stored_images)
        training = config.epochs * sampling.groups * group / (1 - idle_share)
        preparing = work.stored_images * image_seconds(sampling.size, sampling.steps * per_step)
        evaluated = _validations(config) * evaluation.validation_pictures + 2 * evaluation.test_pictures
        each = image_seconds(evaluation.size, evaluation.steps * per_step) + encoding / evaluation.micro_batch
        hours = (preparing + training + evaluated * each) / self.ranks / 3600
        return Cost(work.passes_per_image, pass_flops, idle_share, hours)

    def _latent_bytes(self, config: Config) -> int:
        return self.policy.noise(config.sampling.size, [torch.Generator()]).nbytes


def _validations(config: Config) -> int:
    return math.ceil(config.epochs / config.evaluation.every) + 1
