"""A critic's folder: a card that describes it, and what it learnt. The base model is only named."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, get_args

from safetensors import SafetensorError, safe_open

from ..aspects import ASPECTS, Aspect
from ..chat import MODEL_FILES
from ..errors import DiscoError
from ..files import file_sha256, write_json
from ..hub import model_folder

VERSIONS = (1, 2)  # the second compares faces
CARD = "critic.json"
WEIGHTS = "critic.safetensors"
DETECTOR = "detector.onnx"
TRAINED_ON = "trained_on.txt"
BASE_NOTE = ".base"  # the path of a local base model, which the card must not give away
OWN_BASE = "base"  # a copy of the base model, or a link to one, for a machine that cannot reach the original

Precision = Literal["bfloat16", "float32"]
LIMITS = {"rank": (1, 1024), "size": (56, 2048), "critique_tokens": (1, 1024)}


@dataclass(frozen=True)
class Card:
    base: str  # its name on the hub, or its folder's
    base_id: str
    precision: Precision
    rank: int
    size: int  # of the square in which the critic sees each image
    critique_tokens: int  # the most that it writes
    questions: dict[Aspect, str]  # for each aspect that it learnt, in the words that it learnt
    face_size: int | None = None  # of the square in which it sees each face, if it compares faces

    def __post_init__(self) -> None:
        for name, (least, most) in (LIMITS | ({} if self.face_size is None else {"face_size": LIMITS["size"]})).items():
            if type(value := getattr(self, name)) is not int or not least <= value <= most:
                raise ValueError(f"{name} must be a whole number from {least} to {most}")
        if self.precision not in get_args(Precision):
            raise ValueError(f"precision must be {' or '.join(get_args(Precision))}")
        if not self.questions or self.questions.keys() - set(ASPECTS):
            raise ValueError(f"questions must be about some of {', '.join(ASPECTS)}")
        if not all(isinstance(text, str) for text in (self.base, self.base_id, *self.questions.values())):
            raise ValueError("base, base_id and the questions must be text")

    def stored(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def write(self, folder: Path) -> None:
        write_json(folder / CARD, {"version": VERSIONS[bool(self.face_size)], **self.stored()})


def read_card(folder: Path) -> Card:
    path = folder / CARD
    if not path.is_file():
        raise DiscoError(f"{folder} is not a critic: it has no {CARD}. `python -m training.critic train` makes one.")
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields.pop("version", None)) not in VERSIONS:
            raise DiscoError(f"{path} has version {version}, and this DisCo reads up to {VERSIONS[-1]}. Update DisCo.")
        return Card(**fields)
    except (ValueError, TypeError, AttributeError) as error:
        raise DiscoError(f"{path} is damaged: {error}") from error


def check_critic(folder: Path) -> str:
    """The critic's id, which changes with whatever changes its scores. No weights are loaded."""
    card = read_card(folder)
    described = card.stored() | {"base": None}  # where the base is kept changes nothing
    if card.face_size:
        if not (folder / DETECTOR).is_file():
            raise DiscoError(f"{folder / DETECTOR} is missing. Copy the critic's whole folder.")
        described["detector"] = file_sha256(folder / DETECTOR)
    try:
        with safe_open(folder / WEIGHTS, "numpy"):
            digest = file_sha256(folder / WEIGHTS, followed_by=json.dumps(described, sort_keys=True).encode())
    except (OSError, SafetensorError) as error:
        raise DiscoError(f"{folder / WEIGHTS} is missing or damaged: {error}") from error
    return f"critic@{digest[:8]}"


def base_source(folder: Path) -> str:
    if (folder / OWN_BASE).is_dir():
        return str(folder / OWN_BASE)
    return (folder / BASE_NOTE).read_text(encoding="utf-8") if (folder / BASE_NOTE).exists() else read_card(folder).base


def fetch_critic(folder: Path) -> Path:
    """The folder of the critic's base model, which is downloaded if need be."""
    source = base_source(folder)
    try:
        return model_folder(source, MODEL_FILES)
    except DiscoError as error:
        raise DiscoError(f"The critic needs its base model. Put a copy in {folder / OWN_BASE}. {error}") from error
