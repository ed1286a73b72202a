"""The images that were drawn for each prompt, and their pairs."""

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

    @cached_property
    def digests(self) -> list[str]:
        return [file_sha256(picture) for picture in self.pictures]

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
    def name(self) -> str:
        """Text to any spreadsheet. Its end ties a correction to the very images that the person saw."""
        check = digest_of(self.digests)[:4]
        return f"p{self.group.number}-{self.aspect.partition('_')[0]}-{self.letters.lower()}-{check}"


def held_out(prompts: Sequence[Prompt], share: float) -> set[str]:
    """The texts of the test prompts: a fixed draw that leaves neither side empty, and keeps repeats together."""

    def wording(prompt: Prompt) -> str:
        return " ".join(prompt.prompt.casefold().split())

    distinct = sorted(set(map(wording, prompts)), key=digest_of)
    chosen = set(distinct[: min(max(round(share * len(distinct)), share > 0), len(distinct) - 1)])
    return {prompt.prompt for prompt in prompts if wording(prompt) in chosen}


def digest_of(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
