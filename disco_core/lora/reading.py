"""Reading a LoRA at exactly the strength it was trained with. Every tensor is used, or the file is refused."""

import logging
import math
import re
from collections import defaultdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor, float32

from ..errors import DiscoError
from .families import likely_family
from .peft_config import CONFIG_FILE, WEIGHTS_FILE, peft_scales
from .portable import COMFY_NAMES, PREFIX, VERSION, VERSION_KEY, Factors, Lora, check_factors
from .released import RELEASED_ALPHA, looks_released

logger = logging.getLogger(__name__)

_DIFFUSERS_HEADER = "lora_adapter_metadata"
_ROLES = {
    "lora_A.weight": "down",
    "lora_B.weight": "up",
    "lora_down.weight": "down",
    "lora_up.weight": "up",
    "alpha": "alpha",
}
# Kohya's, ComfyUI's and other networks' prefixes mean that what follows is not a diffusers transformer's module.
_TENSOR_NAME = re.compile(
    r"(?:transformer\.)?(?:base_model\.model\.)?(?:_orig_mod\.)?"  # the last is left by torch.compile
    r"(?P<module>(?!lora_|lycoris_|diffusion_model\.|unet\.|text_encoder).+)"
    rf"\.(?P<role>{'|'.join(map(re.escape, _ROLES))})"
)

Scales = dict[str, float]


def weights_file(source: Path) -> Path:
    """Return the file itself, or the one in a PEFT folder, a run's folder or a checkpoint's."""
    if not source.is_dir():
        return source
    if not (source / WEIGHTS_FILE).exists() and (source / "lora.safetensors").exists():
        return source / "lora.safetensors"
    if checkpoints := sorted(source.glob("checkpoints/epoch-*")):
        raise DiscoError(f"The run in {source} has not finished. Resume it, or give a checkpoint: {checkpoints[-1]}")
    return source / WEIGHTS_FILE


def read_lora(source: Path, alpha: float | None = None) -> Lora:
    """Read a PEFT folder or a safetensors file as float32. `alpha` is for a file that does not state its own."""
    return read_lora_with_note(source, alpha)[0]


def read_lora_with_note(source: Path, alpha: float | None = None) -> tuple[Lora, str]:
    """The LoRA, and a sentence that says where its scale came from."""
    file = weights_file(source)
    try:
        tensors, header = _load(file)
        unscaled, alphas = _pair(tensors)
        stated = _stated_scales(file, header, unscaled, alphas)
        if stated and alpha is not None:
            raise DiscoError(f"It states its own scale, so leave alpha unset. {stated[1]}")
        from_peft = not all(name.startswith(PREFIX) and "base_model." not in name for name in tensors)
        scales, note = stated or _unstated_scales(unscaled, alpha, from_peft or file.name == WEIGHTS_FILE)
        lora = {module: Factors(down, up.mul_(scales[module])) for module, (down, up) in unscaled.items()}
        for module, factors in lora.items():
            check_factors(module, factors)
    except DiscoError as error:
        raise DiscoError(f"Cannot use {file}. {error}") from error
    return lora, note


def _load(file: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    if not file.is_file():
        raise DiscoError("There is no such file.")
    if file.suffix.lower() in (".bin", ".ckpt", ".pt", ".pth"):
        raise DiscoError("It is a pickle, which can run code. Save the LoRA as safetensors.")
    try:
        with safe_open(file, "pt") as opened:
            header = opened.metadata() or {}
            copies = tuple(COMFY_NAMES.values()) if VERSION_KEY in header else ()
            names = [name for name in opened.keys() if not name.startswith(copies)]  # noqa: SIM118 - not a dict
            _check_names(names)  # before any tensor is read, since this may be a whole checkpoint
            # Copies, or the file would stay mapped, and Windows would not let a new one take its name.
            return {name: opened.get_tensor(name).to(float32, copy=True) for name in names}, header
    except SafetensorError as error:
        raise DiscoError(f"It is cut short, or not a safetensors file; download it again ({error}).") from error


def _check_names(names: list[str]) -> None:
    if not names:
        raise DiscoError("It holds no tensors.")
    if any("lora_magnitude_vector" in name or "dora_scale" in name for name in names):
        raise DiscoError("It is a DoRA, not a plain LoRA. Merge it into its base model with PEFT.")
    if unused := [name for name in names if not _TENSOR_NAME.fullmatch(name)]:
        raise DiscoError(
            f"{len(unused)} of its {len(names)} tensors, such as {unused[0]}, are not LoRA factors of a diffusers "
            f"transformer. It looks made for {likely_family(names)}. Kohya and ComfyUI layouts need ComfyUI's own "
            "LoRA loader."
        )


def _pair(tensors: dict[str, Tensor]) -> tuple[Lora, dict[str, float]]:
    """The factors before scaling, and the alphas stored beside them."""
    modules: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        module, suffix = _TENSOR_NAME.findall(name)[0]
        if _ROLES[suffix] in modules[module]:
            raise DiscoError(f"{module} is stored twice.")
        modules[module][_ROLES[suffix]] = tensor
    lora, alphas = {}, {}
    for module, parts in modules.items():
        if "down" not in parts or "up" not in parts:
            raise DiscoError(f"{module} lacks one of its two factors.")
        lora[module] = Factors(parts["down"], parts["up"])
        check_factors(module, lora[module])
        if "alpha" in parts:
            if parts["alpha"].numel() != 1:
                raise DiscoError(f"The alpha of {module} is not one number.")
            alphas[module] = parts["alpha"].item()
    return lora, alphas


def _stated_scales(file: Path, header: dict[str, str], lora: Lora, alphas: Scales) -> tuple[Scales, str] | None:
    if VERSION_KEY in header and header[VERSION_KEY] != VERSION:
        raise DiscoError(
            f"It has format version {header[VERSION_KEY]}, and this release reads {VERSION}. Update DisCo."
        )
    if alphas:
        scales = {module: alphas[module] / len(down) if module in alphas else 1.0 for module, (down, _) in lora.items()}
        return scales, "The scale comes from the file's alpha tensors."
    if VERSION_KEY in header:
        return dict.fromkeys(lora, 1.0), "The scale is already in the weights."
    if _DIFFUSERS_HEADER in header:
        return peft_scales(header[_DIFFUSERS_HEADER], lora), "The scale comes from the file's diffusers header."
    # A config describes only the file that PEFT saved with it, not every LoRA in the same folder.
    if file.name == WEIGHTS_FILE and (config := file.with_name(CONFIG_FILE)).is_file():
        return peft_scales(config.read_bytes(), lora), f"The scale comes from {CONFIG_FILE}."
    return None


def _unstated_scales(lora: Lora, alpha: float | None, from_peft: bool) -> tuple[Scales, str]:
    if alpha is not None:
        if not 0 < alpha < math.inf:
            raise DiscoError(f"Alpha must be a positive number, not {alpha}.")
        note = f"Alpha {alpha:g} was given."
    elif not from_peft:
        return dict.fromkeys(lora, 1.0), "The file has no alpha, which in its layout means scale 1."
    elif looks_released(lora):
        alpha = RELEASED_ALPHA
        note = f"The file has no config but has the shape of the released DisCo adapter, so alpha {alpha} is assumed."
        logger.warning(note)
    else:
        raise DiscoError(
            f"PEFT keeps the scale in {CONFIG_FILE}, which is missing. Keep that file and {WEIGHTS_FILE} together "
            "under those names, or set alpha to the lora_alpha that it was trained with."
        )
    return {module: alpha / len(down) for module, (down, _) in lora.items()}, note
