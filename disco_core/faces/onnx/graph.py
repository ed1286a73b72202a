"""An ONNX file as plain data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import DiscoError
from .wire import Fields, Message, integers

Shape = tuple[int | None, ...]  # None where the size is free

# The messages of onnx.proto, with the numbers of the fields that are needed here.
_MODEL = Message(ir_version=1, graph=7, opset_import=8)
_OPSET = Message(domain=1, version=2)
_GRAPH = Message(node=1, name=2, initializer=5, input=11, output=12)
_NODE = Message(input=1, output=2, op_type=4, attribute=5)
_ATTRIBUTE = Message(name=1, f=2, i=3, s=4, t=5, floats=7, ints=8, type=20)
_TENSOR = Message(dims=1, data_type=2, float_data=4, int32_data=5, int64_data=7, name=8, raw_data=9, external_data=13)
_VALUE_INFO = Message(name=1, type=2)
_TYPE = Message(tensor_type=1)
_TENSOR_TYPE = Message(elem_type=1, shape=2)
_SHAPE = Message(dim=1)
_DIMENSION = Message(dim_value=1, dim_param=2)

_DTYPES: dict[int, np.dtype] = {1: np.dtype("<f4"), 3: np.dtype("i1"), 6: np.dtype("<i4"), 7: np.dtype("<i8")}
_ATTRIBUTE_TYPES = {"f": 1, "i": 2, "s": 3, "t": 4, "floats": 6, "ints": 7}


@dataclass(frozen=True)
class Node:
    operator: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Graph:
    name: str
    nodes: list[Node]  # in running order
    weights: dict[str, np.ndarray]
    inputs: dict[str, Shape]
    outputs: dict[str, Shape]
    opset: int


def read_signature(path: Path) -> tuple[dict[str, Shape], dict[str, Shape]]:
    """Return a file's inputs and outputs, in milliseconds however large it is."""
    with _opened(path) as (_, graph):
        return _signature(graph)


def read_graph(path: Path) -> Graph:
    """Read a whole file. Constants become weights, and so do quantised weights, which are expanded to float32."""
    with _opened(path) as (model, graph):
        weights = {_text(tensor["name"]): _array(tensor) for tensor in map(_TENSOR.decode, graph["initializer"])}
        nodes = []
        for node in (_node(_NODE.decode(each)) for each in graph["node"]):
            if (value := _constant(node, weights)) is None:
                nodes.append(node)
            else:
                weights[node.output] = value
        opsets = map(_OPSET.decode, model["opset_import"])
        opset = max(entry["version"][0] for entry in opsets if _text(entry["domain"]) in ("", "ai.onnx"))
        inputs, outputs = _signature(graph)
        known = {"", *inputs, *weights, *(node.output for node in nodes)}
        if unknown := {*outputs, *(name for node in nodes for name in node.inputs)} - known:
            raise ValueError(f"nothing in it makes {min(unknown)!r}")
    return Graph(path.name, nodes, weights, inputs, outputs, opset)


def serialise(graph: Graph) -> bytes:
    body = _GRAPH.encode(
        node=[_node_bytes(node) for node in graph.nodes],
        name=[graph.name],
        initializer=[_array_bytes(name, array) for name, array in graph.weights.items()],
        input=[_port_bytes(name, shape) for name, shape in graph.inputs.items()],
        output=[_port_bytes(name, shape) for name, shape in graph.outputs.items()],
    )
    return _MODEL.encode(ir_version=[7], graph=[body], opset_import=[_OPSET.encode(version=[graph.opset])])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Fields, Fields]]:
    try:
        model = _MODEL.decode(np.memmap(path, mode="r").data)
        yield model, _GRAPH.decode(model["graph"][0])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DiscoError(f"Cannot read {path} as an ONNX model: {error}. Delete it and download it again.") from error


def _text(values: list[memoryview]) -> str:
    return b"".join(values).decode()


def _signature(graph: Fields) -> tuple[dict[str, Shape], dict[str, Shape]]:
    """Old exporters list weights as inputs too, and SFace still lists some that it no longer has."""
    weights = {_text(_TENSOR.decode(tensor)["name"]) for tensor in graph["initializer"]}
    inputs, outputs = (dict(_port(_VALUE_INFO.decode(port)) for port in graph[side]) for side in ("input", "output"))
    inputs = {name: shape for name, shape in inputs.items() if name not in weights}
    if len(inputs) > 1:
        used = {_text([name]) for node in graph["node"] for name in _NODE.decode(node)["input"]}
        inputs = {name: shape for name, shape in inputs.items() if name in used}
    return inputs, outputs


