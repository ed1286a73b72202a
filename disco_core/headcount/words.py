"""A prompt as a list of plain words, and the kinds of word that matter to a head count."""

import re
from functools import lru_cache
from types import SimpleNamespace

from . import lexicon

_LEXICON = {kind: words for kind, words in vars(lexicon).items() if not kind.startswith("_")}
KINDS = SimpleNamespace(
    **{kind: frozenset(words.split()) for kind, words in _LEXICON.items() if isinstance(words, str)}
)

MOST_PEOPLE = 99
_WORDS_KEPT = 8192

GENERAL = KINDS.plain | KINDS.general
SETS: dict[str, int] = _LEXICON["sets"]
GROUPS = KINDS.crowds | set(SETS)
HUMAN = GENERAL | KINDS.umbrella | KINDS.doubtful | GROUPS | KINDS.kin | KINDS.male | KINDS.female | KINDS.people

_SPELLED, _TENS = _LEXICON["numbers"].split(), _LEXICON["tens"].split()
_NAMED = {word: n for n, word in enumerate(_SPELLED, 1)} | {word: 10 * n for n, word in enumerate(_TENS, 2)}
_COMPOUND = {f"{ten}-{one}": _NAMED[ten] + _NAMED[one] for ten in _TENS for one in _SPELLED[:9]}
NUMBERS = _NAMED | _COMPOUND | {str(n): n for n in range(MOST_PEOPLE + 1)}
ORDINALS = {word: n for n, word in enumerate(_LEXICON["ordinals"].split(), 1)}
POSSESSIVES = {"his", "her", "their", "my", "our", "your", "its"}
INDEFINITES = {"a", "an", "another"}
DEFINITES = {"the", "this", "these", "those", "each", "every", "both", "all", "either", "neither"}
DETERMINERS = POSSESSIVES | INDEFINITES | DEFINITES
NEGATIONS = {"no", "not", "without"}
MARKS = {",", ":", ".", ""}
BOUNDARIES = DETERMINERS | set(NUMBERS) | NEGATIONS | MARKS | KINDS.company | KINDS.hedges | KINDS.stops

