import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._measures.gaussian import statistics

from cases.tasks import COSTS, few_classes
from reference import tasks as reference
from support.checks import assert_precise, assert_top_k
from support.machine import machines, seeds

X, y = few_classes()


@given(machines, seeds, st.integers(1, 3), st.sampled_from(["0/1", "matrix", "difference"]))
def test_gaussian_tasks_with_missing_labels(machine, seed, n_tasks, kind):
    rng = np.random.default_rng(seed)
    rows, sizes = rng.normal(size=(70, 3)), rng.integers(2, 5, n_tasks)
    labels = np.column_stack([rng.permutation(np.arange(70) % size) for size in sizes])
    rows[:, :n_tasks] += labels
    known = rng.random(labels.shape) < 0.9
    items = [
        [
            reference.gaussian_posterior(rows[k], c[k], x)
            for c, k in zip(labels.T, known.T, strict=True)
        ]
        for x in rows[:8]
    ]
    matrices = [rng.random((size, size)) for size in sizes]
    if kind == "difference":
        measure = cdm.PosteriorCDM(form=kind)
        exact = [[reference.difference(a, b) for b in items] for a in items]
    else:
        measure = cdm.PosteriorCDM(loss=matrices if kind == "matrix" else None)
        losses = [
            reference.from_matrix(m) if measure.loss else reference.zero_one for m in matrices
        ]
        exact = reference.distances(items, items, losses, np.ones(n_tasks))
    with machine.running():
        measure.fit(rows, np.where(known, labels, np.nan))
        assert_precise(measure.distance(rows[:8]), exact)
    assert [len(each) for each in measure.classes_] == sizes.tolist()


def test_two_classes_measure_only_along_the_fisher_feature():
    two = y < 2
    means = [X[y == c].mean(axis=0) for c in (0, 1)]
    residuals = X[two] - np.array(means)[y[two]]
    feature = np.linalg.solve(residuals.T @ residuals / two.sum(), means[0] - means[1])
    first = 1 / (1 + np.exp(-(X - np.mean(means, axis=0)) @ feature))
    exact = np.outer(first, 1 - first) + np.outer(1 - first, first)
    assert_precise(cdm.PosteriorCDM().fit(X[two], y[two]).distance(X), exact)


@given(seeds, st.booleans())
def test_with_empirical_counts_the_distance_is_the_counted_cost(seed, zero_one):
    """Reclassify every datum at one measurement by every datum at another, and count the cost."""
    rng = np.random.default_rng(seed)
    measurements = np.arange(40) % 4
    labels = np.column_stack([rng.permutation(np.arange(40) % 3) for _ in range(2)])
    costs = 1 - np.eye(3) if zero_one else rng.random((3, 3))
    counted = np.zeros((4, 4))
    for x1, x2 in np.ndindex(4, 4):
        truths, predictions = labels[measurements == x1], labels[measurements == x2]
        counted[x1, x2] = np.mean([costs[a, b] for a in predictions for b in truths])
    # A full tree has a leaf for each measurement, which holds its empirical counts.
    measure = cdm.PosteriorCDM(DecisionTreeClassifier(), loss=None if zero_one else costs)
    distinct = np.arange(4)[:, None]
    assert_precise(measure.fit(measurements[:, None], labels).distance(distinct), counted)
    chosen = cdm.Gallery(measure, distinct).search(distinct, k=1).index[:, 0]
    assert counted[range(4), chosen] == pytest.approx(counted.min(axis=1))


def test_the_nearest_neighbour_classifies_like_the_classifier():
    rows, labels = load_wine(return_X_y=True)
    measure = cdm.PosteriorCDM().fit(rows, labels)
    found = cdm.Gallery(measure, rows).search(rows, k=1).index[:, 0]
    classifier = LinearDiscriminantAnalysis(solver="lsqr").fit(rows, labels)
    assert np.array_equal(labels[found], classifier.predict(rows))
    assert_precise(measure.distance(rows), cdm.TaskCDM([classifier]).distance(rows))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_search_in_a_large_gallery(dtype):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20_000, 20))
    labels = rng.integers(3, size=(200, 30))
    measure = cdm.PosteriorCDM(loss=COSTS).fit(rows[:200], labels)
    rows = rows.astype(dtype)
    found = cdm.Gallery(measure, rows).search(rows[:5], k=3)
    assert_top_k(found.similarity, found.index, measure.similarity(rows[:5].astype("f8"), rows))


def test_the_difference_is_exactly_zero_for_equal_rows_and_has_no_p_same():
    measure = cdm.PosteriorCDM(form="difference")
    assert not hasattr(measure, "p_same")
    assert not measure.fit(X, y).distance(X, X.copy()).diagonal().any()
    assert not hasattr(measure.set_params(form="expected_loss"), "p_same")
    assert hasattr(measure.fit(X, y), "p_same")
    assert not hasattr(cdm.PosteriorCDM(loss="squared").fit(X, y), "p_same")


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows * 1e-4,
        lambda rows: rows * 1e6,
        lambda rows: rows + 1e6,
        lambda rows: rows * [1e-6, 1, 1e3, 1e8],
        lambda rows: np.column_stack([rows, rows[:, 0], rows[:, 1] - 2 * rows[:, 2]]),
    ],
)
def test_units_offsets_and_dependent_columns_change_nothing(change):
    exact = cdm.PosteriorCDM().fit(X, y).distance(X)
    assert_precise(cdm.PosteriorCDM().fit(change(X), y).distance(change(X)), exact)


