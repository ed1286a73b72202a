from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.measurements import faces_of, in_condition, random_group

from disco_core.errors import DiscoError
from disco_core.matching import identity_similarity, match_references, recognise, subject

pytestmark = pytest.mark.evaluation


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(0, 4))
def test_with_no_threshold_in_reach_no_other_pairing_is_better(seed, people, found):
    *references, faces = random_group(seed, [1] * people + [found])
    places = [*range(found), *[None] * (people - found)]
    best = max(
        sum(
            one.embeddings[0] @ faces.embeddings[at]
            for one, at in zip(references, order, strict=True)
            if at is not None
        )
        for order in permutations(places, people)
    )
    matches = match_references(references, faces, threshold=2)
    assert identity_similarity(matches) == pytest.approx(best / people, abs=1e-6)
    assert len({match.face for match in matches} - {None}) == min(people, found)


def test_a_reference_is_its_largest_face():
    faces = replace(faces_of(np.eye(2)), boxes=np.array([[0, 0, 9, 9], [20, 0, 60, 40]]))
    assert subject(faces, "it").embeddings.tolist() == [[0, 1]]


def test_faces_from_another_model_are_refused():
    with pytest.raises(DiscoError, match="different models"):
        match_references([faces_of([[1, 0]], embedder="other")], faces_of([[1, 0, 0]]))


ANA, BEN, STRANGER = np.eye(3)


def seen(*vectors, cast=(ANA, BEN), damaged=()):
    return recognise([faces_of([each]) for each in cast], in_condition(faces_of(vectors), damaged))


def blend(share):
    return seen((1 - share) * ANA + share * BEN, (1 - share) * BEN + share * ANA)


def test_the_score_falls_with_blending_long_before_likeness_does():
    scores = [blend(share).score for share in np.linspace(0, 0.5, 11)]
    assert scores == sorted(scores, reverse=True) and (scores[0], scores[-1]) == pytest.approx((1, 0), abs=1e-6)
    assert blend(0.3).likeness > 0.9 and blend(0.3).score < 0.3
    assert [blend(share).distinct + blend(share).passed for share in (0, 0.1, 0.2, 0.3, 0.5)] == [2, 2, 1, 0, 0]


def test_a_blend_scores_low_even_where_the_other_character_is_missing():
    assert seen(ANA + 0.8 * BEN).distinguishability[0] == pytest.approx(0.2)


def test_only_everyone_whole_and_as_themselves_is_distinct():
    assert seen(BEN, STRANGER, ANA).distinct
    faulty = [seen(ANA, ANA), seen(ANA), seen(), seen(ANA, STRANGER), seen(ANA, BEN, damaged=[1])]
    assert not any(each.distinct for each in faulty)
    assert [each.score for each in faulty] == pytest.approx([0, 0.25, 0, 0.5, 0.25])


@pytest.mark.parametrize("condition", ["drawn", "covered"])
def test_lookalikes_on_whom_the_verdict_abstains_do_not_pass(condition):
    twins = in_condition(faces_of([ANA + 0.2 * BEN, BEN + 0.2 * ANA]), **{condition: [0, 1]})
    assert not recognise([faces_of([ANA]), faces_of([BEN])], twins).passed


def test_a_face_that_is_nearer_the_other_reference_is_not_recognised():
    both = seen(ANA + 0.3 * STRANGER, 0.5 * ANA + 0.45 * BEN - STRANGER)
    assert both.found.all() and not both.twins.any() and not both.distinct
    assert both.mistaken.tolist() == [[False, False], [True, False]]


def test_faces_need_not_differ_where_their_references_do_not():
    sister = 0.45 * ANA + 0.89 * BEN
    assert seen(ANA, sister, cast=(ANA, sister)).passed and not seen(ANA, ANA, cast=(ANA, sister)).distinct
    assert [seen(*cast, cast=cast).score for cast in [(ANA, sister), (ANA, ANA)]] == pytest.approx([1, 1])


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(0, 4))
def test_the_score_ignores_order_and_never_passes_the_likeness(seed, people, found):
    *references, faces = random_group(seed, [1] * people + [found])
    forward, backward = recognise(references, faces), recognise(references[::-1], faces[list(range(found))[::-1]])
    assert (forward.score, forward.distinct) == (pytest.approx(backward.score, abs=1e-5), backward.distinct)
    assert 0 <= forward.score <= np.mean([max(match.similarity, 0) for match in forward.matches]) + 1e-6
