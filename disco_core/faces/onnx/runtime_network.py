"""Runs a graph with ONNX Runtime, straight from and into torch's memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import DiscoError
from .graph import Graph, serialise
from .rewrites import for_cpu_runtime

OutputShapes = Callable[[Sequence[int]], Sequence[Sequence[int]]]


class OnnxNetwork:
    def __init__(self, graph: Graph, output_shapes: OutputShapes, device: torch.device) -> None:
        import onnxruntime

        (self.source,), self.results = graph.inputs, list(graph.outputs)
        self.name, self.output_shapes, self.device = graph.name, output_shapes, device
        with self._naming_the_file():
            model = serialise(for_cpu_runtime(graph) if device.type == "cpu" else graph)
            self.session = onnxruntime.InferenceSession(model, session_options(), providers(device))
        require_device(self.session, device)

    def __call__(self, batch: Tensor) -> list[Tensor]:
        batch = batch.contiguous()
        outputs = [batch.new_empty(tuple(shape)) for shape in self.output_shapes(batch.shape)]
        binding = self.session.io_binding()
        binding.bind_input(self.source, *_memory(batch))
        for name, output in zip(self.results, outputs, strict=True):
            binding.bind_output(name, *_memory(output))
        if batch.is_cuda:
            torch.cuda.current_stream(batch.device).synchronize()  # the runtime works on a stream of its own
        with self._naming_the_file():
            self.session.run_with_iobinding(binding)
        return outputs

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the runtime's errors share no narrower type
            raise DiscoError(f"ONNX Runtime cannot run {self.name}, which may be damaged: {error}") from error


def session_options() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = torch.get_num_threads()
    # Threads that spin would take the cores from the other images, and from the other network.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def providers(device: torch.device) -> list[Any]:
    if device.type == "cpu":
        return ["CPUExecutionProvider"]
    # The exhaustive search, which is the default, would start afresh for each new shape of image.
    cuda = {"device_id": device.index, "cudnn_conv_algo_search": "HEURISTIC"}
    return [("CUDAExecutionProvider", cuda), "CPUExecutionProvider"]


def require_device(session: Any, device: torch.device) -> None:
    """The runtime lists CUDA as available even where it cannot load it, and then runs on the CPU without a word."""
    if device.type == "cuda" and "CUDAExecutionProvider" not in session.get_providers():
        raise DiscoError(
            "ONNX Runtime cannot reach the GPU. Use the torch engine, or uninstall onnxruntime and "
            f"reinstall an onnxruntime-gpu that is built for CUDA {torch.version.cuda}."
        )
    session.disable_fallback()


def _memory(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.device.type, tensor.device.index or 0, np.float32, tuple(tensor.shape), tensor.data_ptr()
