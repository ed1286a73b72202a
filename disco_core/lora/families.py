"""Guessing which model a LoRA was made for, so that a refusal can say so."""

import re
from collections.abc import Collection, Iterable, Mapping

from ..errors import DiscoError
from .portable import Lora

UNKNOWN = "a model unknown to this pack"

# The first match wins. Each sign covers diffusers' module names and the model makers' own.
_SIGNS = {
    "Stable Diffusion XL": r"te2_|text_encoder_2|(down|up|input|output)_blocks\w*transformer_blocks_1_",
    "Stable Diffusion 1 or XL": r"(down|up|input|output)_blocks_\d",
    "FLUX.2": r"to_qkv_mlp_proj|single_transformer_blocks_\d+_attn_to_out|ff(_context)?_linear_(in|out)"
    r"|stream_modulation|time_guidance_embed",
    "HiDream": r"(double|single)_stream_blocks_\d",
    "FLUX.1": r"single_transformer_blocks_\d|(double|single)_blocks_\d+_(img_mod|txt_mod|modulation)",
    "FLUX.1 or FLUX.2": r"(double|single)_blocks_\d",
    "Krea 2": r"blocks_\d+_(attn_(to_gate|wq)|ff_(gate|up|down))|text_fusion|txtfusion",
    "Qwen Image 2.1": r"img_mlp_(gate_layer|gate_up|proj|out)",
    "Qwen-Image": r"transformer_blocks_\d+_(img|txt)_(mlp|mod)",
    "Z-Image or Lumina": r"layers_\d+_(attention|feed_forward|adaLN_modulation)_|(noise|context)_refiner",
    "Wan": r"(?<!transformer_)blocks_\d+_(self_attn|cross_attn|attn[12]|ffn)_",
    "Stable Diffusion 3": r"joint_blocks_\d",
    "FLUX.1 or Stable Diffusion 3": r"transformer_blocks_\d+_ff(_context)?_net_",
    "FLUX.1, FLUX.2, Qwen-Image or Stable Diffusion 3": r"transformer_blocks_\d+_attn_",
    "a language model": r"layers_\d+_self_attn_",
}
# Within a family only the width differs. The narrowest comes first, since a wider one may be a multiple of it.
_WIDTHS = {
    "FLUX.2": {3072: "FLUX.2 klein 4B", 4096: "FLUX.2 klein 9B", 6144: "FLUX.2 dev"},
    "Z-Image or Lumina": {2304: "Lumina 2", 3840: "Z-Image"},
}


def likely_family(names: Iterable[str]) -> str:
    """The family that these module or tensor names suggest."""
    text = " ".join(names).replace(".", "_")
    return next((family for family, sign in _SIGNS.items() if re.search(sign, text)), UNKNOWN)


def likely_model(lora: Lora) -> str:
    """The family, narrowed down by the shapes of the factors."""
    return model_name(likely_family(lora), {width for down, up in lora.values() for width in (down.shape[1], len(up))})


def model_name(family: str, widths: Collection[int]) -> str:
    return next((name for width, name in _WIDTHS.get(family, {}).items() if width in widths), family)


def check_fits_layers(lora: Lora, layers: Mapping[str, object]) -> None:
    for name, (down, up) in lora.items():
        shape = [getattr(layers.get(name), side, None) for side in ("out_features", "in_features")]
        if shape != [len(up), down.shape[1]]:
            raise DiscoError(
                f"The LoRA changes {name}, and this model has no such layer of its shape to change. "
                f"It looks made for {likely_model(lora)}: check the preset."
            )
