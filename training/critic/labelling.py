"""Merge the judge's answers with people's decisions: one score and one critique for each image and aspect.

labels.js has the same rules, since the page shows an edit's effect at once and has no server to ask, while the command
must merge sheets and several people's files without a browser. A test holds the two to the same results.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from disco_core.aspects import Aspect
from training.common.labels import Label, Source

from .answers import Answers
from .candidates import Group, Pair
from .decisions import DROP, Decision, Kind, Subject, latest, subject_of

PARTS: tuple[Kind, ...] = ("critique", "score")


class Candidate(NamedTuple):
    """An image, as it is judged on one aspect."""

    group: Group
    aspect: Aspect
    place: int

    @property
    def key(self) -> str:
        return self.group.keys[self.place]

    def subject(self, kind: Kind) -> Subject:
        return subject_of(kind, self.aspect, [self.key])


class Given(NamedTuple):
    """A score or a critique, and who gave it."""

    value: Any = None
    author: str | None = None


class Choice(NamedTuple):
    preferred: int | None  # None gives no label
    source: Source
    author: str


class Labelling:
    def __init__(
        self, groups: Sequence[Group], answers: Answers, sheet: Sequence[Decision], saved: Sequence[Decision]
    ) -> None:
        self.groups, self.answers, self.sheet = groups, answers, sheet
        self.pairs = [pair for group in groups for pair in group.pairs()]
        by_file = {  # an image may be in several groups
            (aspect, file): Candidate(group, aspect, place)
            for group in groups
            for aspect in group.aspects
            for place, file in enumerate(group.files)
        }
        self.candidates = list(by_file.values())
        self.decisions = latest([*reversed(sheet), *saved])  # of the sheet's rows, the first counts
        self.set_aside = {(each.aspect, each.key) for pair in self.pairs for each in self._contradicted_by_choice(pair)}

    def labels(self) -> dict[Pair, Label]:
        choices = {pair: self._choice(pair) for pair in self.pairs}
        return {
            pair: self._label(pair, choice.preferred, choice)
            for pair, choice in choices.items()
            if choice.preferred is not None
        }

    def given(self, kind: Kind, candidate: Candidate) -> Given:
        """A person's, or else the judge's unless it is set aside. What they only confirm stays the judge's work."""
        judged, own = self._judged(kind, candidate), self._decided(candidate.subject(kind))
        if own:
            value = own.value.strip() if isinstance(own.value, str) else own.value
            return Given(value, self.answers.judge if value == judged else own.author) if value else Given()
        if judged is None or (candidate.aspect, candidate.key) in self.set_aside:
            return Given()
        return Given(judged, self.answers.judge)

    def unused_cells(self) -> dict[Subject, list[Any]]:
        """The sheet's values that another row, or the page, overrules."""
        unused: dict[Subject, list[Any]] = defaultdict(list)
        for each in self.sheet:
            if each.value not in (self.decisions[each.subject].value, *unused.get(each.subject, ())):
                unused[each.subject].append(each.value)
        return dict(unused)

    def overruled(self) -> int:
        """Count the judge's choices that give no label because of a person's score."""
        chosen = (self._choice(pair) for pair in self.pairs if self.answers.verdict(pair).preferred is not None)
        return sum(each.preferred is None and each.source == "model" for each in chosen)

    def lapsed(self) -> int:
        """Count the decisions that are about none of these images or pairs."""
        subjects = {each.subject(kind) for each in self.candidates for kind in PARTS} | set(map(_subject, self.pairs))
        return len(self.decisions.keys() - subjects)

    def _choice(self, pair: Pair) -> Choice:
        """A person's choice counts first, then their scores of both images, and then the judge's choice."""
        judge, sides = self.answers.judge, _sides(pair)
        if len(set(pair.keys)) == 1:
            return Choice(None, "model", judge)
        if chosen := self._decided(_subject(pair)):
            return Choice(None if chosen.value == DROP else pair.keys.index(chosen.value), "person", chosen.author)
        own = [scored for side in sides if (scored := self._decided(side.subject("score")))]
        first, second = map(self._score, sides)
        higher = None if None in (first, second) or first == second else int(second > first)
        if len(own) == len(sides) and higher is not None:
            return Choice(higher, "person", " and ".join(dict.fromkeys(each.author for each in own)))
        preferred = self.answers.verdict(pair).preferred
        return Choice(None if own and higher not in (None, preferred) else preferred, "model", judge)

    def _contradicted_by_choice(self, pair: Pair) -> list[Candidate]:
        """The images whose judge's score lies on the wrong side of the other's, given a person's choice.

        The judge's critique explains that score, so the two are set aside together.
        """
        chosen = self._decided(_subject(pair))
        if not chosen or chosen.value == DROP:
            return []
        winner, loser = sorted(_sides(pair), key=lambda side: side.key != chosen.value)
        orders = {
            winner: (self._judged("score", winner), self._score(loser)),
            loser: (self._score(winner), self._judged("score", loser)),
        }
        return [side for side, (high, low) in orders.items() if None not in (high, low) and high < low]

    def _label(self, pair: Pair, preferred: int, choice: Choice) -> Label:
        group = pair.group
        critiques, scores = ([self.given(kind, side) for side in _sides(pair)] for kind in PARTS)
        others = defaultdict(list)
        for name, parts in {"critiques": critiques, "scores": scores}.items():
            for author in dict.fromkeys(part.author for part in parts if part.author not in (None, choice.author)):
                others[author].append(name)
        credits = [f"with {' and '.join(names)} by {author}" for author, names in others.items()]
        return Label(
            aspect=pair.aspect,
            prompt=group.prompt.prompt,
            people=group.prompt.people,
            references=group.references,
            pictures=(group.pictures[pair.first], group.pictures[pair.second]),
            critiques=(critiques[0].value, critiques[1].value),
            scores=(scores[0].value, scores[1].value),
            preferred=preferred,
            source=choice.source,
            labeller=", ".join([choice.author, *credits]),
        )

    def _decided(self, subject: Subject) -> Decision | None:
        decision = self.decisions.get(subject)
        return decision if decision and decision.value is not None else None

    def _judged(self, kind: Kind, candidate: Candidate) -> Any:
        review = self.answers.review(*candidate)
        return review and getattr(review, kind)

    def _score(self, candidate: Candidate) -> Any:
        """The score before any is set aside."""
        own = self._decided(candidate.subject("score"))
        return own.value if own else self._judged("score", candidate)


def _sides(pair: Pair) -> list[Candidate]:
    return [Candidate(pair.group, pair.aspect, place) for place in (pair.first, pair.second)]


def _subject(pair: Pair) -> Subject:
    return subject_of("better", pair.aspect, pair.keys)
