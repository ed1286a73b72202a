"""A pipeline's networks from one .safetensors file each, as ComfyUI keeps them.

A file is checked on the meta device, from its header alone. It is then read tensor by tensor, so that RAM never holds
it in two precisions.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import diffusers
import torch
import transformers
from accelerate import init_empty_weights
from diffusers.loaders import single_file_utils
from diffusers.loaders.single_file_model import SINGLE_FILE_LOADABLE_CLASSES
from safetensors import SafetensorError, safe_open
from torch import Tensor

from disco_core.errors import DiscoError

Weights = dict[str, Tensor]

_TRANSFORMER = "model.diffusion_model."  # in a checkpoint that also holds other networks
_REMEDY = "Use the model's bf16, fp16 or fp8 .safetensors file. The trainer makes its own 4-bit base if it needs one."
_FLOATS = ("F32", "F16", "BF16", "F8_E4M3", "F8_E5M2")
_SCALES = ("scale_weight", "weight_scale")  # in ComfyUI's older and newer fp8 files
_BOOKKEEPING = (*_SCALES, "scale_input", "input_scale", "comfy_quant", "scaled_fp8")
_OTHER_FORMATS = {"qweight": "Nunchaku", "absmax": "bitsandbytes"}
_CONVERTERS = {name: entry["checkpoint_mapping_fn"] for name, entry in SINGLE_FILE_LOADABLE_CLASSES.items()} | {
    "AutoencoderKLFlux2": single_file_utils.convert_ldm_vae_checkpoint,
    "AutoencoderKLQwenImage": single_file_utils.convert_wan_vae_to_diffusers,
}
_WRAPPERS = re.compile(r"^((model|language_model|text_model|transformer)\.)+")


class Network(NamedTuple):
    """A file that holds the network which a pipeline's folder describes."""

    file: Path
    folder: Path
    class_name: str
    size: int  # in weights

    def load(self, dtype: torch.dtype) -> Any:
        network = _empty(self.folder, self.class_name)
        if self.class_name in SINGLE_FILE_LOADABLE_CLASSES:
            return network.from_single_file(_read(self.file, dtype), config=str(self.folder), dtype=dtype)
        network.load_state_dict(_renamed(_read(self.file, dtype), network), assign=True)
        for weight in network.parameters():
            weight.data = weight.data.to(dtype)
        return network.eval()


def first_fit(file: Path, pipeline: Path, classes: Mapping[str, str]) -> Network:
    """Find which of these parts of a pipeline the file holds. diffusers would only warn of weights that are missing."""
    misfits = []
    for name, class_name in classes.items():
        network = _empty(pipeline / name, class_name)
        wanted, found = _shapes(network.state_dict()), _shapes(_renamed(_read(file, None), network))
        if found == wanted:
            return Network(file, pipeline / name, class_name, sum(map(math.prod, found.values())))
        odd = next(key for key in (*wanted, *found) if found.get(key) != wanted.get(key))
        misfits.append(f"{odd} is {wanted.get(odd, 'absent')} in its {name} and {found.get(odd, 'absent')} in the file")
    raise DiscoError(
        f"{file} does not fit this model: {'; '.join(misfits)}. "
        "Check the preset, or name the diffusers pipeline that the file belongs to with --model.pipeline."
    )


def check_format(file: Path) -> None:
    with _opened(file) as opened:
        names = _inside(opened)
        if any("lora" in name.lower() for name in names):
            raise DiscoError(f"{file} is a LoRA, not a model. To train it further, pass it as --lora.start-from.")
        layers = json.loads((opened.metadata() or {}).get("_quantization_metadata", "{}")).get("layers", {})
        marks = [json.loads(bytes(opened.get_tensor(name).tolist())) for name in names if name.endswith("comfy_quant")]
        kinds = [each.get("format", "") for each in (*layers.values(), *marks)]
        kinds += [kind for sign, kind in _OTHER_FORMATS.items() if any(name.endswith(sign) for name in names)]
        kinds += [opened.get_slice(name).get_dtype() for name in names if name.endswith(".weight")]
    if other := next((kind for kind in kinds if kind not in _FLOATS and not kind.startswith("float8_")), None):
        raise DiscoError(f"{file} is quantised in the {other} format, which cannot be trained. {_REMEDY}")


def text_only(encoder: Any) -> Any:
    """Drop a language model's head and its vision tower, which would take memory or time for nothing."""
    if encoder.get_output_embeddings() is not None:
        encoder.set_output_embeddings(torch.nn.Identity())
    if hasattr(encoder.base_model, "visual"):
        encoder.base_model.visual = None
    return encoder


def _empty(component: Path, class_name: str) -> Any:
    with init_empty_weights():
        if kind := getattr(diffusers, class_name, None):
            return kind.from_config(kind.load_config(component))
        return text_only(getattr(transformers, class_name)(transformers.AutoConfig.from_pretrained(component)))


def _shapes(weights: Weights) -> dict[str, list[int]]:
    return {name: list(weight.shape) for name, weight in weights.items()}


def _renamed(weights: Weights, network: Any) -> Weights:
    """Return the weights under the network's own names, as far as they have any."""
    wanted = network.state_dict()
    if not isinstance(network, diffusers.ModelMixin):  # a text encoder's file may hold more, such as a head
        found = {_bare(name): weight for name, weight in weights.items()}
        return {name: found[_bare(name)] for name in wanted if _bare(name) in found}
    if weights.keys() != wanted.keys() and (convert := _CONVERTERS.get(type(network).__name__)):
        with suppress(LookupError, RuntimeError, ValueError):  # which is how a converter meets another model
            return convert(config=network.config, checkpoint=dict(weights))
    return weights


def _bare(name: str) -> str:
    return _WRAPPERS.sub("", name).replace("encoder.embed_tokens", "shared")  # T5 has the one matrix under both names


def _read(file: Path, dtype: torch.dtype | None) -> Weights:
    """Without a dtype, give only shapes. Vectors keep their precision, since some models hold them in float32."""
    with _opened(file) as opened:
        names, weights = _inside(opened), {}
        scales = {name.rpartition(".")[0] + ".weight": name for name in names if name.endswith(_SCALES)}
        for name in (name for name in names if not name.endswith(_BOOKKEEPING)):
            weight = (
                opened.get_tensor(name) if dtype else torch.empty(opened.get_slice(name).get_shape(), device="meta")
            )
            if dtype and weight.is_floating_point() and (weight.ndim > 1 or weight.itemsize == 1):
                if name in scales:
                    weight = weight.float().mul_(opened.get_tensor(scales[name]).reshape(-1, 1))
                weight = weight.to(dtype)
            # ComfyUI saves FLUX's norms under a newer name than diffusers reads.
            weights[re.sub(r"((query|key)_norm)\.weight$", r"\1.scale", name.removeprefix(_TRANSFORMER))] = weight
    return weights


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    if not file.is_file():
        raise DiscoError(f"There is no file {file}.")
    if file.suffix.lower() not in (".safetensors", ".sft"):
        kind = "GGUF" if file.suffix.lower() == ".gguf" else file.suffix
        raise DiscoError(f"{file} is a {kind} file, which cannot be trained. {_REMEDY}")
    try:
        with safe_open(file, "pt", backend="pread") as opened:
            yield opened
    except SafetensorError as error:
        raise DiscoError(f"{file} is damaged or cut short: {error}") from error


def _inside(opened: Any) -> list[str]:
    """Return the tensors' names: only the transformer's, if the file is a checkpoint of several networks."""
    names = opened.offset_keys()
    return [name for name in names if name.startswith(_TRANSFORMER)] or names
