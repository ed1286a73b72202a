from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.measurements import faces_of, in_condition, random_group, with_widths

from disco_core.headcount import HeadCount
from disco_core.matching import match_references
from disco_core.picking.drawing import remarks_of
from disco_core.similarity import has_match
from disco_core.verdict import Outcome, judge

A, B, C, D = np.eye(4)
TWO = HeadCount(2, "'two friends'")
faces = st.builds(lambda seed, size: random_group(seed, [size])[0], st.integers(0, 10_000), st.integers(0, 6))


def pair(similarity):
    return faces_of([A, similarity * A + (1 - similarity**2) ** 0.5 * B])


@pytest.mark.parametrize(
    ("found", "outcome", "reason"),
    [
        (
            pair(0.339),
            "PASSED",
            "2 faces; asked for 2, from 'two friends'.\nAll are different people (closest pair 0.33).",
        ),
        (pair(0.341), "FAILED", "Faces 1 and 2 look alike (similarity 0.34)."),
        (pair(0.6), "FAILED", "Faces 1 and 2 are the same person"),
        (faces_of([A, B, C]), "FAILED", "3 faces, 1 too many; asked for 2, from 'two friends'."),
        (in_condition(pair(0), damaged=[1]), "FAILED", "Damaged: face 2."),
        (faces_of([]), "UNJUDGED", "No face was found"),
        (in_condition(faces_of([A, A, A]), drawn=[0, 1]), "UNJUDGED", "seem to be drawn"),
        (with_widths(pair(0), 40, 10), "UNJUDGED", "Too small to judge: face 2."),
        (with_widths(pair(0.38), 18, 18), "PASSED", "All are different"),
        (with_widths(pair(0.38), 18, 60), "FAILED", "look alike"),
        (with_widths(pair(0.55), 18, 18), "UNJUDGED", "Too small to judge: faces 1 and 2."),
        (with_widths(pair(0.9), 18, 18), "FAILED", "the same person"),
        (in_condition(pair(0.55), covered=[0, 1]), "UNJUDGED", "masks or sunglasses"),
        (in_condition(pair(0.55), covered=[0]), "FAILED", "the same person"),
        (in_condition(pair(0.1), covered=[0, 1]), "PASSED", "All are different"),
    ],
)
def test_each_outcome_comes_with_its_reason(found, outcome, reason):
    verdict = judge(found, TWO)
    assert verdict.outcome is Outcome[outcome] and reason in str(verdict)
    assert bool(verdict.reasons) != verdict.passed


def test_without_a_head_count_any_number_passes_and_the_verdict_says_so():
    verdict = judge(replace(faces_of([A, B, C]), background=np.ones((2, 4))))
    assert verdict.passed and "3 faces, and 2 in the background; the count is not checked." in str(verdict)


def test_a_damaged_face_is_nobody_and_is_like_nobody():
    verdict = judge(in_condition(faces_of([A, A, B]), damaged=[0]))
    assert verdict.reasons == ["Damaged: face 1."] and verdict.flawed.tolist() == [0]
    assert remarks_of(verdict) == ["damaged", "", ""]


def test_duplicates_are_named_as_one_person_and_a_chain_only_by_its_links():
    assert judge(faces_of([A, A, A + 2 * B, A])).reasons[0] == "Faces 1, 2 and 4 are the same person (similarity 1.00)."
    assert [reason[:13] for reason in judge(faces_of([A, 1.1 * A + B, B])).reasons] == [
        "Faces 1 and 2",
        "Faces 2 and 3",
    ]


@given(faces, st.floats(0.1, 0.9))
def test_words_marks_and_outcome_agree_at_any_threshold(found, threshold):
    verdict = judge(found, None, threshold)
    is_named = "same person" in str(verdict) or "look alike" in str(verdict)
    assert is_named == any(remarks_of(verdict)) == has_match(found, threshold) == (verdict.outcome is Outcome.FAILED)


@given(faces, st.floats(0.1, 0.9))
def test_what_stays_is_distinct_and_nothing_is_surplus_without_cause(found, threshold):
    extra = judge(found, None, threshold).surplus
    staying = np.setdiff1d(np.arange(len(found)), extra)
    assert not has_match(found[staying], threshold)
    assert all(has_match(found[[*staying, index]], threshold) for index in extra)


def test_the_largest_and_clearest_look_alike_stays():
    clones = faces_of([A, A, B, A])
    assert judge(with_widths(clones, 30, 45, 20, 30)).surplus.tolist() == [0, 3]
    assert judge(replace(clones, confidence=np.array([0.7, 0.7, 0.7, 0.9]))).surplus.tolist() == [0, 1]


def test_an_absent_reference_does_not_take_the_face_of_one_who_is_there():
    present, absent = 0.45 * A + 0.3 * B + 0.84 * C, 0.3 * A + 0.95 * D
    assert [match.face for match in match_references([faces_of([present]), faces_of([absent])], faces_of([A, B]))] == [
        0,
        1,
    ]
