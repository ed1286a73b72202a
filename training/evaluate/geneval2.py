"""GenEval2: its prompts in, and out the file that its scorer takes as --image_filepath_data."""

import json
from collections.abc import Iterable
from pathlib import Path

from disco_core.errors import DiscoError
from disco_core.files import write_text
from training.prompts import Prompt
from training.prompts.read import LARGEST_FILE

IMAGE_PATHS = "image_paths.json"


def read_geneval2(path: Path) -> list[Prompt]:
    """Each prompt once and untouched, since the scorer looks an image up by that text. They ask for no head count."""
    if path.stat().st_size > LARGEST_FILE:
        raise DiscoError(f"{path} is larger than the limit of {LARGEST_FILE >> 20} MB for a prompts file.")
    lines = enumerate(path.read_bytes().splitlines(), 1)
    texts = [_prompt_in(line, f"{path}, line {number}") for number, line in lines if line.strip()]
    if not texts:
        raise DiscoError(f"{path} holds no prompts.")
    return [Prompt(text, people=0) for text in dict.fromkeys(texts)]


def write_image_paths(folder: Path, prompts: Iterable[Prompt]) -> None:
    """Absolute paths in ASCII: the scorer runs in its own folder, and reads in the system's encoding."""
    paths = {prompt.prompt: str(folder.resolve() / str(prompt.file)) for prompt in prompts}
    write_text(folder / IMAGE_PATHS, json.dumps(paths, indent=2) + "\n")


def _prompt_in(line: bytes, place: str) -> str:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        row = None
    match row:
        case {"prompt": str(text), "vqa_list": list()}:
            return text
    raise DiscoError(f'{place}: expected a GenEval2 object, with "prompt" and "vqa_list".')
