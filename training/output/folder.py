"""The files of a run's folder, and whether a command may begin or resume a run in it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from disco_core.errors import DiscoError
from disco_core.files import PARTIAL_SUFFIX, remove, write_json
from training.common.cli import flag
from training.common.folders import OutputFolder, read_object
from training.config.parsing import as_json, flattened
from training.config.schema import Config

# These may change when a run resumes. All but the first say how it is carried out, and not what it learns.
FREE_SETTINGS = {
    "epochs",
    "evaluation.every",
    "output",
    "trackers",
    "timeout_minutes",
    "checkpoints.minutes",
    "checkpoints.keep",
    "memory_gb",
    "model.vae",  # the checkpoints know these two by their content
    "model.text_encoders",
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
    "reward.custom.*.servers",
}


def _is_free(setting: str) -> bool:
    return any(fnmatchcase(setting, pattern) for pattern in FREE_SETTINGS)


def read_run_settings(folder: Path) -> dict[str, Any] | None:
    """Return a run's config.json, or None if this is not a run's folder."""
    return read_object(folder / "config.json", "version", "preset", "recipe")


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
        self.examples = self.samples / "examples"  # winning and losing images, in turn
        ours = self.settings, self.lora, self.summary, self.metrics, self.report, self.checkpoints, self.samples
        work = self.summary.name, self.lora.name, "checkpoints/epoch-*"
        self._guard = OutputFolder(self.path, read_run_settings, [path.name for path in (*ours, self.failure)], work)

    def checkpoint(self, epoch: int) -> Path:
        return self.checkpoints / f"epoch-{epoch:05}"

    def saved_epochs(self) -> list[int]:
        names = (re.fullmatch(r"epoch-(\d+)", path.name) for path in self.checkpoints.glob("epoch-*"))
        return sorted(int(name[1]) for name in names if name)

    def stored_settings(self) -> dict[str, Any] | None:
        """Return the settings of the run that is here. One that never saved has none, so it can be corrected."""
        return self._guard.check()

    @property
    def finished(self) -> bool:
        stored = self.stored_settings()
        return bool(stored and self.summary.exists() and stored["epochs"] == self.config.epochs)

    def check(self) -> None:
        """Refuse a folder that holds anything but this very run."""
        if not (stored := self.stored_settings()):
            return
        was = flattened(as_json(Config())) | flattened(stored)  # a setting may be newer than the run
        now = {name: value for name, value in flattened(as_json(self.config)).items() if not _is_free(name)}
        self._guard.refuse_changes(*({flag(name): value for name, value in each.items()} for each in (was, now)))
        if self.config.epochs == stored["epochs"]:
            return
        trained = stored["epochs"] if self.summary.exists() else max(self.saved_epochs(), default=0)
        if self.config.epochs <= trained:
            raise DiscoError(f"{self.path} has trained for {trained} epochs, so --epochs must be more than that.")
        if not self.saved_epochs():
            raise DiscoError(
                f"{self.path} has no checkpoint to go on from. "
                f"Start a run in another --output, with --lora.start-from {self.lora}."
            )

    @contextmanager
    def lock(self) -> Iterator[None]:
        with self._guard.lock("training in", patience=5):
            for folder in (self.checkpoints, self.samples):
                for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    remove(leftover)
            remove(self.failure)
            if not self.stored_settings():  # the file claims the folder; a stored run's waits for `begin`
                write_json(self.settings, as_json(self.config))
            yield

    def begin(self) -> None:
        """Store the settings, now that they have passed start-up. A finished run becomes an unfinished one."""
        remove(self.summary)
        write_json(self.settings, as_json(self.config))
