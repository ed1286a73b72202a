import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from disco_core.files import write_text


@dataclass(frozen=True)
class Prompt:
    prompt: str
    people: int
    file: str | None = None  # the image that was made from it
    tag: str | None = None  # a label by which results can be grouped
    references: tuple[str, ...] = ()  # images of the people to draw


def write_prompts(path: Path, prompts: Iterable[Prompt]) -> None:
    rows = ({name: value for name, value in asdict(prompt).items() if value} for prompt in prompts)
    write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
