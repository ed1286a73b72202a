"""A prompt's noun phrases, each with what stands around it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from .words import (
    BOUNDARIES,
    DEFINITES,
    DETERMINERS,
    GROUPS,
    HUMAN,
    INDEFINITES,
    KINDS,
    MARKS,
    NEGATIONS,
    NOUNS,
    NUMBERS,
    ORDINALS,
    POSSESSIVES,
    SETS,
    is_adjective,
    singular,
    verb_of,
)

_ABSTRACT = re.compile(r"\w{3}([ts]ion|ness|ment|ity|ism|ship|[ae]nce|ure|graphy|scape|light|wear|ware|work|ing)s?$")


class Unclear(Exception):
    """Why a prompt has no one head count."""


@dataclass(eq=False)
class Phrase:
    """words[start:end] of a prompt. It may have no noun, as in "two of them"."""

    words: list[str]  # the whole prompt's, in lower case
    start: int
    end: int
    determiner: str
    number: int | None  # as written
    content: list[str]  # the words after these two
    is_name: bool  # capitalised in the middle of a sentence
    size: int | None = None  # of a group, from the phrase that follows: "a family of four"

    def __post_init__(self) -> None:
        self.text, self.sentence = " ".join(self.words[self.start : self.end]), self.words[: self.start].count(".")
        self.link, self.after = self.words[self.start - 1], self.words[self.end]
        self.head = self.content[-1] if self.content else ""
        self.noun = singular(self.head.removesuffix("'s").removesuffix("'"))
        self.is_bare, self.is_negated = not self.determiner and self.number is None, self.link in NEGATIONS
        self.is_said_of_someone = self.link in ("is", "are") and self.words[self.start - 2] in ("he", "she", "they")
        self.is_long = len(self.words) >= 60  # the prompt is a paragraph
        self.ordinal = next((ORDINALS[word] for word in self.content if word in ORDINALS), 0)

    @cached_property
    def is_person(self) -> bool:
        """Whether it names people. "A pair of boots" and "a row of houses" do not."""
        return self.noun in HUMAN and not (self.noun in GROUPS and self.after == "of" and not self.size)

    @cached_property
    def is_thing(self) -> bool:
        last = singular(self.head.rpartition("-")[2])
        is_known = self.noun in KINDS.things or last in KINDS.things or bool(_ABSTRACT.search(self.head))
        return not self.is_person and (is_known or self.noun in HUMAN)

    @property
    def is_reference(self) -> bool:
        """Whether it stands for some of those already named: "one", "two of them", "a third" or "the taller"."""
        if self.content:
            is_degree = self.head in KINDS.degrees and (not self.is_bare or self.head == "others")
            return is_degree or self.head in ORDINALS
        is_label = singular(self.link) in KINDS.things or self.link in ("at", "barely", "nearly", "than")  # "Gold 200"
        is_label |= self.after in KINDS.hedges or (self.link == "of" and self.sentence > 0 and (self.number or 0) > 9)
        return not is_label and (self.number is not None or self.text in ("another", "the other"))

    @property
    def modifies(self) -> bool:
        """Whether its noun may only describe an unknown one that follows, as in "a dad bod"."""
        ends_it = self.after.endswith(("s", "ing", "ed", "ly")) or verb_of(self.after) or is_adjective(self.after)
        goes_on = not ends_it or singular(self.after) in HUMAN  # "a couple friends"
        return goes_on and not (self.is_plural or self.size or self.after in BOUNDARIES)

    @property
    def sex(self) -> str | None:
        words = {self.noun, *self.content} if self.is_person else set()
        return "male" if words & KINDS.male else "female" if words & KINDS.female else None

    @property
    def is_plural(self) -> bool:
        is_invariant = self.noun in ("samurai", "ninja", "maiko") and (self.number or 0) > 1
        return is_invariant or (self.head != self.noun and not self.head.endswith("'s"))

    @property
    def count(self) -> int | None:
        """The exact number of people that it names. "About five men", "a two man tent" and "a crowd" have none."""
        if self._is_hedged() or self.head.endswith(("'s", "'")):
            return None
        if self.size or self.noun in KINDS.crowds:
            return None if self.is_plural or self.number else self.size
        if self.noun in SETS:
            if self.noun.endswith("s"):  # "twins"
                return SETS[self.noun] if self.number in (None, SETS[self.noun]) else None
            return SETS[self.noun] * (self.number or 0 if self.is_plural else 1) or None
        if self.is_plural:
            is_pair = "twin" in self.content or (self.head == "parents" and self.determiner in ("his", "her"))
            return self.number if self.number != 1 and self.number else 2 if is_pair else None
        return 1 if self.number in (None, 1) and self.noun not in KINDS.doubtful else None

    def clause(self) -> set[str]:
        """Return the words of its clause, and of a short one that leads up to it: "On the left, a man"."""
        marks = [index for index, word in enumerate(self.words) if word in MARKS]
        *_, earlier, start = (index for index in marks if index < self.start)
        end = next(index for index in marks if index >= self.end)
        is_led_up_to = self.words[start] != "." and start - earlier <= 9
        return set(self.words[earlier if is_led_up_to else start : end])

    def _is_hedged(self) -> bool:
        """As in "about five men", "two or three men", "up to five men" and "two rows of five men"."""
        earlier, before = self.words[self.start - 2 : self.start]
        is_counted = self.number is not None and not self.determiner
        is_about = is_counted and (before in KINDS.hedges or (earlier, before) == ("up", "to"))
        is_part = (before in ("of", "to") and earlier in NUMBERS) or (before == "of" and earlier != singular(earlier))
        return before in NUMBERS or "or" in (before, self.after) or is_about or is_part


def phrases_in(written: list[str]) -> list[Phrase]:
    phrases: list[Phrase] = []
    for phrase in _chunks(written):
        group = phrases[-1] if phrases and phrase.link == "of" and phrases[-1].end == phrase.start - 1 else None
        if group and (merged := _of_group(group, phrase)):
            phrases[-1] = merged
        else:
            phrases.append(phrase)
    return phrases


def _of_group(group: Phrase, members: Phrase) -> Phrase | None:
    """Make one phrase of "a family of four", "a group of five friends", "a trio of men" or "two of her friends"."""
    if (group.number or 0) > 1 and not group.content and members.determiner in POSSESSIVES - {"their"}:
        return replace(members, start=group.start, number=group.number) if members.is_person else None
    if group.noun not in GROUPS or group.is_plural or group.number or members.determiner:
        return None
    are_things = members.is_thing and members.is_plural and not verb_of(members.head) and len(members.content) == 1
    is_crew = group.noun in KINDS.crowds and not are_things  # "a crew of six waits", not "of three elephants"
    if members.number and not members.is_person and (is_crew or not members.content):
        return replace(group, end=members.start + 1, size=members.number)
    if not members.is_person:
        return None
    in_set = SETS.get(group.noun) if group.noun != "couple" and members.is_plural else None
    determiner = group.determiner if group.determiner in DEFINITES else ""
    return replace(members, start=group.start, determiner=determiner, number=members.number or in_set)


def _chunks(written: list[str]) -> Iterator[Phrase]:
    words, end = [word.lower() for word in written], 0
    while end < len(words) - 1:
        start = end
        while words[end] in DETERMINERS or (end > start and words[end] in ("other", "remaining", "only")):
            end += 1
        determiner = next((word for word in reversed(words[start:end]) if word in DETERMINERS), "")
        if end > start and is_adjective(words[end]) and words[end + 1] in NUMBERS and words[end + 1] != "one":
            end += 1  # "the same three men"
        number = NUMBERS.get(words[end])
        first = end = end + (number is not None)
        while words[end] not in BOUNDARIES and not _is_verb(words, first, end, determiner, number):
            end += 1
            if words[end - 1].endswith(("'s", "s'")) and _is_owner(words[end - 1], determiner):
                break
        if end == start:
            end += 1
            continue
        is_name = any(written[at][:2].istitle() for at in range(first, end) if words[at - 1] not in (".", ""))
        yield Phrase(words, start, end, determiner, number, words[first:end], is_name)


def _is_owner(word: str, determiner: str) -> bool:
    """As in "a woman's hair" and "her friend's nails", but not "a chef's hat" or "children's book"."""
    owner = singular(word[:-2])
    return word[:-2] in KINDS.plain or owner not in HUMAN or determiner not in INDEFINITES | {""}


def _is_verb(words: list[str], first: int, at: int, determiner: str, number: int | None) -> bool:
    """Whether the phrase whose content starts at `first` ends before this word."""
    before, word, following = words[at - 1 : at + 2]
    is_noun, is_participle, verb = singular(word) in NOUNS, word.endswith(("ing", "ed")), verb_of(word)
    is_adverb = word.endswith("ly") and not is_noun and not is_adjective(word) and not is_adjective(following)
    may_be_verb, is_finite = is_participle or is_adverb or verb is not None, verb is not None and not is_participle
    if at == first:
        stands_alone = may_be_verb and not is_noun and (is_finite or following in BOUNDARIES)
        if determiner == "another" or number == 1 or before == "other":  # "one holds a cup"
            return stands_alone or (is_finite and word.endswith("s"))
        may_lack_noun = determiner in ("", "each", "both", "all") or number is not None
        return may_lack_noun and stands_alone and singular(following) not in HUMAN  # unlike "six rescue workers"
    noun, names_person = singular(before), singular(word) in HUMAN
    agrees = word.endswith("s") and (determiner in INDEFINITES or number == 1 or before in ORDINALS)
    if noun in HUMAN and noun != before:  # a plural describes no other noun, except in "women doctors"
        return not (names_person and singular(word) != word and noun in KINDS.plain)
    if noun in HUMAN:
        agrees |= bool(determiner) and is_finite and word.endswith("s")
        acts = agrees or verb in KINDS.human_verbs or (is_participle and (not is_noun or word == "painting"))
        return acts if is_noun and (names_person or noun not in KINDS.plain) else acts or noun not in KINDS.doubtful
    if (is_adjective(before) and before not in KINDS.things) or singular(following) in HUMAN:
        return word.endswith("s") and not is_noun and verb is not None
    return may_be_verb and not names_person and (not is_noun or agrees or (noun != before and not word.endswith("s")))
