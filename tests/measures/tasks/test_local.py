"""LocalCDM against a plain loop over the queries."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_moons
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._core.rows.discriminant import Discriminants

from cases.tables import numbers
from reference import tables as reference
from support.checks import assert_above, assert_precise, assert_top_k
from support.machine import machines, seeds


@given(
    seeds,
    machines,
    st.sampled_from([1, 3, 16, 33]),
    st.sampled_from([12, 16, 40, 500]),
    st.integers(2, 4),
    st.booleans(),
    st.booleans(),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([(1, 131), (7, 65), (13, 3)]),
)
def test_distances_are_those_of_a_loop(
    seed, machine, depth, n_local, n_classes, costly, standardize, dtype, shape
):
    rng = np.random.default_rng(seed)
    y = rng.permutation(70) % n_classes
    X = rng.normal(size=(70, depth)) + rng.normal(size=(n_classes, depth))[y] / np.sqrt(depth)
    X = (X * rng.uniform(0.5, 2, depth) + 9).astype(dtype)
    queries, entries = (
        (
            X[rng.integers(70, size=n)] + rng.choice([0, 0.3], (n, 1)) * rng.normal(size=(n, depth))
        ).astype(dtype)
        for n in shape
    )
    loss = rng.uniform(-1, 5, (n_classes, n_classes)) if costly else 1 - np.eye(n_classes)
    units = X.astype(float).std(axis=0) if standardize else np.ones(depth)
    exact = reference.local_distances(X / units, y, queries / units, entries / units, n_local, loss)
    measure = cdm.LocalCDM(n_local, loss=loss if costly else None, standardize=standardize)
    pairs, threshold = rng.integers(shape, size=(20, 2)), -np.quantile(exact, rng.random())
    with machine.running():
        gallery = cdm.Gallery(measure.fit(X, y), entries)
        assert_precise(measure.distance(queries, entries), exact, dtype)
        assert_precise(measure.distance(queries, entries, pairs=pairs), exact[tuple(pairs.T)])
        found = gallery.search(queries, k=3)
        listed = gallery.above(queries, threshold=threshold)
    assert_top_k(found.similarity, found.index, -exact)
    assert_above(listed.query, listed.index, listed.similarity, -exact, threshold)


def test_the_neighbourhood_comes_first_and_the_rest_by_nearness():
    X, y = numbers()
    queries = X[:10] + 0.1
    gallery = cdm.Gallery(cdm.LocalCDM(20, standardize=False).fit(X, y), X)
    ranked = gallery.search(queries, k=len(X)).index
    nearest = np.linalg.norm(queries[:, None] - X, axis=2).argsort(axis=1)
    assert np.array_equal(ranked[:, 20:], nearest[:, 20:])
    assert not np.array_equal(ranked[:, :20], nearest[:, :20])


def test_among_one_class_the_nearer_row_wins():
    X, y = np.arange(20.0)[:, None], np.arange(20) // 10
    found = cdm.Gallery(cdm.LocalCDM(5).fit(X, y), X).search([[3.1]], k=5)
    assert found.index.tolist() == [[3, 4, 2, 5, 1]]


def test_units_offsets_and_constant_columns_change_nothing():
    X, y = numbers()
    exact = cdm.LocalCDM().fit(X, y).distance(X)
    for changed in (X * 1e-4, X * 1e6, X * 1e200, X + 1e6):
        np.testing.assert_allclose(
            cdm.LocalCDM().fit(changed, y).distance(changed), exact, 1e-6, 1e-7
        )
    measure = cdm.LocalCDM().fit(np.c_[X, np.ones(len(X))], y)
    assert np.array_equal(measure.distance(np.c_[X, y]), exact)


def test_columns_are_standardised_only_if_that_helps():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = rng.normal(size=(200, 10))
    X[:, 0] += 3 * y
    assert cdm.LocalCDM().fit(X * np.r_[1e-3, np.ones(9)], y).standardize_
    assert not cdm.LocalCDM().fit(X * np.r_[10, np.ones(9)], y).standardize_


def test_the_neighbourhood_is_as_large_as_the_boundary_is_straight():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(600, 20))
    chequered = (6 * X[:, :2]).astype(int).sum(axis=1) % 2
    assert cdm.LocalCDM().fit(X[:, :2], chequered).n_local_ == 33
    assert cdm.LocalCDM().fit(X, X.sum(axis=1) > 10).n_local_ == 300
    # A row in its own fit would make small neighbourhoods look perfect on random labels.
    assert cdm.LocalCDM().fit(X, rng.permutation(chequered)).n_local_ == 100
    assert cdm.LocalCDM().fit(X[:30], chequered[:30]).n_local_ == 30


def test_neighbourhoods_without_spread():
    X = np.repeat([[0.0, 0], [1, 0], [5, 5]], 4, axis=0)
    y = [0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 1, 1]
    # Duplicates alone: the distance is the counted chance that two labels differ.
    measure = cdm.LocalCDM(4).fit(X, y)
    assert_precise(measure.distance([[0, 0], [-1, 0]], [[0, 0]]), [3 / 8, 3 / 8])
    # Each class is one point.
    measure = cdm.LocalCDM(8).fit(X[4:], y[4:])
    assert_precise(measure.distance([[2, 1]], X[[4, 8]]), [0, 1])


def test_it_beats_euclidean_neighbours_among_noise():
    X, y = make_moons(1500, noise=0.2, random_state=0)
    X = np.c_[X / X.std(axis=0), np.random.default_rng(0).normal(size=(1500, 20))]
    found = cdm.Gallery(cdm.LocalCDM().fit(X[:400], y[:400]), X[:400]).search(X[400:], k=5)
    accuracy = np.mean((y[found.index].mean(axis=1) > 0.5) == y[400:])
    assert accuracy > KNeighborsClassifier(5).fit(X[:400], y[:400]).score(X[400:], y[400:]) + 0.01


def test_rows_that_cannot_be_used_are_explained():
    X, y = numbers()
    with pytest.raises(ValueError, match="same values in every row"):
        cdm.LocalCDM().fit(np.ones_like(X), y)
    with pytest.raises(ValueError, match=r"1e\+300 in column 2"):
        cdm.LocalCDM().fit(X, y).distance([[0, 0, 1e300, 0]], X)


@pytest.mark.parametrize(
    "setting",
    [*({"n_local": n} for n in (1, 2.5, "all", None)), {"standardize": 2}, {"loss": np.eye(3)}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(setting))}"):
        cdm.LocalCDM(**setting).fit(*numbers())


@pytest.mark.parametrize(("label", "neighbour"), [(2, 0), (-1, 0), (0, 1), (0, -1)])
def test_the_core_refuses_indices_out_of_range(label, neighbour):
    rows = np.zeros((1, 2))
    with pytest.raises(ValueError, match="is not among"):
        Discriminants(rows, rows, np.array([label]), 2, np.array([[neighbour]]), None, 1)


@parametrize_with_checks([cdm.LocalCDM(), cdm.LocalCDM(5, standardize=True)])
def test_scikit_learn(estimator, check):
    check(estimator)
