"""ComfyUI's own sampler and VAE nodes, called from ours, so that every model that works with them works here."""

from importlib import import_module
from typing import Any

import comfy.model_management
import comfy.samplers
from comfy_api.latest import io
from torch import Tensor

from ..disco_core.errors import DiscoError

stock = import_module("nodes")  # ComfyUI's nodes.py, which linters would take for this folder

Latent = dict[str, Any]


def sampler_inputs(seed: str, denoise: float, denoise_tooltip: str) -> list[io.Input]:
    """KSampler's settings, in its order. The defaults suit FLUX.1."""
    options = comfy.samplers.KSampler
    return [
        io.Int.Input("seed", default=0, min=0, max=2**64 - 1, control_after_generate=True, tooltip=seed),
        io.Int.Input("steps", default=20, min=1, max=10000, tooltip="As in KSampler."),
        io.Float.Input(
            "cfg", default=1.0, min=0.0, max=100.0, step=0.1, tooltip="1 for FLUX and turbo models, about 6 for SDXL."
        ),
        io.Combo.Input("sampler_name", options=options.SAMPLERS, default="euler", tooltip="As in KSampler."),
        io.Combo.Input("scheduler", options=options.SCHEDULERS, default="simple", tooltip="As in KSampler."),
        io.Float.Input("denoise", default=denoise, min=0.0, max=1.0, step=0.01, tooltip=denoise_tooltip),
    ]


def sample(vae: Any, **sampler: Any) -> tuple[Latent, Tensor]:
    """KSampler with these inputs, then VAE Decode."""
    comfy.model_management.throw_exception_if_processing_interrupted()
    (latent,) = stock.KSampler().sample(**sampler)
    (images,) = stock.VAEDecode().decode(vae, latent)
    if len(images) != latent["samples"].shape[0]:
        raise DiscoError("This node makes still pictures, and the latent holds a video. Set its length to 1.")
    return latent, images


def encode_text(clip: Any, text: str) -> Any:
    return stock.CLIPTextEncode().encode(clip, text)[0]


def latent_at(latent: Latent, index: int) -> Latent:
    """One image of a batch, with its noise mask and its place in the batch's noise."""
    return stock.LatentFromBatch().frombatch(latent, index, 1)[0]
