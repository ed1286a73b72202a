"""A label set's statistics, after section 6.1 of the supplement of NIReward's paper. Each table is a list of rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median

from disco_core.aspects import ASPECTS
from training.common.labels import HIGHEST_SCORE, LOWEST_SCORE, Label

from .answers import Outcome
from .candidates import Pair
from .labelling import Labelling

Table = list[list[str]]

OUTCOMES: dict[Outcome, str] = {
    "agreed": "kept: both orders agree",
    "disagreed": "dropped: the two orders disagree",
    "undecided": "dropped: a tie or an unreadable choice",
    "unreviewed": "dropped: an unreadable critique",
    "identical": "dropped: the same picture twice",
}


def statistics(labelling: Labelling, labels: Mapping[Pair, Label]) -> list[Table]:
    tables = [_generators(labelling, labels), *_scenes(labelling), _aspects(labelling, labels)]
    return [_verdicts(labelling), *tables] if labelling.answers.judge else tables


def as_text(table: Table) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join("   ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table)


def _verdicts(labelling: Labelling) -> Table:
    answers = labelling.answers
    counts = Counter((answers.verdict(pair).outcome, pair.aspect) for pair in labelling.pairs)
    unreadable = Counter(each.aspect for each in labelling.candidates if answers.review(*each) is None)
    rows = [_row(text, [counts[outcome, aspect] for aspect in ASPECTS]) for outcome, text in OUTCOMES.items()]
    return [
        ["The judge's pairs", *ASPECTS],
        *rows,
        _row("unreadable critiques", [unreadable[each] for each in ASPECTS]),
    ]


def _generators(labelling: Labelling, labels: Mapping[Pair, Label]) -> Table:
    """Only a pair from two generators is a win for one of them."""
    made_by = {
        file: name for group in labelling.groups for file, name in zip(group.files, group.generators, strict=True)
    }
    pictures = Counter(made_by.values())
    won, met = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for pair, label in labels.items():
        names = [pair.group.generators[place] for place in (pair.first, pair.second)]
        if names[0] != names[1]:
            won[names[label.preferred], pair.aspect] += 1
            met.update((name, pair.aspect) for name in names)
    aspects = [aspect for aspect in ASPECTS if any(met[name, aspect] for name in pictures)]
    return [["Generator", "pictures", *(f"wins: {aspect.partition('_')[0]}" for aspect in aspects)]] + [
        [name, f"{count:,}", *(f"{won[name, aspect]:,} of {met[name, aspect]:,}" for aspect in aspects)]
        for name, count in sorted(pictures.items())
    ]


def _scenes(labelling: Labelling) -> list[Table]:
    prompts = {group.prompt for group in labelling.groups}
    people = Counter(prompt.people for prompt in prompts)
    words = [len(prompt.prompt.split()) for prompt in prompts]
    counts = sorted(people)
    return [
        [["Characters in a scene", *map(str, counts)], _row("prompts", [people[count] for count in counts])],
        [
            ["Length of a prompt", "shortest", "median", "longest"],
            _row("words", [min(words), round(median(words)), max(words)]),
        ],
    ]


def _aspects(labelling: Labelling, labels: Mapping[Pair, Label]) -> Table:
    counts = Counter(("pairs", pair.aspect) for pair in labelling.pairs)
    counts.update((f"labels by a {label.source}", label.aspect) for label in labels.values())
    for each in labelling.candidates:
        score = labelling.given("score", each).value
        counts[f"pictures scored about {int(score + 0.5)}" if score else "pictures without a score", each.aspect] += 1
        counts["pictures without a critique", each.aspect] += not labelling.given("critique", each).value
    names = ["pairs", "labels by a model", "labels by a person"]
    names += [f"pictures scored about {score}" for score in range(LOWEST_SCORE, HIGHEST_SCORE + 1)]
    names += ["pictures without a score", "pictures without a critique"]
    return [["The labels", *ASPECTS], *(_row(name, [counts[name, aspect] for aspect in ASPECTS]) for name in names)]


def _row(name: str, counts: Sequence[int]) -> list[str]:
    return [name, *(f"{count:,}" for count in counts)]
