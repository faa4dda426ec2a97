import copy
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._batches import model as style
from cdm._core.rows.beam import Search

from reference import batches as reference
from support.batches import MEANS, NOISE, STYLE, batches
from support.data import layouts, random_model
from support.machine import Machine, machines, seeds

TRUE = cdm.BatchClassifier.from_params(MEANS, STYLE, NOISE)


@st.composite
def models(draw):
    rng = np.random.default_rng(draw(seeds))
    depth, n_classes = draw(st.integers(1, 10)), draw(st.integers(2, 4))
    rank, strength = draw(st.integers(0, depth)), draw(st.sampled_from([0.1, 3, 100]))
    centre, between, within = random_model(rng, depth, rank, strength)
    means = centre + rng.normal(size=(n_classes, depth))
    return rng, (means, between, within, rng.dirichlet(np.full(n_classes, 2)))


@given(models(), st.lists(st.integers(1, 4), min_size=1, max_size=5), machines)
def test_a_beam_that_prunes_nothing_equals_enumeration(drawn, sizes, machine):
    rng, model = drawn
    batch = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = model[0][0] + 2 * rng.normal(size=(len(batch), model[0].shape[1]))
    known = np.where(rng.random(len(X)) < 0.2, rng.integers(len(model[0]), size=len(X)), None)
    with machine.running():
        found = cdm.BatchClassifier.from_params(*model).predict_proba(X, batch, known=known)
    for rows in (batch == b for b in range(len(sizes))):
        exact = reference.posteriors(X[rows], *model, list(known[rows]))
        np.testing.assert_allclose(found[rows], exact, atol=1e-9)


@given(models())
def test_single_rows_and_pairs_equal_enumeration(drawn):
    rng, model = drawn
    X = model[0][0] + 2 * rng.normal(size=(3, model[0].shape[1]))
    classifier = cdm.BatchClassifier.from_params(*model)
    alone = [reference.posteriors(x[None], *model)[0] for x in X]
    np.testing.assert_allclose(classifier.predict_proba(X), alone, atol=1e-9)
    same = [[reference.p_same(x, y, *model) for y in X[1:]] for x in X]
    np.testing.assert_allclose(classifier.p_same(X, X[1:]), same, atol=1e-9)
    np.testing.assert_allclose(classifier.p_same(X, pairs=[[0, 2]]), same[0][1], atol=1e-9)


def test_the_default_beam_is_close_to_enumeration_on_batches_of_eight():
    X, _, batch = batches(np.random.default_rng(0), 10, 8)
    exact = [
        reference.posteriors(rows, MEANS, STYLE, NOISE, [1 / 3] * 3) for rows in np.split(X, 10)
    ]
    assert np.abs(TRUE.predict_proba(X, batch) - np.vstack(exact)).mean() < 1e-3


def test_eq_16_needs_the_posterior_of_the_style():
    rng = np.random.default_rng(0)
    X, y, _ = batches(rng, 40_000, 2)
    same, pairs = y[::2] == y[1::2], np.arange(len(X)).reshape(-1, 2)
    corrected = TRUE.p_same(X, pairs=pairs)
    printed = np.zeros(len(pairs))
    for shift in 4 * rng.normal(size=30):
        given_style = softmax(-((X[:, :1] - shift - MEANS[:, 0]) ** 2) / 2, axis=1)
        printed += (given_style[::2] * given_style[1::2]).sum(axis=1) / 30
    for low in (0, 0.25, 0.5):
        chosen = (low <= corrected) & (corrected < low + 0.25)
        assert corrected[chosen].mean() == pytest.approx(same[chosen].mean(), abs=0.02)
    assert printed[corrected < 0.01].mean() > 0.2 > 0.01 > same[corrected < 0.01].mean()


