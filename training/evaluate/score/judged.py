"""Metrics that ask the judge: whether people do what the prompt says, and how they are built."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from statistics import fmean
from typing import Any

from PIL import Image
from torch import Tensor

from disco_core.bodies import BODY, region_crops
from disco_core.images import as_pil
from training.judge import Judge, read_choice

from ..testbench import points
from .entries import Entry
from .measure import CachedMetric, Judged, Measurement

ONE_DIGIT = "Look at the picture, and reply with the digit of your choice alone."
BODY_TYPES = {name: name for name in ("ectomorph", "mesomorph", "endomorph")}
BODY_QUESTION = (
    "Consider the build of the person in the middle of this picture. Is it closest to ectomorph (slim and narrow), "
    "mesomorph (muscular and broad) or endomorph (round and heavy)? Reply with that one word alone."
)


def action_metric(judge: Judge, kind: str, ask_again: bool) -> CachedMetric:
    """From 1 to 10: the mean over an image's questions, for the images of one kind of TestBench prompt."""

    def questions(entry: Entry) -> list[str]:
        return [f"{question}\n{ONE_DIGIT}" for question in entry.questions if entry.tag == kind]

    def ask(picture: Image.Image, known: Measurement) -> list[int | None]:
        return [read_choice(judge([picture], question), points(question)) for question in questions(known.entry)]

    return replace(_metric(judge, ask, _mean, ask_again), question=questions)


def body_type_metric(judge: Judge, faces: CachedMetric, ask_again: bool) -> CachedMetric:
    """The share of an image's pairs of people who have the same body type."""

    def ask(picture: Image.Image, known: Measurement) -> list[str | None]:
        _, bodies = region_crops(picture, known.values["faces"], BODY)
        return [read_choice(judge([body], BODY_QUESTION), BODY_TYPES) for body in bodies if len(bodies) > 1]

    settings = [BODY_QUESTION, BODY, faces.model, faces.runtime]
    return replace(_metric(judge, ask, _share_alike, ask_again), question=lambda entry: settings)


def _metric(
    judge: Judge,
    ask: Callable[[Image.Image, Measurement], list[Any]],
    score: Callable[[list[Any]], float | None],
    ask_again: bool,
) -> CachedMetric:
    def judged(picture: Tensor, known: Measurement) -> Judged:
        answers = ask(as_pil(picture), known)
        readable = [answer for answer in answers if answer is not None]
        return Judged(score(readable), len(answers), len(answers) - len(readable))

    return CachedMetric(
        lambda pictures, known: map(judged, pictures, known),
        {"judge": judge.id},
        judge.runtime,
        load=Judged.load,
        stale=lambda kept: ask_again and kept.unreadable > 0,
    )


def _mean(answers: Sequence[float]) -> float | None:
    return fmean(answers) if answers else None


def _share_alike(types: Sequence[str]) -> float | None:
    return _mean([first == second for first, second in combinations(types, 2)])
