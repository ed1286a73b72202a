"""The LoRA inside a policy's transformer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import peft
import torch
from diffusers import ModelMixin
from torch import Generator, Tensor

from disco_core.errors import DiscoError
from disco_core.lora import Factors, Lora, check_fits_layers
from training.config.schema import LoraConfig


class Adapter:
    """Holds working copies in the model's precision. The float32 weights are one flat vector, kept by the learner."""

    def __init__(self, transformer: ModelMixin, targets: Sequence[str], config: LoraConfig) -> None:
        self.config = config
        layout = peft.LoraConfig(r=config.rank, lora_alpha=config.alpha, target_modules=list(targets))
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
        self._start: Tensor | None = None

    def split(self, weights: Tensor) -> list[Tensor]:
        """Views of a flat vector, shaped like the parameters."""
        pieces = weights.split([parameter.numel() for parameter in self.parameters])
        return [piece.view(parameter.shape) for piece, parameter in zip(pieces, self.parameters, strict=True)]

    def starting_weights(self, generator: Generator, start: Lora) -> Tensor:
        """PEFT's Gaussian start, which changes nothing, with the modules and ranks that `start` has filled in."""
        self.check_fits(start)
        weights = torch.zeros(self.size)
        for name, (down, up) in self._factors(weights).items():
            down.normal_(std=1 / self.config.rank, generator=generator)
            if name in start:
                rank = len(start[name].down)
                down[:rank], up[:, :rank] = start[name].down, start[name].up.float() / self._scale
        self._start = weights if start else None
        return weights

    def check_fits(self, lora: Lora) -> None:
        check_fits_layers(lora, self.layers)
        for down, _ in lora.values():
            if len(down) > self.config.rank:
                raise DiscoError(f"The starting LoRA has rank {len(down)}. Pass --lora.rank {len(down)} or more.")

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
        """The model as the run found it, with its starting LoRA if it had one, and without gradients."""
        if self._start is None:
            with self.disabled():
                yield
            return
        with torch.no_grad():
            current = torch.nn.utils.parameters_to_vector(self.parameters)
            self._start = self._start.to(current)
            self.install(self._start)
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
