"""Where a critic's checkpoints are kept while it trains: beside its folder, which appears only when it is done."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from disco_core.critic.folder import Card
from disco_core.errors import DiscoError
from disco_core.files import remove, write_json
from disco_core.fingerprints import sampled_id
from training.common.folders import OutputFolder, read_object
from training.common.labels import Label

from .options import TrainOptions

VERSION = 1
# The others say where and how the training is carried out, and not what it learns, so they may change on resuming.
LEARNT_OPTIONS = ("size", "rank", "learning_rate", "epochs", "ranking_weight", "precision", "seed")


class Unfinished:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.path = Path(f"{output.resolve()}.unfinished")
        self.record = self.path / "training.json"
        self.settings: dict[str, Any] = {}
        self._guard = OutputFolder(self.path, lambda _: read_object(self.record), work=["checkpoint-*"])

    def check_output(self) -> None:
        if self.output.exists() and (not self.output.is_dir() or any(self.output.iterdir())):
            raise DiscoError(f"{self.output} already exists, and is never overwritten. Choose another --output.")

    def predates_faces(self) -> bool:
        """Say whether the checkpoints are the first release's. Their critic compares no faces, and stays so."""
        return bool((saved := self._guard.check()) and self.last_checkpoint() and "face detector" not in saved)

    def describe(
        self,
        options: TrainOptions,
        card: Card,
        detector: Path | None,
        labels: list[Label],
        seen: dict[Path, str],
        pairs_per_step: int,
    ) -> None:
        """Say what is to be trained, and refuse checkpoints of anything else."""
        data = json.dumps([asdict(label) for label in labels], default=seen.get)
        self.settings = {name: getattr(options, name) for name in LEARNT_OPTIONS} | {
            "version": VERSION,
            "base": card.base_id,
            "face detector": sampled_id(detector) if detector else "none",
            "pairs_per_step": pairs_per_step,
            "labels": f"{len(labels)} pairs ({hashlib.sha256(data.encode()).hexdigest()[:8]})",
        }
        if self.predates_faces():
            del self.settings["face detector"]
        if (saved := self._guard.check()) and self.last_checkpoint():
            self._guard.refuse_changes(saved, self.settings)

    def last_checkpoint(self) -> str | None:
        """Trainer writes its state last, so a checkpoint whose state is whole was not cut short."""
        steps = {}
        for state in self.path.glob("checkpoint-*/trainer_state.json"):
            with suppress(ValueError):
                steps[json.loads(state.read_bytes())["global_step"]] = str(state.parent)
        return steps[max(steps)] if steps else None

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the folder against a second run, and remove it if the block ends well."""
        with self._guard.lock("training in", patience=1):
            write_json(self.record, self.settings)
            yield
        remove(self.path)
