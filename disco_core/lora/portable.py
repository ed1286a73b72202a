"""A LoRA in memory, and the portable layout on disk.

ComfyUI ignores the scale in diffusers' header, and neither finds PEFT's config. So the portable layout has no scale
to lose: it is multiplied into `lora_B`, and there is no alpha.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file

from ..errors import DiscoError
from ..files import atomic
from ..fingerprints import tensors_digest

PREFIX = "transformer."
VERSION_KEY = "disco_lora_version"
VERSION = "1"

# ComfyUI does not know diffusers' names for these FLUX.2 layers, and would skip them. So they are stored twice, the
# second time under a name that ComfyUI knows and diffusers passes over.
COMFY_NAMES = {
    "double_stream_modulation_img.linear": "lora_unet_double_stream_modulation_img_lin",
    "double_stream_modulation_txt.linear": "lora_unet_double_stream_modulation_txt_lin",
    "single_stream_modulation.linear": "lora_unet_single_stream_modulation_lin",
    "time_guidance_embed.timestep_embedder.linear_1": "lora_unet_time_in_in_layer",
    "time_guidance_embed.timestep_embedder.linear_2": "lora_unet_time_in_out_layer",
    "time_guidance_embed.guidance_embedder.linear_1": "lora_unet_guidance_in_in_layer",
    "time_guidance_embed.guidance_embedder.linear_2": "lora_unet_guidance_in_out_layer",
}


class Factors(NamedTuple):
    """The change to one module's weight is `up @ down`, with any scale already in `up`."""

    down: torch.Tensor  # [rank, in]
    up: torch.Tensor  # [out, rank]


Lora = dict[str, Factors]  # by diffusers module name, such as transformer_blocks.0.attn.to_q


def check_factors(module: str, factors: Factors) -> None:
    down, up = factors
    if down.ndim != 2 or up.ndim != 2 or not 0 < len(down) == up.shape[1]:
        raise DiscoError(f"{module} is not a linear LoRA: its factors have shapes {[*down.shape]} and {[*up.shape]}.")
    # Any NaN or infinity reaches the maximum, which is far quicker to find than each weight is to test.
    if not all(factor.abs().amax().isfinite() for factor in factors if factor.numel()):
        raise DiscoError(f"{module} holds NaN or infinite weights: training diverged, or the file is damaged.")


def comfy_name(module: str) -> str:
    """The module's entry in ComfyUI's key map."""
    return COMFY_NAMES.get(module, PREFIX + module)


def portable_tensors(lora: Lora) -> dict[str, torch.Tensor]:
    return {
        f"{name}.{side}.weight": factor
        for module, factors in lora.items()
        for name in (PREFIX + module, comfy_name(module))
        for side, factor in zip(("lora_A", "lora_B"), factors, strict=True)
    }


def save_lora(lora: Lora, target: Path, metadata: Mapping[str, str] | None = None) -> None:
    for module, factors in lora.items():
        check_factors(module, factors)
    # Copies, since safetensors refuses tensors that share memory.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in portable_tensors(lora).items()}
    with atomic(target) as partial:
        partial.touch()
        usual = partial.stat().st_mode
        try:
            save_file(tensors, partial, {**(metadata or {}), "format": "pt", VERSION_KEY: VERSION})
        except SafetensorError as error:
            raise DiscoError(f"Cannot write {target}: {error}") from error
        partial.chmod(usual)  # save_file makes it private to this user, and ComfyUI may run as another


def lora_digest(lora: Lora) -> str:
    return tensors_digest(factor for name in sorted(lora) for factor in lora[name])
