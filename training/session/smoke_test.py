"""Before the first epoch, one micro-batch goes through every stage but the update. What cannot work fails here."""

import gc
from collections.abc import Sequence

import torch

from disco_core.errors import DiscoError
from training.memory.fit import budget_bytes
from training.prompts import Prompt
from training.prompts.references import heaviest
from training.trainer.averager import MetricAverager
from training.trainer.loop import Trainer

RATIO_TOLERANCE = 1e-5  # a tenth of the paper's clip range
TRIAL_WEIGHT = 1e-3
MEMORY_SHARE = 0.85  # of the budget. The rest is for Adam's moments, an epoch's latents and fragmentation.


def smoke_test(trainer: Trainer, prompts: Sequence[Prompt]) -> None:
    metrics = _fit_on_the_gpu(trainer, heaviest(prompts, trainer.config.model.reference_size)).means()
    if "loss" not in metrics:
        raise DiscoError("The loss is not finite before any update. The model's weights may be damaged.")
    if (error := metrics.get("ratio_error", 0)) > RATIO_TOLERANCE:
        raise DiscoError(
            f"Before any update the policy ratio must be 1, but it is off by {error:.1e}. "
            "The model gives other numbers in training than in sampling, as dropout or another kernel would."
        )


def _fit_on_the_gpu(trainer: Trainer, prompt: Prompt) -> MetricAverager:
    """Gradient checkpointing costs a pass per trained step, so where it is left open, only a full GPU turns it on."""
    setting, transformer = trainer.config.model.gradient_checkpointing, trainer.source.sampler.policy.transformer
    if setting is not False:
        transformer.enable_gradient_checkpointing()  # first, so that the libraries' own buffers find room
    averager = _one_batch(trainer, prompt)
    if setting is None:
        transformer.disable_gradient_checkpointing()
        is_needed = averager is None or _one_batch(trainer, prompt) is None or _gpu_is_nearly_full(trainer)
        if any(trainer.ranks.gather([is_needed])):
            transformer.enable_gradient_checkpointing()
            if averager and trainer.ranks.is_main:
                print("A trial batch took more memory than was counted, so gradient checkpointing is on.", flush=True)
    if trainer.ranks.device.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()  # NCCL allocates outside torch's cache
    if averager is None:
        raise DiscoError(
            "The GPU is out of memory. Give --memory-gb less than it has free, allow --model.gradient-checkpointing, "
            "or take the quality model off the GPU with --quality.servers. --dry-run estimates each."
        )
    return averager


def _one_batch(trainer: Trainer, prompt: Prompt) -> MetricAverager | None:
    """Return the batch's metrics, or None if it runs out of memory."""
    sampling, averager = trainer.config.sampling, MetricAverager(trainer.ranks)
    weights = trainer.learner.weights
    try:
        # A fresh LoRA adds exactly 0, which would hide any difference in how its own layers round.
        with trainer.learner.using(weights + TRIAL_WEIGHT * (weights == 0)):
            group = trainer.source.trial(prompt, min(sampling.micro_batch, sampling.group_size))
            trainer.accumulate([group], 1, averager)
    except torch.OutOfMemoryError:
        trainer.source.sampler.abandon()
        return None
    finally:
        trainer.learner.gradient.zero_()
    return averager


def _gpu_is_nearly_full(trainer: Trainer) -> bool:
    device = trainer.ranks.device
    most = MEMORY_SHARE * budget_bytes(trainer.config, device)
    return device.type == "cuda" and torch.cuda.max_memory_allocated(device) > most
