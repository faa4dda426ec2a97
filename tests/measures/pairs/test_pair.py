import copy
from itertools import combinations
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._base.measure import scorer_of
from cdm._measures.pairs import pair_loss as pair_sets
from cdm._measures.pairs import quadratic
from cdm._measures.pairs import training_pairs as lessons
from cdm._measures.pairs.fitting import quadratic_scorer
from cdm._measures.pairs.pair_loss import AllPairs, ListedPairs, sample_pairs
from cdm._measures.pairs.quadratic import Objective, Start, correction
from cdm._util.columns import Columns

from reference import pairs as reference
from support.batches import batches, prototype_error
from support.checks import (
    assert_precise,
    assert_top_k,
    may_be_unusual,
    may_find_nothing,
    may_find_suspects,
)
from support.data import classes
from support.inside import lazy_scores
from support.machine import machines, seeds
from support.pairs import PSI, gaussian_pairs, paired


def random_objective(rng, n_rows, depth, dtype=np.float64):
    start = Start.of_gaussian(rng.exponential(2, depth)).calibrated(0.7, 0.3)
    objective = Objective(start, rng.normal(size=(n_rows, depth)).astype(dtype))
    return objective, rng.normal(size=objective.size) * rng.choice([0.1, 3])


def whole(start, parameters):
    """L, G, c and k of the start and its correction together."""
    cross, own, linear, constant = correction(start, parameters)
    rest = (0, len(start.cross) - len(linear))
    return (
        np.pad(cross, rest) + np.diag(start.cross),
        np.pad(own, rest) + np.diag(start.own),
        np.pad(linear, rest),
        constant + start.constant,
    )


@given(seeds, st.integers(3, 40), st.integers(1, 5), st.sampled_from(["f4", "f8"]), machines)
def test_the_loss_and_its_gradient_equal_the_sum_over_pairs(seed, n_rows, depth, dtype, machine):
    rng = np.random.default_rng(seed)
    codes = np.sort(np.append([0, 0, 1], rng.integers(rng.integers(1, 9), size=n_rows - 3)))
    rows = np.array(list(combinations(range(n_rows), 2)))
    same, tolerance = codes[rows[:, 0]] == codes[rows[:, 1]], 1e-4 if dtype == "f4" else 1e-11
    with (
        machine.running(),
        mock.patch.object(pair_sets, "_BLOCK_ROWS", 7),
        mock.patch.object(quadratic, "MOST_LEARNT", 3),
    ):
        objective, parameters = random_objective(rng, n_rows, depth, dtype)
        start, X = objective.start, objective.features.astype("f8")
        loss, gradient = reference.loss_and_gradient(X, rows, same, *whole(start, parameters))
        origin = whole(start, 0 * parameters)
        # The map from the parameters is linear, so the chain rule needs only its columns.
        chained = [
            sum(
                np.sum(g * (a - b))
                for g, a, b in zip(gradient, whole(start, unit), origin, strict=True)
            )
            for unit in np.eye(len(parameters))
        ]
        for pairs in (AllPairs(codes), ListedPairs(rows, same)):
            found = objective.loss_and_gradient(parameters, pairs)
            np.testing.assert_allclose(found[0], loss, rtol=tolerance, atol=tolerance)
            np.testing.assert_allclose(found[1], chained, rtol=tolerance, atol=tolerance)


@given(seeds, st.integers(1, 6), machines)
def test_vectors_and_biases_give_the_quadratic_score(seed, depth, machine):
    with machine.running(), mock.patch.object(quadratic, "MOST_LEARNT", 4):
        objective, parameters = random_objective(np.random.default_rng(seed), 5, depth)
        X, model = objective.features, whole(objective.start, parameters)
        eye = np.eye(depth)
        space = scorer_of(cdm.GaussianCDM.from_params(np.zeros(depth), eye, eye)).space
        scorer = quadratic_scorer(space, objective.start, parameters, Columns("PairCDM"))
        vectors, bias = scorer.embed(X @ np.linalg.inv(space.model.projection))
    exact = np.array([[reference.score(x, y, *model) for y in X] for x in X])
    assert_precise(vectors * scorer.signs @ vectors.T + bias + bias[:, None], exact)


