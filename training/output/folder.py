"""A run's folder, and the guards that keep one run from spoiling another."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from disco_core.errors import DiscoError
from disco_core.files import PARTIAL_SUFFIX, remove, write_json

from ..config import Config
from ..folders import claimed, refuse_changes
from ..settings import as_json, flattened

# These say where and how a run is carried out, and not what it learns, so they may change when it resumes.
FREE_SETTINGS = {
    "output",
    "trackers",
    "timeout_minutes",
    "checkpoints.minutes",
    "checkpoints.keep",
    "memory_gb",
    "model.vae",  # only one file passes its hash check
    "model.offload_text",
    "model.offload_latents",
    "model.tiled_decoding",
    "model.gradient_checkpointing",
    "model.quantised",  # held by the checkpoints, which know what None came to
    "model.compile",
    "sampling.micro_batch",
    "evaluation.micro_batch",
    "faces.engine",
    "adpo.candidates",
    "adpo.critic_servers",
    "adpo.judge.url",
    "adpo.judge.retries",
    "quality.servers",
    "quality.patience_seconds",
}


class RunFolder:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.path = config.folder
        self.settings = self.path / "config.json"
        self.lora = self.path / "lora.safetensors"
        self.summary = self.path / "summary.json"  # written last, so it marks a finished run
        self.metrics = self.path / "metrics.jsonl"
        self.report = self.path / "report.html"
        self.failure = self.path / "failure.txt"
        self.checkpoints = self.path / "checkpoints"
        self.samples = self.path / "samples"

    @property
    def finished(self) -> bool:
        return self.summary.exists()

    def check(self) -> None:
        """Refuse a folder that holds anything but this very run. One that never saved has nothing to lose."""
        saved = self._saved_settings()
        if not saved:
            ours = (self.settings, self.lora, self.summary, self.metrics, self.report, self.checkpoints, self.samples)
            if taken := [path.name for path in (*ours, self.failure) if path.exists()]:
                raise DiscoError(f"{self.path} is not a run's folder, but holds {taken[0]}. Choose another --output.")
        elif self.finished or self.lora.exists() or any(self.checkpoints.glob("epoch-*")):
            now = {name: value for name, value in flattened(as_json(self.config)).items() if name not in FREE_SETTINGS}
            refuse_changes(
                {_flag(name): value for name, value in (now | saved).items()},  # a setting may be newer than the run
                {_flag(name): value for name, value in now.items()},
                f"{self.path} holds a run with other settings. Choose another --output, "
                f"or take them from --config {self.settings}:",
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with claimed(self.path, "training in", patience=5):
            for folder in (self.checkpoints, self.samples):
                for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    remove(leftover)
            remove(self.failure)
            write_json(self.settings, as_json(self.config))
            yield

    def _saved_settings(self) -> dict[str, Any]:
        """Empty unless a run wrote config.json: a user's own file of that name is not ours to replace."""
        try:
            saved = flattened(json.loads(self.settings.read_bytes()))
        except (FileNotFoundError, ValueError, AttributeError):
            return {}
        return saved if {"version", "preset", "recipe"} <= saved.keys() else {}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
