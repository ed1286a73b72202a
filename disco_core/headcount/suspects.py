"""Phrases that may be people though their noun is unknown. The lexicon lacks many nouns, and all names."""

import re
from collections.abc import Sequence

from .phrases import Phrase
from .words import DEFINITES, KINDS, MARKS, POSSESSIVES, is_adjective, singular, verb_of

_ENDS_LIKE_PERSON = re.compile(r"\w{3}(?:ist|ian|er|or|ess|ant|ee|m[ae]n|girl|boy|person|people|folk|mate|smith)s?$")
_NUMBER_AND_WORD = re.compile(r"\d+x|x\d+|\d+\+?[a-z]{4,}")  # "3x", "2knights"


def is_someone(phrase: Phrase, people: Sequence[Phrase] = ()) -> bool:
    """Whether it is listed with these people, is a name in a person's place, or sounds or acts like a person."""
    precedes = [phrase.words[phrase.end : each.start] for each in people[:1] if each.start >= phrase.end]
    is_name = phrase.is_name and phrase.is_bare
    if ["and"] in precedes and phrase.content and (is_name or not phrase.is_thing):
        return True  # "Rose and a waiter"
    if not _is_unknown(phrase):
        return False
    follows = phrase.link == "and" and any(each.end == phrase.start - 1 for each in people)
    leads = any(MARKS.isdisjoint(between) and _is_action(between) for between in precedes if between)
    leads |= [] in precedes and people[0].text[0].isdigit()  # "World War 2 soldiers"
    is_subject = phrase.link in MARKS | {"while", "as", "and", "them", "her", "him", "stands", "sits"}
    has_company = phrase.link in KINDS.company or verb_of(phrase.link) in KINDS.social_verbs
    is_placed = has_company or phrase.head.endswith("'s") or (is_subject and phrase.after not in MARKS)
    if is_name and is_placed and not any(singular(word) in KINDS.things for word in phrase.content):
        return True
    sounds_human = _ENDS_LIKE_PERSON.search(phrase.head) and (
        not phrase.is_bare or (phrase.head.endswith("s") and not phrase.is_long)
    )
    acts_human = is_subject and (
        not KINDS.human_looks.isdisjoint(phrase.content)
        or verb_of(phrase.after) in KINDS.human_verbs
        or phrase.after == "who"
    )
    is_addressed = verb_of(phrase.link) in KINDS.social_verbs and bool(phrase.determiner)
    is_counted = _NUMBER_AND_WORD.fullmatch(phrase.content[0])
    return bool(
        follows or leads or acts_human or is_addressed or is_counted or (sounds_human and (is_subject or has_company))
    )


def may_be_someone(phrase: Phrase) -> bool:
    """Whether it merely stands where one more person could."""
    is_subject = phrase.link in MARKS | {"while", "as"} and verb_of(phrase.after) is not None and not phrase.is_bare
    is_listed = phrase.link in ("and", "is") and phrase.determiner not in DEFINITES | {""}
    is_owned = phrase.determiner in POSSESSIVES - {"their", "its"} and phrase.link not in ("in", "on")
    has_company = phrase.link in KINDS.company and phrase.determiner not in DEFINITES
    return _is_unknown(phrase) and (is_subject or is_listed or is_owned or has_company)


def _is_unknown(phrase: Phrase) -> bool:
    return bool(phrase.content) and not (phrase.is_thing or phrase.is_reference or is_adjective(phrase.head))


def _is_action(between: list[str]) -> bool:
    """As in "Zorro duelling two men"."""
    verb = verb_of(between[0])
    return verb in KINDS.social_verbs | KINDS.human_verbs or (verb is None and between[0].endswith("ing"))
