"""All that a critic learns: a LoRA on the language model's layers, the reward head, and any comparison of faces.

The LoRA runs beside the base weights, by hooks. Merged into bfloat16, its smaller changes would round away. The adapter
holds no base weights, so its state is all that a checkpoint stores and all that ranks exchange.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from ..aspects import ASPECTS, Aspect
from .comparison import Comparison

READINGS = 2  # before the critique, and after it


class LowRank(nn.Module):
    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        bound = layer.in_features**-0.5
        self.down = nn.Parameter(torch.empty(rank, layer.in_features).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def add_to(self, _layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return output + linear(linear(inputs[0], self.down.to(output.dtype)), self.up.to(output.dtype))


class Adapter(nn.Module):
    def __init__(self, decoder: nn.Module, width: int, rank: int, compares_faces: bool) -> None:
        super().__init__()
        self.comparison = Comparison(width) if compares_faces else None
        self.head = nn.Parameter(torch.zeros(len(ASPECTS), READINGS, width))
        self.lora = nn.ModuleDict()
        for name, layer in decoder.named_modules():
            if isinstance(layer, nn.Linear):
                self.lora[name.replace(".", "/")] = change = LowRank(layer, rank)
                layer.register_forward_hook(change.add_to)

    def read(self, aspect: Aspect, states: Tensor, lengths: Tensor, compared: Tensor) -> Tensor:
        """[rows, READINGS], from the states [rows, tokens, width] that start at the question's last token.

        In training the critique is the label's, and gives the verdict away. A head that read only after it would
        learn to read the text alone, and could not rank two images with like critiques. So it also reads before.
        Both readings are added to `compared` [rows], which is the comparison's logit.
        """
        after = states[torch.arange(len(states), device=states.device), lengths]
        readings = (torch.stack([states[:, 0], after], dim=1).float() * self.head[ASPECTS.index(aspect)]).sum(dim=-1)
        return readings + compared.to(readings)[:, None]

    def steer(self, states: Tensor, compared: Tensor) -> Tensor:
        """Return the states from which the critique's words are chosen."""
        if self.comparison is None:
            return states
        return states + (compared.to(self.head)[:, None, None] * self.comparison.steering).to(states.dtype)
