"""Rating scenes on an aspect, by asking a judge."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from disco_core.aspects import ASPECTS, Aspect, Review, Scene
from disco_core.errors import DiscoError
from disco_core.images import as_pil
from training.common import SHOWN_SIDE

from . import Judge
from .replies import read_preference, read_review
from .rubrics import RUBRICS, preference_question, score_question

if TYPE_CHECKING:
    from torch import Tensor


class Rater(Protocol):
    id: str

    def review(self, aspect: Aspect, scene: Scene, /) -> Review | None:
        """A critique and a score from 1 to 5, or None if the answer cannot be read."""

    def prefer(self, aspect: Aspect, first: Scene, second: Scene, /) -> int | None:
        """0 if the first is better, 1 if the second is, and None for a tie or an answer that cannot be read."""


class JudgeRater:
    """Each call is one question. The id changes with the rubrics' wording, as the answers would."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        wording = [ask(aspect, "", 1) for aspect in ASPECTS for ask in (score_question, preference_question)]
        self.id = f"{judge.id}, rubrics {hashlib.sha256(repr(wording).encode()).hexdigest()[:8]}"

    def review(self, aspect: Aspect, scene: Scene, /) -> Review | None:
        references = _references(aspect, scene)
        question = score_question(aspect, scene.prompt, len(references))
        return read_review(self._ask([scene.picture, *references], question))

    def prefer(self, aspect: Aspect, first: Scene, second: Scene, /) -> int | None:
        references = _references(aspect, first)
        question = preference_question(aspect, first.prompt, len(references))
        return read_preference(self._ask([first.picture, second.picture, *references], question))

    def _ask(self, pictures: Sequence[Tensor], question: str) -> str | None:
        # A reference straight from a camera would be thousands of tokens.
        return self._judge([as_pil(picture, SHOWN_SIDE) for picture in pictures], question)


def _references(aspect: Aspect, scene: Scene) -> Sequence[Tensor]:
    """Only where they are needed: elsewhere they cost tokens, and the judge might count the people in them."""
    if not RUBRICS[aspect].needs_references:
        return ()
    if not scene.references:
        raise DiscoError(f"{aspect} needs reference pictures, and {scene.prompt!r:.80} has none.")
    return scene.references
