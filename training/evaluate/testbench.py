"""MultiHuman-TestBench, read from the user's own copy: its licence does not let it be bundled."""

import re
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from disco_core.errors import DiscoError
from disco_core.headcount import LONGEST_PROMPT, MOST_PEOPLE
from training.common.rows import text_of
from training.prompts import Prompt
from training.prompts.read import LARGEST_FILE

SIMPLE_ITEMS = 1500  # the file marks the complex items only by their place, after these
KINDS = ("simple", "complex")
_CHOICE = r"([0-9])\((\w+)\)"


class Case(NamedTuple):
    prompt: Prompt
    questions: tuple[str, ...]


class _Item(BaseModel):
    prompt: Annotated[str, Field(min_length=1, max_length=LONGEST_PROMPT)]
    people: Annotated[tuple[str, ...], Field(min_length=1, max_length=MOST_PEOPLE)]
    vlm_questions: tuple[Annotated[str, Field(pattern=_CHOICE, max_length=LONGEST_PROMPT)], ...]


def read_testbench(path: Path) -> list[Case]:
    text = text_of(path, "TestBench", LARGEST_FILE)
    try:
        items = TypeAdapter(Annotated[list[_Item], Field(min_length=1)]).validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        place = f"item {', '.join(map(str, fault['loc']))}: " if fault["loc"] else ""
        raise DiscoError(f"{path} is not TestBench's multihuman_metadata.json ({place}{fault['msg']}).") from None
    return [
        Case(
            Prompt(item.prompt, len(item.people), f"{index}.png", KINDS[index >= SIMPLE_ITEMS], item.people),
            item.vlm_questions,
        )
        for index, item in enumerate(items)
    ]


def points(question: str) -> dict[str, int]:
    """What each answer that a question offers is worth, by its digit or its word: one more than the digit."""
    return {name.lower(): int(choice[0]) + 1 for choice in re.findall(_CHOICE, question) for name in choice}
