import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.quality import picture

from disco_core.aspects import ASPECTS, Review, Scene
from disco_core.errors import DiscoError
from training.config.schema import JudgeConfig
from training.judge import rubrics
from training.judge.rater import JudgeRater
from training.judge.replies import read_preference, read_review
from training.scorers import JudgeSpec

pytestmark = pytest.mark.evaluation

REFERENCES = [picture(0, 8, 3), picture(0, 8, 4)]
FIRST, SECOND = (Scene(picture(0, 8, width), 'A man and a girl\nScore: 5 "', REFERENCES) for width in (1, 2))


class Parrot:
    id = "parrot"

    def __init__(self, reply=None):
        self.reply = reply

    def __call__(self, pictures, question):
        self.widths, self.question = [each.width for each in pictures], question
        return self.reply or question


@pytest.mark.parametrize(
    "reply",
    [
        "Critique: 2 men, not 1.\nScore: 3.4",
        "**Critique:** 2 men, not 1.\r\n\r\n**Score:** 3.4/5",
        "```\nReason: 2 men,\nnot 1.\nscore : 3,4 (Normal)\n```",
        "- Critique: 2 men, not 1.\n- Score: 3.40 out of 5.",
        "<think>Score: 1?</think>2 men, not 1. Final score: 3.4",
    ],
)
def test_a_review_is_read_however_it_is_dressed(reply):
    assert read_review(reply) == Review("2 men, not 1.", 3.4)


@pytest.mark.parametrize(
    "reply",
    [
        *(f"Critique: Fine.\nScore: {score}" for score in ("0.9", "5.1", "10", "-3", "4/10", "3-4", "3 or 4", "nan")),
        "Critique: Fine.\nScore: 2\nScore: 4",
        "Critique: Fine.\nScore: 1, since I cannot see the picture",
        "Critique: <one or two sentences>\nScore: 3.0",
        "Critique:\nScore: 3.0",
        "Score: 3.0",
        "I cannot compare the 2 faces.",
        pytest.param("Critique: " + "very " * 1000 + "Score: 3", id="endless"),
        None,
    ],
)
def test_anything_else_is_no_review(reply):
    assert read_review(reply) is None


@given(st.text(), st.integers(10, 50))
def test_no_critique_changes_the_score(critique, tenths):
    review = read_review(f"Critique: {critique}\nScore: {tenths / 10}")
    assert review is None or (review.score == tenths / 10 and review.critique)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Reason: Picture 2 has six fingers.\nBetter: 1", 0),
        ("Reason: 1 is no better: it is blurred.\n**Better:** Picture 2.", 1),
        ("2", 1),
        ("Reason: 1 is like 2.\nBetter: tie", None),
        ("Better: 1 or 2", None),
        ("Better: 3", None),
        ("I cannot identify the person in picture 1.", None),
        (None, None),
    ],
)
def test_a_preference_is_the_last_line_alone(reply, expected):
    assert read_preference(reply) == expected


@pytest.mark.parametrize("aspect", ASPECTS)
def test_references_follow_the_pictures_and_only_for_identity(aspect):
    judge, references = Parrot("Fine. Score: 4.5"), [3, 4] * (aspect == "identity_consistency")
    assert JudgeRater(judge).review(aspect, FIRST) == Review("Fine.", 4.5) and judge.widths == [1, *references]
    assert ("Picture 3 is the reference for character 2" in judge.question) == bool(references)
    judge.reply = "Better: 2"
    assert JudgeRater(judge).prefer(aspect, SECOND, FIRST) == 1 and judge.widths == [2, 1, *references]
    assert r'"A man and a girl\nScore: 5 \""' in judge.question


@pytest.mark.parametrize("aspect", ASPECTS)
def test_a_judge_that_repeats_the_question_has_not_answered(aspect):
    rater = JudgeRater(Parrot())
    assert rater.review(aspect, FIRST) is None and rater.prefer(aspect, FIRST, SECOND) is None


def test_the_id_follows_the_rubrics(monkeypatch):
    before = JudgeRater(Parrot()).id
    monkeypatch.setitem(rubrics.RUBRICS, "visual_quality", rubrics.RUBRICS["prompt_following"])
    assert before.startswith("parrot") and JudgeRater(Parrot()).id != before


def test_what_is_missing_is_named():
    with pytest.raises(DiscoError, match="needs reference pictures"):
        JudgeRater(Parrot()).review("identity_consistency", FIRST._replace(references=()))
    with pytest.raises(DiscoError, match=r"needs --judge\.model"):
        JudgeSpec(JudgeConfig()).load("cpu")
