"""Applying a LoRA to a ComfyUI model in full or not at all. ComfyUI itself skips what does not fit, and carries on."""

from typing import Any

import comfy.lora
from comfy.model_patcher import ModelPatcher

from ..disco_core.errors import DiscoError
from ..disco_core.lora import Lora, likely_family, likely_model
from ..disco_core.lora.families import model_name
from ..disco_core.lora.portable import comfy_name, portable_tensors

_FAMILIES = {
    "Flux": "FLUX.1",
    "FluxSchnell": "FLUX.1",
    "FluxInpaint": "FLUX.1",
    "Flux2": "FLUX.2",
    "ZImage": "Z-Image",
    "Krea2": "Krea 2",
}


def patched(model: ModelPatcher, lora: Lora, strength: float) -> ModelPatcher:
    """A clone of the model with every module of the LoRA applied."""
    key_map = comfy.lora.model_lora_keys_unet(model.model, {})
    targets = {name: key_map.get(name) for name in map(comfy_name, lora)}
    _check_fit(model, lora, targets)
    patches = comfy.lora.load_lora(portable_tensors(lora), targets, log_missing=False)
    clone = model.clone()
    if (accepted := len(clone.add_patches(patches, strength))) != len(lora):
        raise DiscoError(f"The model took only {accepted} of the LoRA's {len(lora)} modules.")
    return clone if strength else model  # patching by zero would still round quantised weights anew


def _check_fit(model: ModelPatcher, lora: Lora, targets: dict[str, Any]) -> None:
    # Nunchaku's wrapper keeps its own list of LoRA files, and its kernels never read ComfyUI's patches.
    if any("Nunchaku" in type(layer).__name__ for layer in model.model.modules()):
        raise DiscoError(
            "Nunchaku models ignore ComfyUI's LoRA patches. Convert the LoRA with `python -m training.export`, "
            "and load that file with Nunchaku's own LoRA loader."
        )
    misfits = []
    for module, (down, up) in lora.items():
        needed, found = (len(up), down.shape[1]), _shape(model, targets[comfy_name(module)])
        if found != needed:
            misfits.append(f"{module} is {needed} in the LoRA and {found or 'absent'} in the model")
    config = model.model.model_config
    family = _FAMILIES.get(type(config).__name__, type(config).__name__)
    name = model_name(family, [config.unet_config.get("hidden_size")])
    mismatch = f"The LoRA looks made for {likely_model(lora)}, and this model is {name}."
    if misfits:
        raise DiscoError(f"{len(misfits)} of the LoRA's {len(lora)} modules do not fit: {misfits[0]}. {mismatch}")
    # FLUX.1 and klein 4B have one width and share one key map, so a LoRA on a few blocks of one can fit the other.
    if {family, likely_family(lora)} == {"FLUX.1", "FLUX.2"}:
        raise DiscoError(mismatch)


def _shape(model: ModelPatcher, target: str | tuple | None) -> tuple[int, int] | None:
    """[out, in] of an entry of ComfyUI's key map: a weight's name, or that and a slice of it where layers are fused."""
    if target is None:
        return None
    name, part = (target, None) if isinstance(target, str) else target[:2]
    try:
        layer = model.model.get_submodule(name.removesuffix(".weight"))
        shape = [layer.out_features, layer.in_features]  # a GGUF weight has the shape of its packed bytes
    except AttributeError:
        return None
    if part:
        axis, _, length = part
        shape[axis] = length
    return shape[0], shape[1]
