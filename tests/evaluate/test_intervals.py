"""The figures equal the trainer's, and their intervals cover what they claim to."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.measurements import faces_of, random_group

from disco_core.faces.thresholds import ARCFACE
from disco_core.metrics import COUNT, GIS, METRIC_TITLES, UNIQUE, set_metrics
from disco_core.similarity import identities, pooled
from training.common.estimates import difference, estimate
from training.common.spread import MOST_LINKS, Linkage, Scan, identities_added
from training.evaluate.options import ScoreOptions
from training.evaluate.score.entries import Entry
from training.evaluate.score.measure import Measurement
from training.evaluate.score.results import Results

pytestmark = pytest.mark.evaluation

OPTIONS = ScoreOptions(Path("pictures"), Path("scores"))
SEEDS, SIZES = st.integers(0, 2**32), st.lists(st.integers(0, 4), min_size=1, max_size=10)


def match_links(embeddings, threshold):
    Scan(embeddings, np.arange(len(embeddings)), threshold, [linkage := Linkage(np.zeros(len(embeddings), int))])
    return linkage.links()


def most_repeated(embeddings, threshold, count):
    return Scan(embeddings, np.arange(len(embeddings)), threshold, []).most_repeated(count)


def added_by(pictures):
    embeddings, owners = pooled(pictures)
    return identities_added(match_links(embeddings, 0.5), owners, len(pictures)).tolist()


def rows_of(pictures, people):
    entries = (Entry(str(index), Path("unread"), int(asked)) for index, asked in enumerate(people))
    measurements = [Measurement(entry, {"faces": faces}) for entry, faces in zip(entries, pictures, strict=True)]
    return Results(measurements, OPTIONS, ARCFACE).rows


def clusters(pictures):
    return len(set(identities(pooled(pictures)[0], 0.5)))


@given(SEEDS, SIZES)
def test_the_figures_are_the_trainer_s_and_lie_within_their_intervals(seed, sizes):
    pictures, people = random_group(seed, sizes), [2] * len(sizes)
    figures = {name: estimate(name, rows_of(pictures, people)) for name in METRIC_TITLES}
    assert {name: figure.value for name, figure in figures.items()} == pytest.approx(set_metrics(pictures, people))
    assert all(low is None or 0 <= low <= value <= high for value, low, high in figures.values())


@pytest.mark.parametrize("at_once", [0, 30, 10**6])
@given(seed=SEEDS, sizes=SIZES, dimensions=st.integers(6, 14))
def test_what_a_picture_adds_is_what_clustering_without_it_loses(at_once, seed, sizes, dimensions):
    pictures = random_group(seed, sizes, dimensions)
    lost = [clusters(pictures) - clusters(pictures[:index] + pictures[index + 1 :]) for index in range(len(sizes))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("training.common.spread._LINKS_AT_ONCE", at_once)
        assert added_by(pictures) == lost


@given(SEEDS, st.integers(1, 60), st.integers(3, 50))
def test_links_and_repeats_do_not_depend_on_how_the_work_is_cut(seed, size, tile):
    embeddings = random_group(seed, [size], 3)[0].embeddings.astype(float)
    matches = [np.flatnonzero(row >= 0.5)[:MOST_LINKS] for row in embeddings @ embeddings.T - 2 * np.eye(size)]
    repeated = sorted(map(sorted, most_repeated(embeddings, 0.5, 1)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("disco_core.similarity.TILE", tile)
        links = match_links(embeddings, 0.5)
        assert sorted(map(sorted, most_repeated(embeddings, 0.5, 1))) == repeated
    assert links.T.tolist() == [[face, other] for face, own in enumerate(matches) for other in own]


def test_a_face_between_two_crowds_takes_one_identity_away():
    crowds = [faces_of([vector]) for vector in [(1, 0, 0), (0, 1, 0)] * 3 * MOST_LINKS]
    pictures = [*crowds, faces_of([(0, 0, 1)]), faces_of([(1, 1, 0)])]
    assert added_by(pictures) == [0] * len(crowds) + [1, -1]


def test_two_stock_faces_joined_by_a_chain_are_shown_apart():
    embeddings = faces_of([(1, 0, 0)] * 3 + [(1, 0.9, 0), (0.3, 1, 0), (0, 0, 1)] + [(-0.4, 1, 0)] * 5).embeddings
    assert [faces.tolist() for faces in most_repeated(embeddings, 0.5, 5)] == [[6, 7, 8, 9, 10, 4], [0, 1, 2, 3]]


@given(st.lists(st.booleans(), min_size=1, max_size=40))
def test_an_accuracy_has_the_exact_interval(passes):
    found = estimate(COUNT, [{"people": 2, "count_correct": passed} for passed in passes])
    expected = stats.binomtest(sum(passes), len(passes)).proportion_ci(method="exact")
    assert found[1:] == pytest.approx((100 * expected.low, 100 * expected.high), abs=1e-6)


def test_a_mean_s_difference_has_student_s_paired_interval_over_pictures_that_both_have():
    old, new = np.random.default_rng(0).normal(size=(2, 9))
    rows = [[{"quality": {"q": value}} for value in values] for values in (old, new)]
    found = difference("q", [*rows[0], {"quality": {"q": 1e6}}], [*rows[1], {"quality": {}}])
    assert found[1:] == pytest.approx(tuple(stats.ttest_rel(new, old).confidence_interval()))


@pytest.mark.parametrize("name", METRIC_TITLES)
def test_a_few_pictures_that_agree_are_not_taken_for_certainty(name):
    rows = rows_of([faces_of(pair) for pair in np.eye(6).reshape(3, 2, 6)], [2] * 3)
    value, low, high = difference(name, rows, rows)
    assert value == 0 and low < -20 and high > 20


def strangers(dimensions):
    return lambda rng, faces: rng.normal(size=(faces, dimensions))


def from_population(people, exponent):
    population, weights = np.random.default_rng(1).normal(size=(people, 128)), np.arange(1.0, people + 1) ** -exponent
    return lambda rng, faces: population[rng.choice(people, faces, p=weights / weights.sum())]


WORLDS = {
    "a few faces everywhere": from_population(20_000, 1.1),
    "a small cast": from_population(300, 0),
    "rare repeats": from_population(20_000, 0),
    "chains of near matches": strangers(28),
}


def simulate(world, pictures, trials):
    """How often each interval holds the average of all trials. The second run keeps half of the first's pictures."""
    rng, found = np.random.default_rng(0), []

    def draw(people, miscounted):
        counts = people + rng.choice([0, -1, 1], len(people), p=[1 - miscounted, miscounted / 2, miscounted / 2])
        return [faces_of(vectors) for vectors in np.split(WORLDS[world](rng, counts.sum()), counts.cumsum()[:-1])]

    for _ in range(trials):
        people = rng.integers(2, 8, pictures)
        first = draw(people, 0.3)
        second = [old if rng.random() < 0.5 else new for old, new in zip(first, draw(people, 0.1), strict=True)]
        old, new = rows_of(first, people), rows_of(second, people)
        found.append([[estimate(name, old), difference(name, old, new)] for name in (COUNT, UNIQUE, GIS)])
    value, low, high = np.moveaxis(np.array(found), -1, 0)
    truth = value.mean(axis=0)
    return ((low <= truth) & (truth <= high)).mean(axis=0), ((high - low).mean(axis=0) / (3.92 * value.std(axis=0)))[2]


@pytest.mark.parametrize("world", ["a few faces everywhere", "chains of near matches"])
def test_intervals_cover_without_being_needlessly_wide(world):
    coverage, spread_width = simulate(world, pictures=30, trials=50)
    assert coverage.min() >= 0.88 and spread_width.max() < 2


@pytest.mark.slow
@pytest.mark.parametrize("pictures", [20, 100])
@pytest.mark.parametrize("world", WORLDS)
def test_coverage_over_many_trials(world, pictures):
    coverage, spread_width = simulate(world, pictures, trials=300)
    print(world, pictures, "coverage", (100 * coverage).round(1).tolist(), "spread's width", spread_width.round(2))
    assert coverage.min() >= 0.92
