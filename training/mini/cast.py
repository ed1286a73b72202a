"""The narrative miniature's prompts and references. `python -m training.mini.cast FOLDER` writes them out."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import torch
import tyro

from disco_core.errors import DiscoError
from disco_core.files import atomic
from disco_core.images import as_pil
from training.common.cli import plain_errors
from training.prompts import Prompt, write_prompts

from . import portraits, story
from .world import IDENTITY, PRESENCE

CHARACTERS = 120  # in each of the two casts, which have nobody in common
PROMPTS = 480


def scenes(kind: Literal["train", "test"], folder: Path | None = None) -> list[Prompt]:
    """The portraits go into `folder`, or into one that lasts as long as the process."""
    generator = torch.Generator().manual_seed(int(kind == "test"))
    identities = story.as_identity(torch.randn(CHARACTERS, IDENTITY, generator=generator))
    latents = torch.cat([torch.ones(CHARACTERS, PRESENCE), identities], dim=-1)
    files = [str(Path(folder or _folder().name, f"{kind}-{number:03}.png")) for number in range(CHARACTERS)]
    for file, portrait in zip(files, portraits.draw(latents[:, None, None]), strict=True):
        as_pil(portrait).save(file)

    def scene(number: int) -> Prompt:
        people = 2 if number % 3 else 1
        cast = torch.randperm(CHARACTERS, generator=generator)[:people].tolist()
        who = " and ".join(f"character {index + CHARACTERS * (kind == 'test')}" for index in cast)
        setting = list(story.SETTINGS)[number % len(story.SETTINGS)]
        return Prompt(f"{who.capitalize()} {setting}.", people, references=tuple(files[index] for index in cast))

    return [scene(number) for number in range(PROMPTS)]


@cache
def _folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="disco-cast-")


@dataclass(frozen=True)
class Options:
    """Write train.jsonl, test.jsonl and their portraits into a new folder."""

    folder: tyro.conf.Positional[Path]


def write_cast(folder: Path) -> None:
    if folder.exists():
        raise DiscoError(f"{folder} exists already. Choose another name.")
    with atomic(folder) as partial:
        partial.mkdir()
        for kind in ("train", "test"):
            rows = scenes(kind, partial)
            portable = (replace(row, references=tuple(Path(file).name for file in row.references)) for row in rows)
            write_prompts(partial / f"{kind}.jsonl", portable)


if __name__ == "__main__":
    with plain_errors():
        write_cast(tyro.cli(Options, prog="python -m training.mini.cast").folder)