@pytest.mark.parametrize(
    ("n_classes", "n_rows", "residues", "all_equal"),
    [(2, 4, ([0], [1]), (1 / 4, 0)), (3, 3, ([0, 1, 2], [0]), (1 / 9, 1 / 3))],
)
def test_pairwise_values_do_not_fix_the_joint(n_classes, n_rows, residues, all_equal):
    every = np.array(list(product(range(n_classes), repeat=n_rows)))
    for allowed, expected in zip(residues, all_equal, strict=True):
        labellings = every[np.isin(every.sum(axis=1) % n_classes, allowed)]
        pairwise = reference.pairwise(labellings, np.full(len(labellings), 1 / len(labellings)))
        np.testing.assert_allclose(pairwise[np.triu_indices(n_rows, 1)], 1 / n_classes)
        assert np.mean(np.ptp(labellings, axis=1) == 0) == pytest.approx(expected)


def test_larger_batches_and_known_labels_lower_the_error():
    rng = np.random.default_rng(0)
    X, y, batch = batches(rng, 500, 8)
    classifier = cdm.BatchClassifier().fit(X, y, batch=batch)
    np.testing.assert_allclose(classifier.means_, MEANS, atol=0.5)
    X, y, batch = batches(rng, 1500, 8)
    alone, twos, eights = (
        1 - classifier.score(X, y, batch=b) for b in (None, np.arange(len(y)) // 2, batch)
    )
    given = np.arange(len(y)) % 8 == 0
    helped = classifier.predict(X, batch, known=np.where(given, y, np.nan))
    assert np.array_equal(helped[given], y[given])
    assert alone > 0.45 > twos > 0.175 > eights > np.mean((helped != y)[~given])


@pytest.mark.parametrize("size", [40, 1000])
def test_long_batches_come_near_the_error_of_a_known_style(size):
    X, y, batch = batches(np.random.default_rng(0), 12_000 // size, size)
    known_style = 4 / 3 * norm.sf(1.5)
    assert 1 - TRUE.score(X, y, batch=batch) < known_style + 0.015


def test_the_covariances_are_recovered_also_if_classes_share_no_batch():
    X, y, batch = batches(np.random.default_rng(0), 3000, 4)
    apart = batch % 2
    classifier = cdm.BatchClassifier(shrinkage=0)
    classifier.fit(X + 20 * apart[:, None], y + 3 * apart, batch=batch)
    np.testing.assert_allclose(classifier.means_, np.vstack([MEANS, MEANS + 20]), atol=0.3)
    np.testing.assert_allclose(classifier.noise_, NOISE, atol=0.05)
    np.testing.assert_allclose(classifier.style_, STYLE, atol=1.2)


def test_without_batches_it_is_linear_discriminant_analysis():
    X, y, _ = batches(np.random.default_rng(0), 1, 3000)
    prior = [0.7, 0.2, 0.1]
    ours = cdm.BatchClassifier(shrinkage=0, class_prior=prior).fit(X, y)
    theirs = LinearDiscriminantAnalysis(priors=prior).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)


def test_shrinkage_is_strong_only_where_rows_are_scarce():
    rng = np.random.default_rng(0)
    y, batch = np.tile([0, 1], 400), np.arange(800) // 10
    X = rng.normal(size=(800, 40)) + rng.normal(size=(80, 40))[batch] + 0.3 * y[:, None]
    assert cdm.BatchClassifier().fit(X[:60], y[:60], batch=batch[:60]).shrinkage_[0] >= 0.4
    X = np.column_stack([X[:, 0] + 0.2 * y, X[:, 0] + 0.05 * X[:, 1]])
    assert cdm.BatchClassifier().fit(X, y, batch=batch).shrinkage_[0] < 0.1


def test_order_threads_and_other_batches_change_nothing(monkeypatch):
    monkeypatch.setattr(style, "_MOST_LINKS", 2000)
    rng = np.random.default_rng(0)
    X, _, batch = batches(rng, 6, 30)
    X[1], batch[batch == 5] = X[0], 4
    expected, order = TRUE.predict_proba(X, batch), rng.permutation(len(X))
    assert np.array_equal(expected[0], expected[1])
    with Machine(cdm._core.isa.current(), 3, small_slabs=True).running():
        assert np.array_equal(TRUE.predict_proba(X[order], -batch[order]), expected[order])
    assert np.array_equal(TRUE.predict_proba(X[:30], batch[:30]), expected[:30])


def test_a_search_can_stop_inside_a_batch():
    rows, fits = np.zeros((50, 2)), np.zeros((50, 3))
    search = Search(rows, fits, MEANS, np.ones(2), np.array([0, 50]), 8, 1)
    assert [search.run(45) for _ in range(3)] == [45, 90, 100]
    np.testing.assert_allclose(search.posteriors.sum(axis=1), 1)


def test_awkward_training_data():
    rng = np.random.default_rng(0)
    X, y, batch = batches(rng, 30, 6)

    def fitted(rows, labels=y, names=batch):
        return cdm.BatchClassifier().fit(rows, labels, batch=names).predict_proba(rows, names)

    expected, order = fitted(X), rng.permutation(len(X))
    for rows in (X * 1e-4, X * 1e6, X + 1e6, np.column_stack([X, np.full(len(X), 0.1)])):
        np.testing.assert_allclose(fitted(rows), expected, atol=1e-6)
    labels, names = pd.Categorical(np.array(list("abc"))[y[order]]), (-batch[order]).astype(str)
    np.testing.assert_allclose(fitted(X[order], labels, names), expected[order], atol=1e-6)
    assert np.array_equal(fitted(np.column_stack([X, y])).argmax(axis=1), y)
    assert np.isfinite(fitted(np.column_stack([X, X, batch]))).all()
    wide = rng.normal(size=(24, 3000)) + y[:24, None]
    assert np.array_equal(fitted(wide, y[:24], batch[:24]).argmax(axis=1), y[:24])


def test_awkward_rows(tmp_path):
    X, _, batch = batches(np.random.default_rng(0), 2, 4)
    expected = TRUE.predict_proba(X, batch)
    for name, rows in layouts(X, tmp_path).items():
        if name != "polars":  # its columns have names, which a given model has not
            assert np.array_equal(TRUE.predict_proba(rows, batch), expected), name
    assert TRUE.predict_proba(X[:0], []).shape == (0, 3)
    assert TRUE.p_same(X[:0], X).shape == (0, 8)
    X[0] = 1e6
    for found in (TRUE.predict_proba(X.astype("f4"), batch), TRUE.p_same(X.astype("f4"))):
        assert found.dtype == np.float32
        assert ((found >= 0) & (found <= 1)).all()
    never = cdm.BatchClassifier.from_params(MEANS, STYLE, NOISE, [0.5, 0.5, 0])
    assert not never.predict_proba(X, batch)[:, 2].any()


def test_bad_input_is_named_and_changes_nothing():
    X, y, batch = batches(np.random.default_rng(0), 10, 4)
    classifier = copy.deepcopy(TRUE)
    for message, call in [
        ("batch has 39 labels", lambda: classifier.fit(X, y, batch=batch[1:])),
        ("batch is missing", lambda: classifier.predict(X[:2], [0, None])),
        ("nothing shows the noise", lambda: classifier.fit(X, y, batch=np.arange(40))),
        ("only 1 class", lambda: classifier.fit(X, 0 * y)),
        ("Every row", lambda: classifier.fit(0 * X, y)),
        ("Rescale", lambda: classifier.fit(1e200 * X, y)),
        ("overflow", lambda: classifier.predict(1e300 * X, batch)),
        ("known has 7 at row 1", lambda: classifier.predict(X[:2], [0, 0], known=[None, 7])),
        ("known has shape", lambda: classifier.predict(X, batch, known=[0])),
        ("Pass batch too", lambda: classifier.predict(X, known=y)),
        ("class_prior", lambda: cdm.BatchClassifier(class_prior=[0.5, 0.5]).fit(X, y)),
        ("beam_width", lambda: cdm.BatchClassifier(beam_width=0).fit(X, y)),
        ("noise is not positive", lambda: classifier.from_params(MEANS, STYLE, -NOISE)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert np.array_equal(classifier.predict_proba(X, batch), TRUE.predict_proba(X, batch))


@parametrize_with_checks([cdm.BatchClassifier()])
def test_scikit_learn(estimator, check):
    check(estimator)


def test_labels_of_mixed_types_are_scored():
    X, y = np.arange(8.0)[:, None] ** 2, [1] * 4 + ["1"] * 4
    classifier = cdm.BatchClassifier(shrinkage=0).fit(X, y)
    assert classifier.score(X[[0, 7]], ["1", "1"]) == 0.5
