"""Every model that scores images, with how it is checked, fetched, loaded and counted in VRAM.

This is the one place that knows that the scorers named `mini` are the cartoon miniature's.
"""

import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from urllib3.util import parse_url

from disco_core.aspects import ASPECTS, AspectScorer
from disco_core.clothing import ClothingEmbedder
from disco_core.critic import check_critic, fetch_critic, load_critic
from disco_core.critic.folder import base_source, read_card
from disco_core.errors import DiscoError
from disco_core.faces import FaceAnalyser, Faces
from disco_core.faces.analyser import Analyser
from disco_core.faces.packs import find_pack
from disco_core.fingerprints import sampled_id
from disco_core.hub import weight_bytes
from disco_core.quality import QualityScorer, check_quality, fetch_quality, load_quality, weights_id
from training.common.custom import CustomScorer, function_name, load_custom
from training.config.schema import CustomReward, FaceConfig, JudgeConfig, QualityConfig
from training.config.sizes import Size, width_and_height
from training.judge import load_judge
from training.judge.endpoint import EndpointJudge
from training.judge.rater import JudgeRater, Rater
from training.mini.rater import MiniRater
from training.mini.scorers import MiniQuality, find_faces
from training.serve.client import RemoteCritic, RemoteCustom, RemoteScorer

MINI = "mini"
QUALITY_BYTES = {"hpsv3": 15.5e9, "hpsv2.1": 2.1e9}
QUALITY_FLOPS = {"hpsv3": 12e12, "hpsv2.1": 0.34e12}  # for an image
# Cached measurements are kept under these. Change one only when its scorer starts to give other values.
VERSIONS = {
    "faces": "2",
    "quality": "6612ce35",
    "clothing": "8e2657b7",
    "identity": "2",
    MINI: "9cef1f5a",
}


class ScorerSpec(ABC):
    """A scorer that a command needs, before it is loaded. Equal specs stand for one loaded model."""

    topic: ClassVar[str]  # its line in a dry run

    @abstractmethod
    def check(self, device: torch.device, wait: bool) -> str:
        """Describe the scorer, or raise if it cannot be had. With `wait`, its servers get time to start."""

    @abstractmethod
    def fetch(self) -> None:
        """Download its files. Those of a served model are fetched too, since it starts on the same machines."""

    @abstractmethod
    def load(self, device: torch.device) -> Any: ...

    def gpu_bytes(self) -> float:
        """Count the weights that it keeps on the GPU. Small models come out of the memory plan's allowance."""
        return 0

    def flops(self) -> float:
        """Count its work on that GPU for one image, where that is known and matters."""
        return 0


class FaceScorer(NamedTuple):
    analyse: FaceAnalyser
    description: dict[str, str]  # to show beside its metrics
    model: dict[str, str]  # runs compare only if this is equal
    runtime: dict[str, str]  # what else could move a value


@dataclass(frozen=True)
class FaceSpec(ScorerSpec):
    config: FaceConfig
    min_face_size: int = 0
    topic = "faces"

    def check(self, device: torch.device, wait: bool) -> str:
        if self.config.pack == MINI:
            return MINI
        analyser = self._analyser(device)
        analyser.check()
        return analyser.description["embedder"]

    def fetch(self) -> None:
        if self.config.pack != MINI:
            find_pack(self.config.pack)

    def load(self, device: torch.device | str) -> FaceScorer:
        if self.config.pack == MINI:
            model = dict.fromkeys(["detector", "embedder", "mode"], MINI)
            return FaceScorer(self._find_cartoons, {"embedder": MINI}, model, {"pack": MINI, "code": VERSIONS[MINI]})
        analyser, mode = self._analyser(device), self.config.mode
        described = analyser.description
        return FaceScorer(
            partial(analyser, mode=mode, min_face_size=self.min_face_size),
            described | {"mode": mode},
            {"detector": sampled_id(analyser.pack.detector), "embedder": described["embedder"], "mode": mode},
            described | {"code": VERSIONS["faces"]},
        )

    def _analyser(self, device: torch.device | str) -> Analyser:
        return Analyser(find_pack(self.config.pack), self.config.engine, str(device))

    def _find_cartoons(self, images: Sequence[Tensor] | Tensor) -> list[Faces]:
        return [faces[faces.widths >= self.min_face_size] for faces in find_faces(images)]


@dataclass(frozen=True)
class QualitySpec(ScorerSpec):
    config: QualityConfig  # with a model
    topic = "quality"

    def check(self, device: torch.device, wait: bool) -> str:
        name, servers = str(self.config.model), self.config.servers
        if servers:
            remote = RemoteScorer(servers, name, patience=wait * self.config.patience_seconds)
            if wait or not all(map(_is_local_and_down, servers)):
                remote.check()
                return f"{name} at {', '.join(servers)}"
        if name != MINI:
            check_quality(name, self.config.folder)
        return name + " (its server is not running yet)" * bool(servers)

    def fetch(self) -> None:
        if self.config.model != MINI:
            fetch_quality(str(self.config.model), self.config.folder)

    def load(self, device: torch.device) -> QualityScorer:
        name, config = str(self.config.model), self.config
        if name == MINI:
            return MiniQuality()
        if not config.servers:
            return load_quality(name, config.folder, str(device), config.quantised)
        remote = RemoteScorer(config.servers, name, patience=config.patience_seconds)
        remote.check()
        return remote

    def gpu_bytes(self) -> float:
        whole = 0 if self.config.servers else QUALITY_BYTES.get(str(self.config.model), 0)
        return whole * (0.55 if self.config.quantised else 1)

    def flops(self) -> float:
        return 0 if self.config.servers else QUALITY_FLOPS.get(str(self.config.model), 0)

    def identify(self, device: torch.device) -> tuple[str, dict[str, Any]]:
        """Name its weights, and what else could move a score, without loading it."""
        name = str(self.config.model)
        if name == MINI:
            return MINI, {"code": VERSIONS[MINI]}
        if self.config.servers:
            served = RemoteScorer(self.config.servers, name, patience=self.config.patience_seconds).check()
            # Where a server does not name its weights, no kept score can be trusted.
            return ", ".join(sorted(each or "served" for each in served)), {
                "at": time.time() if None in served else None
            }
        weights = weights_id(name, self.config.folder, self.config.quantised)
        return weights, {"device": device.type, "code": VERSIONS["quality"]}


