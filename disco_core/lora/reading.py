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
from .portable import COMFY_NAMES, VERSION, VERSION_KEY, Factors, Lora, check_factors
from .released import RELEASED_ALPHA, looks_released

logger = logging.getLogger(__name__)

_DIFFUSERS_HEADER = "lora_adapter_metadata"
_ROLES = {"lora_A": "down", "lora_B": "up", "lora_down": "down", "lora_up": "up", "lora.down": "down", "lora.up": "up"}
_TENSOR_NAME = re.compile(
    r"(?P<wrapper>(?:transformer\.|diffusion_model\.)?(?:base_model\.model\.)?)(?:_orig_mod\.)?"  # torch.compile's
    rf"(?P<module>.+)\.(?:alpha|(?P<factor>{'|'.join(map(re.escape, _ROLES))})(?P<adapter>\.default)?\.weight)"
)
# Kohya's and other networks' prefixes, and the model makers' own layers, are not a diffusers transformer's modules.
_FOR_COMFYUI = re.compile(
    r"^(lora_|lycoris_|unet\.|text_encoder)|^(diffusion_model\.)?(double|single|joint)_blocks\."
    r"|^diffusion_model\.(blocks|txtfusion|(input|middle|output)_blocks?)\.|\.(attention\.(qkv|out)|gate_up)\."
)
_MUSUBI = re.compile(r"^lora_unet_(layers|\w+_refiner)_(\d+)_(attention(?=_to_)|feed_forward|adaLN_modulation)_")
_TAIL = 256  # numbers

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
        from_peft = any(map(_is_from_peft, tensors))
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
            names = {name: _respelled(name) for name in sorted(opened.keys()) if not name.startswith(copies)}
            _check_names([*names.values()])  # before any tensor is read, since this may be a whole checkpoint
            # Copies, or the file would stay mapped, and Windows would not let a new one take its name.
            tensors = {new: opened.get_tensor(name).to(float32, copy=True) for name, new in names.items()}
    except SafetensorError as error:
        raise DiscoError(f"It is cut short, or not a safetensors file; download it again ({error}).") from error
    _check_tail(tensors)
    return tensors, header


def _respelled(name: str) -> str:
    """musubi-tuner writes Z-Image's diffusers names in Kohya's way, and ComfyUI then finds no place for some."""
    return _MUSUBI.sub(r"transformer.\1.\2.\3.", name).replace(".to_out_0.", ".to_out.0.")


def _parse(name: str) -> re.Match[str]:
    found = _TENSOR_NAME.fullmatch(name)
    assert found
    return found


def _role(name: str) -> str:
    return _ROLES.get(_parse(name)["factor"], "alpha")


def _is_from_peft(name: str) -> bool:
    """PEFT keeps the scale apart. A bare name with an adapter's in it is DiffSynth's, whose scale is 1."""
    return "base_model" in (found := _parse(name))["wrapper"] or not (found["wrapper"] or found["adapter"])


def _check_tail(tensors: dict[str, Tensor]) -> None:
    """A download that stopped can leave a file of full length that ends in zeros. Only an `up` may be all zeros."""
    last, downs = [*tensors.values()][-1], [tensor for name, tensor in tensors.items() if _role(name) == "down"]
    ends = [last] if last.any() else [last, *downs[-1:]]
    if ends[-1].numel() >= _TAIL and not any(tensor.flatten()[-_TAIL:].any() for tensor in ends):
        raise DiscoError("It ends in zeros where weights belong, as an unfinished copy does. Download it again.")


def _check_names(names: list[str]) -> None:
    if not names:
        raise DiscoError("It holds no tensors.")
    if any("lora_magnitude_vector" in name or "dora_scale" in name for name in names):
        raise DiscoError("It is a DoRA, not a plain LoRA. Merge it into its base model with PEFT.")
    if any(".processor." in name and "_lora" in name for name in names):
        raise DiscoError("It is in XLabs' layout, which ComfyUI's own loader skips too. Load it with XLabs' nodes.")
    if unused := [name for name in names if not _TENSOR_NAME.fullmatch(name) or _FOR_COMFYUI.search(name)]:
        advice = " Kohya and ComfyUI layouts need ComfyUI's own LoRA loader." * all(map(_FOR_COMFYUI.search, unused))
        raise DiscoError(
            f"{len(unused)} of its {len(names)} tensors, such as {unused[0]}, are not LoRA factors of a diffusers "
            f"transformer. It looks made for {likely_family(names)}.{advice}"
        )


def _pair(tensors: dict[str, Tensor]) -> tuple[Lora, dict[str, float]]:
    """The factors before scaling, and the alphas stored beside them."""
    modules: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        module, role = _parse(name)["module"], _role(name)
        if role in modules[module]:
            raise DiscoError(f"{module} is stored twice.")
        modules[module][role] = tensor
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
