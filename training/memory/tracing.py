"""What one image's step costs, counted by running the model once. On the meta device that needs no weights."""

from contextlib import ExitStack, nullcontext
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from training.config.sizes import Size
from training.policies import Policy
from training.policies.quantisation import blocks
from training.prompts import Prompt


class Trace(NamedTuple):
    pass_flops: float
    kept_bytes: int  # for the backward pass
    checkpoint_bytes: int  # the blocks' inputs, which gradient checkpointing keeps in place of that
    block_bytes: int  # what the largest block keeps

    @property
    def drawing_bytes(self) -> float:
        """The peak without gradients: a block holds more for a moment than it would keep."""
        return 1.5 * self.block_bytes

    def learning_bytes(self, checkpointing: bool) -> float:
        """The peak with them. On the way back, a block's gradients take about as much again as it keeps."""
        return (self.checkpoint_bytes + self.block_bytes if checkpointing else self.kept_bytes) + self.block_bytes


def trace(policy: Policy, size: Size, prompt: Prompt) -> Trace:
    """The transformer's gradient checkpointing must be off."""
    weights = {id(parameter.untyped_storage()) for parameter in policy.transformer.parameters()}
    kept: dict[int, torch.UntypedStorage] = {}
    inputs: dict[int, torch.UntypedStorage] = {}
    by_block = [0]

    def keep(tensor: Tensor) -> Tensor:
        # A GPU's attention kernel stores no token-by-token matrix, though the meta device's does.
        is_attention = tensor.ndim > 2 and tensor.shape[-1] == tensor.shape[-2]
        if id(storage := tensor.untyped_storage()) not in weights and id(storage) not in kept and not is_attention:
            kept[id(storage)] = storage
            by_block[-1] += storage.nbytes()
        return tensor

    def enter(block: torch.nn.Module, positional: tuple, named: dict) -> None:
        storages = [value.untyped_storage() for value in (*positional, *named.values()) if isinstance(value, Tensor)]
        inputs.update((id(storage), storage) for storage in storages)
        by_block.append(0)

    condition, latents = policy.encode([prompt]), policy.noise(size, [torch.Generator()])
    with ExitStack() as stack:
        for block in blocks(policy.transformer):
            stack.enter_context(block.register_forward_pre_hook(enter, with_kwargs=True))
        stack.enter_context(torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor))
        # Z-Image turns autocast off by its device's name, and torch refuses that of the meta device.
        stack.enter_context(patch("torch.amp.autocast", lambda *_, **__: nullcontext()))
        counter = stack.enter_context(FlopCounterMode(display=False))
        policy.velocity(latents, 1.0, condition)
    flops = counter.get_total_flops() / policy.passes_per_step
    return Trace(flops, sum(by_block), sum(storage.nbytes() for storage in inputs.values()), max(by_block))
