"""Choosing what runs a pack's two networks, and where."""

from importlib import import_module
from typing import Literal, get_args

import torch

from ..devices import choose_device
from ..errors import DiscoError
from .detectors import cut_at_heads, detector_kind
from .onnx.graph import Graph, read_graph
from .onnx.rewrites import batched_embedder
from .onnx.runtime_network import OnnxNetwork
from .onnx.torch_network import TorchNetwork
from .packs import Pack
from .pipeline import Engine, Pipeline
from .stock import Stock

EngineName = Literal["auto", "onnxruntime", "torch", "insightface"]


def face_device(name: str) -> torch.device:
    """The face engines run on a CPU or on CUDA."""
    device = choose_device(name)
    if name == "mps":
        raise DiscoError("The face device must be auto, cpu, cuda or cuda:N, not 'mps'.")
    return torch.device("cpu") if device.type == "mps" else device


def choose_engine(name: str, device: torch.device) -> str:
    """torch always reaches a GPU that it sees, which ONNX Runtime often does not; on a CPU the runtime is faster."""
    if name not in get_args(EngineName):
        raise DiscoError(f"The face engine must be one of {', '.join(get_args(EngineName))}, not '{name}'.")
    if name == "auto":
        return "onnxruntime" if device.type == "cpu" and not _import_fault("onnxruntime") else "torch"
    if fault := _import_fault(name):
        raise DiscoError(f"The {name} engine is not usable here ({fault}). Install it, or use the torch engine.")
    return name


def open_engine(pack: Pack, name: str, device: torch.device) -> tuple[Engine, torch.nn.Module | None]:
    """The engine, and the module that holds its weights if torch does."""
    if name == "insightface":
        return Stock(pack, device), None
    detector, embedder = cut_at_heads(read_graph(pack.detector)), batched_embedder(read_graph(pack.embedder))
    kind = detector_kind(len(detector.outputs))
    if name == "torch":
        with torch.inference_mode(False):  # weights made in inference mode could not be moved outside it
            networks = TorchNetwork(detector), TorchNetwork(embedder)
            module = torch.nn.ModuleList(networks).to(device)
        return Pipeline(*networks, kind, _scales_input(embedder)), module
    ((_, dimensions),) = embedder.outputs.values()
    return Pipeline(
        OnnxNetwork(detector, kind.head_shapes, device),
        OnnxNetwork(embedder, lambda shape: [(shape[0], dimensions or 0)], device),
        kind,
        _scales_input(embedder),
    ), None


def _import_fault(package: str) -> str | None:
    try:
        module = import_module(package)
    except (ImportError, OSError, ValueError) as error:  # a missing DLL, or a build for another numpy
        return str(error)
    # Uninstalling one of two ONNX runtimes leaves an empty folder, which still imports.
    return None if hasattr(module, "__version__") else "its files are missing"


def _scales_input(embedder: Graph) -> bool:
    return {"Sub", "Mul"} <= {node.operator for node in embedder.nodes[:8]}
