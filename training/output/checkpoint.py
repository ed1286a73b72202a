"""Checkpoints: each a folder that appears whole or not at all, with no base weights in it."""

import json
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from disco_core.errors import DiscoError
from disco_core.files import atomic, remove, write_json
from disco_core.lora import Lora, save_lora

from .folder import RunFolder

VERSION = 1

Row = dict[str, Any]  # the metrics of one epoch, with `eval` if it was validated


class Source(StrEnum):
    """What a run's result depends on. The values are keys in stored files, and are never to be reworded."""

    TRAINING_PROMPTS = "the training prompts"
    EVALUATION_PROMPTS = "the evaluation prompts"
    STARTING_LORA = "the starting LoRA"
    BASE_MODEL = "the base model"
    MODEL_FILES = "the model's single files"
    QUANTISATION = "the base model's quantisation"
    FACE_EMBEDDER = "the face embedder"
    CLOTHING_MODEL = "the clothing model"
    SCORER = "the scorer"
    LABELLED_PAIRS = "the labelled pairs"


@dataclass(frozen=True)
class Snapshot:
    """A run at the end of an epoch. Randomness derives from the epoch, so this is all that resuming needs."""

    history: list[Row]  # from epoch 0
    tensors: dict[str, Tensor]
    digests: dict[str, str]  # by `Source`

    @property
    def epoch(self) -> int:
        return self.history[-1]["epoch"]


def save_checkpoint(folder: RunFolder, snapshot: Snapshot, lora: Lora, best_epoch: int) -> None:
    """Write a checkpoint, and delete the old ones but the best. Any rank may call this; the first one writes."""
    with FileLock(folder.checkpoints / ".lock"):
        if max(folder.saved_epochs(), default=0) >= snapshot.epoch:
            return
        try:
            with atomic(folder.checkpoint(snapshot.epoch)) as partial:
                state = {"version": VERSION, "digests": snapshot.digests, "history": snapshot.history}
                write_json(partial / "state.json", state)
                save_file(snapshot.tensors, partial / "state.safetensors")
                save_lora(lora, partial / "lora.safetensors")
        except SafetensorError as error:
            raise DiscoError(f"Cannot write a checkpoint in {folder.checkpoints}: {error}") from error
        for epoch in set(folder.saved_epochs()[: -folder.config.checkpoints.keep]) - {best_epoch}:
            remove(folder.checkpoint(epoch))


def load_checkpoint(path: Path, with_tensors: bool = True) -> Snapshot:
    try:
        state: dict[str, Any] = json.loads((path / "state.json").read_bytes())
        if state["version"] != VERSION:
            raise DiscoError(f"{path} has format {state['version']}, and this release reads {VERSION}. Upgrade.")
        tensors = load_file(path / "state.safetensors") if with_tensors else {}
        return Snapshot(state["history"], tensors, {Source(name): each for name, each in state["digests"].items()})
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise DiscoError(f"{path} is damaged ({error}). Move it away to go on from the one before.") from error


def latest_record(folder: RunFolder) -> Snapshot | None:
    """Return the latest checkpoint's history and digests, without its tensors. A run that never saved has none."""
    epochs = folder.saved_epochs()
    return load_checkpoint(folder.checkpoint(epochs[-1]), with_tensors=False) if epochs else None
