"""Diffusers pipelines on the hub or in a folder: checking, fetching and loading them."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from accelerate import cpu_offload
from diffusers import DiffusionPipeline
from safetensors import SafetensorError, safe_open

from disco_core.chat import as_text
from disco_core.errors import DiscoError
from disco_core.hub import file_sizes, model_folder
from training.config.models import is_single_file
from training.config.schema import ModelConfig
from training.prompts import Prompt

from . import single_files
from .autoencoder import decoding_bytes_per_pixel, decoding_flops_per_pixel
from .base import Condition, ModelSkeleton, Policy
from .latent import TEXT

DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}
QWEN3_4B_BYTES = 8_050_000_000

# The root of a FLUX repository holds every weight a second time, in single files.
_SETTINGS = ["model_index.json", "*/*.json", "*/*.jinja", "*/*.txt", "*/*.model"]
_WEIGHTS = "*/*.safetensors"
_TEXT = "text_encoder"  # the start of each one's folder


class Survey(NamedTuple):
    configs: dict[str, dict[str, Any]]  # of each network, by its folder
    text_bytes: int  # the text encoders' files, which hold bfloat16
    missing_bytes: int


class Components(NamedTuple):
    """A pipeline but for its text encoders."""

    transformer: Any
    vae: Any
    scheduler: Any = None


@dataclass(frozen=True)
class Architecture:
    """A family's classes, and its published model's shapes where they differ from those classes' defaults."""

    pipeline_class: str
    transformer_class: Any
    vae_class: Any
    without_text: Callable[[Components, ModelConfig], Policy]  # with a stand-in of the right shape for every prompt
    transformer_shapes: dict[str, Any]
    vae_shapes: dict[str, Any]
    text_bytes: int

    def skeleton(self, config: ModelConfig) -> ModelSkeleton:
        return self._skeleton(config, survey(config, self.pipeline_class))

    def published_skeleton(self, config: ModelConfig) -> ModelSkeleton:
        configs = {"transformer": self.transformer_shapes, "vae": self.vae_shapes}
        return self._skeleton(config, Survey(configs, self.text_bytes, missing_bytes=0))

    def _skeleton(self, config: ModelConfig, found: Survey) -> ModelSkeleton:
        with torch.device("meta"):
            networks = (
                self.transformer_class.from_config(found.configs["transformer"]),
                self.vae_class.from_config(found.configs["vae"]),
            )
        dtype = DTYPES[config.precision]
        transformer, vae = (torch.nn.Module.to(each, dtype) for each in networks)  # diffusers' `to` warns needlessly
        for name, module in transformer.named_modules():
            if name.rpartition(".")[2] in (transformer._keep_in_fp32_modules or ()):
                module.float()
        text_bytes, vae_bytes = found.text_bytes * dtype.itemsize // 2, sum(each.nbytes for each in vae.parameters())
        decoding = decoding_bytes_per_pixel(vae), decoding_flops_per_pixel(vae)
        policy = self.without_text(Components(transformer, vae), config)
        return ModelSkeleton(policy, text_bytes + vae_bytes, found.missing_bytes, text_bytes, *decoding)


def whole(config: ModelConfig) -> str:
    """Name the pipeline that gives the settings, and every network that has no file of its own."""
    return config.pipeline if is_single_file(config.source) else config.source


def model_index(config: ModelConfig) -> dict[str, Any]:
    index = model_folder(whole(config), _SETTINGS) / "model_index.json"
    return json.loads(index.read_bytes()) if index.is_file() else {}