def test_the_start_under_a_style_is_the_ratio_of_two_densities():
    psi, style, x, y = 3.0, 5.0, np.array([0.7]), np.array([-2.0])
    matched, unmatched = (
        multivariate_normal(cov=own * np.eye(2) + shared).logpdf([*x, *y])
        for own, shared in [(1, psi + style), (1 + psi, style)]
    )
    start = Start.of_gaussian(np.array([psi]), style)
    assert reference.score(x, y, *whole(start, np.zeros(4))) == pytest.approx(matched - unmatched)


@given(seeds, st.integers(0, 25))
def test_an_unbounded_sample_is_every_pair_within_a_batch(seed, n_rows):
    codes = np.random.default_rng(seed).integers(9, size=n_rows)
    pairs = sample_pairs(codes, codes % 3, 1000, seed)
    expected = [p for p in combinations(range(n_rows), 2) if codes[p[0]] % 3 == codes[p[1]] % 3]
    assert sorted(map(tuple, np.sort(pairs.rows))) == expected
    assert np.array_equal(pairs.same, codes[pairs.rows[:, 0]] == codes[pairs.rows[:, 1]])


def test_a_bounded_sample_is_uniform_over_pairs_not_classes():
    codes = np.repeat([0, 1], [100, 300])
    pairs = sample_pairs(codes, 0 * codes, 5000, 0)
    assert codes[pairs.rows[pairs.same, 0]].mean() == pytest.approx(0.9, abs=0.015)


def test_an_infinite_penalty_is_the_gaussian_measure():
    X, y = classes()
    expected = cdm.GaussianCDM().fit(X, y).similarity(X)
    assert_precise(cdm.PairCDM(penalty=np.inf).fit(X, y).similarity(X), expected)


@may_find_suspects
def test_training_is_taken_up_where_the_gaussian_model_is_wrong():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(400), 4)
    # Skewed quantities, whose noise grows with their size.
    X = rng.exponential(size=(400, 8))[y] ** 2 * (1 + 0.3 * rng.normal(size=(1600, 8)))
    measures = [kind().fit(X[:800], y[:800]) for kind in (cdm.PairCDM, cdm.GaussianCDM)]
    learnt, generative = (cdm.evaluate(measure, X[800:], y[800:]) for measure in measures)
    assert measures[0].penalty_ < np.inf
    assert learnt.cllr < generative.cllr
    assert learnt.eer < generative.eer


def test_training_is_held_back_where_it_would_overfit():
    X, y = classes(n_classes=90, size=4, depth=25)
    X += 3 * np.random.default_rng(1).normal(size=X.shape)
    chosen, generative, free = (
        cdm.evaluate(cdm.PairCDM(penalty=penalty).fit(X[:160], y[:160]), X[160:], y[160:]).cllr
        for penalty in ("auto", np.inf, 1e-4)
    )
    assert chosen < 1.05 * generative < free


def test_pairs_from_within_batches_beat_pooled_ones():
    rng = np.random.default_rng(0)
    X, y, batch = batches(rng, 150, 8)
    within = cdm.PairCDM().fit(X, y, batch=batch)
    with pytest.warns(UserWarning, match="held-out rows"):
        pooled = cdm.PairCDM().fit(X[:500], y[:500])
    assert (
        prototype_error(within, rng, 10_000) < 0.175 < 0.45 < prototype_error(pooled, rng, 10_000)
    )
    order = rng.permutation(len(y))
    renamed = cdm.PairCDM().fit(X[order], ((y + batch) % 3)[order], batch=-batch[order])
    np.testing.assert_allclose(renamed.similarity(X[:9]), within.similarity(X[:9]), atol=1e-5)


def test_unmatched_pairs_need_not_be_independent():
    rng = np.random.default_rng(0)
    A, B, same = gaussian_pairs(rng, 8000, 0.5)
    # All pairs agree in the column that the generative model trusts most.
    B[:, -1] = A[:, -1] + rng.normal(size=len(A))
    learnt, generative = (
        cdm.PairCDM(penalty=penalty).fit_pairs(A[::4], B[::4], same[::4])
        for penalty in ("auto", np.inf)
    )
    scores = [m.similarity(A[1::2], B[1::2], pairs=paired(4000)) for m in (learnt, generative)]
    assert cdm.metrics.cllr(same[1::2], scores[0]) < cdm.metrics.cllr(same[1::2], scores[1])


