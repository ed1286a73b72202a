"""Images for the pages: tiles with their faces marked, and rows of one person's faces."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from disco_core.aspects import DISTINCT
from disco_core.files import file_sha256
from disco_core.images import as_pil, read_picture
from training.common.estimates import Row
from training.common.pages import data_uri
from training.common.paths import original
from training.scorers import reads_cartoons

_TILE_SIDE = 560
_CROP_SIDE = 112
_DECODERS = 4


class Look(NamedTuple):
    margin: float  # around a face's crop, as a share of its size
    kind: str  # of file


_PHOTOGRAPH = Look(0.1, "jpeg")
_CARTOON = Look(-0.02, "png")  # its boxes touch each other, and JPEG would smear its few pixels


@dataclass(frozen=True)
class Mark:
    """A face's frame, in percent of the image."""

    left: float
    top: float
    width: float
    height: float
    kind: str  # duplicate, lookalike, distinct, damaged or background
    label: str  # the letter shared by faces that look alike, "?" when too small to judge, or "!"


def severity(row: Row) -> tuple[float, ...]:
    """Sorts measured images from best to worst."""
    miscounted = row["count_correct"] is False or row["faces"] == 0
    faults = row["duplicate"], row["lookalike"], bool(row.get("damaged")), miscounted, row["too_small"] > 0
    failed = not row.get("passed", True) or row["quality"].get(DISTINCT) == 0
    return *faults, failed, bool(row.get("copy_of")), row["max_similarity"] or 0


class Thumbnails(NamedTuple):
    tiles: list[Row]
    repeated: list[Row]  # the most repeated identities, with a crop of each example whose image is still there


def make_thumbnails(
    folder: Path, summary: dict[str, Any], row_of: Callable[[str], Row], tiled: Sequence[str], identities: int
) -> Thumbnails:
    """Tiles of these files, and so many of the summary's identities. Each image is read once, and let go."""
    look, repeated = (
        _CARTOON if reads_cartoons(summary["models"]) else _PHOTOGRAPH,
        summary["repeated"][:identities],
    )
    examples = [[(each["file"], each["face"]) for each in identity["examples"]] for identity in repeated]
    tiles: dict[str, Row] = {}
    crops: dict[tuple[str, int], str] = {}

    def cut(file: str) -> None:
        picture = _open(folder, row := row_of(file))
        if file in tiled:
            tiles[file] = _tile(picture, row, look)
        if picture:
            faces = (face for own, face in chain(*examples) if own == file)
            crops.update({(file, face): _face(picture, row["boxes"][face], look) for face in faces})

    with ThreadPoolExecutor(_DECODERS) as decoders:
        list(decoders.map(cut, {*tiled, *(file for file, _ in chain(*examples))}))
    shown = [[(file, crops[file, face]) for file, face in own if (file, face) in crops] for own in examples]
    return Thumbnails(
        [tiles[file] for file in tiled],
        [identity | {"crops": own} for identity, own in zip(repeated, shown, strict=True)],
    )


def _tile(picture: Image.Image | None, row: Row, look: Look) -> Row:
    row = {"verdict": None, "damaged": None} | row  # the first release's rows have neither
    if picture is None:
        return row | {"source": None}
    return row | {
        "source": data_uri(picture, _TILE_SIDE, look.kind),
        "aspect": picture.width / picture.height,
        "marks": face_marks(row, picture.size),
    }


def face_marks(row: Row, size: tuple[int, int]) -> list[Mark]:
    """A margin keeps a thick frame off a small face. Large faces get none, or their frames would overlap."""
    letters = {face: _letters(number) for number, group in enumerate(row["alike"]) for face in group}
    duplicates = {face for group in row["same"] for face in group}
    boxes = np.reshape(row["boxes"] + row.get("background", []), (-1, 4))
    sides = boxes[:, 2:] - boxes[:, :2]
    margins = np.where(sides[:, :1] < 0.3 * size[0], 0.1, -0.02) * sides
    frames = (100 * (boxes + np.hstack([-margins, margins])) / np.tile(size, 2)).clip(0, 100).tolist()
    marks = []
    for face, (left, top, right, bottom) in enumerate(frames):
        kind = "duplicate" if face in duplicates else "lookalike" if face in letters else "distinct"
        kind = "background" if face >= len(row["boxes"]) else "damaged" if face in (row.get("damaged") or ()) else kind
        label = letters.get(face, "") + ("?" if face in row["small"] else "!" * (kind == "damaged"))
        marks.append(Mark(left, top, right - left, bottom - top, kind, label))
    return marks


def _open(folder: Path, row: Row) -> Image.Image | None:
    """The image, unless it is gone or is no longer the one that was measured."""
    path = folder / original(row["file"])
    if row["error"] or not path.is_file() or file_sha256(path) != row["sha256"]:
        return None
    return as_pil(read_picture(path))


def _letters(number: int) -> str:
    lap, letter = divmod(number, len(ascii_uppercase))
    return ascii_uppercase[letter] + str(lap or "")


def _face(picture: Image.Image, box: Sequence[int], look: Look) -> str:
    left, top, right, bottom = box
    x, y, half = (left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top, 2) * (0.5 + look.margin)
    crop = picture.crop((round(x - half), round(y - half), round(x + half), round(y + half)))
    return data_uri(crop, _CROP_SIDE, look.kind)
