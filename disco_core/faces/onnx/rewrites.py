"""Changes to a pack's graphs that keep their results, and make them batchable or faster."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from .graph import Graph, Node

_BLOCK = 16  # ONNX Runtime's fast CPU kernels work on this many channels at a time


def batched_embedder(graph: Graph) -> Graph:
    inputs = {name: (None, *shape[1:]) for name, shape in graph.inputs.items()}
    outputs = {name: (None, *shape[1:]) for name, shape in graph.outputs.items()}
    return prune(replace(graph, inputs=inputs, outputs=outputs))


def for_cpu_runtime(graph: Graph) -> Graph:
    """Keep the whole network on ONNX Runtime's fast CPU kernels, which work on blocks of channels."""
    for rewrite in (_widened_groups, _without_prelu, _merged_siblings):
        graph = rewrite(graph)
    return prune(graph)


def _widened_groups(graph: Graph) -> Graph:
    """Join a convolution's narrow groups into whole blocks, with zeros between them."""
    nodes, weights = [], dict(graph.weights)
    for node in graph.nodes:
        groups = node.attributes.get("group", 1)
        if _is_conv(node, graph) and groups > 1:
            kernel = weights[node.inputs[1]]
            channels, width = kernel.shape[:2]
            if 1 < width < _BLOCK and channels == groups * width and _BLOCK % width == channels % _BLOCK == 0:
                own_group = np.arange(channels)[:, None] % _BLOCK // width == np.arange(_BLOCK) // width
                wide = np.tile(kernel, (1, _BLOCK // width, 1, 1)) * own_group[..., None, None]
                node = _with_kernel(node, wide, weights, group=channels // _BLOCK)
        nodes.append(node)
    return replace(graph, nodes=nodes, weights=weights)


def _without_prelu(graph: Graph) -> Graph:
    """PRelu has no such kernel, but it is (1 - a) (relu(x) + x a / (1 - a)), and convolutions can do the scaling."""
    nodes, weights = [], dict(graph.weights)
    owed: dict[str, np.ndarray] = {}  # factors per channel, which the readers of a value must apply
    for node in graph.nodes:
        source, name = node.inputs[0], node.output
        if source in owed:
            kernel, groups = weights[node.inputs[1]], node.attributes.get("group", 1)
            factors = owed[source].reshape(groups, -1).repeat(len(kernel) // groups, axis=0)
            nodes.append(_with_kernel(node, kernel * factors[..., None, None], weights))
        elif node.operator == "PRelu" and _only_convolved(node, graph):
            slopes = weights[node.inputs[1]].flatten()
            owed[name] = np.where(slopes == 1, np.finfo(np.float32).eps, 1 - slopes)
            weights[f"{name}.leak"] = (slopes / owed[name]).reshape(-1, 1, 1, 1)
            nodes += [
                Node("Relu", [source], f"{name}.positive"),
                Node("Conv", [source, f"{name}.leak"], f"{name}.leaked", {"group": len(slopes)}),
                Node("Add", [f"{name}.leaked", f"{name}.positive"], name),
            ]
        else:
            nodes.append(node)
    return replace(graph, nodes=nodes, weights=weights)


def _merged_siblings(graph: Graph) -> Graph:
    """Run like convolutions of one input as one. Each of a detector's narrow heads would pay for a whole block."""
    families = defaultdict(list)
    for node in graph.nodes:
        if _is_conv(node, graph) and len(node.inputs) == 3 and node.attributes.get("group", 1) == 1:
            kernel = graph.weights[node.inputs[1]]
            if len(kernel) % _BLOCK:
                families[node.inputs[0], kernel.shape[1:], repr(node.attributes)].append(node)
    weights = graph.weights | {"channel_axis": np.array([1], np.int64)}
    replaced: dict[str, list[Node]] = {}
    for family in (family for family in families.values() if len(family) > 1):
        first, name, start = family[0], f"{family[0].output}.merged", 0
        for place, part in ((1, "kernel"), (2, "bias")):
            weights[f"{name}.{part}"] = np.concatenate([weights[node.inputs[place]] for node in family])
        for node in family:
            bounds = [f"{node.output}.start", f"{node.output}.end"]
            end = start + len(weights[node.inputs[1]])
            weights.update(zip(bounds, np.array([[start], [end]], np.int64), strict=True))
            replaced[node.output], start = [Node("Slice", [name, *bounds, "channel_axis"], node.output)], end
        merged = replace(first, inputs=[first.inputs[0], f"{name}.kernel", f"{name}.bias"], output=name)
        replaced[first.output].insert(0, merged)
    nodes = [new for node in graph.nodes for new in replaced.get(node.output, [node])]
    return replace(graph, nodes=nodes, weights=weights)


def _is_conv(node: Node, graph: Graph) -> bool:
    return node.operator == "Conv" and all(name in graph.weights for name in node.inputs[1:])


def _only_convolved(prelu: Node, graph: Graph) -> bool:
    readers = [node for node in graph.nodes if prelu.output in node.inputs]
    has_slope_per_channel = np.size(graph.weights.get(prelu.inputs[1], 0)) > 1
    return has_slope_per_channel and prelu.output not in graph.outputs and all(_is_conv(n, graph) for n in readers)


def _with_kernel(conv: Node, kernel: np.ndarray, weights: dict[str, np.ndarray], **attributes: int) -> Node:
    """The kernel goes into `weights` under a name of its own, because the old one may be shared."""
    name = f"{conv.output}.kernel"
    weights[name] = kernel
    return replace(conv, inputs=[conv.inputs[0], name, *conv.inputs[2:]], attributes=conv.attributes | attributes)


def prune(graph: Graph) -> Graph:
    """Drop the nodes and weights that no output needs."""
    needed, nodes = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if node.output in needed:
            needed.update(node.inputs)
            nodes.append(node)
    return replace(graph, nodes=nodes[::-1], weights={name: w for name, w in graph.weights.items() if name in needed})
