"""Pretend GPUs, on which code that moves tensors between devices can be tested without one.

Every tensor stays in host memory. One that was put on a GPU has the GPU's index written on its storage, which its
views share. A torch function mode then makes it report `cuda:N`, marks the results that come from it, and refuses
what CUDA refuses: mixed devices, `.numpy()`, and a CPU generator. Speed, memory, NCCL and rounding are not modelled.

`with pretend_gpus():` serves a test, and `python -P pretend_gpu.py ComfyUI/main.py ...` serves a server.
"""

import runpy
import sys
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MEMORY = 80 * 2**30
# These take tensors of several devices on CUDA too, or only look at their shapes.
_CROSSING = {"copy_", "_foreach_copy_", "to", "cuda", "cpu", "type_as", "view_as", "expand_as", "reshape_as", "__set__"}
_CROSSING |= {"_has_compatible_shallow_copy_type", "is_same_size", "backward"}
_INDEXING = {"__getitem__", "__setitem__"}

_current = threading.local()  # as in CUDA, a new thread starts on GPU 0


def current_gpu():
    return getattr(_current, "index", 0)


def _tensors(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors(part)


def _gpu_of(tensor):
    return getattr(tensor.untyped_storage(), "pretend_gpu", None)


def _mark(value, gpu):
    for tensor in _tensors(value) if gpu is not None else ():
        if not tensor.is_meta:
            tensor.untyped_storage().pretend_gpu = gpu
    return value


def _gpu_named(device):
    if isinstance(device, int):
        return device
    device = torch.device(device)
    return None if device.type != "cuda" else current_gpu() if device.index is None else device.index


def _moved(tensor, gpu):
    return tensor if _gpu_of(tensor) == gpu else _mark(tensor.clone(), gpu)


def _to(tensor, *arguments, copy=False, **options):
    device, dtype, _, layout = torch._C._nn._parse_to(*arguments, **options)
    if device is not None and device.type == "meta":
        return tensor.to(*arguments, **options)
    like = next(_tensors(arguments), None)
    gpu = _gpu_of(like) if like is not None else _gpu_of(tensor) if device is None else _gpu_named(device)
    result = tensor.to("cpu" if device else tensor.device, dtype or tensor.dtype, copy=copy or gpu != _gpu_of(tensor))
    return _mark(
        result.contiguous(memory_format=layout) if layout not in (None, torch.preserve_format) else result, gpu
    )


def _attribute(name, getter, tensor):
    gpu = _gpu_of(tensor)
    if gpu is not None and name in ("device", "is_cuda", "is_cpu"):
        return {"device": torch.device("cuda", gpu), "is_cuda": True, "is_cpu": False}[name]
    return _mark(getter(tensor), gpu)


def _common_gpu(name, inputs):
    """A single number on the CPU may join tensors on a GPU, and so may the indices into one."""
    if name in _CROSSING or name.startswith("new_") or (name in _INDEXING and _gpu_of(inputs[0]) is not None):
        return _gpu_of(inputs[0])
    places = {_gpu_of(tensor) for tensor in inputs if tensor.ndim or _gpu_of(tensor) is not None}
    if len(places) > 1:
        found = " and ".join(sorted("cpu" if gpu is None else f"cuda:{gpu}" for gpu in places))
        raise RuntimeError(f"{name}: Expected all tensors to be on the same device, but found {found}")
    return next(iter(places), None)


class _Mode(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), dict(options or {})
        if name == "__get__":
            return _attribute(function.__self__.__name__, function, *arguments)
        if function is torch.device or name == "_parse_to":
            return function(*arguments, **options)
        if name == "to":
            return _to(*arguments, **options)
        if name in ("cpu", "cuda"):
            return _moved(arguments[0], None if name == "cpu" else _gpu_named([*arguments[1:], None][0] or "cuda"))
        if name == "grad":
            gradients = zip(function(*arguments, **options), arguments[1], strict=True)
            return tuple(_mark(gradient, _gpu_of(weight)) for gradient, weight in gradients)
        if name == "pin_memory":
            return arguments[0]
        inputs = list(_tensors([arguments, options]))
        gpu = _common_gpu(name, inputs) if inputs else None
        if gpu is not None and name in ("numpy", "__array__"):
            raise TypeError(f"can't convert cuda:{gpu} device type tensor to numpy. Use Tensor.cpu() first.")
        if (device := options.get("device")) is not None:
            gpu = _gpu_named(device)
            options["device"] = device if gpu is None else "cpu"
        if gpu is not None and options.get("generator") is not None:
            raise RuntimeError(f"{name}: Expected a 'cuda' device type for generator but found 'cpu'")
        options.pop("pin_memory", None)
        result = function(*arguments, **options)
        if name in ("as_tensor", "asarray"):  # which hand back the caller's own memory
            return _moved(result, gpu)
        return result if any(result is tensor for tensor in inputs) else _mark(result, gpu)


@contextmanager
def pretend_gpus(count=2, current=1):
    """The calling thread's GPU is by default not the first, so that a bare "cuda" in another thread shows."""
    properties = SimpleNamespace(name="Pretend", total_memory=MEMORY, major=9, minor=0, multi_processor_count=132)
    answers = {
        "is_available": True,
        "device_count": count,
        "get_device_properties": properties,
        "get_device_name": properties.name,
        "get_device_capability": (9, 0),
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "mem_get_info": (MEMORY, MEMORY),
        "memory_stats": defaultdict(int),
        "max_memory_allocated": 0,
        "device": nullcontext(),
        **dict.fromkeys(["synchronize", "empty_cache", "ipc_collect", "set_per_process_memory_fraction"]),
    }
    fakes = {name: lambda *_, answer=answer, **__: answer for name, answer in answers.items()}
    fakes |= {"current_device": current_gpu, "set_device": lambda gpu: setattr(_current, "index", _gpu_named(gpu))}
    autocast = torch.autocast

    def autocast_on_the_cpu(device_type, *settings, **named):
        return autocast("cpu", *settings, **named)

    begin_thread = threading.Thread._bootstrap_inner

    def begin_thread_in_mode(thread):
        with _Mode():
            begin_thread(thread)

    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **fakes))
        stack.enter_context(patch.object(torch, "autocast", autocast_on_the_cpu))
        stack.enter_context(patch.object(torch.accelerator, "is_available", lambda: False))
        stack.enter_context(patch.object(threading.Thread, "_bootstrap_inner", begin_thread_in_mode))
        stack.enter_context(patch.object(_current, "index", current, create=True))
        stack.enter_context(_Mode())
        yield


if __name__ == "__main__":
    _, script, *words = sys.argv
    driver_features = ("cuda-malloc", "dynamic-vram", "pinned-memory", "async-offload")
    sys.argv = [script, *(word for word in words if word != "--cpu"), "--fp32-unet", "--fp32-vae"]
    sys.argv += [f"--disable-{feature}" for feature in driver_features]
    sys.path.insert(0, str(Path(script).parent))
    __import__("comfy_kitchen").registry.disable("cuda")
    with pretend_gpus(count=1, current=0):
        runpy.run_path(script, run_name="__main__")
