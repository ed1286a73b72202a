import time
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any, get_args

import folder_paths
from comfy_api.latest import io
from PIL import Image
from torch import Tensor

from ..disco_core.bank import Bank, Lookup, Remember, store
from ..disco_core.bank.holdings import Held, picture_key, small_jpeg
from ..disco_core.images import as_pil
from ..disco_core.verdict import Outcome, Verdict, judge
from ..disco_core.wording import counted
from . import sockets
from .panel import Page, Preview, images_of, panel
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
                    tooltip="Whose faces are added: pictures that are new, all pictures, or none.",
                ),
                sockets.threshold_input(
                    "threshold", "A face this similar to one in the bank is used. 0 raises it as the bank grows."
                ),
                io.String.Input(
                    "clear",
                    default="",
                    tooltip="To erase the bank, type anything and run. The error gives a code to confirm with.",
                ),
            ],
            outputs=[
                io.Image.Output(
                    "new_images", is_output_list=True, tooltip="The pictures that pass, with no used face."
                ),
                sockets.each(io.Boolean, "is_new", "whether it passes, and none of its faces was used before."),
                sockets.each(io.Float, "max_similarity", "its closest match in the bank; 0 if there is none."),
                io.Int.Output("size", tooltip="How many faces the bank now holds."),
                sockets.report_output(),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> float:
        return time.time()  # never cached: any run, of this ComfyUI or another, may have changed the bank

    @classmethod
    def execute(
        cls,
        faces: list[sockets.FaceBatch],
        name: list[str],
        remember: list[Remember],
        threshold: list[float],
        clear: list[str],
    ) -> io.NodeOutput:
        file = bank_file(sockets.single("name", name))
        wanted, limit = sockets.single("remember", remember), sockets.single("threshold", threshold)
        if code := sockets.single("clear", clear).strip():
            store.clear(file, code)
        pages, lookups, seen = [], [], set()
        for image, found in zip(images_of(faces), sockets.pictures_of(faces), strict=True):
            picture = Held(picture_key(image), thumbnail=small_jpeg(as_pil(image)))
            verdict, is_copy = judge(found), picture.key in seen
            is_sound = verdict.passed and not is_copy
            kept: Remember = wanted if is_sound or wanted == "all pictures" else "nothing"
            lookups.append(_open_bank(file).check(picture, found, kept, limit))
            pages.append(_page(image, picture, verdict, lookups[-1], is_copy))
            seen.add(picture.key)
        new = [page.outcome is Outcome.PASSED for page in pages]
        texts = [page.text for page in pages]
        return io.NodeOutput(
            sockets.or_blocked([image[None] for image, is_new in zip(images_of(faces), new, strict=True) if is_new]),
            new,
            [float(lookup.similarity.max(initial=0)) for lookup in lookups],
            lookups[-1].size,
            by_picture(sockets.pictures_of(faces), texts, f"The bank is {Path('user', FOLDER, file.name)}."),
            ui=panel(pages),
        )


def bank_file(name: str) -> Path:
    return store.bank_file(Path(folder_paths.get_user_directory(), FOLDER), name)


def _page(image: Tensor, picture: Held, verdict: Verdict, lookup: Lookup, is_copy: bool) -> Page:
    lines = lookup.findings + ["The same picture came earlier in this batch."] * is_copy
    badge = (Outcome.FAILED, "Used before") if lines else (Outcome.PASSED, "New") if verdict.passed else None
    lines = [*lines, *verdict.reasons] or ["No face was used before."]
    added = f"Added {lookup.added}" + f", as picture {picture.id}" * bool(lookup.added)
    lines += [f"{added}; the bank holds {counted(lookup.size, 'face', 'faces')}.", lookup.rates]
    page = Page(image, verdict, "\n".join(lines), badge)
    if earlier := next((each for each in lookup.matches.values() if each.thumbnail), None):
        shown = Preview(earlier.thumbnail, *Image.open(BytesIO(earlier.thumbnail)).size)
        before = Page(shown, judge(verdict.faces[:0]), "")
        return page._replace(before=before, titles=(f"In the bank: {earlier.id}", "This picture"))
    return page
