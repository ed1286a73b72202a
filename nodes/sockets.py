"""What travels between the nodes, and the inputs that several of them share.

Scoring nodes take Comfy lists, so that images of different sizes can form one group. Every input of such a node
arrives as a list, even a plain setting.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ..disco_core.errors import DiscoError
from ..disco_core.faces import Faces
from ..disco_core.headcount import HeadCount, read_head_count
from ..disco_core.rewards import Aggregation
from ..disco_core.verdict import Verdict, judge

T = TypeVar("T")

CATEGORY = "DisCo"
ANY_NUMBER = -1
_REMEDY = f"Set people to the number you asked for, or to {ANY_NUMBER} where any number will do."
FACE_MODEL = io.Custom("DISCO_FACE_MODEL")
FACES = io.Custom("DISCO_FACES")


@dataclass(frozen=True)
class FaceBatch:
    """The value on a DISCO_FACES wire: an IMAGE batch, and the faces of each of its images."""

    images: Tensor
    faces: list[Faces]


def pictures_of(batches: Sequence[FaceBatch]) -> list[Faces]:
    return [faces for batch in batches for faces in batch.faces]


def or_blocked(values: list[Any]) -> list[Any]:
    """For a list output. An empty list would crash the nodes that follow, so they are skipped instead."""
    return values or [ExecutionBlocker(None)]


def needs_input(name: str) -> ExecutionBlocker:
    """For an output that depends on an optional input: what is wired to it is skipped, and ComfyUI says why."""
    return ExecutionBlocker(f"This DisCo output needs its node's {name} input, which is not wired.")


def single(name: str, values: Sequence[T]) -> T:
    """A setting that holds for the whole group."""
    if len(set(values)) != 1:
        raise DiscoError(f"{name} takes one value for all pictures, and got {len(set(values))}.")
    return values[0]


def broadcast(name: str, values: Sequence[T], batch_sizes: Sequence[int]) -> list[T]:
    """One value per image, from an input that has one for all images, one per batch, or one per image."""
    pictures = sum(batch_sizes)
    if len(values) == pictures:
        return list(values)
    if len(values) == len(batch_sizes):
        return [value for value, size in zip(values, batch_sizes, strict=True) for _ in range(size)]
    if len(values) == 1:
        return list(values) * pictures
    raise DiscoError(f"{name} has {len(values)} values for {pictures} pictures. Give one, or one for each.")


def per_picture(name: str, values: Sequence[T], batches: Sequence[FaceBatch]) -> list[T]:
    return broadcast(name, values, [len(batch.faces) for batch in batches])


def verdicts_of(
    batches: Sequence[FaceBatch], people: Sequence[int], prompts: Sequence[str], lookalike: float = 0
) -> list[Verdict]:
    asked = map(headcount, per_picture("people", people, batches), per_picture("prompt", prompts, batches))
    return [judge(faces, number, lookalike) for faces, number in zip(pictures_of(batches), asked, strict=True)]


def people_asked(verdicts: Sequence[Verdict]) -> list[int]:
    """For a node whose figures depend on the head count."""
    if not all(verdict.asked for verdict in verdicts):
        raise DiscoError(f"This node needs a head count, so people cannot be {ANY_NUMBER}.")
    return [verdict.asked.people for verdict in verdicts if verdict.asked]


def headcount(people: int, prompt: str) -> HeadCount | None:
    if people:
        return None if people == ANY_NUMBER else HeadCount(people, "the people input")
    if not prompt.strip():
        raise DiscoError(f'{_REMEDY} Or give a prompt that says it, like "Four friends".')
    return read_head_count(prompt, _REMEDY)


def quality_scores(scores: list[float], pictures: int) -> list[float]:
    # Never broadcast like a setting: one score for several images means that only the first was scored.
    if len(scores) != pictures or not all(map(math.isfinite, scores)):
        raise DiscoError(f"quality needs one finite score for each of the {pictures} pictures, and got {scores}.")
    return scores


def face_model_input() -> io.Input:
    return FACE_MODEL.Input(
        "face_model",
        optional=True,
        tooltip="Unwired, it is the non-commercial pack buffalo_l. The DisCo Face Model Loader offers others.",
    )


def min_face_size_input(advanced: bool = False) -> io.Input:
    return io.Int.Input(
        "min_face_size",
        default=0,
        min=0,
        max=4096,
        advanced=advanced,
        tooltip="Faces narrower than this many pixels are background. 0 tells passers-by by their size and blur.",
    )


def faces_input() -> io.Input:
    return FACES.Input("faces", tooltip="From Detect Faces. A batch, or a list of batches, is scored as one group.")


def headcount_inputs(may_skip: bool = True) -> list[io.Input]:
    return [
        io.Int.Input(
            "people",
            default=0,
            min=ANY_NUMBER if may_skip else 0,
            max=1000,
            tooltip="How many people you asked for. 0 reads it from the prompt." + " -1 checks no count." * may_skip,
        ),
        io.String.Input(
            "prompt", default="", tooltip='Read only while people is 0. It must state one number, like "Four friends".'
        ),
    ]


def aggregation_input() -> io.Input:
    return io.Combo.Input(
        "aggregation",
        options=list(get_args(Aggregation)),
        advanced=True,
        tooltip="Which of a picture's face pairs sets its score. max, the closest pair, is the paper's choice.",
    )


def lookalike_input(advanced: bool = False) -> io.Input:
    return threshold_input(
        "lookalike_threshold",
        "Two faces this similar or more are look-alikes. 0 takes the face pack's own: 0.34, or 0.45 for opencv.",
        advanced,
    )


def threshold_input(name: str, tooltip: str, advanced: bool = False) -> io.Input:
    """Its default of 0 leaves the choice to the face pack, since each embedder has a scale of its own."""
    return io.Float.Input(name, default=0.0, min=0.0, max=1.0, step=0.01, advanced=advanced, tooltip=tooltip)


def if_none_pass_input(optional: bool = False) -> io.Input:
    return io.Combo.Input(
        "if_none_pass",
        options=["keep the best", "block"],
        optional=optional,
        tooltip="Give the best picture with passed false, or skip the nodes that follow image and latent.",
    )


def report_output() -> io.Output:
    return io.String.Output("report", tooltip="The result in words. Wire it to Preview as Text.")


def each(kind: Any, name: str, tooltip: str) -> io.Output:
    """An output that is a Comfy list, with one value per image in input order."""
    return kind.Output(name, is_output_list=True, tooltip=f"Per picture: {tooltip}")
