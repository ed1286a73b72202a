"""What the panel in web/ shows: for each image a verdict, its faces and how alike they are.

ComfyUI keeps every result in its history, so a panel is small whatever the batch, and its images are temporary
files, like those of Preview Image. A node that shows one is listed in web/extension.js, and is an output node or sets
`has_intermediate_output`, without which a cached run sends nothing.
"""

import hashlib
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import folder_paths
import numpy as np
from comfy_execution.utils import get_executing_context
from PIL import Image
from torch import Tensor

from ..disco_core.files import atomic
from ..disco_core.images import to_rgb8
from ..disco_core.picking.drawing import colours_of, remarks_of
from ..disco_core.verdict import Outcome, Verdict
from ..disco_core.wording import figure
from .hosting import send
from .sockets import FaceBatch

MOST_PAGES = 64
MOST_COMPARED = 12  # faces in one heat map, beyond which its numbers cannot be read
MOST_BACKGROUND = 100
LONGEST_VERDICT = 2000
LONGEST_SIDE = 1024


class Preview(NamedTuple):
    """An image as the panel shows it, which is far smaller to hold."""

    jpeg: bytes
    width: int
    height: int


class Page(NamedTuple):
    image: Tensor | Preview  # [H, W, C]
    verdict: Verdict
    text: str
    badge: tuple[Outcome, str] | None = None  # a colour and words, for a node that asks another question
    before: "Page | None" = None  # the image as the node found it, if it changed
    redrawn: Sequence[int] = ()  # the faces that it replaced
    titles: tuple[str, str] = ("Before", "After")

    @property
    def outcome(self) -> Outcome:
        return self.badge[0] if self.badge else self.verdict.outcome


def panel(pages: Iterable[Page], first: int = 0) -> dict[str, list[str]]:
    """Return a node's `ui=`, which opens on page `first`."""
    pages = list(pages)
    most_telling = sorted(range(len(pages)), key=lambda at: (at != first, pages[at].outcome is Outcome.PASSED))
    shown = [{"index": at, "opens": at == first, **_page(pages[at])} for at in sorted(most_telling[:MOST_PAGES])]
    # As text, since ComfyUI would count an object among the job's output files.
    return {"disco_panel": [json.dumps({"pictures": len(pages), "pages": shown}, separators=(",", ":"))]}


def show_status(node: str, text: str) -> None:
    """Say in a node's panel what it is doing."""
    send("disco.status", node=node, text=text)


def show_now(node: str, ui: dict[str, list[str]]) -> None:
    """Fill the panel of a node whose work is done while a sampler runs."""
    context = get_executing_context()
    send("disco.sampled", node=node, sampler=context and context.node_id, output=ui)


def images_of(batches: Sequence[FaceBatch]) -> list[Tensor]:
    return [image for batch in batches for image in batch.images]


def _page(page: Page) -> dict[str, Any]:
    return {
        "outcome": page.outcome.name.lower(),
        "badge": page.badge[1] if page.badge else page.outcome.value,
        "verdict": page.text if len(page.text) <= LONGEST_VERDICT else page.text[:LONGEST_VERDICT] + "…",
        **_saved(page.image),
        "before": page.before and {**_saved(page.before.image), **_likeness(page.before.verdict)},
        "titles": page.titles,
        "redrawn": list(page.redrawn),
        **_likeness(page.verdict),
    }


def preview(image: Tensor) -> Preview:
    picture, encoded = Image.fromarray(to_rgb8(image).cpu().numpy()), io.BytesIO()
    width, height = picture.size
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    picture.save(encoded, "JPEG", quality=88)
    return Preview(encoded.getvalue(), width, height)


def _saved(image: Tensor | Preview) -> dict[str, Any]:
    """Named by its content, so that the panels of several nodes share one file."""
    jpeg, width, height = image if isinstance(image, Preview) else preview(image)
    file = Path(folder_paths.get_temp_directory(), f"disco_{hashlib.sha256(jpeg).hexdigest()[:24]}.jpg")
    if not file.exists():
        with atomic(file) as partial:
            partial.write_bytes(jpeg)
    return {"file": file.name, "width": width, "height": height}


def _likeness(verdict: Verdict) -> dict[str, Any]:
    compared = _closest_faces(verdict.similarities)
    block, relations = np.ix_(compared, compared), np.select([verdict.alike, verdict.doubtful], [1, 2])
    return {
        "threshold": verdict.thresholds.lookalike,
        "boxes": verdict.faces.boxes.round().astype(int).tolist(),
        "background": verdict.faces.background[:MOST_BACKGROUND].round().astype(int).tolist(),
        "remarks": [remark.partition(":")[0] for remark in remarks_of(verdict)],
        "colours": colours_of(verdict),
        "compared": compared,
        "relations": relations[block].tolist(),  # 0 for different people, 1 for look-alikes, and 2 for a doubt
        "similarities": [[float(figure(value)) for value in row] for row in verdict.similarities[block]],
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
