"""The prompt that an image came with: in a dataset's metadata file, in a caption beside it, or in the file itself."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from disco_core.errors import DiscoError
from training.common.paths import printable
from training.common.rows import (
    converted,
    fields_of,
    head_count,
    json_rows,
    optional_text,
    required_text,
    table_rows,
    text_of,
)
from training.prompts.read import LARGEST_FILE

from .comfy_prompt import EDITED, positive_prompt

METADATA_FILES = ("metadata.csv", "metadata.jsonl")  # Hugging Face's, in any folder above the image

_TEXT_FIELDS = ("prompt", "text", "caption")
_A1111_SETTINGS = re.compile(r"^Steps: \d+, .*", re.M)


class Caption(NamedTuple):
    file: str  # from the metadata file's folder
    prompt: str | None
    people: int | None


def read_metadata(path: Path) -> list[Caption]:
    text = text_of(path, "metadata", LARGEST_FILE)
    if not re.search(r"\bfile[ _]name\b", text[:10_000], re.I):  # some other program's
        return []
    is_table = path.suffix.lower() == ".csv"
    return converted(
        path, table_rows(path, text, ("file_name", *_TEXT_FIELDS)) if is_table else json_rows(path, text), _caption
    )


def caption_file(picture: Path) -> Path | None:
    """A name that keeps the image's suffix comes first, as it tells a.png from a.jpg. It may be too long to exist."""
    names = (f"{stem}.{suffix}" for stem in (picture.name, picture.stem) for suffix in ("txt", "TXT"))
    return next((file for name in names if os.path.isfile(file := picture.with_name(name))), None)  # noqa: PTH113


def own_prompt(picture: Path) -> str | None:
    """Return the image's caption, or else the prompt within it. Raise DiscoError, saying why, if that is unclear."""
    if file := caption_file(picture):
        text = text_of(file, "caption", 1 << 20)
        if prompt := _a1111_prompt(text) if _A1111_SETTINGS.search(text) else optional_text(text, "caption"):
            return prompt
    graph, parameters = _embedded(picture)
    try:
        return positive_prompt(graph, picture.name) if graph else _a1111_prompt(parameters)
    except DiscoError as doubt:
        # Some of ComfyUI's savers also write the text that a graph made as it ran.
        if graph and str(doubt) != EDITED and (prompt := _a1111_prompt(parameters)):
            return prompt
        raise


def _caption(row: object) -> Caption:
    fields = fields_of(row, '{"file_name": "0.png", "text": "Three friends on a pier"}')
    texts = [text for each in map(fields.get, _TEXT_FIELDS) for text in (each if isinstance(each, list) else [each])]
    prompt = next(filter(None, (optional_text(text, "caption") for text in texts)), None)
    people = head_count(fields["people"]) if str(fields.get("people") or "").strip() else None
    return Caption(required_text(fields.get("file_name"), "file_name"), prompt, people)


def _embedded(picture: Path) -> tuple[str, str]:
    """Return ComfyUI's graph and A1111's parameters. A PNG has text chunks for them, and other formats have EXIF."""
    # If it cannot be decoded either, measuring will say so.
    with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError), Image.open(picture) as opened:
        if opened.format == "PNG":
            return opened.info.get("prompt", ""), opened.info.get("parameters", "")
        exif = opened.getexif()
        graph = next(
            (tag[7:] for tag in exif.values() if isinstance(tag, str) and tag.lower().startswith("prompt:")), ""
        )
        comment = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment, "")
        if isinstance(comment, bytes):
            # Writers differ on UTF-16's byte order, and the settings line tells which it is.
            texts = [comment[8:].decode(codec, "replace") for codec in ("utf-16-be", "utf-16-le", "utf-8")]
            comment = next((text for text in texts if "Steps: " in text or '"prompt"' in text), "")
        return graph, str(comment)
    return "", ""


def _a1111_prompt(parameters: str) -> str | None:
    """Forge, SD.Next and Civitai write the same. Fooocus and SwarmUI write JSON in its place."""
    with suppress(ValueError, RecursionError, AttributeError):
        found = json.loads(parameters)
        return optional_text(found.get("sui_image_params", found).get("prompt"), "prompt")
    if not (settings := _A1111_SETTINGS.search(parameters)):
        return None
    if "Mask blur" in settings[0] or ("Denoising" in settings[0] and not re.search("Hires|First pass", settings[0])):
        raise DiscoError(EDITED)
    return optional_text(
        printable(re.split("^Negative prompt:", parameters[: settings.start()], flags=re.M)[0]), "prompt"
    )
