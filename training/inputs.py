"""What a config names besides its model: prompts, scorers and a LoRA to start from."""

import hashlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from disco_core.clothing import ClothingEmbedder
from disco_core.errors import DiscoError
from disco_core.faces import FaceAnalyser
from disco_core.faces.analyser import Analyser
from disco_core.faces.packs import find_pack
from disco_core.lora import Lora, find_lora, read_lora
from disco_core.quality import QualityScorer, load_quality

from .config import Config, FaceConfig, QualityConfig, RewardConfig
from .mini import cast
from .mini.scorers import MiniQuality, find_faces
from .prompts import Prompt, generate_prompts, read_prompts
from .references import checked_contents, located, prompts_digest
from .serve.client import RemoteScorer


class Inputs(NamedTuple):
    prompts: list[Prompt]
    held_out_prompts: list[Prompt]
    starting_lora: Lora
    references: Mapping[str, str] = {}  # the hash of each, by its path

    def check_references(self, config: Config, taken: bool) -> None:
        if self.references and not taken:
            raise DiscoError(
                f'The prompts have "references", but {config.preset} draws from text alone. '
                "Take them out, or choose a preset that reads them, such as flux2-klein."
            )

    def digests(self) -> dict[str, str]:
        """Files can change under an unchanged name, and a resumed run must notice."""
        return {
            "the training prompts": prompts_digest(self.prompts, self.references),
            "the evaluation prompts": prompts_digest(self.held_out_prompts, self.references),
            "the starting LoRA": lora_digest(self.starting_lora),
        }


def built_in_prompts(config: Config) -> Callable[[Any], list[Prompt]]:
    if config.model.family == "mini-photo":
        return lambda kind: [prompt for prompt in generate_prompts(kind) if prompt.people <= 5]
    return cast.scenes if config.model.family == "mini-narrative" else generate_prompts


def read_inputs(config: Config) -> Inputs:
    built_in = built_in_prompts(config)
    prompts = _read_located(config.prompts.file) if config.prompts.file else built_in("train")
    held_out = _read_located(config.evaluation.prompts) if config.evaluation.prompts else built_in("test")
    if config.objective == "adpo" and (bare := [row for row in prompts + held_out if not row.references]):
        raise DiscoError(f"ADPO needs references with every prompt, and {bare[0].prompt!r:.80} has none.")
    lora = read_lora(find_lora(config.lora.start_from)) if config.lora.start_from else {}
    return Inputs(prompts, held_out, lora, checked_contents(prompts + held_out))


def lora_digest(lora: Lora) -> str:
    digest = hashlib.sha256()
    for factor in (factor for name in sorted(lora) for factor in lora[name]):
        digest.update(factor.float().numpy().tobytes())
    return digest.hexdigest()


def load_faces(config: FaceConfig, device: torch.device) -> tuple[FaceAnalyser, dict[str, str]]:
    """The analyser, and a description of it to print beside its figures."""
    if config.pack == "mini":
        return find_faces, {"embedder": "mini"}
    analyser = Analyser(find_pack(config.pack), config.engine, str(device))
    return partial(analyser, mode=config.mode), analyser.description | {"mode": config.mode}


def load_clothing(config: RewardConfig, device: torch.device) -> ClothingEmbedder | None:
    weighted = config.weights.clothing_intra or config.weights.clothing_group
    return ClothingEmbedder(config.clothing_model, device) if weighted else None


def quality_models(config: Config) -> tuple[QualityConfig, QualityConfig]:
    """The reward's, and the evaluation's. They are the same object when one loaded model can serve both."""
    evaluation = config.evaluation
    if config.objective == "adpo":  # which evaluates with the scorers that it trains on
        return (QualityConfig(None) if config.adpo.critic else config.quality,) * 2
    if evaluation.quality == config.quality.model and evaluation.quality_folder in (None, config.quality.folder):
        return config.quality, config.quality
    return config.quality, QualityConfig(evaluation.quality, evaluation.quality_folder)


def load_scorer(config: QualityConfig, device: torch.device) -> QualityScorer | None:
    if config.model is None:
        return None
    if config.model == "mini":
        return MiniQuality()
    if config.servers:
        remote = RemoteScorer(config.servers, config.model, patience=config.patience_seconds)
        remote.check()
        return remote
    return load_quality(config.model, config.folder, str(device), config.quantised)


def _read_located(path: Path) -> list[Prompt]:
    return located(read_prompts(path), path.parent)
