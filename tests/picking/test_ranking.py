from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.measurements import faces_of, random_group

from disco_core.faces.thresholds import ARCFACE
from disco_core.picking.ranking import passes, ranking, surplus
from disco_core.seeds import derived_seed
from disco_core.similarity import has_match

A, B, C = np.eye(3)
groups = st.builds(random_group, st.integers(0, 10_000), st.lists(st.integers(0, 6), min_size=1, max_size=6))


def with_widths(faces, *widths):
    boxes = faces.boxes.copy()
    boxes[:, 2] = boxes[:, 0] + widths
    return replace(faces, boxes=boxes)


@given(groups, st.floats(0.1, 0.9))
def test_what_stays_is_distinct_and_nothing_is_surplus_without_cause(group, threshold):
    faces = group[0]
    extra = surplus(faces, threshold)
    staying = np.setdiff1d(np.arange(len(faces)), extra)
    assert not has_match(faces[staying], threshold)
    assert all(has_match(faces[[*staying, index]], threshold) for index in extra)


def test_the_largest_and_clearest_look_alike_stays():
    clones = faces_of([A, A, B, A])
    assert surplus(with_widths(clones, 30, 45, 20, 30), ARCFACE.lookalike).tolist() == [0, 3]
    assert surplus(replace(clones, confidence=np.array([0.7, 0.7, 0.7, 0.9])), ARCFACE.lookalike).tolist() == [0, 1]


def test_a_face_too_small_to_judge_is_not_surplus_but_fails_the_picture():
    assert surplus(with_widths(faces_of([A, A]), 40, 10), ARCFACE.lookalike).tolist() == []
    assert not passes(with_widths(faces_of([A, B]), 40, 10), 2, ARCFACE.lookalike)


def test_only_the_right_number_of_different_people_passes():
    pictures = [[A, B], [], [A], [A, B, C], [A, A + 2 * B]]
    assert [passes(faces_of(each), 2, ARCFACE.lookalike) for each in pictures] == [True, False, False, False, False]
    assert not passes(faces_of([]), 0, ARCFACE.lookalike)


def test_count_comes_before_likeness_and_likeness_before_quality():
    pictures = [faces_of(each) for each in ([], [A, B], [A, A, A], [A, A, B], [A, B, C + 0.2 * A], [A, B, C])]
    assert ranking(pictures, [3] * 6, ARCFACE.lookalike) == [5, 4, 3, 2, 1, 0]
    assert ranking(pictures, [3] * 6, ARCFACE.lookalike, quality=[9, 8, 7, 6, -1, -2]) == [4, 5, 3, 2, 1, 0]


@given(groups, st.integers(1, 4), st.randoms())
def test_no_quality_lifts_a_failed_picture_over_one_that_passes(group, people, random):
    order = ranking(group, [people] * len(group), ARCFACE.lookalike, [random.uniform(-9, 9) for _ in group])
    passed = [passes(group[at], people, ARCFACE.lookalike) for at in order]
    assert sorted(order) == list(range(len(group))) and passed == sorted(passed, reverse=True)


def test_consecutive_seeds_share_no_tries():
    assert len({derived_seed(seed, number) for seed in range(50) for number in range(2, 20)}) == 50 * 18
