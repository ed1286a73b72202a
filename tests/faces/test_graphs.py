"""Reading, rewriting and running graphs, against the onnx package and a plain ONNX Runtime session."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.assets import FACE_PACK
from torch import nn
from torch.nn import functional as F

from disco_core.errors import DiscoError
from disco_core.faces.detectors import cut_at_heads
from disco_core.faces.engines import open_engine
from disco_core.faces.onnx.graph import Graph, Node, read_graph, serialise
from disco_core.faces.onnx.rewrites import for_cpu_runtime
from disco_core.faces.onnx.torch_network import TorchNetwork
from disco_core.faces.onnx.wire import decode, encode, integers
from disco_core.faces.packs import Pack

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


def conv(before, after, size=3, stride=1):
    return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))


class Residual(nn.Module):
    def __init__(self, body, shortcut):
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


class NarrowScrfd(nn.Module):
    """The kinds of layer in SCRFD-10G: pooling, a feature pyramid, shared heads with a scale, and one picture."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(conv(3, 8, stride=2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        pool = nn.AvgPool2d(2, 2, ceil_mode=True, count_include_pad=False)
        self.stages = nn.ModuleList(
            Residual(conv(8, 8, stride=2), nn.Sequential(pool, conv(8, 8, 1))) for _ in range(3)
        )
        self.heads = nn.ModuleList(nn.Conv2d(8, 2 * width, 3, padding=1) for width in (1, 4, 10))
        self.scales = nn.ParameterList(torch.tensor(scale) for scale in (0.8, 1.3, 2.1))

    def maps(self, x):
        x, levels = self.stem(x), []
        for stage in self.stages:
            levels.append(x := stage(x).relu())
        for level in (1, 0):
            levels[level] = levels[level] + F.interpolate(levels[level + 1], levels[level].shape[2:])
        scores, boxes, points = ([head(level) for level in levels] for head in self.heads)
        return [*scores, *(box * scale for box, scale in zip(boxes, self.scales, strict=True)), *points]

    def forward(self, x):
        widths = [1] * 3 + [4] * 3 + [10] * 3
        flat = [maps.permute(2, 3, 0, 1).reshape(-1, width) for maps, width in zip(self.maps(x), widths, strict=True)]
        return [scores.sigmoid() for scores in flat[:3]] + flat[3:]


def narrow_iresnet():
    def block(stride):
        body = nn.Sequential(nn.BatchNorm2d(16), conv(16, 16), nn.PReLU(16), conv(16, 16, stride=stride))
        return Residual(body, conv(16, 16, 1, stride) if stride > 1 else nn.Identity())

    tail = nn.BatchNorm2d(16), nn.Flatten(), nn.Linear(16 * 49, 32), nn.BatchNorm1d(32)
    return nn.Sequential(conv(3, 16), nn.PReLU(16), *map(block, (2, 2, 1, 2, 2)), *tail)


def export(model, file, opset, free_axes):
    for module in model.eval().modules():
        if isinstance(module, nn.PReLU):
            module.weight.data = torch.tensor([-1, 0, 1, 2.5, *torch.randn(12)])
        elif isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.running_mean.normal_(0, 0.2)
            module.running_var.uniform_(0.5, 2)
    example = torch.zeros(1, 3, *((64, 64) if free_axes else (112, 112)))
    options = {"opset_version": opset, "input_names": ["x"], "dynamic_axes": {"x": free_axes}, "dynamo": False}
    torch.onnx.export(model, (example,), file, **options)
    return file


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("engine", ["onnxruntime", "torch"])
def test_the_large_packs_architectures_run_in_batches(tmp_path, engine, opset):
    torch.manual_seed(0)
    detector, embedder = NarrowScrfd(), narrow_iresnet()
    files = (
        export(detector, tmp_path / "d.onnx", opset, {2: "?", 3: "?"}),
        export(embedder, tmp_path / "e.onnx", opset, {}),
    )
    pipeline, _ = open_engine(Pack("narrow", *files), engine, torch.device("cpu"))
    canvases, faces = torch.randn(3, 3, 96, 160), torch.randn(3, 3, 112, 112)
    torch.testing.assert_close(pipeline.detector(canvases), detector.maps(canvases), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(pipeline.embedder(faces), [embedder(faces)], atol=1e-4, rtol=1e-4)


@given(st.lists(st.integers(-(2**63), 2**63 - 1)), st.binary())
def test_the_wire_format_agrees_with_protobuf(numbers, content):
    theirs = decode(
        memoryview(onnx.TensorProto(dims=numbers, int64_data=numbers, raw_data=content).SerializeToString())
    )
    assert integers(theirs[1]) == integers(theirs[7]) == numbers and theirs[9] == [content]
    ours = onnx.TensorProto.FromString(encode({1: numbers, 9: [content]}))
    assert (list(ours.dims), ours.raw_data) == (numbers, content)


@pytest.mark.parametrize("file", sorted(FACE_PACK.glob("*.onnx")), ids=lambda file: file.stem)
def test_a_graph_survives_reading_rewriting_and_writing(file):
    graph = read_graph(file)
    for tensor in onnx.load(file).graph.initializer:
        np.testing.assert_array_equal(graph.weights[tensor.name], onnx.numpy_helper.to_array(tensor))
    rewritten = for_cpu_runtime(graph)
    onnx.checker.check_model(serialise(rewritten))
    assert sum(node.operator == "PRelu" for node in rewritten.nodes) <= 1
    size = next(iter(graph.inputs.values()))[2] or 128
    feed = {"input.1": np.random.default_rng(0).uniform(-1, 1, (1, 3, size, size)).astype(np.float32)}
    sessions = (
        onnxruntime.InferenceSession(m, providers=["CPUExecutionProvider"]) for m in (serialise(rewritten), file)
    )
    torch.testing.assert_close(*(session.run(None, feed) for session in sessions), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "node",
    [
        Node("Softmax", ["x"], "y"),
        Node("Flatten", ["x"], "y", {"axis": 2}),
        Node("MaxPool", ["x"], "y", {"kernel_shape": [2, 2], "pads": [0, 0, 1, 1]}),
        Node("MaxPool", ["x"], "y", {"kernel_shape": [2, 2], "storage_order": 1}),
        Node("Resize", ["x", "", "x"], "y"),
    ],
)
def test_the_torch_engine_refuses_what_it_does_not_know(node):
    with pytest.raises(DiscoError, match=f"{node.operator} as odd.onnx"):
        TorchNetwork(Graph("odd.onnx", [node], {}, {"x": ()}, {"y": ()}, 11))


def test_detectors_of_another_kind_are_refused():
    outputs = dict.fromkeys("abcdefghi", ())
    with pytest.raises(DiscoError, match="only 640 × 480"):
        cut_at_heads(Graph("fixed.onnx", [], {}, {"x": (1, 3, 480, 640)}, outputs, 11))
    with pytest.raises(DiscoError, match="not laid out as a detector"):
        cut_at_heads(Graph("other.onnx", [], {}, {"x": (1, 3, None, None)}, outputs, 11))
