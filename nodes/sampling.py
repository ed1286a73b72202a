"""ComfyUI's own sampler and VAE nodes, called from ours, so that every model that works with them works here."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import comfy.model_management
import comfy.model_sampling
import comfy.samplers
from comfy_api.latest import io
from torch import Tensor

from ..disco_core.errors import DiscoError

stock = import_module("nodes")  # ComfyUI's nodes.py, which linters would take for this folder

Latent = dict[str, Any]

_LAYOUT = {
    "area",
    "mask",
    "set_area_to_bounds",
    "control",
    "gligen",
    "reference_latents",
    "concat_latent_image",
    "concat_mask",
}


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
    return latent, decode(vae, latent["samples"])


def decode(vae: Any, samples: Tensor) -> Tensor:
    return stock.VAEDecode().decode(vae, {"samples": samples})[0]


def require_still(shapes: Sequence[Sequence[int]]) -> None:
    """Refuse a latent of several frames, or of several parts, as one with sound is."""
    if len(shapes) > 1 or math.prod(shapes[0][2:-2]) > 1 or len(shapes[0]) < 4:
        raise DiscoError("This node makes still pictures, and the latent holds a video. Set its length to 1.")


def noise_levels(model: Any, sigmas: Tensor) -> Tensor:
    """Return the share of noise at each sigma, which means the same on every model. It is a flow model's sigma."""
    return sigmas if _is_flow(model) else sigmas / (1 + sigmas)


def sigmas_at(model: Any, levels: Tensor) -> Tensor:
    """Undo `noise_levels`, within the model's range."""
    return levels if _is_flow(model) else (levels / (1 - levels)).clamp(max=float(_sampling(model).sigma_max))


def denoise_at(model: Any, scheduler: str, level: float) -> float:
    """Return the `denoise` with which KSampler starts at this noise level."""
    levels = noise_levels(model, comfy.samplers.calculate_sigmas(_sampling(model), scheduler, 200))[:-1]
    return 1 - int((levels - level).abs().argmin()) / len(levels)


def _sampling(model: Any) -> Any:
    return model.get_model_object("model_sampling")


def _is_flow(model: Any) -> bool:
    return isinstance(_sampling(model), comfy.model_sampling.CONST)


def encode_text(clip: Any, text: str) -> Any:
    return stock.CLIPTextEncode().encode(clip, text)[0]


def without_layout(conditioning: Any) -> Any:
    """Drop what ties a conditioning to places of a whole image, since it would be laid over a crop."""
    return [
        [text, {key: value for key, value in extras.items() if key not in _LAYOUT}] for text, extras in conditioning
    ]


def for_inpainting(model: Any, vae: Any, positive: Any, negative: Any, image: Tensor, mask: Tensor) -> dict[str, Any]:
    """Return KSampler's inputs for redrawing the mask. An inpainting model also gets the image around it."""
    inner = model.model
    if inner.concat_keys or type(inner.model_config).__name__ == "FluxInpaint":
        positive, negative, latent = stock.InpaintModelConditioning().encode(positive, negative, image, vae, mask)
    else:
        latent = {"samples": vae.encode(image), "noise_mask": mask[None, None]}
    return {"positive": positive, "negative": negative, "latent_image": latent}


def latent_at(latent: Latent, index: int) -> Latent:
    """One image of a batch, with its noise mask and its place in the batch's noise."""
    return stock.LatentFromBatch().frombatch(latent, index, 1)[0]