def test_items_that_a_list_repeats_are_held_out_with_their_class():
    X, y = classes()
    pairs = sample_pairs(y, 0 * y, 400, 0)
    A, B = X[pairs.rows.T]
    lesson = lessons.PairLesson.of(A, B, pairs.same, 0)
    assert np.array_equal(np.bincount(lesson.codes), np.bincount(y))
    training, held = lesson.split(0)
    assert not np.intersect1d(lesson.codes[training], lesson.codes[held]).size
    assert lesson.listed(held).has_both_kinds
    assert len(lessons.PairLesson.of(A.mean(0) < A, A.mean(0) < B, pairs.same, 0).rows) == 1400
    forwards = cdm.PairCDM(penalty=1).fit_pairs(A, B, pairs.same)
    backwards = cdm.PairCDM(penalty=1).fit_pairs(B[::-1], A[::-1], pairs.same[::-1])
    np.testing.assert_allclose(forwards.similarity(X), backwards.similarity(X), atol=1e-5)


def test_listed_pairs_give_the_true_ratio():
    rng = np.random.default_rng(0)
    measure = cdm.PairCDM().fit_pairs(*gaussian_pairs(rng, 5000, 0.5))
    true = cdm.GaussianCDM.from_params(0 * PSI, np.diag(PSI), np.eye(8))
    A, B, same = gaussian_pairs(rng, 100_000, 0.01)
    found, best = (m.similarity(A, B, pairs=paired(len(A))) for m in (measure, true))
    assert cdm.metrics.eer(same, found) < 1.03 * cdm.metrics.eer(same, best)
    assert expit(found - np.log(99)).mean() == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(max_iter=500),
        make_pipeline(LogisticRegression(max_iter=500, class_weight="balanced")),
        LogisticRegression(max_iter=500, class_weight={0: 3, 1: 1}),
        DecisionTreeClassifier(min_samples_leaf=100),
        RidgeClassifier(),
    ],
    ids=["plain", "balanced", "weighted", "probabilities", "decisions"],
)
def test_the_share_of_matches_in_training_is_corrected_for(classifier):
    rng = np.random.default_rng(0)
    measure = cdm.PairCDM(classifier).fit_pairs(*gaussian_pairs(rng, 3000, 0.2))
    A, B, _ = gaussian_pairs(rng, 5000, 0.5)
    assert measure.prior_ == pytest.approx(0.2, abs=0.02)
    p_same = measure.p_same(A, B, pairs=paired(5000), prior=0.5)
    assert p_same.mean() == pytest.approx(0.5, abs=0.025)
    assert np.array_equal(measure.similarity(A[:9], B[:9]), measure.similarity(B[:9], A[:9]).T)


def test_a_classifier_learns_classes_that_differ_in_spread():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(160), 4)
    X = np.exp(1.5 * rng.normal(size=(160, 1)))[y] * rng.normal(size=(640, 4))
    trees, plain = (
        cdm.PairCDM(classifier).fit(X[:400], y[:400]).score(X[400:], y[400:])
        for classifier in (HistGradientBoostingClassifier(max_iter=40), None)
    )
    assert trees > plain + 0.05


def test_search_is_screened_and_vectors_survive_recalibration():
    X, y = classes(n_classes=5000, size=4, depth=24)
    measure = cdm.PairCDM(penalty=0.01).fit(X[:200], y[:200])
    measure = measure.recalibrate(X[200:400], y[200:400], method="affine")
    rows = X.astype(np.float32)
    gallery, exact = cdm.Gallery(measure, rows), measure.similarity(rows[:6].astype("f8"), rows)
    assert lazy_scores(gallery, rows[:6]).screened(3) is not None
    found = gallery.search(rows[:6], k=3)
    assert_top_k(found.similarity, found.index, exact)
    np.testing.assert_allclose(
        gallery.query_vectors(rows[:6]) @ gallery.vectors().T, exact, atol=1e-2
    )