def survey(config: ModelConfig, pipeline_class: str) -> Survey:
    """Check that a pipeline is whole, or can be downloaded, without fetching its weights."""
    for file in config.single_files:  # first, so that their faults show with no network
        single_files.check_format(file)
    source, folder = whole(config), model_folder(whole(config), _SETTINGS)
    if (named := model_index(config).get("_class_name")) != pipeline_class:
        hint = f"it is a {named}, which needs another preset" if named else "its model_index.json must name that class"
        raise DiscoError(f"{source} is not a diffusers {pipeline_class}: {hint}.")
    configs = {path.parent.name: json.loads(path.read_bytes()) for path in folder.glob("*/config.json")}
    own = _own_networks(config, folder)
    sizes = {path: _checked_size(path) for path in folder.glob(_WEIGHTS) if path.parent.name not in own}
    if lacking := [name for name in sorted(configs.keys() - own.keys()) if not _has_weights(folder / name)]:
        if Path(source).is_dir():
            raise DiscoError(f"{source} lacks .safetensors weights in {', '.join(lacking)}.")
        files = {Path(name): size for name, size in file_sizes(source).items()}
        sizes = {folder / at: size for at, size in files.items() if at.match(_WEIGHTS) and at.parent.name not in own}
    own_text = sum(2 * network.size for name, network in own.items() if name.startswith(_TEXT))
    return Survey(
        configs,
        text_bytes=own_text + sum(size for path, size in sizes.items() if path.parent.name.startswith(_TEXT)),
        missing_bytes=sum(size for path, size in sizes.items() if not path.exists()),
    )


def fetch(config: ModelConfig) -> Path:
    folder = model_folder(whole(config), _SETTINGS)
    needed = {path.parent.name for path in folder.glob("*/config.json")} - _own_networks(config, folder).keys()
    return model_folder(whole(config), [*_SETTINGS, *(f"{name}/*.safetensors" for name in sorted(needed))])


def load(config: ModelConfig, device: torch.device) -> Any:
    """The transformer stays on the CPU, from where its policy may quantise it."""
    folder, dtype = fetch(config), DTYPES[config.precision]
    own = {name: network.load(dtype) for name, network in _own_networks(config, folder).items()}
    pipeline = DiffusionPipeline.from_pretrained(folder, dtype=dtype, **own)
    pipeline.vae.to(device)
    for name in [name for name in pipeline.components if name.startswith(_TEXT)]:
        encoder = single_files.text_only(getattr(pipeline, name))
        # Each layer visits the GPU for its turn. That takes a copy of the weights, where the CPU would take minutes.
        setattr(pipeline, name, cpu_offload(encoder, device) if config.offload_text else encoder.to(device))
    return pipeline


def blank_captions(config: ModelConfig, *token_shape: int) -> Callable[[Sequence[Prompt]], Condition]:
    """Stand in for a text encoder: a chat template's tokens, and one for every three bytes, which is plenty."""

    def length(prompt: Prompt) -> int:
        return min(8 + len(prompt.prompt.encode()) // 3, config.text_tokens)

    return lambda prompts: {TEXT: [torch.ones(length(prompt), *token_shape) for prompt in prompts]}


def chat_safe(prompts: Sequence[Prompt], tokenizer: Any) -> list[str]:
    return [as_text(prompt.prompt, tokenizer) for prompt in prompts]


def _own_networks(config: ModelConfig, folder: Path) -> dict[str, single_files.Network]:
    """Return the checked networks that the user has files for, by their places in the pipeline."""
    index = model_index(config)
    wanted = [(Path(config.source), "transformer")] * is_single_file(config.source)
    wanted += [(config.vae, "vae")] if config.vae else []
    own: dict[str, single_files.Network] = {}
    for file, kind in [*wanted, *((file, _TEXT) for file in config.text_encoders)]:
        places = {name: entry[1] for name, entry in index.items() if re.fullmatch(rf"{kind}(_\d)?", name)}
        if (network := single_files.first_fit(file, folder, places)).folder.name in own:
            raise DiscoError(f"{file} and {own[network.folder.name].file} are the same text encoder. Leave one out.")
        own[network.folder.name] = network
    return own


def _has_weights(component: Path) -> bool:
    indexes = component.glob("*.safetensors.index.json")
    shards = {shard for index in indexes for shard in json.loads(index.read_bytes())["weight_map"].values()}
    return any(component.glob("*.safetensors")) and all((component / shard).exists() for shard in shards)


def _checked_size(path: Path) -> int:
    try:
        with safe_open(path, "pt"):
            return path.stat().st_size
    except SafetensorError as error:
        raise DiscoError(f"{path} is damaged or cut short: {error}") from error
