"""What a critic learns from: pairs of images, judged on one aspect."""

import hashlib
import json
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval
from pydantic import BeforeValidator

from disco_core.aspects import Aspect
from disco_core.errors import DiscoError
from disco_core.files import write_text
from disco_core.images import read_picture
from training.common.cli import validate
from training.common.rows import (
    converted,
    fields_of,
    head_count,
    json_rows,
    number_in,
    optional_text,
    required_text,
    text_of,
)

FORMAT_VERSION = 1
LARGEST_FILE = 1 << 30
LOWEST_SCORE, HIGHEST_SCORE = 1, 5

Source = Literal["model", "person", "construction"]
_BLANKS = {"references": (), "critiques": (None, None), "scores": (None, None)}

# These read what editors and spreadsheets make of a value, before pydantic checks it.
_AS_NUMBER = BeforeValidator(lambda value: str(value) if (number := number_in(value)) is None else number)
_AS_WORD = BeforeValidator(lambda value: str(value).strip().lower())
_AS_TEXT = BeforeValidator(lambda value, info: required_text(value, info.field_name))
Score = Annotated[float, Interval(ge=LOWEST_SCORE, le=HIGHEST_SCORE), _AS_NUMBER]
Text = Annotated[str, _AS_TEXT]
OptionalText = Annotated[str | None, BeforeValidator(lambda value, info: optional_text(value, info.field_name))]
Picture = Annotated[Path, BeforeValidator(lambda name, info: info.context(required_text(name, info.field_name)))]


@dataclass(frozen=True)
class Label:
    aspect: Annotated[Aspect, _AS_WORD]
    prompt: Text
    people: Annotated[int, BeforeValidator(head_count)]
    references: tuple[Picture, ...]  # one per character, in the prompt's order
    pictures: tuple[Picture, Picture]
    critiques: tuple[OptionalText, OptionalText]  # None where nobody wrote one, as for a pair chosen without a judge
    scores: tuple[Score | None, Score | None]
    preferred: Annotated[int, Interval(ge=0, le=1), _AS_NUMBER]  # an index into the three above
    source: Annotated[Source, _AS_WORD]
    labeller: Text  # which model, person or construction


def read_labels(path: Path) -> list[Label]:
    """Return every label of the file, with absolute paths to images that exist, or raise with the faulty lines."""
    rows, folder = json_rows(path, text_of(path, "labels", LARGEST_FILE)), path.resolve().parent

    @cache  # an image is in many pairs
    def found(name: str) -> Path:
        if not (picture := folder / name).is_file():
            raise DiscoError(f"there is no picture at {str(picture)!r:.300}. Paths start at the labels file's folder.")
        return picture.resolve()

    def label_from(row: object) -> Label:
        fields = fields_of(row, '{"format_version": 1, "aspect": "visual_quality", ...}')
        if number_in(version := fields.get("format_version")) != FORMAT_VERSION:
            raise DiscoError(f'"format_version" is {version!r:.40}, and this release reads {FORMAT_VERSION}.')
        optional = {name: fields.get(name) or blank for name, blank in _BLANKS.items()}
        label = validate(Label, fields | optional, context=found)
        if label.aspect == "identity_consistency" and not label.references:
            raise DiscoError('identity_consistency needs "references".')
        if len(set(label.pictures)) == 1:
            raise DiscoError('"pictures" names one picture twice.')
        return label

    if not (labels := converted(path, rows, label_from)):
        raise DiscoError(f"{path} holds no labels.")
    return labels


def write_labels(path: Path, labels: Iterable[Label]) -> None:
    """Each line states its version, so that files in one folder can be joined, cut and shuffled."""
    folder = path.parent.resolve()

    @cache
    def relative(picture: Path) -> str:
        return Path(os.path.relpath(picture.resolve(), folder)).as_posix()

    rows = ({"format_version": FORMAT_VERSION} | asdict(label) for label in labels)
    write_text(path, "".join(json.dumps(row, ensure_ascii=False, default=relative) + "\n" for row in rows))


def fingerprints(paths: Iterable[Path]) -> dict[Path, str]:
    """Of the pixels, so that a copy is known under any name. An unreadable image shows up here, before any model."""
    distinct = list(dict.fromkeys(paths))
    with ThreadPoolExecutor() as pool:
        return dict(zip(distinct, pool.map(_fingerprint, distinct), strict=True))


def _fingerprint(path: Path) -> str:
    return hashlib.sha256(read_picture(path).numpy().data).hexdigest()[:16]