def _port(port: Fields) -> tuple[str, Shape]:
    shapes = _TENSOR_TYPE.decode(_TYPE.decode(port["type"][0])["tensor_type"][0])["shape"]
    sizes = [sum(_DIMENSION.decode(axis)["dim_value"]) for shape in shapes for axis in _SHAPE.decode(shape)["dim"]]
    return _text(port["name"]), tuple(size if size > 0 else None for size in sizes)


def _array(tensor: Fields) -> np.ndarray:
    if tensor["data_type"][0] not in _DTYPES or tensor["external_data"]:
        raise ValueError("only float32 models with their weights inside the file are supported")
    dtype, listed = _DTYPES[tensor["data_type"][0]], integers(tensor["int32_data"] + tensor["int64_data"])
    stored = bytearray().join(tensor["raw_data"] + tensor["float_data"])
    return (np.array(listed).astype(dtype) if listed else np.frombuffer(stored, dtype)).reshape(
        integers(tensor["dims"])
    )


def _node(node: Fields) -> Node:
    attributes = {_text(each["name"]): _attribute(each) for each in map(_ATTRIBUTE.decode, node["attribute"])}
    return Node(
        _text(node["op_type"]), [_text([name]) for name in node["input"]], _text(node["output"][:1]), attributes
    )


def _constant(node: Node, weights: dict[str, np.ndarray]) -> np.ndarray | None:
    """Return the node's value if it needs no image, and None otherwise."""
    if node.operator == "Constant":
        return node.attributes["value"]
    if not all(name in weights for name in node.inputs):
        return None
    values = [weights[name] for name in node.inputs]
    if node.operator == "DequantizeLinear" and (block := node.attributes.get("block_size")):
        levels, axis = values[0], node.attributes.get("axis", 1)
        scale, zero = (each.take(np.arange(levels.shape[axis]) // block, axis) for each in values[1:])
        return (levels.astype(np.float32) - zero) * scale
    return values[0].reshape(values[1]) if node.operator == "Reshape" and values[1].all() else None


def _attribute(attribute: Fields) -> Any:
    kind = attribute["type"][0]
    if kind == _ATTRIBUTE_TYPES["t"]:
        return _array(_TENSOR.decode(attribute["t"][0]))
    floats = np.frombuffer(b"".join(attribute["f"] + attribute["floats"]), "<f4").tolist()
    return {
        _ATTRIBUTE_TYPES["f"]: float(sum(floats)),
        _ATTRIBUTE_TYPES["i"]: sum(attribute["i"]),
        _ATTRIBUTE_TYPES["s"]: _text(attribute["s"]),
        _ATTRIBUTE_TYPES["floats"]: floats,
        _ATTRIBUTE_TYPES["ints"]: integers(attribute["ints"]),
    }[kind]


def _node_bytes(node: Node) -> bytes:
    attributes = [_attribute_bytes(name, value) for name, value in node.attributes.items()]
    return _NODE.encode(input=node.inputs, output=[node.output], op_type=[node.operator], attribute=attributes)


def _attribute_bytes(name: str, value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        kind, values = "t", [_array_bytes("", value)]
    elif isinstance(value, list):
        kind, values = "floats" if value and isinstance(value[0], float) else "ints", value
    else:
        kind, values = {float: "f", int: "i", str: "s"}[type(value)], [value]
    return _ATTRIBUTE.encode(name=[name], type=[_ATTRIBUTE_TYPES[kind]], **{kind: values})


def _array_bytes(name: str, array: np.ndarray) -> bytes:
    code = next(code for code, dtype in _DTYPES.items() if dtype == array.dtype)
    return _TENSOR.encode(dims=list(array.shape), data_type=[code], name=[name], raw_data=[array.tobytes()])


def _port_bytes(name: str, shape: Shape) -> bytes:
    axes = [
        _DIMENSION.encode(dim_value=[size]) if size else _DIMENSION.encode(dim_param=[f"{name}_{axis}"])
        for axis, size in enumerate(shape)
    ]
    floats = _TENSOR_TYPE.encode(elem_type=[1], shape=[_SHAPE.encode(dim=axes)])
    return _VALUE_INFO.encode(name=[name], type=[_TYPE.encode(tensor_type=[floats])])
