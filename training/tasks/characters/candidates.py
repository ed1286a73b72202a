"""Candidates on disk: a file of latents and scores for each prompt, so that none is sampled or scored twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from disco_core.errors import DiscoError
from disco_core.files import atomic, remove, write_json
from training.common.folders import OutputFolder, Record
from training.config.parsing import as_json, flattened
from training.config.schema import Config
from training.output.checkpoint import Source

CANDIDATES = Record("candidates.json", "disco-candidates", 1)
WEIGHTS = "weights.safetensors"
DECIDING_SETTINGS = (
    "seed",
    *(f"model.{name}" for name in ("precision", "guidance", "text_tokens", "reference_size")),
    *(f"sampling.{name}" for name in ("size", "steps", "group_size")),
    "adpo.judge.reply_tokens",
    "faces.mode",
    "quality.quantised",
)


class Candidates:
    def __init__(self, config: Config, digests: dict[str, str], round_number: int = 0) -> None:
        settings = flattened(as_json(config))
        self.origin = {name: settings[name] for name in DECIDING_SETTINGS} | digests
        del self.origin[Source.EVALUATION_PROMPTS]
        first = config.adpo.candidates or config.folder / "candidates"
        self.folder = config.folder / "rounds" / f"{round_number + 1:03}" if round_number else first
        groups = ["group-*.safetensors"]
        self._guard = OutputFolder(self.folder, CANDIDATES.read, groups, groups, "--adpo.candidates")
        if not round_number:
            self.check()

    def claim_for(self, weights: Tensor, is_resumed: bool) -> None:
        """Store the weights that generate a later round. What other weights generated, before a restart, is dropped."""
        if (self.folder / WEIGHTS).exists() and (is_resumed or torch.equal(self.weights(), weights.cpu())):
            return
        remove(self.folder)
        with atomic(self.folder / WEIGHTS) as partial:
            partial.write_bytes(save({"weights": weights.cpu()}))

    def weights(self) -> Tensor:
        return _read(self.folder / WEIGHTS, "weights").clone()

    def check(self) -> None:
        """Refuse a folder that other settings, prompts or models filled."""
        if saved := self._guard.check():
            was = saved.get("origin", {})
            self._guard.refuse_changes(was, dict.fromkeys(was) | self.origin)

    @contextmanager
    def filling(self) -> Iterator[None]:
        with self._guard.lock("sampling candidates into"):
            self.check()  # again, now that nobody else can change it
            write_json(self.folder / CANDIDATES.file, CANDIDATES.header | {"origin": self.origin})
            yield

    def __contains__(self, group: int) -> bool:
        return self._path(group).exists()

    def save(self, group: int, latents: Tensor, scores: np.ndarray) -> None:
        with atomic(self._path(group)) as partial:
            partial.write_bytes(
                save({"latents": latents.half().cpu(), "scores": torch.from_numpy(scores).contiguous()})
            )

    def latents(self, group: int) -> Tensor:
        return _read(self._path(group), "latents").float()

    def scores(self, group: int) -> np.ndarray:
        return _read(self._path(group), "scores").numpy().copy()  # a view would keep the file mapped

    def _path(self, group: int) -> Path:
        return self.folder / f"group-{group:06}.safetensors"


def _read(path: Path, name: str) -> Tensor:
    try:
        with safe_open(path, "pt") as file:
            return file.get_tensor(name)
    except SafetensorError as error:
        raise DiscoError(f"{path} is damaged ({error}). Delete it, and it is made again.") from error
    except FileNotFoundError as error:
        raise DiscoError(f"{path} is missing. With several machines, it must be on a shared disk.") from error
