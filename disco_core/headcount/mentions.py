"""The phrases of a prompt that name people."""

import re
from dataclasses import dataclass

from .words import (
    ARTICLES,
    BIRTHS,
    BOUNDARIES,
    CROWDS,
    DETERMINERS,
    DOUBTFUL,
    HEDGES,
    HUMAN,
    NEGATIONS,
    NUMBERS,
    PLAIN,
    SETS,
    THINGS,
    singular,
)

_ENDS_LIKE_PLURAL = re.compile(r"(?<!sport)(?<!^art)(?<![siu'])s$")


@dataclass(frozen=True)
class Mention:
    """A noun phrase, words[start:end], that names people."""

    start: int
    end: int
    text: str
    noun: str  # in the singular
    determiner: str  # "" when the noun is bare
    count: int | None  # None when it has no exact number


def mentions_in(words: list[str]) -> list[Mention]:
    return [mention for index in range(len(words)) if (mention := _mention_at(words, index))]


def _mention_at(words: list[str], index: int) -> Mention | None:
    """The phrase whose head is words[index], if that names people who are in the image."""
    noun = singular(words[index].removesuffix("'s"))
    if noun not in HUMAN:
        return None
    start, end = index, index + 1
    while words[start - 1] not in BOUNDARIES and not _ENDS_LIKE_PLURAL.search(words[start - 1]):
        start -= 1
    determiner = words[start - 1] if words[start - 1] in DETERMINERS else ""
    start -= bool(determiner)
    if words[start - 1] in NEGATIONS or _describes_next_word(determiner, words[index], words[end]):
        return None
    count = _agreed_count(determiner, noun, words[index], words[end])
    if determiner in NUMBERS and words[start - 1] in ARTICLES | {"the"}:  # "their two children"
        determiner, start = words[start - 1], start - 1
    if noun in CROWDS or noun in SETS:
        if words[end] == "of" and words[end + 1] in NUMBERS and _stands_alone(words, end + 1):
            count, end = NUMBERS[words[end + 1]] if count == 1 else None, end + 2  # "a family of four"
        elif words[end] == "of" and count == 1 and (noun in SETS or words[end + 1] in NUMBERS):
            return None  # "a group of five friends" and "a trio of dancers" are counted at their last word
        else:
            count = count * SETS[noun] if count and noun in SETS else None
    elif not determiner and words[start - 1] == "of" and words[start - 2] in SETS.keys() - {"couple"}:
        count, start = SETS[words[start - 2]], start - 2 - (words[start - 3] in DETERMINERS)
    count = None if _is_hedged(words, start, end) else count
    return Mention(start, end, " ".join(words[start:end]), noun, determiner, count)


def _describes_next_word(determiner: str, word: str, following: str) -> bool:
    """As in "children's book", "two women doctors", "a woman doctor" and "a cowboy hat"."""
    noun = singular(following)
    if word.endswith("'s"):
        return word.removesuffix("'s") not in PLAIN
    if word != singular(word):
        return noun in HUMAN and noun != following
    is_verb = noun.endswith("ing") or (determiner != "" and noun != following)  # "an artist painting", "a chef smiles"
    return noun in HUMAN or (word not in PLAIN and noun in THINGS and not is_verb)


def _agreed_count(determiner: str, noun: str, written: str, following: str) -> int | None:
    """The number that a determiner and its noun agree on. "A two man tent" and "a pirate ship" have none."""
    number = NUMBERS.get(determiner)
    if noun in BIRTHS:
        return BIRTHS[noun] if number in (None, BIRTHS[noun]) else None
    if written.endswith("'s"):
        return None  # the owner of "a woman's hair" may or may not be in the image
    if written != noun:
        return number if number != 1 else None
    is_head = noun in PLAIN or following in BOUNDARIES or following.endswith(("ing", "ed", "ly", "s"))
    return 1 if number in (None, 1) and is_head and noun not in DOUBTFUL else None


def _stands_alone(words: list[str], number: int) -> bool:
    """Whether no noun follows the number: "of four eating", but not "of four smiling women"."""
    end = number + 1
    while words[end] not in BOUNDARIES:
        end += 1
    rest = words[number + 1 : end]
    return not rest or (rest[0].endswith(("ing", "ed")) and not any(singular(word) in HUMAN for word in rest))


def _is_hedged(words: list[str], start: int, end: int) -> bool:
    """As in "about five men", "two or three men", "up to five men", "five men or more" and "two rows of five men"."""
    earlier, before = words[start - 2 : start]
    return (
        before in NUMBERS
        or "or" in (before, words[end])
        or (words[start] in NUMBERS and (before in HEDGES or (earlier, before) == ("up", "to")))
        or (before in ("of", "to") and earlier in NUMBERS)
        or (before == "of" and bool(_ENDS_LIKE_PLURAL.search(earlier)))
    )
