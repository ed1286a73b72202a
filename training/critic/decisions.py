"""What people decided about a pair or an image, and the files in which the review page hands it back."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from disco_core.aspects import Aspect
from disco_core.files import write_json
from training.common.cli import validate
from training.common.folders import Record, read_object
from training.common.labels import OptionalText, Score
from training.common.pages.saved import read_saved
from training.common.rows import optional_text

DECISIONS = Record("decisions.json", "disco-label-decisions", 1)
APPLIED = "applied-decisions.json"
DROP = "drop"

Kind = Literal["better", "score", "critique"]
Subject = tuple[str, ...]


@dataclass(frozen=True)
class Decision:
    kind: Kind
    aspect: Aspect
    pictures: tuple[str, ...]  # the keys of a pair's images, or of one image
    value: float | str | None  # for "better", the winner's key or DROP. None takes an earlier decision back
    labeller: OptionalText = None
    time: int = 0  # in milliseconds. A row of the sheet has none, so the page overrules it

    def __post_init__(self) -> None:
        if len(self.pictures) != (2 if self.kind == "better" else 1):
            raise ValueError("a choice needs two pictures, and a score or a critique needs one")
        if self.kind == "better" and self.value not in (*self.pictures, DROP, None):
            raise ValueError(f"a choice must be one of its pictures, or {DROP}")
        if self.kind == "score":
            object.__setattr__(self, "value", validate(Score | None, self.value, "a score"))
        elif self.kind == "critique":
            optional_text(self.value, "critique")

    @property
    def subject(self) -> Subject:
        return subject_of(self.kind, self.aspect, self.pictures)

    @property
    def author(self) -> str:
        return self.labeller or "a person"


def subject_of(kind: Kind, aspect: Aspect, pictures: Iterable[str]) -> Subject:
    """What a decision is about. Each subject has one decision in force."""
    return (kind, aspect, *sorted(pictures))


def latest(decisions: Iterable[Decision]) -> dict[Subject, Decision]:
    """Of equally late decisions on one subject, the last counts."""
    return {each.subject: each for each in sorted(decisions, key=lambda each: each.time)}


def read_decisions(folder: Path, named: Sequence[Path]) -> list[Decision]:
    """Return those that were applied before, those saved in the folder or beside its page, and those named."""
    files = [file for pattern in (APPLIED, "[!.]*.json", "review/[!.]*.json") for file in sorted(folder.glob(pattern))]
    own = filter(_holds_decisions, dict.fromkeys(files))
    found = (each for file in (*own, *named) for each in read_saved(file, DECISIONS, "decisions", Decision))
    return list(latest(found).values())


def _holds_decisions(file: Path) -> bool:
    """People rename what they save. A file that is named as one counts even if damaged, so that it is reported."""
    return "decisions" in file.name.lower() or (read_object(file) or {}).get("format") == DECISIONS.format


def keep_decisions(folder: Path, decisions: Sequence[Decision]) -> None:
    """Gather them in a file that no browser saves, so that a later download cannot replace an earlier one's."""
    if decisions:
        write_json(folder / APPLIED, DECISIONS.header | {"decisions": list(map(asdict, decisions))})
