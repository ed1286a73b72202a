import math
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import folder_paths
import numpy as np
from comfy_api.latest import io

from ..disco_core.bank import Bank, Lookup, Remember, picture_key, store
from ..disco_core.faces import Faces
from ..disco_core.verdict import Outcome, judge
from ..disco_core.wording import counted, numbered
from . import sockets
from .panel import Page, images_of, panel
from .reports import by_picture

FOLDER = Path("disco", "banks")  # within ComfyUI's user folder

_open_bank = lru_cache(maxsize=4)(Bank)


class DisCoIdentityBank(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoIdentityBank",
            display_name="DisCo Identity Bank",
            category=sockets.CATEGORY,
            description="Remembers faces on disk across runs, and flags those that were used before.",
            search_aliases=["face memory", "dataset", "deduplicate faces"],
            is_input_list=True,
            is_output_node=True,
            inputs=[
                sockets.faces_input(),
                io.String.Input(
                    "name", default="default", tooltip="Each name is a bank of its own in user/disco/banks."
                ),
                io.Combo.Input(
                    "remember",
                    options=list(get_args(Remember)),
                    tooltip="Whose faces are added: pictures without a used face, all pictures, or none.",
                ),
                sockets.threshold_input(
                    "threshold", "A face this similar to one in the bank is used. 0 raises it as the bank grows."
                ),
                io.String.Input(
                    "clear",
                    default="",
                    tooltip="To empty the bank, type anything here and run. You are then given a code to confirm with.",
                ),
            ],
            outputs=[
                io.Image.Output("new_images", is_output_list=True, tooltip="The pictures without a used face."),
                sockets.each(io.Boolean, "is_new", "whether none of its faces was used before."),
                sockets.each(io.Float, "max_similarity", "its closest match in the bank; 0 if there is none."),
                io.Int.Output("size", tooltip="How many faces the bank now holds."),
                sockets.report_output(),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> float:
        return math.nan  # never cached: any run, of this ComfyUI or another, may have changed the bank

    @classmethod
    def execute(
        cls,
        faces: list[sockets.FaceBatch],
        name: list[str],
        remember: list[Remember],
        threshold: list[float],
        clear: list[str],
    ) -> io.NodeOutput:
        file = store.bank_file(Path(folder_paths.get_user_directory(), FOLDER), sockets.single("name", name))
        settings = sockets.single("remember", remember), sockets.single("threshold", threshold)
        notes = []
        if code := sockets.single("clear", clear).strip():
            notes = [f"The faces from before it was cleared went to {store.clear(file, code).name}."]
        pictures, images = sockets.pictures_of(faces), images_of(faces)
        lookups = [
            _open_bank(file).check(picture_key(image), picture, *settings)
            for image, picture in zip(images, pictures, strict=True)
        ]
        new = [not lookup.used.any() for lookup in lookups]
        texts = list(map(_describe, pictures, lookups))
        badges = [(Outcome.PASSED, "New") if is_new else (Outcome.FAILED, "Used before") for is_new in new]
        return io.NodeOutput(
            sockets.or_blocked([image[None] for image, is_new in zip(images, new, strict=True) if is_new]),
            new,
            [float(lookup.similarity.max(initial=0)) for lookup in lookups],
            lookups[-1].size,
            by_picture(pictures, texts, f"The bank is {Path('user', FOLDER, file.name)}.", *notes),
            ui=panel(map(Page, images, map(judge, pictures), texts, badges)),
        )


def _describe(faces: Faces, lookup: Lookup) -> str:
    lines = [
        f"Face {at + 1} was used on {lookup.first_used[at]} (similarity {lookup.similarity[at]:.2f})."
        for at in np.flatnonzero(lookup.used)
    ] or ["No face was used before." if faces else "There is no face."]
    for flaw, which in (("small", faces.too_small), ("damaged", faces.damaged)):
        if which.any():
            lines.append(f"Too {flaw} to look up or remember: {numbered(np.flatnonzero(which))}.")
    lines.append(f"Added {lookup.added}; the bank holds {counted(lookup.size, 'face', 'faces')}.")
    lines.append(f"At threshold {lookup.threshold:.2f}, an estimated {lookup.chance:.1%} of strangers match by chance.")
    return "\n".join(lines)
