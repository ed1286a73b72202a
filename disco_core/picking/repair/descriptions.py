"""What to ask for when one face of a group is redrawn: the user's prompt, reworded for one person.

Nothing tells which face is which of the prompt's people. So what it says of all of them is kept, and what it says of
only some is left out, for the model to take from the crop.
"""

import random
import re
from collections.abc import Iterator
from itertools import cycle, groupby

from ...headcount.phrases import Phrase, phrases_in
from ...headcount.suspects import is_someone
from ...headcount.words import (
    BOUNDARIES,
    DEFINITES,
    GROUPS,
    HUMAN,
    KINDS,
    MARKS,
    NUMBERS,
    is_adjective,
    singular,
    words_of,
)

Clause = list[str]

# Shapes only, so that none states a gender, an age or an ethnicity. One that the prompt speaks of is not varied.
FEATURES = {
    "face": ("a round face", "a long face", "a square face", "a heart-shaped face", "an angular face"),
    "nose": ("a long nose", "a short nose", "an upturned nose", "a slightly crooked nose", "a straight nose"),
    "eyes": ("wide-set eyes", "close-set eyes", "downturned eyes", "large eyes"),
    "(eye)?brow": ("thick eyebrows", "thin eyebrows", "arched eyebrows", "low straight eyebrows"),
    "chin|jaw(line)?": ("a pointed chin", "a cleft chin", "a receding chin", "a broad chin"),
}

_SINGLES_OUT = {*NUMBERS, "another", "other", "others", "some", "half", "rest", "left", "right", "middle", "he", "she"}
_PLURAL_WORDS = {*NUMBERS, *GROUPS, "all", "both", "each", "every", "they", "them", "are", "many", "several"}
_STYLE = re.compile(
    r"\b(photo\w*|paint\w*|illustrat\w*|draw\w*|sketch\w*|render\w*|anime|manga|cartoon|comic|watercolou?r|cinematic|"
    r"film|style|art|realistic|light\w*|monochrome|3d|\d+mm)\b"
)
_OF_A_GROUP = re.compile(
    r"\b(together|side[ -]by[ -]side|in a (row|line|circle)|(\w+ (to|at|with) )?(each other|one another)|multiple|"
    r"(with )?(different|distinct|unique|identical|similar|diverse) faces|diverse|identical|of them|"
    r"of (different|various|mixed|all) \w+( and \w+)?|"
    r"full[ -](body|length)( shot)?|wide[ -](angle|shot))\b"
)
# Phrases that splitting into words would spoil: an age's number would be taken for a head count.
_WHOLE = re.compile(
    r"\b((?:\w+-|\d+ to )?\w+[ -](?:years?|yrs?|months?)[ -]old|\d+ ?y/?o|black and white|"
    r"aged? (?:[a-z]+ )?\d+(?:(?: to | or | and )\d+)?)(s?)\b"
)
_TAG = re.compile(r"\b(\d)\+?(girl|boy)s?\b")
_GLUE = "ǀ"  # a letter that no prompt has, to hold such a phrase together


def varied_descriptions(prompt: str, seed: int, is_whole: bool = False) -> Iterator[str]:
    """Without end. Any four in a row differ in every feature. For the whole image, the prompt stays as it is."""
    person, *rest = one_person(prompt)
    person, rest = (prompt.strip() or "people", []) if is_whole else (f"close-up of {person}", rest)
    stated, rng = " ".join([person, *rest]), random.Random(seed)
    free = [shapes for part, shapes in FEATURES.items() if not re.search(rf"\b({part})s?\b", stated)]
    cycles = [cycle(rng.sample(shapes, len(shapes))) for shapes in free]
    while True:
        yield ", ".join([person, *map(next, cycles), *rest])


def one_person(prompt: str) -> list[str]:
    """Clauses that hold for any one of the prompt's people. The first names that person."""
    words = words_of(_prepared(prompt))
    phrases = phrases_in(words)
    found = [phrase for phrase in phrases if phrase.is_person and not phrase.is_negated]
    mentions = [mention for mention in found if not _only_gathers(mention, words)]
    if not mentions or _names_unknown_people(phrases, found):
        clauses = _of_mixed(words, [])
    elif all(_refers_back(later, mentions[0], words) for later in mentions[1:]):
        clauses = _of_one_kind(words, mentions[0])
    else:
        clauses = _of_mixed(words, mentions)
    person, *rest = map(_worded, clauses)
    return [f"one {person}", *dict.fromkeys(filter(None, rest))]


