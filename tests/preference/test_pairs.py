from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from disco_core.errors import DiscoError
from training.config.schema import AdpoConfig
from training.objectives.adpo import adaptive_beta
from training.tasks.characters.pairs import select

# Each aspect has mean 0. The first two candidates trade off, and the third beats only the last.
BY_HAND = np.array([[[2.0, 1.0, 1.0], [1.0, 2.0, 0.5], [-1.0, -1.0, 0.5], [-2.0, -2.0, -2.0]]])


def pairs(scores, **settings):
    """With a critic, whose scores are not rescaled."""
    return select(scores, AdpoConfig(critic=Path("critic"), **settings)).pairs[:, 1:].tolist()


def test_a_winner_is_strictly_better_on_every_aspect():
    assert pairs(BY_HAND, threshold=None) == [[0, 2], [0, 3], [1, 3], [2, 3]]


def test_without_dominance_the_mean_decides():
    assert pairs(BY_HAND, threshold=None, dominance=False) == [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]


def test_the_threshold_holds_the_winner_on_each_aspect_and_includes_itself():
    assert pairs(BY_HAND, threshold=0.5) == [[0, 2], [0, 3], [1, 3]]
    assert pairs(BY_HAND, threshold=0.51) == [[0, 2], [0, 3]]


def test_each_prompt_keeps_its_pairs_that_differ_most_in_identity():
    both = np.concatenate([BY_HAND, BY_HAND[:, ::-1]])
    assert pairs(both, threshold=None, pairs_per_prompt=2) == [[1, 3], [0, 3], [2, 0], [3, 0]]
    assert pairs(BY_HAND, threshold=None, pairs_per_prompt=1, aspects=("prompt_following",)) == [[0, 3]]


def test_an_aspect_that_does_not_decide_needs_no_score():
    assert len(pairs(BY_HAND * [np.nan, 1, np.nan], threshold=None, aspects=("identity_consistency",))) == 6


def test_one_aspect_is_plain_dpo():
    assert pairs(BY_HAND, threshold=None, aspects=("visual_quality",)) == [[0, 1], [0, 2], [0, 3], [1, 3], [2, 3]]


@pytest.mark.parametrize(("gap", "beta"), [(0, 3162), (0.4, 5000), (1, 6048)])
def test_beta_follows_the_gap_as_published(gap, beta):
    assert adaptive_beta(gap, AdpoConfig()) == pytest.approx(beta, abs=0.5)
    assert adaptive_beta(gap, AdpoConfig(beta_range=0)) == 5000


@pytest.mark.parametrize("dominance", [True, False])
def test_a_candidate_without_a_score_is_counted_and_never_paired(dominance):
    scores = BY_HAND.copy()
    scores[0, 0, 0] = np.nan
    selection = select(scores, AdpoConfig(threshold=None, dominance=dominance))
    assert 0 not in selection.pairs[:, 1:]
    assert selection.metrics["pairs/unscored_candidates"] == 1


@given(st.integers(0, 999), st.lists(st.floats(0.01, 100), min_size=3, max_size=3), st.floats(-50, 50))
def test_pairs_match_brute_force_in_any_units(seed, scales, offset):
    raw = np.random.default_rng(seed).normal(size=(30, 4, 3))
    z = (raw - raw.mean(axis=(0, 1))) / raw.std(axis=(0, 1))
    expected = [[g, w, lo] for g, w, lo in np.ndindex(30, 4, 4) if all(z[g, w] > z[g, lo]) and min(z[g, w]) >= -0.5]
    assert select(raw * scales + offset, AdpoConfig()).pairs.tolist() == expected


def test_the_advised_threshold_keeps_a_pair():
    with pytest.raises(DiscoError, match=r"Lower it to 1\.00 or less"):
        pairs(BY_HAND, threshold=3)
    assert pairs(BY_HAND, threshold=1.0)


@pytest.mark.parametrize(
    ("scores", "advice"),
    [
        (BY_HAND * [0, 1, 1], "tie on prompt_following"),
        (BY_HAND[:, :2], "no-dominance"),
        (BY_HAND * [np.nan, 1, 1], "cannot be read"),
    ],
)
def test_when_no_pair_survives_the_advice_names_the_cause(scores, advice):
    with pytest.raises(DiscoError, match=advice):
        select(scores, AdpoConfig())
