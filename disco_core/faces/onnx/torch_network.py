"""Runs a face pack's graphs with torch alone. Whatever it does not know, it refuses when loading."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import DiscoError
from .graph import Graph, Node

Ints = list[int] | tuple[int, ...]


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (1, 1),
    pads: Ints = (0, 0),
    dilations: Ints = (1, 1),
    group: int = 1,
) -> Tensor:
    """Convolve without cuDNN, which plans anew for each batch size. On faces, that takes up to 50 times the work.

    torch's public switch would also act on whatever other threads are running.
    """
    layout = strides, pads[:2], dilations, False, (0, 0), group
    return torch._convolution(x, weight, bias, *layout, False, False, cudnn_enabled=False, allow_tf32=False)


def _max_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (1, 1),
    pads: Ints = (0, 0),
    dilations: Ints = (1, 1),
    ceil_mode: int = 0,
) -> Tensor:
    return F.max_pool2d(x, kernel_shape, strides, pads[:2], dilations, bool(ceil_mode))


def _average_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (1, 1),
    pads: Ints = (0, 0),
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    return F.avg_pool2d(x, kernel_shape, strides, pads[:2], bool(ceil_mode), bool(count_include_pad))


def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0,
) -> Tensor:
    return F.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    if not x.requires_grad:
        return F.prelu(x, slope.flatten())
    slope = slope.view(-1, *[1] * (x.ndim - 2))  # torch's own backward pass takes up to ten times as long on a CPU
    return torch.addcmul(slope * x, 1 - slope, x.relu())


def _gemm(x: Tensor, weight: Tensor, bias: Tensor, *, alpha: float = 1, beta: float = 1, transB: int = 0) -> Tensor:
    return torch.addmm(bias, x, weight.T if transB else weight, alpha=alpha, beta=beta)


def _resize(
    x: Tensor,
    region: Tensor | None,
    scales: Tensor,
    sizes: Tensor | None = None,
    *,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    cubic_coeff_a: float = 0,
) -> Tensor:
    if sizes is None:
        return F.interpolate(x, scale_factor=scales.tolist()[2:])
    return F.interpolate(x, sizes.tolist()[2:])


# Inputs are positional and attributes are keywords, so an attribute that is not understood fails to bind.
_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": lambda x, y: x + y,
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Cast": lambda x: x.long(),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": convolve,
    "Dropout": lambda x, ratio=None: x,
    "Flatten": lambda x: x.flatten(1),
    "Gather": lambda x, indices: x[indices],
    "Gemm": _gemm,
    "Identity": lambda x: x,
    "MaxPool": _max_pool,
    "Mul": lambda x, y: x * y,
    "PRelu": _prelu,
    "Relu": lambda x: x.relu(),
    "Resize": _resize,
    "Shape": lambda x: torch.tensor(x.shape, device="cpu"),
    "Slice": lambda shape, start, end, axes=None: shape[int(start) : int(end)],
    "Sub": lambda x, y: x - y,
    "Unsqueeze": lambda x, axes: x.unsqueeze(int(axes[0])),
}
# Attributes that are understood at one value only.
_ASSUMED: dict[str, dict[str, Any]] = {
    "BatchNormalization": {"spatial": 1, "training_mode": 0},
    "Cast": {"to": 7},
    "Conv": {"auto_pad": "NOTSET"},
    "Flatten": {"axis": 1},
    "Gather": {"axis": 0},
    "Gemm": {"transA": 0},
    "Resize": {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"},
}


class TorchNetwork(nn.Module):
    """Runs wherever its weights are. Integers only describe shapes, and stay on the CPU to spare a GPU's syncs."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        tensors = {name: torch.from_numpy(array) for name, array in graph.weights.items()}
        self.integers = {name: tensor for name, tensor in tensors.items() if not tensor.is_floating_point()}
        self.names = [name for name in tensors if name not in self.integers]
        self.weights = nn.ParameterList(nn.Parameter(tensors[name], requires_grad=False) for name in self.names)
        self.steps = [(node, _keywords(node, graph.name)) for node in graph.nodes]
        self.last_use = {name: node.output for node in graph.nodes for name in node.inputs if name not in graph.outputs}
        (self.source,), self.results = graph.inputs, list(graph.outputs)

    @property
    def device(self) -> torch.device:
        return self.weights[0].device

    def forward(self, batch: Tensor) -> list[Tensor]:
        values: dict[str, Any] = {"": None, self.source: batch.to(memory_format=torch.channels_last), **self.integers}
        values.update(zip(self.names, self.weights.parameters(), strict=True))
        with torch.autocast(batch.device.type, enabled=False):  # bfloat16 moves similarities enough to flip a verdict
            for node, keywords in self.steps:
                values[node.output] = _OPERATORS[node.operator](*(values[name] for name in node.inputs), **keywords)
                values.update({name: None for name in node.inputs if self.last_use.get(name) == node.output})
        return [values[name] for name in self.results]


def _keywords(node: Node, file: str) -> dict[str, Any]:
    problem = f"The torch engine cannot run {node.operator} as {file} uses it. Use the onnxruntime engine."
    assumed, pads = _ASSUMED.get(node.operator, {}), node.attributes.get("pads", [])
    differs = any(node.attributes.get(name, value) != value for name, value in assumed.items())
    if node.operator not in _OPERATORS or differs or pads[:2] != pads[2:]:
        raise DiscoError(problem)
    signature = inspect.signature(_OPERATORS[node.operator])
    keywords = {
        name: value for name, value in node.attributes.items() if name in signature.parameters or name not in assumed
    }
    try:
        signature.bind(*node.inputs, **keywords)
    except TypeError as error:
        raise DiscoError(f"{problem} ({error})") from error
    return keywords
