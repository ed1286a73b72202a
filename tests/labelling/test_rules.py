"""The rules that merge people's decisions with the judge's answers, in Python and on the page."""

import random
import shutil

import pytest
from playwright.sync_api import sync_playwright

from disco_core.aspects import Review
from training.critic.answers import Verdict
from training.critic.candidates import Group
from training.critic.decisions import DROP, Decision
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
    files, chance = ("a", "b", "c"), random.Random(0)
    pictures = tuple(tmp_path.resolve() / file for file in files)
    for picture in pictures:
        picture.write_text(picture.name)
    groups = [Group(number, Prompt(f"Scene {number}", 1), (), pictures, files, files) for number in range(40)]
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
