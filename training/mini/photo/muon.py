"""The Muon optimizer (Jordan et al. 2024), with its steps scaled to match AdamW's (Liu et al., arXiv:2502.16982)."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_DAMPING = 1e-5  # directions with less than this share of an update's energy are not raised to full size


class Muon(torch.optim.Optimizer):
    """Takes matrices only. torch's own Muon works in bfloat16, which most CPUs run many times slower than float32."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            update = orthogonalise(matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(update, alpha=0.2 * group["lr"] * max(matrix.shape) ** 0.5)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Return the matrix with its singular values raised or lowered to about 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    energies, directions = torch.linalg.eigh(matrix @ matrix.T)
    scales = (energies.clamp(min=0) + _DAMPING * energies.sum() + 1e-30).rsqrt()
    return (directions * scales) @ directions.T @ matrix
