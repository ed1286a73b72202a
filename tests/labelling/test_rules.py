"""The rules that merge people's decisions with the judge's answers, in Python and on the page."""

import json
import random
import shutil
from dataclasses import asdict
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from disco_core.aspects import Review
from training.critic.answers import Verdict
from training.critic.candidates import Group
from training.critic.decisions import DECISIONS, DROP, Decision, read_decisions
from training.critic.label_folder import PAGE
from training.critic.label_page import write_page
from training.critic.labelling import Labelling
from training.prompts import Prompt

pytestmark = pytest.mark.evaluation

# The page's script is run again to reach its rules, since stepping through the pairs would take seconds.
EVERY_PAIR = """new Function(document.querySelector("script[type=module]").text + `
  const shown = (pair) => KINDS.map((kind) => pair.sides.map((side) => given(kind, side) || null));
  return pairs.map((pair) => [choice(pair)[0], ...shown(pair)]);
`)()"""


def scenes(folder, files, count):
    """Every scene has the same images."""
    pictures = tuple(folder.resolve() / file for file in files)
    for picture in pictures:
        picture.write_text(picture.name)
    return [Group(number, Prompt(f"Scene {number}", 1), (), pictures, files, files) for number in range(count)]


@pytest.mark.parametrize(
    ("in_sheet", "on_page", "label"),
    [
        ({}, {}, (0, (4, 2), "model")),
        ({}, {"a": 1, "b": 3}, (1, (1, 3), "person")),
        ({}, {"a": 1}, None),
        ({}, {"better": "b"}, (1, (None, None), "person")),
        ({}, {"better": "a", "a": 1, "b": 3}, (0, (1, 3), "person")),
        ({"better": "b", "a": 1}, {"better": "a", "a": 5}, (0, (5, 2), "person")),
        ({"better": DROP}, {"better": None}, (0, (4, 2), "model")),
    ],
)
def test_what_people_make_of_a_judges_4_against_2_and_of_no_other_scene_or_aspect(tmp_path, in_sheet, on_page, label):
    groups = scenes(tmp_path, ("a", "b"), 2)
    pair, keys = next(groups[0].pairs()), dict(zip("ab", groups[0].keys, strict=True))

    def decided(values, time):
        return [
            Decision("score", pair.aspect, (keys[about],), value, time=time)
            if about in keys
            else Decision("better", pair.aspect, pair.keys, keys.get(value, value), time=time)
            for about, value in values.items()
        ]

    answers = SimpleNamespace(
        judge="judge", review=lambda *about: Review("So.", (4, 2)[about[2]]), verdict=lambda _: Verdict("agreed", 0)
    )
    labels = Labelling(groups, answers, decided(in_sheet, 0), decided(on_page, 1)).labels()
    found = {pair: (each.preferred, each.scores, each.source) for pair, each in labels.items()}
    assert found.pop(pair, None) == label and list(found.values()) == [(0, (4, 2), "model")] * 3


def test_the_latest_edit_counts_whichever_file_holds_it(tmp_path):
    edits = [Decision("score", "visual_quality", ("key",), time, time=time) for time in (2, 3, 1)]
    for name, edit in zip("abc", edits, strict=True):
        (tmp_path / f"{name}.json").write_text(json.dumps(DECISIONS.header | {"decisions": [asdict(edit)]}))
    assert read_decisions(tmp_path, []) == [edits[1]]


class RandomAnswers:
    judge = "judge"

    def review(self, group, aspect, place):
        score = random.Random(f"{group.number} {aspect} {place}").randint(0, 5)
        return Review(f"Worth {score}.", score) if score else None

    def verdict(self, pair):
        preferred = random.Random(pair.name).choice([0, 1, None])
        return Verdict("undecided" if preferred is None else "agreed", preferred)


def random_decisions(group, chance):
    """Each may be missing, or taken back."""
    for pair in group.pairs():
        yield Decision("better", pair.aspect, pair.keys, chance.choice([*pair.keys, *pair.keys, DROP, None]), time=1)
    for aspect in group.aspects:
        for key in group.keys:
            yield Decision("score", aspect, (key,), chance.choice([1, 2, 3, 4, 5, None]), time=1)
            yield Decision("critique", aspect, (key,), chance.choice(["Mine.", "", None]), time=1)


def test_the_page_shows_the_labels_that_the_command_writes_whatever_people_decide(tmp_path):
    groups, chance = scenes(tmp_path, ("a", "b", "c"), 40), random.Random(0)
    saved = [each for group in groups for each in random_decisions(group, chance) if chance.random() < 0.5]
    labelling = Labelling(groups, RandomAnswers(), [], saved)
    write_page(tmp_path, "name", labelling, [], [], {})
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((tmp_path / PAGE).as_uri())
        shown = dict(zip(labelling.pairs, page.evaluate(EVERY_PAIR), strict=True))
    written = {pair: [each.preferred, [*each.scores], [*each.critiques]] for pair, each in labelling.labels().items()}
    assert {pair: each for pair, each in shown.items() if each[0] is not None} == written
    assert labelling.set_aside and labelling.overruled()
