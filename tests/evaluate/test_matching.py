from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.measurements import faces_of, random_group

from disco_core.errors import DiscoError
from disco_core.matching import identity_similarity, match_references, subject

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