def _of_one_kind(words: list[str], people: Phrase) -> list[Clause]:
    end = next(at for at in range(people.end, len(words)) if words[at] in MARKS or words[at] in _SINGLES_OUT)
    *earlier, lead = _clauses([*words[: people.start], "of"])  # "a photo of", but also "a large group of"
    later = filter(_holds_for_all, _clauses(words[end:]))
    return [_person([people]) + words[people.end : end], *earlier, *filter(_is_style, [lead]), *later]


def _of_mixed(words: list[str], mentions: list[Phrase]) -> list[Clause]:
    lead = _clauses(words[: mentions[0].start]) if mentions else []
    return [_person(mentions), *filter(_is_style, lead + _clauses(words))]


def _prepared(prompt: str) -> str:
    text = re.sub(r"(?<=\d)[-–](?=\d)", " to ", prompt.lower())
    text = _WHOLE.sub(lambda phrase: re.sub("[ /-]", _GLUE, phrase[1]) + " people" * len(phrase[2]), text)
    return _OF_A_GROUP.sub("", _TAG.sub(lambda tag: f"{tag[1]} {tag[2]}{'s' * (tag[1] != '1')}", text))


def _only_gathers(mention: Phrase, words: list[str]) -> bool:
    """As "a group" does in "a group of women" and "a group photo of women"."""
    return mention.noun in GROUPS and "of" in words[mention.end : mention.end + 2]


def _names_unknown_people(phrases: list[Phrase], mentions: list[Phrase]) -> bool:
    """As in "a boy and five Koreans": a noun that the lexicon lacks, beside people who are then not all of them."""
    others = (phrase for phrase in phrases if not phrase.is_person and not phrase.is_thing)
    return any((phrase.number and not phrase.is_reference) or is_someone(phrase, mentions) for phrase in others)


def _refers_back(later: Phrase, first: Phrase, words: list[str]) -> bool:
    """As in "Five old women. The women smile" and "three friends, all men"."""
    if later.determiner in ("all", "both"):
        return True
    is_same = later.noun in {first.noun, *KINDS.umbrella} and set(_adjectives(later)) <= set(_adjectives(first))
    return is_same and words[later.start - 1] in MARKS and later.determiner in DEFINITES | {""}


def _adjectives(mention: Phrase) -> list[str]:
    return [word for word in mention.content[:-1] if word not in _PLURAL_WORDS]


def _person(mentions: list[Phrase]) -> Clause:
    """The words that all these phrases share."""
    if not mentions:
        return ["person"]
    shared = [word for word in _adjectives(mentions[0]) if all(word in _adjectives(other) for other in mentions)]
    nouns = {mention.noun for mention in mentions}
    return [*shared, mentions[0].noun if len(nouns) == 1 and not nouns & GROUPS else "person"]


def _clauses(words: list[str]) -> list[Clause]:
    return [list(clause) for is_mark, clause in groupby(words, MARKS.__contains__) if not is_mark]


def _holds_for_all(clause: Clause) -> bool:
    names_one = any(word in HUMAN and not is_adjective(word) for word in clause) and not {
        "all",
        "both",
        "each",
        "every",
    } & set(clause)
    return not names_one and not _SINGLES_OUT & set(clause)


def _is_style(clause: Clause) -> bool:
    about_people = any(singular(word) in HUMAN - GROUPS or word in _SINGLES_OUT for word in clause)
    return not about_people and bool(_STYLE.search(" ".join(clause)))


def _worded(clause: Clause) -> str:
    """A clause as text, in the singular, without the loose ends that rewording leaves."""
    words = [singular(word) if singular(word) in HUMAN else word for word in clause]
    words = [word for word in words if word not in _PLURAL_WORDS | {"measured", "numbered"}]
    while words and words[-1] in BOUNDARIES:
        words.pop()
    return " ".join(words).replace(_GLUE, " ")