def test_constant_columns():
    measure = cdm.PosteriorCDM().fit(np.column_stack([X, np.full(len(X), 0.1)]), y)
    rows = np.column_stack([X, y])
    assert_precise(measure.distance(rows), cdm.PosteriorCDM().fit(X, y).distance(X))
    assert_precise(cdm.PosteriorCDM().fit(rows, y).p_same(rows), y[:, None] == y)
    assert_precise(cdm.PosteriorCDM().fit(0 * X, y).p_same(X[:2]), np.full((2, 2), 0.25))


@pytest.mark.parametrize(("n_rows", "n_columns"), [(24, 40), (43, 40), (60, 300)])
def test_few_rows_a_column(n_rows, n_columns, monkeypatch):
    rng = np.random.default_rng(0)
    labels = np.arange(n_rows + 60) % 3
    rows = rng.normal(size=(len(labels), n_columns)) + rng.normal(size=(3, n_columns))[labels]
    measure = cdm.PosteriorCDM().fit(rows[:n_rows], labels[:n_rows])
    assert measure.score(rows[n_rows:], labels[n_rows:]) > 0.95
    monkeypatch.setattr(statistics, "MAX_SQUARE", 1)
    factored = cdm.PosteriorCDM().fit(rows[:n_rows], labels[:n_rows])
    assert_precise(factored.distance(rows / 50), measure.distance(rows / 50))


@pytest.mark.parametrize("estimator", [None, GaussianNB()])
def test_a_frame_of_tasks_is_the_mean_of_each_on_its_labelled_rows(estimator):
    labels = pd.DataFrame(
        {
            "name": pd.Categorical(np.array(["b", "a", None, "c"])[y]),
            "number": pd.array(np.where(y == 0, None, y), "Int64"),
            "fraction": (y % 2) / 2,
        }
    )
    measure = cdm.PosteriorCDM(estimator).fit(X, labels)
    assert [each.tolist() for each in measure.classes_] == [["a", "b", "c"], [1, 2, 3], [0, 0.5]]
    alone = [(X[column.notna()], column.dropna()) for _, column in labels.items()]
    distances = [cdm.PosteriorCDM(estimator).fit(*task).distance(X) for task in alone]
    assert_precise(measure.distance(X), np.mean(distances, axis=0))
    assert measure.score(X, labels) == pytest.approx(np.mean([measure.score(*t) for t in alone]))


def test_a_fitted_estimator_is_never_lost_silently():
    fitted = LogisticRegression(class_weight={"a": 1, "b": 9}).fit(X, np.where(y % 2, "a", "b"))
    with pytest.warns(UserWarning, match="estimator is a fitted LogisticRegression"):
        refitted = cdm.PosteriorCDM(fitted).fit(X, np.where(y % 2, "a", "b").astype(object))
    assert_precise(refitted.estimators_[0].coef_, fitted.coef_)
    frozen = cdm.PosteriorCDM(FrozenEstimator(fitted)).fit(X[:9], y[:9] / 2)
    assert frozen.classes_.tolist() == ["a", "b"]
    assert_precise(frozen.distance(X), cdm.TaskCDM([fitted]).distance(X))


def test_a_pipeline_takes_text():
    texts = ["red apple", "green apple", "fast car", "red car"]
    measure = cdm.PosteriorCDM(make_pipeline(CountVectorizer(), MultinomialNB()))
    gallery = cdm.Gallery(measure.fit(texts, list("ffvv")), texts)
    assert gallery.search(["an apple", "a car"], k=1).index.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({"form": "ratio"}, y, "form must be one of"),
        ({"form": "difference", "loss": "squared"}, y, "has no loss"),
        ({"estimator": LinearSVC()}, y, "with predict_proba"),
        ({"estimator": GaussianNB}, y, "classifier instance"),
        ({"loss": COSTS}, y, "there are 4 classes"),
        ({"loss": "squared"}, y.astype(str), "classes that are numbers"),
        ({}, 0 * y, "y has 1 class"),
        ({}, np.arange(len(y)), "has one row"),
        ({}, np.column_stack([y, np.nan * y]), r"y\[:, 1\] has 0 class"),
        ({}, np.column_stack([y, y])[1:], "labels for"),
    ],
)
def test_a_bad_fit_leaves_the_measure_as_it_was(settings, labels, message):
    measure = cdm.PosteriorCDM().fit(X[:, :2], y)
    before = measure.distance(X[:5, :2])
    with pytest.raises((ValueError, TypeError), match=message):
        measure.set_params(**settings).fit(X, labels)
    assert np.array_equal(measure.distance(X[:5, :2]), before)


def test_values_beyond_float64():
    with pytest.raises(ValueError, match="Rescale"):
        cdm.PosteriorCDM().fit(X * 1e200, y)
    with pytest.raises(ValueError, match="too large"):
        cdm.PosteriorCDM().fit(X, y).distance(np.full((1, 4), 1e308))


@parametrize_with_checks([cdm.PosteriorCDM(), cdm.PosteriorCDM(GaussianNB(), form="difference")])
def test_scikit_learn(estimator, check):
    check(estimator)
