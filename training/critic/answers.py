"""Putting questions to the rater, once each, and what its answers make of a pair."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any, Literal, NamedTuple

from torch import Tensor
from tqdm import tqdm

from disco_core.aspects import Aspect, Review, Scene
from disco_core.errors import DiscoError
from disco_core.images import read_picture
from training.common.cache import SAVING_SECONDS, Cache, Key
from training.judge.rater import Rater

from .candidates import Group, Pair, digest_of

PROMPTS_AT_ONCE = 16  # whose images are decoded once and held in memory
JUDGE = Key("", "judge", "")  # who gave the readable answers in a cache

Outcome = Literal["agreed", "disagreed", "undecided", "unreviewed", "identical"]


class Question(NamedTuple):
    group: Group
    aspect: Aspect
    shown: tuple[int, ...]  # one candidate to review, or two to choose between


class Verdict(NamedTuple):
    outcome: Outcome
    preferred: int | None = None


class Answers:
    """What a rater has said, if there is one. A pair is asked about only while it can still become a label."""

    def __init__(self, kept: Cache, rater: Rater | None) -> None:
        self._kept, self._rater, self.judge = kept, rater, rater.id if rater else ""
        self._recalled: dict[Question, Any] = {}

    def review(self, group: Group, aspect: Aspect, candidate: int) -> Review | None:
        answer = self._answer(Question(group, aspect, (candidate,)))
        return answer and Review(*answer)

    def reviews(self, pair: Pair) -> list[Review | None]:
        return [self.review(pair.group, pair.aspect, candidate) for candidate in (pair.first, pair.second)]

    def verdict(self, pair: Pair) -> Verdict:
        if len(set(pair.digests)) == 1:
            return Verdict("identical")
        if not all(self.reviews(pair)):
            return Verdict("unreviewed")
        forward, backward = map(self._answer, _both_orders(pair))
        if forward is None or backward is None:
            return Verdict("undecided")
        return Verdict("disagreed") if forward == backward else Verdict("agreed", forward)

    def complete(self, groups: Sequence[Group], parallel: int, again: bool, quiet: bool = False) -> None:
        with tqdm(desc="Labelling", total=len(groups), unit="prompt", disable=quiet or None) as progress:
            # A small start shows a judge that cannot be read before much is spent on it.
            for some in [groups[:2], *batched(groups[2:], PROMPTS_AT_ONCE)]:
                read = cache(read_picture)
                for questions in self._rounds(some):
                    self._ask(self._open(questions, again), read, parallel)
                if some and self._kept.get(JUDGE) is None:
                    raise DiscoError(
                        f"No critique by {self.judge} could be read. Choose a stronger --judge.model, or raise "
                        "--judge.reply-tokens and add --ask-again. The pictures are kept."
                    )
                progress.update(len(some))

    def _rounds(self, groups: Sequence[Group]) -> Iterator[list[Question]]:
        """Each is drawn up once the one before has been answered."""
        yield [
            Question(group, aspect, (candidate,))
            for group in groups
            for aspect in group.aspects
            for candidate in range(len(group.pictures))
        ]
        pairs = (pair for group in groups for pair in group.pairs())
        orders = [_both_orders(pair) for pair in pairs if self.verdict(pair).outcome == "undecided"]
        yield [forward for forward, _ in orders]
        yield [backward for forward, backward in orders if self._answer(forward) is not None]

    def _open(self, questions: Iterable[Question], again: bool) -> dict[Key, Question]:
        unanswered = (None, b"null") if again else (None,)
        keyed = {self._key(question): question for question in questions}
        return {key: question for key, question in keyed.items() if self._kept.get(key) in unanswered}

    def _ask(self, questions: dict[Key, Question], read: Callable[[Path], Tensor], parallel: int) -> None:
        """After a failure or an interrupt, the answers that are on their way are still kept: they are paid for."""
        pool = ThreadPoolExecutor(parallel)
        waiting = {pool.submit(self._put, question, read): key for key, question in questions.items()}
        try:
            while waiting:
                done, _ = wait(waiting, SAVING_SECONDS, FIRST_EXCEPTION)  # a write can cost more than an answer
                self._keep({future: key for future, key in waiting.items() if future in done})
                for future in done:
                    del waiting[future]
                    future.result()
        finally:
            pool.shutdown(cancel_futures=True)
            self._keep(waiting)

    def _put(self, question: Question, read: Callable[[Path], Tensor]) -> Review | int | None:
        assert self._rater
        group, aspect, shown = question
        references = [read(path) for path in group.references]
        scenes = [Scene(read(group.pictures[candidate]), group.prompt.prompt, references) for candidate in shown]
        return self._rater.review(aspect, *scenes) if len(scenes) == 1 else self._rater.prefer(aspect, *scenes)

    def _keep(self, ended: dict[Future[Review | int | None], Key]) -> None:
        answers = {key: each.result() for each, key in ended.items() if not each.cancelled() and not each.exception()}
        signed = [(JUDGE, self.judge.encode())] * any(answer is not None for answer in answers.values())
        self._kept.put([*((key, json.dumps(answer).encode()) for key, answer in answers.items()), *signed])

    def _answer(self, question: Question) -> Any:
        if self._rater is None:
            return None
        if self._recalled.get(question) is None:  # a readable answer never changes
            self._recalled[question] = json.loads(self._kept.get(self._key(question)) or "null")
        return self._recalled[question]

    def _key(self, question: Question) -> Key:
        group, aspect, shown = question
        asked = [self.judge, group.prompt.prompt, [path.name for path in group.references]]  # named by content
        return Key(" ".join(group.digests[candidate] for candidate in shown), aspect, digest_of(asked))


def _both_orders(pair: Pair) -> tuple[Question, Question]:
    group, aspect, first, second = pair
    return Question(group, aspect, (first, second)), Question(group, aspect, (second, first))
