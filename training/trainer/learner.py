"""From losses to new weights: an optimizer and EMA weights in float32, identical on every rank."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from disco_core.errors import DiscoError
from training.common.ranks import Ranks
from training.config.schema import OptimizerConfig
from training.policies.adapter import Adapter

MOST_SKIPS_IN_A_ROW = 5
EMA = "average"  # the key of the EMA weights in a checkpoint


def learning_rate(config: OptimizerConfig, progress: float) -> float:
    warmth = progress / config.warmup_share if progress < config.warmup_share else 1
    return config.learning_rate * warmth * (1 - progress * (1 - config.final_rate_share))


class Learner:
    def __init__(self, adapter: Adapter, start: Tensor, config: OptimizerConfig, ranks: Ranks) -> None:
        self.adapter, self.config, self.ranks = adapter, config, ranks
        self.weights = start.to(ranks.device, copy=True)
        self.ema_weights = self.weights.clone()
        self.gradient = self.weights.grad = torch.zeros_like(self.weights)
        self.gradient_views = adapter.split(self.gradient)
        self.optimizer = self._adafactor() if config.name == "adafactor" else self._adamw()
        self.skips = 0
        adapter.install(self.weights)

    def accumulate(self, loss: Tensor) -> None:
        # The last block's text branch may not reach the output, and then has no gradient.
        gradients = torch.autograd.grad(loss, self.adapter.parameters, materialize_grads=True)
        torch._foreach_add_(self.gradient_views, gradients)

    def step(self, progress: float) -> dict[str, float]:
        """Apply all ranks' gradients, `progress` of the way through the run. A NaN on one skips it on all."""
        self.ranks.add_up(self.gradient)
        norm = torch.nn.utils.clip_grad_norm_([self.weights], self.config.max_gradient_norm).item()
        rate = learning_rate(self.config, progress)
        self.skips = 0 if math.isfinite(norm) else self.skips + 1
        if self.skips >= MOST_SKIPS_IN_A_ROW:
            raise DiscoError(
                f"The gradient was not finite in {self.skips} updates in a row. Try a lower learning rate."
            )
        if not self.skips:
            self.optimizer.param_groups[0]["lr"] = rate
            self.optimizer.step()
            self.ema_weights.lerp_(self.weights, 1 - self.config.ema)
            self.adapter.install(self.weights)
        self.gradient.zero_()
        return {"learning_rate": rate, "gradient_norm": norm, "skipped_updates": float(self.skips > 0)}

    @contextmanager
    def using(self, weights: Tensor) -> Iterator[None]:
        self.adapter.install(weights.to(self.weights.device))
        try:
            yield
        finally:
            self.adapter.install(self.weights)

    def state(self) -> dict[str, Tensor]:
        """A copy on the CPU, which later updates leave alone."""
        moments = {
            f"{self._prefix(index)}{name}": torch.as_tensor(value)
            for index, state in self.optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }
        tensors = {"weights": self.weights, EMA: self.ema_weights, "skips": torch.tensor(self.skips), **moments}
        return {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        self.weights.copy_(state["weights"])
        self.ema_weights.copy_(state[EMA])
        self.skips = int(state["skips"])
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        indices = {self._prefix(index): index for index in range(len(self.optimizer.param_groups[0]["params"]))}
        for key, value in state.items():
            if (prefix := key[: key.rfind(".") + 1]) in indices:
                moments[indices[prefix]][key.removeprefix(prefix)] = value.clone()
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        self.adapter.install(self.weights)

    def _prefix(self, index: int) -> str:
        return f"adafactor.{index}." if self.config.name == "adafactor" else "adam."

    def _adamw(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW([self.weights], weight_decay=self.config.weight_decay, fused=True)

    def _adafactor(self) -> torch.optim.Optimizer:
        """On the matrices, which it factors. torch's own scales its step by a matrix's size, and B starts at zero."""
        from transformers.optimization import Adafactor

        matrices = self.adapter.split(self.weights)
        for matrix, gradient in zip(matrices, self.gradient_views, strict=True):
            matrix.grad = gradient
        decay, rate = self.config.weight_decay, self.config.learning_rate
        return Adafactor(matrices, rate, weight_decay=decay, scale_parameter=False, relative_step=False)
