"""Clustering under a given measure: against plain agglomeration, and against the true classes."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter1d
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._clustering import grouping
from cdm._core.rows.chain import posteriors
from cdm._graph import comparisons
from cdm._graph.knowledge import Knowledge

from cases import every
from reference import neighbours as reference
from support.checks import assert_precise
from support.data import draw
from support.machine import machines, seeds
from support.toy_measures import Lopsided


def known(depth, strength):
    model = np.zeros(depth), strength * np.eye(depth), np.eye(depth)
    return model, cdm.GaussianCDM.from_params(*model)


MODEL, MEASURE = known(3, 6)
LOPSIDED = Lopsided().fit(np.zeros((1, 3)))
class_sizes = st.lists(st.sampled_from([1, 1, 2, 7, 10]), min_size=1, max_size=5)


def without_a_matrix():
    return mock.patch.object(grouping, "_MOST_ROWS_IN_A_MATRIX", 0)


def nothing(n_rows):
    return Knowledge(*np.full((2, n_rows), -1))


def settings_for(n_rows):
    return grouping.Settings(1, n_rows, None, None, False, False)


def partition(labels):
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in set(labels)}


@given(seeds, class_sizes, machines)
def test_a_threshold_gives_plain_average_linkage(seed, sizes, machine):
    X, _ = draw(np.random.default_rng(seed), MODEL, sizes)
    expected = reference.average_linkage(MEASURE.similarity(X), lambda count: 0.7)
    with machine.running():
        assert partition(cdm.Clustering(MEASURE, threshold=0.7).fit_predict(X)) == expected


@given(seeds, st.integers(1, 5), st.sampled_from([0, 0.5, 0.99]))
def test_posteriors_in_time_order_sum_over_all_paths(seed, n_rows, stay):
    rng, priors = np.random.default_rng(seed), np.array([0.5, 0.3, 0.15, 0.05])
    options = [
        {own: rng.normal(0, 5) for own in rng.permutation(4)[: rng.integers(1, 5)]}
        for _ in range(n_rows)
    ]
    classes, evidence = map(
        np.array, zip(*(o for row in options for o in row.items()), strict=True)
    )
    found = posteriors(np.cumsum([0, *map(len, options)]), classes, evidence, priors, stay)
    assert_precise(found, reference.chain_posteriors(options, priors, stay))


@given(seeds, class_sizes, st.integers(1, 4))
def test_other_measures_merge_by_average_linkage_of_both_directions(seed, sizes, count):
    X, _ = draw(np.random.default_rng(seed), MODEL, [*sizes, 3])
    expected = reference.average_linkage(LOPSIDED.p_same(X), lambda _: 0.5, count)
    assert partition(cdm.Clustering(LOPSIDED, min_clusters=count).fit_predict(X)) == expected
    measure = cdm.CohortNormalized(LOPSIDED, X)
    expected = reference.average_linkage(measure.similarity(X), lambda _: -math.inf, count)
    assert partition(cdm.Clustering(measure, count).fit_predict(X)) == expected


@pytest.mark.parametrize("sizes", [[300], [400, 200, 30], [6] * 100, [40] * 5 + [1] * 60])
def test_classes_of_any_size_are_found(sizes):
    model, measure = known(32, 6)
    X, y = draw(np.random.default_rng(0), model, sizes)
    for count in (None, len(sizes)):
        assert partition(cdm.Clustering(measure, count).fit_predict(X.astype("f4"))) == partition(y)


def test_heavy_tails_do_not_inflate_the_count():
    rng, (_, measure) = np.random.default_rng(0), known(16, 3)
    y = np.repeat(np.arange(20), 30)
    noise = rng.normal(size=(600, 16)) * np.where(rng.random((600, 1)) < 0.1, 1.6, 1)
    X = np.sqrt(3) * rng.normal(size=(20, 16))[y] + noise
    with_stragglers = cdm.Clustering(measure, threshold=2).fit(X).n_clusters_
    found = cdm.Clustering(measure).fit(X)
    assert abs(found.n_clusters_ - 20) < (with_stragglers - 20) / 2
    assert adjusted_rand_score(y, found.labels_) > 0.9


def test_a_stray_row_does_not_take_the_place_of_a_class():
    X = np.array([0.0] * 20 + [5] * 20 + [12])[:, None]
    labels = cdm.Clustering(known(1, 100)[1], 2).fit_predict(X)
    assert labels.tolist() == [0] * 20 + [1] * 21


@given(
    seeds,
    st.lists(st.integers(1, 40), min_size=2, max_size=2),
    st.integers(1, 40),
)
def test_bounds_hold_and_bind_only_when_they_must(seed, bounds, n_distinct):
    rng, (fewest, most) = np.random.default_rng(seed), sorted(bounds)
    X = (4 * rng.normal(size=(n_distinct, 3)))[np.arange(40) % n_distinct]
    free = cdm.Clustering(MEASURE).fit(X)
    bounded = cdm.Clustering(MEASURE, min_clusters=fewest, max_clusters=most).fit(X)
    if fewest <= free.n_clusters_ <= most:
        assert np.array_equal(bounded.labels_, free.labels_)
        assert np.array_equal(bounded.probabilities_, free.probabilities_)
    assert fewest <= bounded.n_clusters_ <= most
    assert list(dict.fromkeys(bounded.labels_)) == list(range(bounded.n_clusters_))
    assert bounded.n_clusters_ == np.clip(free.n_clusters_, fewest, most)


def test_from_no_rows_up():
    assert cdm.Clustering(MEASURE).fit_predict(np.empty((0, 3))).tolist() == []
    for X, expected in [([[1]], [0]), ([[1], [1]], [0, 0]), ([[9], [-9]], [0, 1])]:
        assert cdm.Clustering(known(1, 9)[1]).fit_predict(X).tolist() == expected


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_similarity_that_overflows_is_an_error():
    with pytest.raises(ValueError, match="infinite in float32"):
        cdm.Clustering(known(1, 9)[1], 1).fit(np.array([[0], [1], [1e30]], "f4"))


@every()
def test_every_measure_clusters(case):
    X, _ = case.rows(0, 14)
    with without_a_matrix():
        labels = cdm.Clustering(FrozenEstimator(case.fitted()), 3).fit_predict(X)
    assert sorted(set(labels)) == [0, 1, 2]


def test_linkage_of_many_rows_needs_no_matrix():
    model, measure = known(32, 6)
    X, y = draw(np.random.default_rng(0), model, [3] * 150 + [60])
    with without_a_matrix():
        assert partition(cdm.Clustering(measure, threshold=0).fit_predict(X)) == partition(y)


def test_neighbours_from_partitions_give_the_classes():
    model, measure = known(16, 30)
    X, y = draw(np.random.default_rng(0), model, [25] * 40)
    with (
        mock.patch.object(comparisons, "_LEAST_ROWS_TO_PARTITION", 0),
        mock.patch("cdm._engine.partitions.partitions.LEAST_ENTRIES", 0),
        mock.patch("cdm._engine.partitions.partitions._QUERIES", 100),
    ):
        assert partition(cdm.Clustering(measure).fit_predict(X.astype("f4"))) == partition(y)


@pytest.mark.parametrize("count", [None, 3, 30])
def test_the_order_of_the_rows_changes_nothing(count):
    rng = np.random.default_rng(0)
    X, order = draw(rng, MODEL, [9] * 25)[0].round(), rng.permutation(225)
    first, second = (cdm.Clustering(MEASURE, count).fit(own) for own in (X, X[order]))
    assert np.array_equal(first.probabilities_[order], second.probabilities_)
    assert partition(first.labels_[order]) == partition(second.labels_)


def test_many_copies_of_a_row_stay_with_its_class():
    model, measure = known(32, 6)
    X, y = draw(np.random.default_rng(0), model, [8] * 20)
    rows = np.r_[np.arange(160).repeat(3), [0] * 100]
    assert partition(cdm.Clustering(measure).fit_predict(X[rows])) == partition(y[rows])


@pytest.mark.parametrize("shift", [0, 25])
def test_ratios_that_are_all_too_high_do_not_make_one_cluster(shift):
    model, measure = known(32, 2)
    X, y = draw(np.random.default_rng(0), model, [25] * 12)
    found = grouping.grouped(measure.similarity(X) + shift, nothing(300), settings_for(300))
    assert adjusted_rand_score(y, found.labels) > 0.95
    chances = expit(measure.similarity(X) + shift + found.weighed.level)
    assert chances.mean() == pytest.approx(1 / 12, rel=0.2)


def test_the_weighed_pairs_have_honest_odds():
    model, measure = known(12, 1.5)
    X, y = draw(np.random.default_rng(0), model, [10] * 40)
    weighed = grouping.grouped(measure.similarity(X), nothing(400), settings_for(400)).weighed
    same, chances = np.equal(*y[weighed.pairs].T), expit(weighed.log_odds)
    assert 10 * 400 < len(same) < 20 * 400
    for band in (chances < 0.3, chances > 0.6):
        assert same[band].mean() == pytest.approx(chances[band].mean(), abs=0.12)


def test_a_count_is_no_worse_than_average_linkage_with_it():
    model, measure = known(12, 2)
    for sizes in [20] * 12, [60, 30] + [1] * 60:
        X, y = draw(np.random.default_rng(0), model, sizes)
        ours, plain = (
            adjusted_rand_score(y, cdm.Clustering(measure, len(sizes), threshold=t).fit_predict(X))
            for t in (None, -1e9)
        )
        assert ours >= plain


def test_a_clone_keeps_a_fitted_measure_of_its_own(capsys):
    X, _ = draw(np.random.default_rng(0), MODEL, [4, 4])
    twin = clone(cdm.Clustering(MEASURE, verbose=True))
    assert twin.measure is not MEASURE
    assert np.array_equal(twin.fit_predict(X), cdm.Clustering(MEASURE).fit_predict(X))
    assert "merging" in capsys.readouterr().err
    with pytest.raises(NotFittedError):
        cdm.Clustering(cdm.GaussianCDM()).fit(X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 0}, "n_clusters must be at least 1"),
        ({"n_clusters": 2.5}, "n_clusters must be an integer"),
        ({"n_clusters": 4}, "n_clusters=4 is more than X has rows"),
        ({"min_clusters": 4}, "min_clusters=4 is more than X has rows"),
        ({"min_clusters": 3, "max_clusters": 2}, "max_clusters must be at least 3"),
        ({"prior": 1}, "prior must be a probability"),
        ({"prior": 0.1, "threshold": 2}, "no threshold"),
        ({"threshold": np.nan}, "threshold must be a number"),
        ({"ordered": "yes"}, "ordered must be one of"),
        ({"measure": "cosine"}, "a measure or 'precomputed'"),
        ({"n_clusters": 3, "max_clusters": 2}, "outside"),
        ({"measure": cdm.CohortNormalized(MEASURE, np.eye(3))}, "n_clusters, or recalibrate"),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(settings, message):
    clustering = cdm.Clustering(MEASURE).fit(np.ones((2, 3)))
    with pytest.raises((ValueError, TypeError), match=message):
        clustering.set_params(**settings).fit(np.eye(3))
    assert clustering.labels_.tolist() == [0, 0]


def test_the_prior_is_estimated_and_single_rows_stay_alone():
    model, measure = known(16, 3)
    for sizes in [5] * 100, [1] * 450 + [2] * 25:
        X, y = draw(np.random.default_rng(0), model, sizes)
        found = cdm.Clustering(measure).fit(X)
        share = np.mean((y[:, None] == y)[~np.eye(500, dtype=bool)])
        assert found.prior_ == pytest.approx(share, rel=0.35)
        assert found.n_clusters_ == pytest.approx(len(sizes), rel=0.08)
    counts = [cdm.Clustering(measure, prior=p).fit(X).n_clusters_ for p in (1e-7, 1e-3, 0.1)]
    assert counts[0] > counts[1] > counts[2]


def test_probabilities_tell_the_doubtful_rows():
    model, measure = known(6, 3)
    X, y = draw(np.random.default_rng(0), model, [40] * 8)
    found = cdm.Clustering(measure, 8).fit(X)
    right = np.array([np.bincount(y[found.labels_ == own]).argmax() for own in found.labels_]) == y
    # A mean of pairs is less evidence than the model's set would be, so they are cautious.
    assert right.mean() - 0.15 < found.probabilities_.mean() < right.mean()
    assert found.probabilities_[~right].mean() < found.probabilities_[right].mean() - 0.15


def meeting(shares, strength, seed=0, depth=16):
    rng, (_, measure) = np.random.default_rng(seed), known(depth, strength)
    who = rng.choice(len(shares), 30, p=shares).repeat(12)
    X = np.sqrt(strength) * rng.normal(size=(len(shares), depth))[who]
    return measure, X + rng.normal(size=X.shape), who


@pytest.mark.parametrize("precomputed", [False, True])
def test_time_order_mends_noisy_rows(precomputed):
    measure, X, who = meeting([0.4, 0.3, 0.3], 0.4)
    arguments = ("precomputed", measure.similarity(X)) if precomputed else (measure, X)
    plain, in_order = (
        adjusted_rand_score(
            who, cdm.Clustering(arguments[0], 3, ordered=o).fit_predict(arguments[1])
        )
        for o in (False, True)
    )
    assert in_order > 0.9 > plain + 0.1


def test_a_shared_channel_does_not_make_two_voices_one():
    measure, X, who = meeting([0.7, 0.3], 3)
    assert np.quantile(measure.similarity(X + 8), 0.01) > 0
    assert partition(cdm.Clustering(measure).fit_predict(X + 8)) == partition(who)
    assert cdm.Clustering(measure).fit(X[who == 0] + 8).n_clusters_ == 1
    with_stray = np.vstack([X + 8, np.full((1, 16), -8)])
    assert partition(cdm.Clustering(measure, 2).fit_predict(with_stray)[:-1]) == partition(who)


@pytest.mark.parametrize("ordered", [False, True])
def test_fragments_of_a_speaker_dissolve_but_a_brief_speaker_stays(ordered):
    measure, X, who = meeting([0.5, 0.5], 3, depth=64)
    # Overlapping windows share their noise, of which there is more than the model expects.
    X += 2.6 * uniform_filter1d(np.random.default_rng(1).normal(size=X.shape), 6, axis=0)
    X[100:104], who[100:104] = np.random.default_rng(2).normal(-4, 1, (4, 64)), 2
    assert cdm.Clustering(measure, threshold=0).fit(X).n_clusters_ > 3
    assert partition(cdm.Clustering(measure, ordered=ordered).fit_predict(X)) == partition(who)


@pytest.mark.parametrize("shares", [[1], [0.5, 0.5], [0.4, 0.3, 0.3]])
def test_overlapping_windows_without_labels_give_the_speakers(shares):
    rng = np.random.default_rng(0)
    who = rng.choice(len(shares), 12, p=shares).repeat(20)
    noise = 2 * uniform_filter1d(rng.normal(size=(240, 64)), 4, axis=0)
    X = rng.normal(size=(len(shares), 64))[who] + noise
    labels = cdm.Clustering(cdm.AutoCDM().fit(X), ordered=True).fit_predict(X)
    assert partition(labels) == partition(who)


def test_a_precomputed_matrix_gives_the_measures_clusters():
    X, _ = draw(np.random.default_rng(0), MODEL, [6] * 12)
    own = cdm.Clustering(MEASURE).fit(X)
    given = cdm.Clustering("precomputed").fit(MEASURE.similarity(X))
    assert np.array_equal(own.labels_, given.labels_)
    assert_precise(own.probabilities_, given.probabilities_)
    with pytest.raises(ValueError, match="square"):
        given.fit(X)
    with pytest.warns(UserWarning, match="distances and probabilities"):
        given.fit(MEASURE.distance(X))


def test_doubtful_measures_and_foreign_rows_get_a_warning():
    X, y = draw(np.random.default_rng(0), known(12, 6)[0], [5] * 60)
    with pytest.warns(UserWarning, match="not calibrated.*recalibrate"):
        cdm.Clustering(cdm.GaussianCDM(calibrate=False).fit(X, y)).fit(X)
    measure = cdm.GaussianCDM().fit(X[:200], y[:200])
    cdm.Clustering(measure).fit(X[200:])
    with pytest.warns(UserWarning, match="unlike the rows.*recalibrate") as caught:
        cdm.Clustering(measure).fit(X[200:] / 5 + 7)
    assert caught[0].filename == __file__


class AnyWidth(cdm.EvidenceMeasure):
    """The checks choose the number of columns, which a fitted measure cannot follow."""

    def log_evidence(self, D):
        return -(np.var(D, axis=0).sum() * len(D) / 0.2) - 3


@parametrize_with_checks(
    [cdm.Clustering(AnyWidth())],
    expected_failed_checks=lambda _: {
        "check_estimators_empty_data_messages": "no rows give no labels"
    },
)
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("depth", "spread"), [(2, 400), (4, 40)])
def test_in_few_dimensions_a_true_model_outweighs_chance_shapes(depth, spread):
    rng, model = np.random.default_rng(0), (np.zeros(depth), spread * np.eye(depth), np.eye(depth))
    y = np.arange(100).repeat(np.r_[40, 25, 12, rng.integers(1, 4, 97)])
    X = np.sqrt(spread) * rng.normal(size=(100, depth))[y] + rng.normal(size=(len(y), depth))
    measure, share = cdm.GaussianCDM.from_params(*model), np.mean(y[:, None] == y) - 1 / len(y)
    free, told = (
        adjusted_rand_score(y, cdm.Clustering(measure, threshold=own).fit_predict(X))
        for own in (None, -np.log(share))
    )
    assert free > told - 0.1
