"""The pictures of one evaluation on disk: a PNG each, and what was measured in them."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from disco_core.files import atomic, remove, write_json
from disco_core.images import as_pil, read_picture
from disco_core.similarity import clusters, max_similarity

from ..heldout import Picture
from ..pages import data_uri

SHOWN_SIDE = 384
REFERENCE_SIDE = 96


def save_gallery(folder: Path, pictures: Sequence[Picture]) -> None:
    remove(folder)  # left by a run that was killed before its next checkpoint
    with atomic(folder) as partial:
        write_json(partial / "pictures.json", [_caption(picture) for picture in pictures])
        for picture in pictures:
            if picture.image:
                picture.image.save(partial / f"{picture.seed}.png", compress_level=1)


def load_gallery(folder: Path) -> list[dict[str, Any]]:
    """Each picture's caption, with the picture itself ready for a page. A tidied folder must not end a run."""
    if not folder.exists():
        return []
    captions = json.loads((folder / "pictures.json").read_bytes())
    for caption in captions:
        with Image.open(folder / f"{caption['seed']}.png") as image:
            caption |= {"src": data_uri(image, SHOWN_SIDE), "size": image.size}
    return captions


def _caption(picture: Picture) -> dict[str, Any]:
    caption = {"seed": picture.seed, "prompt": picture.prompt.prompt, "people": picture.prompt.people}
    if picture.faces is None:
        references = (as_pil(read_picture(Path(file))) for file in picture.prompt.references)
        return caption | {
            "scores": {name: score for name, score in picture.scores.items() if math.isfinite(score)},
            "references": [data_uri(reference, REFERENCE_SIDE) for reference in references],
        }
    return caption | {
        "faces": len(picture.faces),
        "max_similarity": max_similarity(picture.faces),
        "duplicates": [
            picture.faces.boxes[same].round().tolist()
            for same in clusters(picture.faces.embeddings, picture.faces.thresholds.duplicate)
        ],
    }
