"""Whether the people who are named after a total are those whom it counts.

"Three bakers at work. On the left, a man..., and an apprentice..." goes on to describe the three. "Three bakers at
work. A customer waits." adds one. The difference is that the first accounts for most of its total, and for no more.
"""

from collections.abc import Iterator

from .phrases import Phrase, Unclear
from .words import DEFINITES, GENERAL, GROUPS, KINDS, MARKS, POSSESSIVES, verb_of

_DESCRIBED_SHARE = 0.5  # of the total. The reader misses some of those who are described


def check_members(counted: list[Phrase], later: list[Phrase]) -> bool:
    """Raise unless all of `later` are among the counted. Return whether the text goes on to describe them."""
    total, nouns = sum(phrase.count or 0 for phrase in counted), {phrase.noun for phrase in counted}
    members, is_long = list(_introduced(counted, later, total)), counted[0].is_long
    least = min(_DESCRIBED_SHARE * total, 3) if is_long else total
    is_described = len(members) > 1 and sum(map(_size, members)) >= least
    met = 0
    for index, phrase in enumerate(members):
        before = [each for each in members if counted[0].sentence < each.sentence < phrase.sentence]
        is_role = (
            phrase is members[-1]
            and not phrase.is_reference
            and phrase.noun not in GENERAL | KINDS.kin | nouns | {each.noun for each in before}
        )
        if (
            is_role
            and phrase.link in MARKS
            and _opens_sentence(phrase, members[:index])
            and sum(map(_size, before)) >= total
        ):
            raise _doubt(phrase, counted)  # everyone has been described
        # In a paragraph, many who are named within a sentence were named before.
        is_new = not is_long or (phrase.is_person and phrase.link in MARKS and _opens_sentence(phrase, members[:index]))
        met += _size(phrase) * is_new
        is_surplus = is_new and met > total and phrase.determiner not in DEFINITES | POSSESSIVES
        if max(_size(phrase), phrase.ordinal) > total or is_surplus or not _fits(phrase, counted):
            raise _doubt(phrase, counted)
        if not _is_surely_member(phrase, counted, nouns, follows_others=index > 0):
            is_placed = phrase.sentence and total > 2 and phrase.noun in GENERAL and phrase.clause() & KINDS.places
            is_staff = phrase.noun in KINDS.staff and bool(nouns & KINDS.guests)
            is_apart = phrase.determiner not in DEFINITES and _is_outside(phrase, is_first=index == 0)
            is_unlike = not (is_long or members[0].link == ":" or phrase.noun in GENERAL or nouns & KINDS.umbrella)
            if not (is_described or is_placed) or is_unlike or is_staff or is_apart:
                raise _doubt(phrase, counted)
        if met == total and is_long and all(each.sentence == counted[0].sentence for each in members[: index + 1]):
            met = 0  # "four people, two men and two women" may describe them once more
    for phrase in (each for each in later if each.is_person and _is_several(each) and not each.count):
        is_among = phrase.determiner in DEFINITES or (
            phrase.noun in nouns | KINDS.umbrella and phrase.link not in KINDS.company - {"among"}
        )
        is_aside = is_described and not _is_outside(phrase, is_first=False)
        if not (is_among or is_aside or phrase.clause() & KINDS.blur):
            raise Unclear(f'"{phrase.text}" is not an exact number')
    return is_described or (is_long and bool(members))


def _introduced(counted: list[Phrase], later: list[Phrase], total: int) -> Iterator[Phrase]:
    """Yield the phrases that bring someone in, and not those that name them again, or name them all."""
    named, previous = {phrase.noun for phrase in counted}, counted[-1]
    for phrase in later:
        is_definite = phrase.determiner in DEFINITES
        is_vague = _is_several(phrase) and not phrase.count
        is_loose = (phrase.is_bare or phrase.noun in KINDS.doubtful - KINDS.umbrella) and not _is_several(phrase)
        if phrase.is_person and (is_vague or (is_loose and phrase.sentence > counted[-1].sentence)):
            continue
        is_age = phrase.is_long and not phrase.content and _size(phrase) > total and not verb_of(phrase.after)
        is_everyone = is_age or (_size(phrase) == total and (is_definite or not phrase.content))
        is_again = is_definite and phrase.is_person and phrase.noun in named and not phrase.clause() & KINDS.places
        if not (is_everyone or is_again or _renames(phrase, previous, counted)):
            yield phrase
        named.add(phrase.noun)
        previous = phrase


def _size(phrase: Phrase) -> int:
    return phrase.count or phrase.number or 1


def _is_several(phrase: Phrase) -> bool:
    return phrase.is_plural or phrase.noun in GROUPS


def _opens_sentence(phrase: Phrase, earlier: list[Phrase]) -> bool:
    return not earlier or earlier[-1].sentence != phrase.sentence


def _renames(phrase: Phrase, previous: Phrase, counted: list[Phrase]) -> bool:
    """As in "the drummer, a tall woman" and "the second is a girl"."""
    if previous in counted or phrase.sentence != previous.sentence:
        return False
    between = phrase.words[previous.end : phrase.start]
    is_single = (previous.count or previous.number or 1) == 1 == (phrase.count or 1)
    is_labelled = previous.determiner in DEFINITES | POSSESSIVES or not previous.is_person
    if is_single and phrase.link in ("is", "be"):
        return not (set(between) & (MARKS | {"and", "while"})) or "who" in between
    is_aside = between[:1] == [","] or (between[-1:] == [","] and between.count(",") == 1 and is_labelled)
    is_plainer = is_labelled or (phrase.noun in GENERAL and previous.noun not in GENERAL)
    is_short = len(between) <= 2 or (is_labelled and previous.link in MARKS and previous.after in ("on", "in", "at"))
    return is_single and is_aside and is_plainer and is_short and "and" not in between and phrase.is_person


def _is_surely_member(phrase: Phrase, counted: list[Phrase], nouns: set[str], follows_others: bool) -> bool:
    """As in "the woman on the left", "one of them", "one person is tall" and a family's "the mother"."""
    is_definite = phrase.determiner in DEFINITES
    if not phrase.is_person:
        is_partitive = is_definite or phrase.after == "of" or (phrase.number == 1 and phrase.sentence > 0)
        return phrase.is_reference and (is_partitive or follows_others)
    if not is_definite:
        return phrase.number == 1 and phrase.noun in nouns and (phrase.sentence > 0 or phrase.after == "is")
    is_part = counted[0].noun in GROUPS and (phrase.noun in KINDS.kin or counted[0].noun not in KINDS.umbrella)
    is_placed = bool(phrase.clause() & {"left", "right", "middle", "center", "remaining"})
    return phrase.noun in nouns | GENERAL or is_part or is_placed


def _is_outside(phrase: Phrase, is_first: bool) -> bool:
    """Whether it stands apart. Someone "behind them" may be the back row, unless nobody has been described yet."""
    clause = phrase.clause()
    return bool(clause & KINDS.outside) or (is_first and bool(clause & {"them", "watches", "watching", "nearby"}))


def _fits(phrase: Phrase, counted: list[Phrase]) -> bool:
    return phrase.sex is None or any(each.sex in (None, phrase.sex) for each in counted)


def _doubt(phrase: Phrase, counted: list[Phrase]) -> Unclear:
    return Unclear(f'"{phrase.text}" may or may not be included in "{counted[0].text}"')
