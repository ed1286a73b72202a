"""The VRAM that a model needs to generate images, part by part, counted on its skeleton."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from torch.utils._pytree import tree_leaves

from training.config.schema import Config
from training.config.sizes import Size, width_and_height
from training.policies import ModelSkeleton
from training.policies.autoencoder import TILE
from training.policies.quantisation import saved_bytes
from training.prompts import Prompt

from .tracing import trace

# Allowances for what a trace cannot see.
CONTEXT_BYTES = 1e9  # CUDA's own
FRAGMENTATION = 0.05
VISITING_SHARE = 0.1  # of a text encoder that is off the GPU: its largest layer, the vocabulary

MemoryUse = dict[str, float]  # bytes, by what takes them


@dataclass
class Footprint:
    skeleton: ModelSkeleton
    prompt: Prompt  # the heaviest

    def __post_init__(self) -> None:
        policy = self.skeleton.policy
        self.trace = cache(lambda size: trace(policy, size, self.prompt))
        self.condition_bytes = sum(tensor.nbytes for tensor in tree_leaves(policy.encode([self.prompt])))
        self.weight_bytes = sum(weight.nbytes for weight in policy.transformer.parameters())
        self.saved_bytes = saved_bytes(policy.transformer)

    def memory_use(
        self, config: Config, others: Mapping[str, float], other_work: float = 0, allowance: float = 0
    ) -> MemoryUse:
        """Count generating at the evaluation's size, beside `others` that stay, and work that takes turns with it."""
        size, batch, skeleton = config.evaluation.size, config.evaluation.micro_batch, self.skeleton
        away = (1 - VISITING_SHARE) * skeleton.text_bytes if config.model.offload_text else 0
        use = {
            "base": self.weight_bytes - (self.saved_bytes if config.model.quantised else 0),
            "encoders": skeleton.other_bytes - away,
            **others,
            "work": max(other_work, batch * self.trace(size).drawing_bytes, self.decoding_bytes(config, size)),
        }
        fixed = CONTEXT_BYTES + allowance if skeleton.other_bytes else 0  # a model with no encoders is a toy
        return use | {"allowance": fixed + FRAGMENTATION * sum(use.values())}

    def decoding_bytes(self, config: Config, size: Size) -> float:
        sides = (min(side, TILE) if config.model.tiled_decoding else side for side in width_and_height(size))
        return self.skeleton.decoding_bytes_per_pixel * math.prod(sides)
