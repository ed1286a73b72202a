"""Adding up the people of a prompt."""

from .members import check_members
from .phrases import Phrase, Unclear
from .suspects import is_someone, may_be_someone
from .words import DEFINITES, GENERAL, KINDS, MARKS, POSSESSIVES, is_adjective, singular, verb_of

_PRONOUNS = {"male": {"he", "him", "his"}, "female": {"she", "her"}}


def count_party(phrases: list[Phrase]) -> list[Phrase]:
    """Return the phrases whose counts add up to all the people. Raises Unclear unless every other one is explained."""
    phrases = [phrase for phrase in phrases if not phrase.is_negated and not _is_figurative(phrase)]
    people = [phrase for phrase in phrases if phrase.is_person]
    if absent := [phrase for phrase in people[1:] if _is_absent(phrase)]:
        phrases, people = ([each for each in some if each not in absent] for some in (phrases, people))
    if not people:
        raise Unclear('it has no phrase such as "three people"')
    total = next((each for each in people if _is_total(each, people[0])), None)
    counted = [total] if total else _added_up(people)
    first, is_group = counted[0], sum(phrase.count or 0 for phrase in counted) > 1
    others = [phrase for phrase in phrases if phrase not in counted]
    is_stated = (first.count or 0) > 1 or len(counted) > 2

    def is_member(phrase: Phrase) -> bool:
        may_be_unknown = phrase.sentence > first.sentence or bool(total)
        if phrase.start < first.start and not total:
            return False
        return phrase.is_person or phrase.is_reference or (may_be_unknown and is_someone(phrase))

    members = list(filter(is_member, others))
    if len(counted) > 1 and (extra := next((each for each in members if _is_extra(each, counted)), None)):
        raise Unclear(f'"{extra.text}" may name more people')
    is_described = check_members(counted, members) if is_group else _check_alone(first, members)
    for phrase in (each for each in others if each not in members):
        is_opening = phrase.sentence <= first.sentence
        is_strict = not is_described and (not is_stated or (is_opening and bool(phrase.determiner)))
        is_counted = (phrase.number or 0) > 1 and not (phrase.is_thing or (is_described and phrase.start > first.start))
        is_title = is_described and phrase.end < first.start and phrase.after != "and"  # "A tender, plain portrait of"
        if is_counted or (is_someone(phrase, counted) and not is_title) or (is_strict and may_be_someone(phrase)):
            raise Unclear(f'"{phrase.text}" may name more people')
    sexes = {phrase.sex for phrase in counted}
    for sex, pronouns in _PRONOUNS.items():
        if not sexes & {None, sex} and (strays := pronouns.intersection(first.words)):
            raise Unclear(f'"{min(strays)}" may be one more person')
    return counted


def _is_extra(phrase: Phrase, counted: list[Phrase]) -> bool:
    """A list of people has no total for someone to be part of, until its sentence ends."""
    is_joined = phrase.determiner not in DEFINITES and (phrase.link in KINDS.company or phrase.link == "and")
    return is_joined and phrase.sentence <= counted[-1].sentence


def _is_total(phrase: Phrase, first: Phrase) -> bool:
    """As in "a total of five", "three figures in all", and "five people" after "a family"."""
    around = " ".join(phrase.words[phrase.start - 2 : phrase.end + 2])
    is_marked = around.startswith("total of") or around.endswith(("in all", "in total")) or phrase.after == "altogether"
    is_exact = (
        first.count is None
        and first.noun in KINDS.umbrella
        and phrase.noun in KINDS.umbrella
        and phrase.link not in KINDS.company
    )
    return (phrase.count or 0) > 1 and (is_marked or (is_exact and phrase.link != "and"))


def _added_up(people: list[Phrase]) -> list[Phrase]:
    first = people[0]
    if first.count is None:
        raise Unclear(f'"{first.text}" is not an exact number')
    if (
        _is_absent(first)
        or first.link in ("for", "about", "from", "than")
        or (first.link == "by" and not first.is_long)
    ):
        raise Unclear(f'"{first.text}" may not be in the image')
    if (first.modifies and first.noun not in KINDS.plain) or first.determiner in POSSESSIVES - {"my", "our", "your"}:
        raise Unclear(f'"{first.text}" may be only a part of a phrase')
    counted = [first]
    for phrase in [] if first.is_said_of_someone else people[1:]:  # "she is a mother, a pilot and a poet"
        if not (phrase.count and _is_added(phrase, counted)):
            break
        counted.append(phrase)
    return counted


