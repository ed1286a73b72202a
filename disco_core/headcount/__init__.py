"""How many people a prompt asks for, read from its English wording.

A wrong count would silently reward the wrong images, so whatever has two readings is refused.
"""

import re
from itertools import pairwise

from ..errors import DiscoError
from .mentions import Mention, mentions_in
from .suspects import suspects_in
from .words import (
    CROWDS,
    DEFINITES,
    DOUBTFUL,
    JOINERS,
    LINKS,
    MARKS,
    MOST_PEOPLE,
    NUMBERS,
    PLAIN,
    THINGS,
    UMBRELLA,
    words_of,
)

__all__ = ["LONGEST_PROMPT", "MOST_PEOPLE", "people_in"]

LONGEST_PROMPT = 10_000

_PLAIN_MARKS = str.maketrans("_\N{NO-BREAK SPACE}’", "  '")
_TAG = re.compile(r"\b(\d\d?)(\+?)(girl|boy|other)s?\b")  # "2girls, 1boy", as anime models are prompted
_CHOICE = re.compile(r"\{[^{}|]*\|[^{}]*\}|\[[^][|:]*[|:][^][]*\]")  # {this|that}, [this|that], [this:that:0.5]


def people_in(prompt: str) -> int:
    """The number of people that the prompt asks for. Raises DiscoError, saying why, unless that is plain."""
    if len(prompt) > LONGEST_PROMPT:
        raise _unclear(f"it is longer than {LONGEST_PROMPT:,} characters")
    text = prompt.lower().translate(_PLAIN_MARKS)
    words = words_of(_TAG.sub(",", text))
    mentions = mentions_in(words)
    if tags := set(_TAG.findall(text)):
        total = _tagged_total(tags, mentions)
    elif mentions:
        total = _worded_total(words, mentions)
        if suspect := next(suspects_in(prompt, words, mentions), None):
            raise _unclear(f'"{suspect}" may name more people')
    else:
        raise _unclear('it has no phrase such as "three people"')
    for choice in _CHOICE.findall(text):
        if _TAG.search(choice) or any(word in NUMBERS for word in words_of(choice)) or mentions_in(words_of(choice)):
            raise _unclear(f"the choice {choice} has not been made yet")
    if not 1 <= total <= MOST_PEOPLE:
        raise _unclear(f"{total} is not from 1 to {MOST_PEOPLE}")
    return total


def _unclear(reason: str) -> DiscoError:
    return DiscoError(f"Cannot tell how many people the prompt asks for: {reason}. Give the number yourself.")


def _tagged_total(tags: set[tuple[str, str, str]], mentions: list[Mention]) -> int:
    """Count tags list everyone, so a bare noun beside them, such as "sisters", only describes."""
    tagged = {noun for *_, noun in tags}
    if any(or_more for _, or_more, _ in tags) or len(tagged) < len(tags):
        raise _unclear("its count tags give no single number")
    total = sum(int(number) for number, *_ in tags)
    for mention in mentions:
        restates = mention.count == total and mention.noun in UMBRELLA and len(mentions) == 1
        describes = not mention.determiner and (mention.noun in tagged or mention.noun not in PLAIN | CROWDS)
        if not (restates or describes):
            raise _unclear(f'"{mention.text}" may or may not be included in its count tags')
    return total


def _worded_total(words: list[str], mentions: list[Mention]) -> int:
    first, *later = mentions
    later = [mention for mention in later if not _adds_nobody(words, first, mention)]
    for mention in (first, *later):
        if mention.count is None:
            raise _unclear(f'"{mention.text}" is not an exact number')
    if not later or _breaks_down(words, first, later):
        return _sum([first])
    if "each" in words[first.end : later[-1].end + 2]:  # "each with a child", "with a child on each side"
        raise _unclear(f'"each" may multiply "{later[-1].text}"')
    for previous, mention in pairwise([first, *later]):
        if not (_adds_people(words, previous, mention) or _continues_list(words, previous, mention, [first, *later])):
            raise _unclear(f'"{mention.text}" may or may not be included in "{first.text}"')
    return _sum([first, *later])


def _sum(mentions: list[Mention]) -> int:
    return sum(mention.count or 0 for mention in mentions)


def _adds_people(words: list[str], previous: Mention, mention: Mention) -> bool:
    """As in "mother and daughter" and "a man in a hat talking to two women"."""
    link = words[mention.start - 1]
    if link == "and" and previous.end == mention.start - 1:
        return True
    may_be_members = previous.noun in CROWDS  # "a family of four with two children"
    return link in JOINERS | LINKS and mention.determiner not in DEFINITES | {""} and not may_be_members


def _continues_list(words: list[str], previous: Mention, mention: Mention, everyone: list[Mention]) -> bool:
    """As in "two girls, one boy" and "a man, a woman and a child", but not "two women, a pilot and a nurse"."""
    if words[previous.end : mention.start] not in ([","], [",", "and"]):
        return False
    first, *later = everyone
    if {previous.noun, mention.noun} in ({"man", "woman"}, {"boy", "girl"}) and mention.determiner in NUMBERS:
        return first.noun not in UMBRELLA
    may_be_the_whole = first.noun in UMBRELLA or first.count == _sum(later)
    return words[later[-1].start - 1] == "and" and not may_be_the_whole


def _adds_nobody(words: list[str], first: Mention, mention: Mention) -> bool:
    """As in "the men are smiling" after "three men", "art by famous painter" and the tag "fashion model"."""
    link = words[mention.start - 1]
    same_people = mention.noun == first.noun or (first.noun in UMBRELLA and mention.noun in PLAIN | {"group"})
    refers_back = same_people and mention.determiner in DEFINITES and link not in JOINERS | LINKS
    is_credit = link == "by" and words[mention.start - 2] in THINGS
    is_style = link == "," and words[mention.end - 1] in DOUBTFUL and words[mention.end] in MARKS
    return refers_back or (not mention.determiner and (is_credit or is_style))


def _breaks_down(words: list[str], whole: Mention, parts: list[Mention]) -> bool:
    """As in "three people, two men and a woman" and "five people, one person is White, one person is Black"."""
    is_aside = parts[0].start == whole.end or words[parts[0].start - 1] in MARKS | {"including"}
    if whole.noun not in UMBRELLA or not is_aside:
        return False
    counted = _sum(parts)
    if all(
        part.determiner in {*NUMBERS, "another"} and part.noun in PLAIN and words[part.end] in ("is", "are")
        for part in parts
    ):
        return counted <= (whole.count or 0)
    return counted == whole.count and all(part.noun in PLAIN | {"adult", "child", "male", "female"} for part in parts)
