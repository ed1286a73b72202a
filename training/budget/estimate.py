"""What a run will cost, counted by tracing its model on the meta device."""

import math
from functools import partial
from typing import NamedTuple

import torch

from ..adapter import Adapter
from ..config import Config, SamplingConfig
from ..inputs import Inputs
from ..objectives import Objective, build_objective
from ..policies import Outline, Policy
from ..references import heaviest
from ..sizes import width_and_height
from .footprint import STATE_COPIES, Footprint
from .memory import Fit, check_fits, fit

ASSUMED_FLOPS = 400e12  # per second and GPU: about 40% of an H100's bf16 peak
ASSUMED_CARD_BYTES = 85e9  # an H100's 80 GiB


class Estimate(NamedTuple):
    passes: float  # through the model, per trained picture
    pass_flops: float
    idle_share: float
    hours: float
    disk_bytes: float  # in the run's folder


class Estimator:
    """Puts an adapter into the outline's transformer."""

    def __init__(self, config: Config, outline: Outline, inputs: Inputs, ranks: int) -> None:
        self.config, self.policy, self.ranks = config, outline.policy, ranks
        with torch.device("meta"):
            self.adapter = Adapter(self.policy.transformer, self.policy.lora_targets, config.lora)
        self.adapter.check_fits(inputs.starting_lora)
        prompt = heaviest(inputs.prompts + inputs.held_out_prompts, config.model.reference_size)
        self.footprint = Footprint(outline, prompt)

    def fit(self, budget: float) -> Fit:
        found = fit(self.config, partial(self.footprint.training, adapter=self.adapter, ranks=self.ranks), budget)
        return check_fits(
            found,
            "Take the quality model off the card with --quality.servers, choose --quality.model hpsv2.1, "
            "serve ADPO's judge or critic, or lower --lora.rank, --evaluation.size or --model.reference-size.",
        )

    def estimate(self, config: Config) -> Estimate:
        """For a fitted config, and as if every prompt were the heaviest."""
        policy, sampling, evaluation = self.policy, config.sampling, config.evaluation
        objective = build_objective(config, policy, self.adapter)
        passes = passes_per_picture(sampling, objective, policy, bool(config.model.gradient_checkpointing))
        pass_flops = self.footprint.trace(sampling.size).pass_flops

        per_update = config.groups_per_update
        idle_share = 1 - per_update / (self.ranks * math.ceil(per_update / self.ranks))
        training = config.epochs * sampling.groups * sampling.group_size * passes * pass_flops / (1 - idle_share)
        stored = config.adpo.prompts * sampling.group_size * (config.objective == "adpo")
        if stored:  # sampled once, and trained on in pairs
            drawing = policy.passes_per_step * sampling.steps
            pairs = config.epochs * sampling.groups / (1 - idle_share)
            training = (stored * drawing + 2 * pairs * (passes - drawing) / policy.passes_per_step) * pass_flops
        validations = math.ceil(config.epochs / evaluation.every) + 1
        evaluated = validations * evaluation.validation_pictures + 2 * evaluation.test_pictures
        evaluating = (
            evaluated * evaluation.steps * policy.passes_per_step * self.footprint.trace(evaluation.size).pass_flops
        )

        # Beside the recent checkpoints lie the best and the one being written. Each also holds a LoRA.
        disk = ((config.checkpoints.keep + 2) * (STATE_COPIES + 1) + 1) * 4 * self.adapter.size
        disk += (validations + 2) * 12 * 2 * math.prod(width_and_height(evaluation.size))
        disk += stored * policy.noise(sampling.size, [torch.Generator()]).nbytes // 2
        return Estimate(
            passes, pass_flops, idle_share, (training + evaluating) / ASSUMED_FLOPS / self.ranks / 3600, disk
        )


def passes_per_picture(sampling: SamplingConfig, objective: Objective, policy: Policy, checkpointing: bool) -> float:
    """A frozen base has no weight gradients, so its backward pass costs one forward. Checkpointing adds another."""
    plain, trained = objective.passes(sampling.steps, sampling.group_size)
    return policy.passes_per_step * (sampling.steps + plain + trained * (2 + checkpointing))
