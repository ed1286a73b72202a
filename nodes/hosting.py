"""What ComfyUI asks of a node that runs a model: where it is kept, where it runs, progress, and cancelling."""

import logging
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path

import comfy.utils
import folder_paths
import torch
import yaml
from comfy import model_management
from comfy.cli_args import args
from comfy.model_patcher import ModelPatcher
from server import PromptServer

from ..disco_core.files import is_shut

CPU = torch.device("cpu")
GIB = 2**30


class HostedModel:
    """A torch module whose memory ComfyUI manages. Unlike ComfyUI's own models, it cannot be loaded in parts."""

    def __init__(self, name: str, module: torch.nn.Module, working_bytes: float) -> None:
        self.working_bytes = working_bytes
        device, reason = device_for(model_management.module_size(module) + working_bytes)
        self.patcher = ModelPatcher(module, device, CPU)
        if reason:
            notify(f"{name} runs on the CPU, which is slow, because {reason}.")

    def load(self) -> None:
        model_management.load_models_gpu([self.patcher], self.working_bytes, force_full_load=True)


def device_for(needed_bytes: float) -> tuple[torch.device, str]:
    """Return ComfyUI's device, or else the CPU and the reason why the GPU cannot be used."""
    device = model_management.get_torch_device()
    if device.type == "cpu":
        return device, ""
    if model_management.directml_enabled:
        return CPU, "DisCo does not support DirectML"
    if model_management.vram_state is model_management.VRAMState.NO_VRAM:
        return CPU, "ComfyUI was started with --novram"
    if needed_bytes > (usable := model_management.get_total_memory(device) - model_management.extra_reserved_memory()):
        return CPU, f"it needs {needed_bytes / GIB:.1f} GB of VRAM at once, and the GPU has {usable / GIB:.1f} GB"
    return device, ""


def notify(text: str) -> None:
    """Warn in the log and on the page."""
    logging.getLogger(__name__).warning(text)
    send("disco.notice", text=text)


def send(event: str, **message: object) -> None:
    """Tell the client that queued this job. If it gave no id, every client is told, so the message says whose it is."""
    server = PromptServer.instance
    server.send_sync(event, {**message, "client": server.client_id}, server.client_id)


def model_roots(name: str) -> list[Path]:
    """Return the readable folders to search. The first takes downloads: ComfyUI's, unless another has `is_default`."""
    registered = list(map(Path, folder_paths.folder_names_and_paths.get(name, [[]])[0]))
    default = registered[:1] if name in _names_with_default() else []
    folders = dict.fromkeys([*default, Path(folder_paths.models_dir, name), *registered])
    return [folder for folder in folders if not is_shut(folder)]


@cache
def _names_with_default() -> set[str]:
    """ComfyUI puts a default folder first, but does not note that it is one. For its own names it need not."""
    files = [Path(folder_paths.__file__).with_name("extra_model_paths.yaml")]
    files += map(Path, chain.from_iterable(args.extra_model_paths_config or []))
    sections = [each for file in files if file.is_file() for each in yaml.safe_load(file.read_bytes()).values()]
    return {name for section in sections if section and section.get("is_default") for name in section}


def in_steps(count: int, size: int) -> Iterator[slice]:
    progress = comfy.utils.ProgressBar(count)
    for first in range(0, count, size):
        model_management.throw_exception_if_processing_interrupted()
        yield slice(first, first + size)
        progress.update_absolute(min(first + size, count))
