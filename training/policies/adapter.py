"""The LoRA inside a policy's transformer."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase

import peft
import torch
from diffusers import ModelMixin
from torch import Generator, Tensor

from disco_core.errors import DiscoError
from disco_core.lora import Factors, Lora, check_fits_layers
from training.config.schema import LoraConfig


class Adapter:
    """Holds working copies in the model's precision. The float32 weights are one flat vector, kept by the learner."""

    def __init__(
        self, transformer: ModelMixin, targets: Sequence[str], config: LoraConfig, start: Lora | None = None
    ) -> None:
        """It trains the config's targets or else the family's `targets`, and whatever else the starting LoRA has."""
        self.config, self.start = config, start or {}
        names = _layers_to_train(transformer, targets, config, self.start)
        layout = peft.LoraConfig(r=config.rank, lora_alpha=config.alpha, target_modules="|".join(map(re.escape, names)))
        dtype = transformer.dtype
        peft.inject_adapter_in_model(layout, transformer.requires_grad_(False))
        self.layers = {
            name: layer for name, layer in transformer.named_modules() if isinstance(layer, peft.tuners.lora.LoraLayer)
        }
        for layer in self.layers.values():  # beside a quantised layer, or on the meta device, PEFT leaves float32
            layer.lora_A.to(dtype)
            layer.lora_B.to(dtype)
        self.parameters: list[Tensor] = [
            factor["default"].weight for layer in self.layers.values() for factor in (layer.lora_A, layer.lora_B)
        ]
        self.size = sum(parameter.numel() for parameter in self.parameters)
        self.reference_weights: Tensor | None = None

    def split(self, weights: Tensor) -> list[Tensor]:
        """Views of a flat vector, shaped like the parameters."""
        pieces = weights.split([parameter.numel() for parameter in self.parameters])
        return [piece.view(parameter.shape) for piece, parameter in zip(pieces, self.parameters, strict=True)]

    def starting_weights(self, generator: Generator) -> Tensor:
        """PEFT's Gaussian start, which changes nothing, with the starting LoRA's modules and ranks filled in."""
        weights, start = torch.zeros(self.size), self.start
        for name, (down, up) in self._factors(weights).items():
            down.normal_(std=1 / self.config.rank, generator=generator)
            if name in start:
                rank = len(start[name].down)
                down[:rank], up[:, :rank] = start[name].down, start[name].up.float() / self._scale
        self.reference_weights = weights if start else None
        return weights

    @torch.no_grad()
    def install(self, weights: Tensor) -> None:
        torch._foreach_copy_(self.parameters, self.split(weights))

    def export(self, weights: Tensor) -> Lora:
        return {name: Factors(down.clone(), up * self._scale) for name, (down, up) in self._factors(weights).items()}

    @contextmanager
    def disabled(self) -> Iterator[None]:
        """The reference model: the same network without its adapter, and without gradients."""
        for layer in self.layers.values():
            layer.enable_adapters(False)
        try:
            with torch.no_grad():
                yield
        finally:
            for layer in self.layers.values():
                layer.enable_adapters(True)

    @contextmanager
    def reference_model(self) -> Iterator[None]:
        """The model with `reference_weights`, at first the starting LoRA if there is one, and without gradients."""
        if self.reference_weights is None:
            with self.disabled():
                yield
            return
        with torch.no_grad():
            current = torch.nn.utils.parameters_to_vector(self.parameters)
            self.reference_weights = self.reference_weights.to(current)
            self.install(self.reference_weights)
            try:
                yield
            finally:
                self.install(current)

    @property
    def _scale(self) -> float:
        return self.config.alpha / self.config.rank

    def _factors(self, weights: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
        pieces = self.split(weights)
        return dict(zip(self.layers, zip(pieces[::2], pieces[1::2], strict=True), strict=True))


def _layers_to_train(transformer: ModelMixin, targets: Sequence[str], config: LoraConfig, start: Lora) -> list[str]:
    linear = {name: layer for name, layer in transformer.named_modules() if isinstance(layer, torch.nn.Linear)}
    check_fits_layers(start, linear)
    if (rank := max((len(down) for down, _ in start.values()), default=0)) > config.rank:
        raise DiscoError(f"The starting LoRA has rank {rank}. Pass --lora.rank {rank} or more.")
    found = {end: [name for name in linear if fnmatchcase(f".{name}", f"*.{end}")] for end in config.targets or targets}
    if unknown := [end for end in config.targets if not found[end]]:
        kinds = ", ".join(dict.fromkeys(re.sub(r"\.\d+\.", ".*.", name, count=1) for name in linear))
        raise DiscoError(f"--lora.targets {unknown[0]} names no linear layer of this model. It has {kinds}.")
    return sorted({*start, *(name for names in found.values() for name in names)})
