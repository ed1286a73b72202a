"""Seeded prompt sets in the shape of the paper's, put together from vocabulary.toml."""

import random
import tomllib
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

from .prompt import Prompt

Kind = Literal["train", "test", "extended"]

TAGS = ("none", "diverse_faces", "single_ethnicity", "individual_ethnicities")
_SPELLED = dict(enumerate(("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"), 2))


def generate_prompts(kind: Kind, seed: int = 0) -> list[Prompt]:
    """Distinct prompts, with head counts and tags taking turns so that a leading slice is as balanced as the whole."""
    if kind == "train":
        return list(_training_set(seed))
    rng = random.Random(f"{kind} {seed}")
    return _test_set(rng, 1_200, range(2, 8)) if kind == "test" else _test_set(rng, 270, range(2, 11))


@cache
def vocabulary(name: str = "vocabulary") -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


@lru_cache(1)  # it takes half a second
def _training_set(seed: int) -> list[Prompt]:
    rng, counts = random.Random(f"train {seed}"), range(2, 8)
    prompts: dict[str, int] = {}
    while len(prompts) < 30_000:
        people = counts[len(prompts) % len(counts)]
        prompts[_training_prompt(rng, people)] = people
    return [Prompt(prompt, people) for prompt, people in prompts.items()]


def _training_prompt(rng: random.Random, people: int) -> str:
    words = vocabulary()
    theme = rng.choice(words["themes"])
    group = _group(rng, people, theme["groups"])
    opening = rng.choice(words["openings"] + (words["group_openings"] if people > 2 and " and " not in group else []))
    activity = rng.choice(rng.choice([theme["activities"], theme["activities"], words["poses"], [""]]))
    scene = [opening.format(group), activity, rng.choice(theme["places"])]
    light = [rng.choice(words["light"][theme["light"]])] if rng.random() < 0.6 else []
    variety = [rng.choice(words["variety"])] if rng.random() < 0.3 else []
    return sentence([" ".join(filter(None, scene)), *light, *variety, *_style(rng, rng.randint(2, 4))])


def _group(rng: random.Random, people: int, groups: list[str]) -> str:
    (form,) = rng.choices(["plain", "themed", "mixed"], [4, 5, 1])
    if form != "mixed":
        return f"{_SPELLED[people]} {'people' if form == 'plain' else rng.choice(groups)}"
    some = rng.randrange(1, people)
    halves = zip((some, people - some), rng.sample(vocabulary()["mixed_groups"], 2), strict=True)
    return " and ".join(one if count == 1 else f"{_SPELLED[count]} {several}" for count, (one, several) in halves)


def _test_set(rng: random.Random, size: int, counts: range) -> list[Prompt]:
    """Each head count and tag goes through the same places, so that a difference between two is not their scenes'."""
    places = vocabulary()["test_places"]
    unused = {(people, tag): rng.sample(places, len(places)) for people in counts for tag in TAGS}
    prompts = []
    for index in range(size):
        lap, turn = divmod(index, len(counts))
        people, tag = counts[turn], TAGS[(lap + turn) % len(TAGS)]
        scene = f"{_SPELLED[people]} people {unused[people, tag].pop()}"
        # A clause for each of eight or more people leaves little of CLIP's 77 tokens for style.
        style = _style(rng, 2 if tag == "individual_ethnicities" and people > 7 else 4)
        prompts.append(Prompt(sentence([scene, *style, *_diversity(rng, people, tag)]), people, tag=tag))
    return prompts


def _diversity(rng: random.Random, people: int, tag: str) -> list[str]:
    ethnicities = vocabulary()["ethnicities"]
    if tag == "diverse_faces":
        return ["diverse faces"]
    if tag == "single_ethnicity":
        return [f"all of {rng.choice(ethnicities)} ethnicity"]
    if tag == "individual_ethnicities":
        order = rng.sample(ethnicities, len(ethnicities))
        return [f"one person is {order[person % len(order)]}" for person in range(people)]
    return []


def _style(rng: random.Random, phrases: int) -> list[str]:
    """At most one phrase on each aspect, so that none contradicts another."""
    return [rng.choice(aspect) for aspect in rng.sample(vocabulary()["style"], phrases)]


def sentence(clauses: Sequence[str]) -> str:
    text = ", ".join(clauses)
    return text[0].upper() + text[1:]
