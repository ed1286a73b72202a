"""Rewards that a user wrote. Only the commands run them: nothing that ComfyUI loads can reach this file."""

import importlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from disco_core.errors import DiscoError
from disco_core.faces import Faces

if TYPE_CHECKING:
    from disco_core.quality.models import Images

LARGEST = 1e12  # a group's standard deviation must not overflow

# Takes [B, H, W, 3] uint8 images, B prompts and B measurements, and gives B numbers.
CustomScorer = Callable[["Images", Sequence[str], Sequence[Faces]], np.ndarray]


@dataclass(frozen=True)
class CustomFunction:
    """A CustomScorer. It calls the function one batch at a time, on copies, and checks what comes back."""

    name: str
    function: Callable[..., Any]
    lock: Lock = field(default_factory=Lock)

    def __call__(self, images: "Images", prompts: Sequence[str], faces: Sequence[Faces]) -> np.ndarray:
        scores = np.empty(len(images))
        for shape in {image.shape for image in images}:
            alike = [index for index, image in enumerate(images) if image.shape == shape]
            scores[alike] = self._call(*([each[index] for index in alike] for each in (images, prompts, faces)))
        return scores

    def _call(self, images: list[Any], prompts: list[Any], faces: list[Any]) -> list[float]:
        import torch

        with self.lock, torch.no_grad(), _naming_errors(f"The reward {self.name} failed"):
            given = self.function(torch.stack(images).cpu(), prompts, deepcopy(faces))
            given = list(given) if isinstance(given, Iterator) else given  # a generator runs only now
        try:
            scores = [float(each) for each in given]
        except (TypeError, ValueError, RuntimeError):
            scores = []
        if len(scores) != len(images):
            raise DiscoError(f"The reward {self.name} must give {len(images)} numbers, but gave {given!r:.200}.")
        if odd := [score for score in scores if not abs(score) <= LARGEST]:
            raise DiscoError(f"The reward {self.name} gave {odd[0]}. Its numbers must be within ±{LARGEST:.0e}.")
        return scores


def function_name(address: str) -> str:
    return _split(address)[1]


def load_custom(name: str, address: str) -> CustomFunction:
    """Say which file holds FILE.py:NAME or module:NAME, and then execute it."""
    source, attribute = _split(address)
    file = _locate(source)
    with _naming_errors(f"The reward {name} cannot be loaded"):
        module = _execute(name, source, file, file.read_bytes() if source.endswith(".py") else None)
    if not callable(function := getattr(module, attribute, None)):
        raise DiscoError(f"The reward {name} cannot be loaded: {source} has no function {attribute}.")
    return CustomFunction(name, function)


def _split(address: str) -> tuple[str, str]:
    source, _, attribute = address.rpartition(":")
    if not attribute.isidentifier() or not re.fullmatch(r".+\.py|\w+(\.\w+)*", source):
        raise DiscoError(f"A reward's function is written FILE.py:NAME or module:NAME, not {address!r}.")
    return source, attribute


def _locate(source: str) -> Path:
    """Of a module within a package, find the package's folder. To look further would already execute it."""
    if source.endswith(".py"):
        if not (file := Path(source).expanduser().resolve()).is_file():
            raise DiscoError(f"There is no file {file}. A reward's path starts at the working directory.")
        return file
    if not (spec := importlib.util.find_spec(source.partition(".")[0])):
        raise DiscoError(f"There is no module {source}. Install it, or name its file, as in FILE.py:NAME.")
    return Path(next(iter(spec.submodule_search_locations or ()), spec.origin or source))


@cache  # a run checks a reward and then loads it, and a model in that file must not be loaded twice
def _execute(name: str, source: str, file: Path, code: bytes | None) -> ModuleType:
    if os.environ.get("RANK", "0") == "0":
        print(f"Executing {file}, for the reward {name}.", flush=True)
    if code is None:
        return importlib.import_module(source)
    module = sys.modules[f"disco_reward_{name}"] = ModuleType(f"disco_reward_{name}")  # where dataclasses look for it
    module.__file__ = str(file)
    exec(compile(code, file, "exec"), vars(module))  # noqa: S102 - the purpose of this file
    return module


@contextmanager
def _naming_errors(problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        place = "".join(traceback.format_list([frame for frame in theirs if Path(frame.filename).is_file()][-4:]))
        raise DiscoError(f"{problem}: {type(error).__name__}: {error}\n{place}".rstrip()) from error