def test_a_sample_of_rows_keeps_the_rare_matches(monkeypatch):
    monkeypatch.setattr(lessons, "_MOST_ROWS_IN_ALL_PAIRS", 60)
    codes = np.append(np.repeat(np.arange(6), 2), np.arange(6, 500))
    keys = np.random.default_rng(0).normal(size=len(codes))
    lesson = lessons.Lesson(keys[:, None], codes, 0)
    sample = lesson.sample(lesson.order)
    assert len(sample) == 60
    assert lesson.listed(sample).same.sum() == 6
    for training, held in map(lesson.split, range(lessons.N_FOLDS)):
        assert lesson.listed(held).same.sum() == 2
        assert not np.intersect1d(codes[training], codes[held]).size


@may_find_nothing
def test_awkward_training_data():
    X, y = classes()
    batch = y // 3

    def scores(rows, **arguments):
        measure = cdm.PairCDM(penalty=0.1).fit(rows, y, **arguments)
        return measure.similarity(rows[:12])

    for arguments in ({}, {"batch": batch}):
        expected = scores(X, **arguments)
        for rows in (X * 1e-4, X * 1e6, X + 1e6, np.column_stack([X, np.full(len(X), 0.1)])):
            np.testing.assert_allclose(scores(rows, **arguments), expected, rtol=1e-4, atol=1e-4)
        for rows in (np.column_stack([X, X, y, batch]), X[y * 5]):
            assert np.isfinite(scores(rows, **arguments)).all()
    wide = np.random.default_rng(0).normal(size=(24, 3000))
    assert np.isfinite(cdm.PairCDM().fit(wide, np.arange(24) // 3).similarity(wide)).all()
    with pytest.warns(UserWarning, match="generative start is kept"):
        assert cdm.PairCDM().fit_pairs(X[:2], X[[2, 9]], [1, 0]).penalty_ == np.inf


@may_be_unusual
def test_bad_input_is_named_and_changes_nothing():
    X, y = classes()
    fitted = cdm.PairCDM(penalty=1).fit(X, y)
    measure, same, frame = copy.deepcopy(fitted), y % 2, pd.DataFrame(X)
    for message, call in [
        ("A has shape", lambda: measure.fit_pairs(X, X[1:], same)),
        ("B has NaN", lambda: measure.fit_pairs(X, X * np.nan, same)),
        ("B has other columns", lambda: measure.fit_pairs(frame, frame.iloc[:, ::-1], same)),
        ("same has 149 labels", lambda: measure.fit_pairs(X, X, same[1:])),
        ("same must be", lambda: measure.fit_pairs(X, X, 2 * same - 1)),
        ("same must be", lambda: measure.fit_pairs(X, X, same.astype(str))),
        ("some of each", lambda: measure.fit_pairs(X, X, 0 * same)),
        ("pairs of one kind", lambda: measure.fit(X, y, batch=y)),
        ("pairs of one kind", lambda: measure.fit(X, y, batch=np.arange(150) % 5)),
        ("batch has 3 labels", lambda: measure.fit(X, y, batch=[1, 2, 3])),
        ("only 1 class", lambda: measure.fit(X, 0 * y)),
        ("Rescale", lambda: measure.fit(1e200 * X, y)),
        ("overflows", lambda: measure.similarity(1e200 * X)),
        ("penalty", lambda: cdm.PairCDM(penalty=-1).fit(X, y)),
        ("random_state", lambda: cdm.PairCDM(random_state="a").fit(X, y)),
        ("classifier must", lambda: cdm.PairCDM(LinearRegression()).fit(X, y)),
        ("classifier must", lambda: cdm.PairCDM(LogisticRegression).fit(X, y)),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert np.array_equal(measure.similarity(X), fitted.similarity(X))


@pytest.mark.filterwarnings("ignore:There are too few classes")
@parametrize_with_checks([cdm.PairCDM(), cdm.PairCDM(DecisionTreeClassifier(max_depth=2))])
@may_find_nothing
def test_scikit_learn(estimator, check):
    check(estimator)