@dataclass(frozen=True)
class ClothingSpec(ScorerSpec):
    source: str
    topic = "clothing"

    def check(self, device: torch.device, wait: bool) -> str:
        return self.load(device).id

    def fetch(self) -> None:
        self.load(torch.device("cpu"))  # which reads no weights until it is asked

    def load(self, device: torch.device) -> ClothingEmbedder:
        return ClothingEmbedder(self.source, device)


@dataclass(frozen=True)
class CustomSpec(ScorerSpec):
    name: str
    config: CustomReward
    size: Size
    patience_seconds: float
    topic = "reward"

    def check(self, device: torch.device, wait: bool) -> str:
        """Try it on a plain and a noisy image, which have no faces, as some images of any run will."""
        servers = self.config.servers
        if servers and not wait and all(map(_is_local_and_down, servers)):
            return f"{self.name} (its server is not running yet)"
        width, height = width_and_height(self.size)
        images = torch.randint(256, (2, height, width, 3), dtype=torch.uint8, generator=torch.Generator())
        images[0] = 128
        nobody = Faces(np.empty((0, 4)), np.empty(0), np.empty((0, 5, 2)), np.empty((0, 1)), "none", "none")
        scorer = replace(self, patience_seconds=wait * self.patience_seconds).load(device)
        scores = scorer(images, ["Two people"] * 2, [nobody] * 2)
        return f"{self.name} gave two trial images {scores[0]:.3g} and {scores[1]:.3g}"

    def fetch(self) -> None:
        """Whatever the function needs is the user's to fetch."""

    def load(self, device: torch.device) -> CustomScorer:
        if self.config.servers:
            return RemoteCustom(self.config.servers, function_name(self.config.function), self.patience_seconds)
        return load_custom(self.name, self.config.function)


@dataclass(frozen=True)
class JudgeSpec(ScorerSpec):
    config: JudgeConfig
    topic = "judge"

    def check(self, device: torch.device, wait: bool) -> str:
        if self.config.url:
            EndpointJudge(self.config if wait else replace(self.config, retries=0)).check()
        self.gpu_bytes()  # which fails for a model that cannot be had
        return str(self.config.model)

    def fetch(self) -> None:
        self.load("cpu")  # which reads no weights until it is asked

    def load(self, device: torch.device | str) -> Rater:
        if not self.config.model:
            raise DiscoError("Rating pictures needs --judge.model: a vision-language model, here or at --judge.url.")
        is_mini = self.config.model == MINI and not self.config.url
        return MiniRater() if is_mini else JudgeRater(load_judge(self.config, str(device)))

    def gpu_bytes(self) -> float:
        return 0 if self.config.url or self.config.model == MINI else weight_bytes(str(self.config.model))


@dataclass(frozen=True)
class CriticSpec(ScorerSpec):
    folder: Path
    servers: tuple[str, ...]
    patience_seconds: float
    topic = "critic"

    def check(self, device: torch.device, wait: bool) -> str:
        if lacking := [aspect for aspect in ASPECTS if aspect not in read_card(self.folder).questions]:
            raise DiscoError(f"Training needs a critic of all three aspects, and {self.folder} lacks {lacking[0]}.")
        name = check_critic(self.folder)
        if self.servers:
            remote = RemoteCritic(self.servers, name, patience=wait * self.patience_seconds)
            if wait or not all(map(_is_local_and_down, self.servers)):
                remote.check()
        return name

    def fetch(self) -> None:
        fetch_critic(self.folder)

    def load(self, device: torch.device) -> AspectScorer:
        if self.servers:
            return RemoteCritic(self.servers, check_critic(self.folder), patience=self.patience_seconds)
        return load_critic(self.folder, str(device))

    def gpu_bytes(self) -> float:
        """The base model's files hold bfloat16."""
        widening = 2 if read_card(self.folder).precision == "float32" else 1
        return 0 if self.servers else widening * weight_bytes(base_source(self.folder))


def reads_cartoons(face_model: Mapping[str, Any]) -> bool:
    """Say whether these face models are the cartoon miniature's, whose images a page shows pixel by pixel."""
    return face_model["embedder"] == MINI


def _is_local_and_down(address: str) -> bool:
    """Under Slurm the server starts with the job, so a login node can check only its files."""
    url = parse_url(address)
    with socket.socket() as probe:
        return url.host in ("127.0.0.1", "localhost") and probe.connect_ex((url.host, url.port or 80)) != 0
