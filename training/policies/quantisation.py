"""A frozen base in 4 bits: bitsandbytes' NF4, on the linear layers of the repeated blocks."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from disco_core.errors import DiscoError
from training.config.schema import ModelConfig

BYTES_PER_WEIGHT = 0.5 + 4 / 64  # and a float32 scale for every 64


def blocks(transformer: Any) -> list[nn.Module]:
    return [module for module in transformer.modules() if type(module).__name__ in transformer._repeated_blocks]


def check_quantiser(config: ModelConfig) -> None:
    if config.quantised and not find_spec("bitsandbytes"):
        raise DiscoError("This takes a 4-bit base, which needs the bitsandbytes package: pip install '.[quantise]'.")


def quantise(transformer: Any, device: torch.device) -> None:
    """Layer by layer, so that `device` never holds more than one at full precision."""
    from bitsandbytes.nn import Linear4bit, Params4bit

    for block, name, layer in _layers(transformer):
        # It stays in training mode: in the other, a CPU switches to a kernel that has no gradient.
        small = Linear4bit(layer.in_features, layer.out_features, False, layer.weight.dtype, device="meta")
        small.weight = Params4bit(layer.weight.data, quant_type="nf4", compress_statistics=False, module=small)
        small.bias = layer.bias
        block.set_submodule(name, small.to(device))


def saved_bytes(transformer: Any) -> float:
    """What quantising would save. A LoRA's own layers are not counted."""
    weights = [layer.weight for _, name, layer in _layers(transformer) if "lora_" not in name]
    return sum(weight.nbytes - BYTES_PER_WEIGHT * weight.numel() for weight in weights)


def _layers(transformer: Any) -> Iterator[tuple[nn.Module, str, nn.Linear]]:
    for block in blocks(transformer):
        yield from [(block, name, layer) for name, layer in block.named_modules() if isinstance(layer, nn.Linear)]
