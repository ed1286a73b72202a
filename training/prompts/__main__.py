from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from disco_core.errors import DiscoError
from training.common.cli import plain_errors

from .generate import Kind, generate_prompts
from .narrative import narrative_prompts
from .prompt import Prompt, write_prompts

MOST_SCENES = 20_000


@dataclass(frozen=True)
class Options:
    """Write a set of prompts for group images, each with its head count."""

    kind: tyro.conf.Positional[Literal[Kind, "narrative"]]
    """train: 30,000 for 2 to 7 people. test: 1,200 in other scenes. extended: 270 for 2 to 10 people.
    narrative: scenes for one or two known characters, with their reference images."""
    output: Path
    """The .jsonl file to write."""
    seed: int = 0
    """The same seed gives the same prompts."""
    overwrite: bool = False
    """Replace the file if it exists."""
    references: Path | None = None
    """narrative: a folder with images in any of man, woman, boy, girl, old_man and old_woman."""
    held_out: bool = False
    """narrative: use places and actions that no other narrative set has."""
    count: int | None = None
    """narrative: how many prompts. By default 1,000, or 200 held out."""

    def __post_init__(self) -> None:
        if self.kind == "narrative" and self.references is None:
            raise DiscoError("narrative needs --references, a folder with pictures of the characters.")
        if self.kind != "narrative" and (self.references or self.held_out or self.count is not None):
            raise DiscoError(f"--references, --held-out and --count are for narrative, not {self.kind}.")
        if self.count is not None and not 1 <= self.count <= MOST_SCENES:
            raise DiscoError(f"--count must be from 1 to {MOST_SCENES:,}, not {self.count}.")


def main(options: Options) -> None:
    if options.output.suffix.lower() != ".jsonl":
        raise DiscoError(f"The prompts are written as JSON lines, so {options.output} must end in .jsonl.")
    if options.output.exists() and not options.overwrite:
        raise DiscoError(f"{options.output} exists already. Choose another name, or pass --overwrite.")
    prompts = _narrative(options) if options.kind == "narrative" else generate_prompts(options.kind, options.seed)
    write_prompts(options.output, prompts)
    print(f"Wrote {len(prompts):,} prompts to {options.output}")


def _narrative(options: Options) -> list[Prompt]:
    from .cast import find_references  # loads torch

    assert options.references
    references = find_references(options.references, options.output.parent)
    print("References:", ", ".join(f"{name} {len(pictures):,}" for name, pictures in references.items()))
    count = options.count or (200 if options.held_out else 1_000)
    return narrative_prompts(references, count, options.seed, options.held_out)


if __name__ == "__main__":
    with plain_errors():
        main(tyro.cli(Options, prog="python -m training.prompts"))
