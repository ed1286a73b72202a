"""The images of each prompt, and their pairs."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from disco_core.aspects import ASPECTS, Aspect
from disco_core.files import file_sha256
from training.prompts import Prompt

from .options import LETTERS


@dataclass(frozen=True, eq=False)
class Group:
    number: int  # from 1, as people count prompts
    prompt: Prompt
    references: tuple[Path, ...]
    pictures: tuple[Path, ...]
    generators: tuple[str, ...]  # what made each image
    files: tuple[str, ...]  # the name by which people know each

    @cached_property
    def digests(self) -> list[str]:
        return [file_sha256(picture) for picture in self.pictures]

    @cached_property
    def keys(self) -> list[str]:
        """Names that tie a decision to an image, its prompt and its references, wherever they stand in the set."""
        scene = (wording(self.prompt.prompt), [path.stem for path in self.references])  # which are named by content
        return [digest_of((digest, scene))[:16] for digest in self.digests]

    @property
    def aspects(self) -> list[Aspect]:
        return [aspect for aspect in ASPECTS if self.references or aspect != "identity_consistency"]

    def pairs(self) -> Iterator["Pair"]:
        for aspect in self.aspects:
            yield from (Pair(self, aspect, *places) for places in combinations(range(len(self.pictures)), 2))


class Pair(NamedTuple):
    group: Group
    aspect: Aspect
    first: int
    second: int

    @property
    def letters(self) -> str:
        return LETTERS[self.first] + LETTERS[self.second]

    @property
    def digests(self) -> tuple[str, str]:
        return self.group.digests[self.first], self.group.digests[self.second]

    @property
    def keys(self) -> tuple[str, str]:
        return self.group.keys[self.first], self.group.keys[self.second]

    @property
    def name(self) -> str:
        """Text to any spreadsheet. Its end ties a correction to the very images that the person saw."""
        check = digest_of(self.digests)[:4]
        return f"p{self.group.number}-{self.aspect.partition('_')[0]}-{self.letters.lower()}-{check}"


def held_out(prompts: Sequence[Prompt], share: float) -> set[str]:
    """The texts of the test prompts: a fixed draw that leaves neither side empty, and keeps repeats together."""
    distinct = sorted({wording(prompt.prompt) for prompt in prompts}, key=digest_of)
    chosen = set(distinct[: min(max(round(share * len(distinct)), share > 0), len(distinct) - 1)])
    return {prompt.prompt for prompt in prompts if wording(prompt.prompt) in chosen}


def wording(prompt: str) -> str:
    return " ".join(prompt.casefold().split())


def digest_of(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
