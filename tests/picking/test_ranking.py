import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.measurements import faces_of, in_condition, random_group

from disco_core.headcount import HeadCount
from disco_core.picking.ranking import ranking
from disco_core.seeds import derived_seed
from disco_core.verdict import judge

A, B, C = np.eye(3)
groups = st.builds(random_group, st.integers(0, 10_000), st.lists(st.integers(0, 6), min_size=1, max_size=6))


def judged(pictures, people):
    return [judge(faces, HeadCount(people, "")) for faces in pictures]


def test_count_comes_before_likeness_and_likeness_before_quality():
    verdicts = judged(map(faces_of, ([], [A, B], [A, A, A], [A, A, B], [A, B, C + 0.2 * A], [A, B, C])), 3)
    assert ranking(verdicts) == [5, 4, 3, 2, 1, 0]
    assert ranking(verdicts, quality=[9, 8, 7, 6, -1, -2]) == [4, 5, 3, 2, 1, 0]


def test_a_whole_clone_beats_a_damaged_face():
    assert ranking(judged([in_condition(faces_of([A, B]), damaged=[1]), faces_of([A, A])], 2)) == [1, 0]


@given(groups, st.integers(1, 4), st.randoms())
def test_no_quality_lifts_a_failed_picture_over_one_that_passes(group, people, random):
    verdicts = judged(group, people)
    order = ranking(verdicts, [random.uniform(-9, 9) for _ in group])
    passed = [verdicts[at].passed for at in order]
    assert sorted(order) == list(range(len(group))) and passed == sorted(passed, reverse=True)


def test_consecutive_seeds_share_no_tries():
    assert len({derived_seed(seed, number) for seed in range(50) for number in range(2, 20)}) == 50 * 18