NOUNS, _ALL_VERBS = HUMAN | KINDS.things, KINDS.verbs | KINDS.human_verbs | KINDS.social_verbs
_NUMBER = rf"(?:\d+(?:\.\d+)?|(?:{'|'.join(_TENS)})(?:-(?:{'|'.join(_SPELLED[:9])}))?|{'|'.join(_SPELLED)})"
_UNITS, _LABELS = ("|".join(_LEXICON[kind].split()) for kind in ("units", "labels"))
_YEARS_OLD = r"(?:(?:years?|yrs?|months?)[ -]old|y[./]?o\b\.?)"
# What is rewritten here is explained: it is syntax, lettering, an age, a measure or an idiom.
_REWRITES = [
    (r"(?s)\bnegative prompt:.*|\s--[a-z]+\b.*", ""),
    (r"\([^():]*:\s?(?:-[\d.]+|0(?:\.0*)?)\s?\)", ","),  # weighted away
    (r"<[^<>]*>|::[\d.]*|:\s?[\d.]+(?=\s?[)\]])|\bscore.\d(?:.up)?\b", " "),  # <lora:name:1> and (weights:1.2)
    (r"_", " "),
    (r'(?<=\w)[:,]? ["“][^"“”]*["”]', " "),  # lettering: a sign saying "3 friends"
    (rf"\b({'|'.join(_TENS)}) ({'|'.join(_SPELLED[:9])})\b", r"\1-\2"),
    (rf"\b(?:{_NUMBER} ?(?:-|–|to|or) ?)?{_NUMBER}[ -]?{_YEARS_OLD}", "year-old"),
    (r"(?<=, )year-old\b(?! \w)|(?<= is )year-old|(?<=about )year-old|(?<=around )year-old", "aged"),
    (rf"\b(?:aged?|ages)[ :]+(?:about |around )?{_NUMBER}(?:(?:, | and | to |-|–){_NUMBER})*\b", "aged"),
    (rf"(?<=, )[1-9]\d(?=,)|\b(?:of )?(?:about|around|roughly|perhaps) {_NUMBER}(?=[,.]| with| in)", "aged"),
    (rf"\b(?:{_LABELS})[ :]+{_NUMBER}\b|\bf/[\d.]*\d|#\d+", "numbered"),
    (rf"\b\d+[:x]\d+\b|\b{_NUMBER} (?:{_UNITS})\b(?!-)|\d+ ?[%°]", "measured"),
    (r"\b(?:dressed(?: up)?|disguised|cosplaying) (?:as|like)(?: an?)? \w+", "costumed"),
    (r"\b(?:first|third)[ -]person\b|\b(?:each other|one another)(?:'s)?|\bno one\b", " "),
    (
        rf"\b({_NUMBER})-(?:person|member|piece|man|woman) ((?:\w+ )??(?:band|crew|team|family|group|squad))",
        r"\2 of \1",
    ),
    (rf"\b(?:{'|'.join(_LEXICON['compounds'].split()).replace('-', '[ -]')})", "object"),
    (rf"\b({_NUMBER}) generations of (?=women|men)", r"\1 "),
    (r"\b(?:half a|a half)[ -]dozen\b", "6"),
    (r"\b(?:a|one) dozen\b", "12"),
    (r"(?<=\d) ?(?:-|–|~|to) ?(?=\d)", " or "),
    (r"\b(?:next|close|opposite) to\b|\bacross from\b|\bin front of\b", "beside"),
    (r"\b(talk|speak|chat|listen|whisper|propos|wav)(\w*) (?:to|with|at)\b", r"\1\2 with"),
    (r"&| \+ |\bas well as\b|\b(?:accompanied|surrounded|flanked|followed|joined) by\b", " and "),
    (r"[:—–]| - |(?<=[a-z]s) \((?!\()", " : "),
    (r"[|\n]|\b(?-i:BREAK)\b", " , "),
    (r"[!?;]", "."),
]


def words_of(text: str) -> list[str]:
    """Return words and marks as written, between empty words, so that a look past either end needs no check."""
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("’", "'")
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    words = ["", "", *re.findall(r"\w+(?:['+/-]\w*|(?<=\d)[.,]\d+)*|[,:.]", text), "", "", ""]
    return [
        word
        for index, word in enumerate(words)
        if not (word in (",", "and") and _joins_adjectives(*(each.lower() for each in words[index - 2 : index + 3])))
    ]


def _joins_adjectives(earlier: str, before: str, _: str, after: str, later: str) -> bool:
    """As in "three tall, thin and happy men", but not "one is tall, happy faces"."""
    ends_clause = earlier in ("is", "are", "in") or later in MARKS - {","} or (earlier == "one" and later not in HUMAN)
    return is_adjective(before) and is_adjective(after) and not ends_clause


@lru_cache(_WORDS_KEPT)
def is_adjective(word: str) -> bool:
    return word in KINDS.adjectives or (word not in NOUNS and bool(re.search(r"\w{3}(ed|ful|ous|ish)$", word)))


@lru_cache(_WORDS_KEPT)
def singular(word: str) -> str:
    """Return the singular of a noun in the lexicon. Any other word comes back as it is."""
    regular = (word, word.removesuffix("s"), word.removesuffix("es"), word[:-3] + "y" if word.endswith("ies") else word)
    forms = (_LEXICON["plurals"].get(word, word), *regular, word[:-3] + "man" if word.endswith("men") else word)
    return next((form for form in forms if form in NOUNS), word)


@lru_cache(_WORDS_KEPT)
def verb_of(word: str) -> str | None:
    """Return the plain form of a verb in the lexicon."""
    stem = re.sub(r"(?:ing|ed|es|s)$", "", word)
    forms = (
        word,
        word.removesuffix("s"),
        stem,
        f"{stem}e" * (word != f"{stem}s"),
        stem[:-1] if stem[-1:] == stem[-2:-1] else stem,
        re.sub("i$", "y", stem),
    )
    return next((form for form in forms if form in _ALL_VERBS), None)
