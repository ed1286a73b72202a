"""The GPU memory that a config needs, part by part, counted on its model's outline."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from disco_core.critic.folder import base_source, read_card
from disco_core.hub import weight_bytes

from ..adapter import Adapter
from ..config import AdpoConfig, Config
from ..inputs import quality_models
from ..objectives import build_objective
from ..policies import Outline
from ..policies.autoencoder import TILE
from ..policies.quantisation import saved_bytes
from ..prompts import Prompt
from ..sizes import Size, width_and_height
from .tracing import trace

QUALITY_BYTES = {"hpsv3": 15.5e9, "hpsv2.1": 4e9}
STATE_COPIES = 4  # weights, their average, and Adam's two moments, in float32

# Allowances for what a trace cannot see.
CONTEXT_BYTES = 1e9  # CUDA's own
SCORING_BYTES = 1.5e9  # face analysis, and the quality model's activations
FRAGMENTATION = 0.05
VISITING_SHARE = 0.1  # of a text encoder that is off the card: its largest layer, the vocabulary

Parts = dict[str, float]


@dataclass
class Footprint:
    outline: Outline
    prompt: Prompt  # the heaviest

    def __post_init__(self) -> None:
        policy = self.outline.policy
        self.trace = cache(lambda size: trace(policy, size, self.prompt))
        self.weight_bytes = sum(weight.nbytes for weight in policy.transformer.parameters())
        self.condition_bytes = sum(tensor.nbytes for tensor in tree_leaves(policy.encode([self.prompt])))
        self.saved_bytes = saved_bytes(policy.transformer)

    def drawing(self, config: Config, lora_bytes: float = 0) -> Parts:
        """Sampling at the evaluation's size, with nothing to score or learn."""
        return self._with_allowance(self._models(config) | {"LoRA": lora_bytes, "work": self._evaluating(config)}, 0)

    def training(self, config: Config, adapter: Adapter, ranks: int) -> Parts:
        sampling, step = config.sampling, self.trace(config.sampling.size)
        is_adpo = config.objective == "adpo"
        batch = 2 * config.adpo.noise_levels if is_adpo else min(sampling.micro_batch, sampling.group_size)
        learning = batch * step.learning_bytes(bool(config.model.gradient_checkpointing))
        epoch = self._rollouts(config, adapter, ranks) + max(learning, self._decoding(config, sampling.size))
        local = [model for model in set(quality_models(config)) if not model.servers]
        parts = self._models(config) | {
            "LoRA": (STATE_COPIES + 2) * 4 * adapter.size,  # and the gradient, summed and fresh
            "quality": sum(QUALITY_BYTES.get(each.model or "", 0) * (0.55 if each.quantised else 1) for each in local),
            "judge": _judge_bytes(config.adpo) if is_adpo else 0,
            "work": max(epoch, self._evaluating(config)),
        }
        return self._with_allowance(parts, SCORING_BYTES)

    def _models(self, config: Config) -> Parts:
        away = (1 - VISITING_SHARE) * self.outline.text_bytes if config.model.offload_text else 0
        base = self.weight_bytes - (self.saved_bytes if config.model.quantised else 0)
        return {"base": base, "encoders": self.outline.other_bytes - away}

    def _rollouts(self, config: Config, adapter: Adapter, ranks: int) -> float:
        policy, sampling = self.outline.policy, config.sampling
        noisy = build_objective(config, policy, adapter).exploration(sampling.steps, np.random.default_rng(0)).steps
        groups = config.optimizer.updates * math.ceil(config.groups_per_update / ranks)
        latents = sampling.group_size * (len(noisy) + 2) * policy.noise(sampling.size, [torch.Generator()]).nbytes
        return groups * (self.condition_bytes + (0 if config.model.offload_latents else latents))

    def _evaluating(self, config: Config) -> float:
        size, batch = config.evaluation.size, config.evaluation.micro_batch
        return max(batch * self.trace(size).drawing_bytes, self._decoding(config, size))

    def _decoding(self, config: Config, size: Size) -> float:
        sides = (min(side, TILE) if config.model.tiled_decoding else side for side in width_and_height(size))
        return self.outline.decoding_bytes_per_pixel * math.prod(sides)

    def _with_allowance(self, parts: Parts, scoring_bytes: float) -> Parts:
        fixed = CONTEXT_BYTES + scoring_bytes if self.outline.other_bytes else 0  # a miniature has neither
        return parts | {"allowance": fixed + FRAGMENTATION * sum(parts.values())}


@cache
def _judge_bytes(adpo: AdpoConfig) -> float:
    """Their files hold bfloat16."""
    if adpo.critic_servers or (not adpo.critic and (adpo.judge.url or adpo.judge.model == "mini")):
        return 0
    if adpo.critic:
        return weight_bytes(base_source(adpo.critic)) * (2 if read_card(adpo.critic).precision == "float32" else 1)
    return weight_bytes(str(adpo.judge.model))
