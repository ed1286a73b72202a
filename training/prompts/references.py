"""The images that prompts refer to: where they are, whether they open, and what they hold."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from disco_core.errors import DiscoError
from disco_core.files import file_sha256
from disco_core.images import as_pil, read_picture
from training.common import SHOWN_SIDE

from .prompt import Prompt

SHORTEST_SIDE = 32
MOST_ELONGATED = 8
MOST_MODEL_REFERENCES = 16


def resolve_paths(prompts: Iterable[Prompt], folder: Path) -> list[Prompt]:
    """The prompts, with references that no longer depend on `folder`, at which their paths start."""
    folder = folder.absolute()
    return [replace(prompt, references=tuple(str(folder / name) for name in prompt.references)) for prompt in prompts]


def checked_contents(prompts: Sequence[Prompt]) -> dict[str, str]:
    """Each reference's hash by its path, or an error that names the first which no model could use."""
    if (most := max((len(prompt.references) for prompt in prompts), default=0)) > MOST_MODEL_REFERENCES:
        raise DiscoError(f"A prompt has {most} references, and the limit is {MOST_MODEL_REFERENCES}.")
    names = list(dict.fromkeys(name for prompt in prompts for name in prompt.references))
    with ThreadPoolExecutor(8) as pool:
        return dict(zip(names, pool.map(_checked_content, map(Path, names)), strict=True))


def prompts_digest(prompts: Sequence[Prompt], contents: Mapping[str, str]) -> str:
    """References count by what they show, so a moved folder is the same and a replaced image is not."""
    rows = [(prompt.prompt, prompt.people, *(contents[name] for name in prompt.references)) for prompt in prompts]
    return hashlib.sha256(repr(rows).encode()).hexdigest()


def heaviest(prompts: Iterable[Prompt], reference_size: int) -> Prompt:
    """The prompt that takes a model the most memory."""

    @cache
    def pixels(name: str) -> int:
        with Image.open(name) as picture:
            return min(picture.width * picture.height, reference_size**2)

    return max(prompts, key=lambda prompt: (sum(map(pixels, prompt.references)), len(prompt.prompt)))


def shown_reference(name: str) -> Tensor:
    """As a scorer sees it: no larger than a generated image."""
    return torch.from_numpy(np.array(as_pil(read_picture(Path(name)), SHOWN_SIDE)))


def _checked_content(path: Path) -> str:
    if not path.is_file():
        raise DiscoError(f"The reference {path} is missing.")
    height, width, _ = read_picture(path).shape
    if min(height, width) < max(SHORTEST_SIDE, max(height, width) / MOST_ELONGATED):
        raise DiscoError(
            f"The reference {path} is {width} × {height}. Its shorter side must be at least {SHORTEST_SIDE} px, "
            f"and at least 1/{MOST_ELONGATED} of the longer."
        )
    return file_sha256(path)
