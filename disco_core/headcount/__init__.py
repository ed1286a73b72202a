"""How many people a prompt asks for, read from its English wording.

A wrong count would silently reward the wrong images. So the reader answers only when it has explained every number,
tag and person in the text, and refuses otherwise.
"""

import re
from typing import NamedTuple

from ..errors import DiscoError
from .party import count_party
from .phrases import Phrase, Unclear, phrases_in
from .words import GENERAL, KINDS, MOST_PEOPLE, is_adjective, singular, words_of

__all__ = ["LONGEST_PROMPT", "MOST_PEOPLE", "HeadCount", "people_in", "read_head_count"]

LONGEST_PROMPT = 10_000

_TAG = re.compile(r"(\d\d?)(\+?)(girl|boy|other|(?:wo)?m[ae]n|(?:fe)?male|guy)s?")  # as anime models are prompted
_CHOICE = re.compile(r"\{[^{}|]*\|[^{}]*\}|\[[^][|:]*[|:][^][]*\]|__[\w/*-]+__")  # {a|b}, [a|b], [a:b:0.5], __file__
_UNCOUNTED = re.compile(
    r"(?<!-)\b(?:solo focus|multiple views|(?:character|reference) sheet|clones?|mirrors"
    r"|(?:crowded|packed)(?! (?:with|in|into|around|together|onto)\b))\b"
)
_OTHER_SCRIPT = re.compile(r"[^\W\d_a-zA-Z\u00aa-\u024f]+")


class HeadCount(NamedTuple):
    people: int
    source: str  # where the number comes from, to follow "from"


def people_in(prompt: str) -> int:
    """Return the number of people that the prompt asks for. Raises DiscoError, saying why, unless that is plain."""
    return read_head_count(prompt).people


def read_head_count(prompt: str, remedy: str = "Give the number as `people`.") -> HeadCount:
    """Do as `people_in`, and also return the words that gave the number. A refusal ends with `remedy`."""
    try:
        total, sources = _read(prompt)
        if not 1 <= total <= MOST_PEOPLE:
            raise Unclear(f"{total} is not from 1 to {MOST_PEOPLE}")
    except Unclear as reason:
        raise DiscoError(f"Cannot tell how many people the prompt asks for: {reason}. {remedy}") from None
    return HeadCount(total, " and ".join(f"'{source}'" for source in sources))


def _read(prompt: str) -> tuple[int, list[str]]:
    if len(prompt) > LONGEST_PROMPT:
        raise Unclear(f"it is longer than {LONGEST_PROMPT:,} characters")
    for choice in _CHOICE.findall(prompt.lower()):
        if not all(is_adjective(word) or singular(word) in KINDS.things for word in re.findall(r"[^\W\d]+", choice)):
            raise Unclear(f"the choice {choice} has not been made yet")
    words = words_of(prompt)
    text = " ".join(words).lower()
    if foreign := _OTHER_SCRIPT.findall(text) + [word for word in text.split() if word in KINDS.foreign]:
        raise Unclear(f'"{foreign[0]:.20}" is not English')
    if vague := _UNCOUNTED.search(text):
        raise Unclear(f'"{vague[0]}" suggests more faces than it counts')
    tags = [tag for at, word in enumerate(words) if (tag := _TAG.fullmatch(word.lower())) and words[at - 1] != "no"]
    phrases = phrases_in(["," if _TAG.fullmatch(word.lower()) else word for word in words])
    if tags:
        return _tagged_total(tags, phrases), [tag[0] for tag in tags]
    counted = count_party(phrases)
    return sum(phrase.count or 0 for phrase in counted), [phrase.text for phrase in counted]


def _tagged_total(tags: list[re.Match[str]], phrases: list[Phrase]) -> int:
    """Count tags list everyone, so a bare noun beside them, such as "sisters", may only describe."""
    counts = {singular(tag[3]): int(tag[1]) for tag in tags}
    total = sum(counts.values())
    if any(tag[2] for tag in tags) or len(counts) < len(tags):
        raise Unclear("its count tags give no single number")
    for phrase in (each for each in phrases if not each.is_negated):
        if phrase.is_person:
            least = phrase.count or 1 + phrase.is_plural
            is_role = phrase.is_bare and phrase.link in ",." and phrase.after in ",." and len(phrase.content) == 1
            describes = phrase.noun in KINDS.umbrella or phrase.noun not in GENERAL | KINDS.crowds
            is_explained = (
                (phrase.is_bare and counts.get(phrase.noun, 0) >= least)
                or (is_role and describes and least <= total)
                or (phrase.number == total and phrase.noun in KINDS.umbrella)
            )
        else:
            is_counted = (phrase.number or 0) > 1 or re.match(r"\d+\+?[a-z]{3,}", phrase.head)
            is_explained = phrase.is_thing or not (is_counted or (phrase.is_reference and total == 1))
        if not is_explained:
            raise Unclear(f'"{phrase.text}" may or may not be included in its count tags')
    return total