def _is_added(phrase: Phrase, counted: list[Phrase]) -> bool:
    """As in "mother and daughter", "two girls, one boy" and "a man in a hat talking to two women"."""
    previous, is_stated, verb = counted[-1], counted[0].count != 1, verb_of(phrase.link)
    between, is_other_sex = phrase.words[previous.end : phrase.start], {phrase.sex, previous.sex} == {"male", "female"}
    is_modified = phrase.noun not in KINDS.plain and not all(
        map(is_adjective, phrase.content[:-1])
    )  # "a record player"
    is_met = len(counted) == 1 and not is_stated and verb in KINDS.social_verbs and phrase.noun != previous.noun
    if (phrase.determiner in DEFINITES and not is_met) or previous.size or phrase.modifies:
        return False
    if "each" in phrase.words[previous.end : phrase.end + 2] and not {".", ":"}.intersection(between):
        raise Unclear(f'"each" may multiply "{phrase.text}"')
    if between == ["and"]:
        is_another = is_other_sex or previous.is_bare or phrase.noun in KINDS.kin  # unlike "a singer and songwriter"
        return not phrase.is_bare or phrase.is_plural or (len(phrase.content) == 1 and is_another)
    if between in ([","], [",", "and"]):  # "a man, a woman and a child", but not "two women, a pilot and a nurse"
        goes_on = "and" in (phrase.link, phrase.after) or phrase.words[phrase.end + 1] in ("and", "a", "an")
        return is_other_sex or (goes_on and (not is_stated or len(counted) > 1))
    if (is_stated and not MARKS.isdisjoint(between)) or (is_modified and not phrase.is_plural) or phrase.is_bare:
        return False
    absence = {"away", "absent", "unseen"} if phrase.link == "while" else KINDS.absence
    if cues := absence.intersection(map(singular, phrase.words[previous.end :])):
        raise Unclear(f'"{min(cues)}" suggests that "{phrase.text}" may not be in the image')
    if phrase.link in MARKS or phrase.link in ("is", "stands", "sits"):
        return is_other_sex or phrase.determiner in POSSESSIVES | {"another"}
    is_held = verb in ("hold", "carry", "push", "lift", "feed") and phrase.noun in KINDS.kin | GENERAL
    is_plain_pair = (
        phrase.noun in KINDS.plain and previous.noun in KINDS.plain and phrase.link not in ("of", "as", "from")
    )
    is_present = phrase.link in KINDS.company | {"and", "while", "to", "at"}
    return is_present or verb in KINDS.social_verbs | KINDS.human_verbs or is_held or is_plain_pair


def _check_alone(person: Phrase, later: list[Phrase]) -> bool:
    """Raise unless each of `later` is that one person again, as "the woman" is."""
    for phrase in later:
        is_same = phrase.noun == person.noun or (phrase.noun in GENERAL and phrase.sex in (None, person.sex))
        if not (
            phrase.determiner in DEFINITES and is_same and not phrase.is_plural and phrase.link not in KINDS.company
        ):
            doubt = "is not an exact number" if phrase.is_person and not phrase.count else "may name more people"
            raise Unclear(f'"{phrase.text}" {doubt}')
    return False


def _is_absent(phrase: Phrase) -> bool:
    """As in "waiting for her husband", "a letter from his son" and "a statue of a man"."""
    earlier = singular(phrase.words[phrase.start - 2])
    is_likeness = (phrase.link == "of" and earlier in KINDS.likenesses) or bool(
        KINDS.likenesses.intersection(phrase.content)
    )
    return is_likeness or f"{earlier}-{phrase.link}" in KINDS.absent_after


def _is_figurative(phrase: Phrase) -> bool:
    """As in "art by famous painter", "like a dancer", "she is a doctor" and the tag "fashion model"."""
    earlier = phrase.words[phrase.start - 2]
    is_credit = phrase.link == "by" and earlier in KINDS.things and phrase.is_bare
    is_credit |= phrase.is_long and phrase.text == "the photographer"
    is_tag = phrase.is_bare and phrase.head in KINDS.doubtful and phrase.after in MARKS
    is_said_of = phrase.link == "like" or (phrase.is_said_of_someone and phrase.sentence > 0)
    return phrase.is_person and (is_credit or is_tag or is_said_of)
