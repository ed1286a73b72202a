"""Diffusers pipelines on the hub or in a folder: checking, fetching and loading them."""

import json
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
from training.config.schema import ModelConfig
from training.prompts import Prompt

from .autoencoder import decoding_bytes_per_pixel, decoding_flops_per_pixel
from .base import ModelSkeleton, Policy

DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}
QWEN3_4B_BYTES = 8_050_000_000

# The root of a FLUX repository holds every weight a second time, in single files.
_SETTINGS = ["model_index.json", "*/*.json", "*/*.jinja", "*/*.txt", "*/*.model"]
_WEIGHTS = "*/*.safetensors"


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
        return self._skeleton(config, survey(config.source, self.pipeline_class))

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
        text_bytes, vae_bytes = found.text_bytes * dtype.itemsize // 2, sum(each.nbytes for each in vae.parameters())
        decoding = decoding_bytes_per_pixel(vae), decoding_flops_per_pixel(vae)
        policy = self.without_text(Components(transformer, vae), config)
        return ModelSkeleton(policy, text_bytes + vae_bytes, found.missing_bytes, text_bytes, *decoding)


def model_index(source: str) -> dict[str, Any]:
    index = model_folder(source, _SETTINGS) / "model_index.json"
    return json.loads(index.read_bytes()) if index.is_file() else {}


def survey(source: str, pipeline_class: str) -> Survey:
    """Check that a pipeline is whole, or can be downloaded, without fetching its weights."""
    folder = model_folder(source, _SETTINGS)
    if (named := model_index(str(folder)).get("_class_name")) != pipeline_class:
        hint = f"it is a {named}, which needs another preset" if named else "its model_index.json must name that class"
        raise DiscoError(f"{source} is not a diffusers {pipeline_class}: {hint}.")
    configs = {path.parent.name: json.loads(path.read_bytes()) for path in folder.glob("*/config.json")}
    sizes = {path: _checked_size(path) for path in folder.glob(_WEIGHTS)}
    if lacking := [name for name in sorted(configs) if not _has_weights(folder / name)]:
        if Path(source).is_dir():
            raise DiscoError(f"{source} lacks .safetensors weights in {', '.join(lacking)}.")
        sizes = {folder / name: size for name, size in file_sizes(source).items() if Path(name).match(_WEIGHTS)}
    return Survey(
        configs,
        text_bytes=sum(size for path, size in sizes.items() if path.parent.name.startswith("text_encoder")),
        missing_bytes=sum(size for path, size in sizes.items() if not path.exists()),
    )


def fetch(config: ModelConfig) -> Path:
    return model_folder(config.source, [*_SETTINGS, _WEIGHTS])


def load(config: ModelConfig, device: torch.device) -> Any:
    """The transformer stays on the CPU, from where its policy may quantise it."""
    pipeline = DiffusionPipeline.from_pretrained(fetch(config), dtype=DTYPES[config.precision])
    pipeline.vae.to(device)
    for name in [name for name in pipeline.components if name.startswith("text_encoder")]:
        encoder = getattr(pipeline, name).base_model  # a language model's head would run for nothing
        # Each layer visits the GPU for its turn. That takes a copy of the weights, where the CPU would take minutes.
        setattr(pipeline, name, cpu_offload(encoder, device) if config.offload_text else encoder.to(device))
    return pipeline


def chat_safe(prompts: Sequence[Prompt], tokenizer: Any) -> list[str]:
    return [as_text(prompt.prompt, tokenizer) for prompt in prompts]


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
