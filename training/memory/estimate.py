"""What a training run will take in VRAM, disk and time, counted by tracing its model on the meta device."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

from training.config.schema import Config, LoraConfig
from training.config.sizes import width_and_height
from training.policies import Policy
from training.policies.adapter import Adapter

from .footprint import Footprint, MemoryUse

ASSUMED_FLOPS = 400e12  # per second and GPU: about 40% of an H100's bf16 peak
STATE_COPIES = 4  # weights, their EMA, and Adam's two moments, in float32
SCORING_BYTES = 1.5e9  # face analysis, and the quality model's activations


class Workload(NamedTuple):
    """What a task asks of the model."""

    passes_per_image: float  # to generate it and learn from it
    passes_per_group: float  # in each epoch
    learning_batch: int  # the most images in a backward pass
    noisy_steps: int  # whose latents are kept until the update
    stored_images: int = 0  # generated once, before the first epoch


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
    ) -> None:
        self.footprint, self.policy, self.ranks = footprint, footprint.skeleton.policy, ranks
        with torch.device("meta"):
            self.adapter = Adapter(self.policy.transformer, self.policy.lora_targets, lora)
        self.workload = lambda config: workload(config, self.policy, self.adapter)

    def memory_use(self, config: Config, scorers: Mapping[str, float]) -> MemoryUse:
        footprint, sampling, work = self.footprint, config.sampling, self.workload(config)
        step = footprint.trace(sampling.size).learning_bytes(bool(config.model.gradient_checkpointing))
        latents = 0 if config.model.offload_latents else (work.noisy_steps + 2) * self._latent_bytes(config)
        groups = config.optimizer.updates * math.ceil(config.groups_per_update / self.ranks)
        rollouts = groups * (footprint.condition_bytes + sampling.group_size * latents)
        epoch = rollouts + max(work.learning_batch * step, footprint.decoding_bytes(config, sampling.size))
        lora = (STATE_COPIES + 2) * 4 * self.adapter.size  # and the gradient, summed and fresh
        return footprint.memory_use(config, {"LoRA": lora, **scorers}, epoch, SCORING_BYTES)

    def disk_bytes(self, config: Config) -> float:
        """Beside the recent checkpoints lie the best and the one being written. Each also holds a LoRA."""
        kept = min(config.checkpoints.keep, config.epochs)
        checkpoints = ((kept + 2) * (STATE_COPIES + 1) + 1) * 4 * self.adapter.size
        galleries = (_validations(config) + 2) * 12 * 2 * math.prod(width_and_height(config.evaluation.size))
        return checkpoints + galleries + self.workload(config).stored_images * self._latent_bytes(config) // 2

    def estimate(self, config: Config) -> Cost:
        sampling, evaluation, work = config.sampling, config.evaluation, self.workload(config)
        pass_flops, per_step = self.footprint.trace(sampling.size).pass_flops, self.policy.passes_per_step
        per_update = config.groups_per_update
        idle_share = 1 - per_update / (self.ranks * math.ceil(per_update / self.ranks))
        training = config.epochs * sampling.groups * work.passes_per_group / (1 - idle_share)
        preparing = work.stored_images * sampling.steps * per_step
        evaluated = _validations(config) * evaluation.validation_pictures + 2 * evaluation.test_pictures
        evaluating = evaluated * evaluation.steps * per_step * self.footprint.trace(evaluation.size).pass_flops
        hours = ((preparing + training) * pass_flops + evaluating) / ASSUMED_FLOPS / self.ranks / 3600
        return Cost(work.passes_per_image, pass_flops, idle_share, hours)

    def _latent_bytes(self, config: Config) -> int:
        return self.policy.noise(config.sampling.size, [torch.Generator()]).nbytes


def _validations(config: Config) -> int:
    return math.ceil(config.epochs / config.evaluation.every) + 1
