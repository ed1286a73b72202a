"""What the panel in web/ shows: for each image a verdict, its faces and how alike they are.

ComfyUI keeps every result in its history, so a panel is small whatever the batch, and its images are temporary
files, like those of Preview Image. A node that shows one is listed in web/extension.js, and is an output node or sets
`has_intermediate_output`, without which a cached run sends nothing.
"""

import hashlib
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import folder_paths
import numpy as np
from PIL import Image
from torch import Tensor

from ..disco_core.faces import Faces
from ..disco_core.files import atomic
from ..disco_core.images import to_rgb8
from .sockets import FaceBatch

MOST_PAGES = 64
MOST_COMPARED = 12  # faces in one heat map, beyond which its numbers cannot be read
LONGEST_VERDICT = 2000
LONGEST_SIDE = 1024


def panel(
    images: Sequence[Tensor],
    faces: Sequence[Faces],
    verdicts: Sequence[str],
    passed: Sequence[bool],
    threshold: float | None = None,
    first: int = 0,
) -> dict[str, list[str]]:
    """A node's `ui=`, from one [H, W, C] image, Faces, verdict and flag per image. It opens on page `first`."""
    most_telling = sorted(range(len(faces)), key=lambda at: (at != first, bool(passed[at])))
    pages = [
        {
            "index": at,
            "passed": bool(passed[at]),
            "verdict": _shortened(verdicts[at]),
            "opens": at == first,
            **_picture(images[at]),
            **_likeness(faces[at], threshold or faces[at].thresholds.lookalike),
        }
        for at in sorted(most_telling[:MOST_PAGES])
    ]
    # As text, since ComfyUI would count an object among the job's output files.
    return {"disco_panel": [json.dumps({"pictures": len(faces), "pages": pages}, separators=(",", ":"))]}


def images_of(batches: Sequence[FaceBatch]) -> list[Tensor]:
    return [image for batch in batches for image in batch.images]


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_VERDICT else text[:LONGEST_VERDICT] + "…"


def _picture(image: Tensor) -> dict[str, Any]:
    """Named by its content, so that the panels of several nodes share one file."""
    picture, encoded = Image.fromarray(to_rgb8(image).cpu().numpy()), io.BytesIO()
    width, height = picture.size
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    picture.save(encoded, "JPEG", quality=88)
    file = Path(folder_paths.get_temp_directory(), f"disco_{hashlib.sha256(encoded.getvalue()).hexdigest()[:24]}.jpg")
    if not file.exists():
        with atomic(file) as partial:
            partial.write_bytes(encoded.getvalue())
    return {"file": file.name, "width": width, "height": height}


def _likeness(faces: Faces, threshold: float) -> dict[str, Any]:
    similarities = faces.embeddings @ faces.embeddings.T
    np.fill_diagonal(similarities, -1)
    compared = _closest_faces(similarities)
    return {
        "threshold": threshold,
        "boxes": faces.boxes.round().astype(int).tolist(),
        "twins": [int(row.argmax()) if row.max() >= threshold else None for row in similarities],
        "tooSmall": np.flatnonzero(faces.too_small).tolist(),
        "compared": compared,
        # Rounded down, so that no pair reaches the threshold by rounding.
        "similarities": (np.floor(similarities[np.ix_(compared, compared)].astype(float) * 1e4) / 1e4).tolist(),
    }


def _closest_faces(similarities: np.ndarray) -> list[int]:
    """Every face, or in a crowd those of the closest pairs."""
    if len(similarities) <= MOST_COMPARED:
        return list(range(len(similarities)))
    pairs = np.transpose(np.triu_indices(len(similarities), 1))
    chosen: set[int] = set()
    for pair in pairs[np.argsort(-similarities[tuple(pairs.T)], kind="stable")]:
        if len(more := chosen | set(pair.tolist())) > MOST_COMPARED:
            break
        chosen = more
    return sorted(chosen)
