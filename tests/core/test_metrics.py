import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.measurements import faces_of, random_group

from disco_core import similarity
from disco_core.errors import DiscoError
from disco_core.metrics import set_metrics

X, Y, Z = np.eye(3)


def brute_force_identities(embeddings, threshold):
    labels = list(range(len(embeddings)))
    for i, j in np.argwhere(embeddings @ embeddings.T >= threshold):
        labels = [min(labels[i], labels[j]) if label in (labels[i], labels[j]) else label for label in labels]
    return np.unique(labels, return_inverse=True)[1]


def test_metrics_by_hand():
    pictures = [faces_of([X, Y]), faces_of([Z, Z, X]), faces_of([]), faces_of([Y, Z])]
    assert set_metrics(pictures, [2, 2, 3, 3]) == {
        "count_accuracy": 25,
        "unique_face_accuracy": 75,
        "global_identity_spread": 30,
    }


def test_a_chain_of_matches_is_one_identity():
    assert similarity.identities(faces_of([X, Z, Y, X + Y]).embeddings, 0.5).tolist() == [0, 1, 0, 0]


def test_the_threshold_itself_is_a_duplicate():
    pair = faces_of([[1, 0, 0, 0], [1, 1, 1, 1]])
    assert set_metrics([pair], [2])["global_identity_spread"] == 50
    assert [set_metrics([pair], [2], threshold)["unique_face_accuracy"] for threshold in (None, 0.51)] == [0, 100]


def test_extra_faces_lift_the_spread_past_100():
    assert set_metrics([faces_of([X, Y, Z])], [2])["global_identity_spread"] == 150


def test_an_empty_set_is_an_error():
    with pytest.raises(DiscoError, match="at least one picture"):
        set_metrics([], [])


@given(st.integers(0, 999), st.integers(0, 40), st.floats(0.3, 0.95), st.integers(1, 50), st.integers(0, 20))
def test_identities_equal_brute_force_however_the_work_is_cut(seed, size, threshold, tile, pending):
    embeddings = random_group(seed, [size])[0].embeddings
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "TILE", tile)
        patch.setattr(similarity, "_PENDING_LINKS", pending)
        found = similarity.identities(embeddings, threshold)
    assert found.tolist() == brute_force_identities(embeddings, threshold).tolist()
