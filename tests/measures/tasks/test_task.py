import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm

from cases.tasks import COSTS, MIXED, band, few_classes, height, side, three_classes, two_classes
from reference import tasks as reference
from support.checks import assert_precise, assert_top_k
from support.inside import works_in_float64
from support.machine import machines, seeds

X, y = few_classes()
NAMES = np.array(["c", "a", "b"])[y % 3]


def distributions(tasks, rows):
    outputs = [task(rows).tolist() for task in tasks]
    return [
        [dict(enumerate(o)) if isinstance(o, list) else reference.certain(o) for o in item]
        for item in zip(*outputs, strict=True)
    ]


@given(machines, seeds)
def test_tasks_of_every_kind_together(machine, seed):
    rng = np.random.default_rng(seed)
    tasks, weights = [*MIXED, two_classes], rng.random(5) * (np.arange(5) != rng.integers(9))
    measure = cdm.TaskCDM(tasks, loss=[None, "squared", COSTS, None, None], weights=weights)
    A, B = (X[rng.integers(len(X), size=count)] for count in (7, 70))
    losses = [reference.zero_one] * 5
    losses[1:3] = reference.squared, reference.from_matrix(COSTS)
    exact = reference.distances(distributions(tasks, A), distributions(tasks, B), losses, weights)
    with machine.running():
        assert_precise(measure.distance(A, B), exact)
        found = cdm.Gallery(measure, B).search(A, k=3)
    assert_top_k(found.similarity, found.index, -exact)


def test_estimators_give_probabilities_labels_or_values():
    classifier, regressor = LogisticRegression().fit(X, NAMES), LinearRegression().fit(X, y)
    rows = X[:20]
    positions = np.searchsorted(classifier.classes_, classifier.predict(rows))
    for task, outputs, loss in [
        (classifier, classifier.predict_proba(rows), COSTS),
        (classifier.predict, positions, COSTS),
        (classifier.predict, positions, None),
        (classifier.predict_proba, classifier.predict_proba(rows), None),
        (regressor, regressor.predict(rows), "squared"),
        (LinearRegression().fit(X, y[:, None]), regressor.predict(rows), "squared"),
    ]:
        measure = clone(cdm.TaskCDM([task], loss=loss))
        assert_precise(measure.distance(rows), cdm.canonical_distance(outputs[:, None], loss=loss))
        assert measure.distance(rows[:0], rows).shape == (0, 20)


def test_squared_loss_is_over_the_values_of_a_classifiers_classes():
    plain, tenfold = (LogisticRegression().fit(X, factor * y) for factor in (1, 10))
    near, far = (cdm.TaskCDM([task], loss="squared").distance(X[:5]) for task in (plain, tenfold))
    assert_precise(far, 100 * near)


def test_p_same_and_symmetry_follow_the_loss():
    for loss, has_p_same, symmetric in [
        (None, True, True),
        ([None], True, True),
        ("squared", False, True),
        (COSTS, False, False),
    ]:
        measure = cdm.TaskCDM([three_classes], loss=loss)
        assert hasattr(measure, "p_same") == has_p_same
        listed = cdm.Gallery(measure, X[:4]).above(threshold=-100)
        assert len(listed.query) == (6 if symmetric else 12)


def test_a_loss_may_hold_rewards():
    rewarded = cdm.TaskCDM([three_classes], loss=-np.eye(3)).distance(X[:5])
    assert_precise(rewarded, -cdm.TaskCDM([three_classes]).p_same(X[:5]))


@pytest.mark.parametrize(
    ("n_tasks", "scale", "narrow"), [(334, 2, True), (50, 1e6, True), (334, 1e6, False)]
)
def test_float32_is_kept_unless_equal_tasks_would_pile_up_its_errors(n_tasks, scale, narrow):
    rows = X.astype(np.float32)
    measure = cdm.TaskCDM([three_classes] * n_tasks, loss=scale * np.array(COSTS))
    assert works_in_float64(measure, rows) != narrow
    assert_precise(measure.distance(rows), measure.distance(rows.astype(float)), np.float32)


def test_probabilities_have_vectors_and_labels_do_not():
    gallery = cdm.Gallery(cdm.TaskCDM([three_classes], loss=COSTS), X)
    assert_precise(gallery.query_vectors(X[:3]) @ gallery.vectors().T, gallery.similarity(X[:3]))
    with pytest.raises(TypeError, match="not inner products"):
        cdm.Gallery(cdm.TaskCDM([band]), X).vectors()


def itself(rows):
    return rows[:, 0]


def test_a_gallery_takes_ever_wider_labels():
    gallery, enrolled = cdm.Gallery(cdm.TaskCDM([itself]), np.empty((0, 1))), []
    labels = [1, 255, -1, 257, 2**40 + 1, 2**62 + 1, 2**62, 0.5]
    for label in labels:
        gallery.add([[label]])
        enrolled.append(label)
        for query in labels:
            assert gallery.p_same([[query]])[0].tolist() == [query == each for each in enrolled]


def word(rows):
    return np.char.add("word ", rows[:, 0].astype(str))


def test_threads_bring_new_labels_and_change_nothing():
    gallery = cdm.Gallery(cdm.TaskCDM([word]), np.arange(300)[:, None])
    before = pickle.dumps(gallery)

    def ask(start):
        asked = np.arange(start, start + 400)[:, None]
        return np.array_equal(gallery.p_same(asked), asked == np.arange(300))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(ask, range(-200, 400, 25)))
    assert pickle.dumps(gallery) == before


def test_rows_are_whatever_the_tasks_take():
    expected = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]
    columns = {"name": ["ada", "ann", "bo"], "age": [30, 30, 9]}
    for rows, task in [
        (columns["name"], lambda texts: [text[0] for text in texts]),
        (pd.Series(columns["name"]), lambda texts: [len(text) for text in texts]),
        ([[1, 2], [3, 4], [5]], lambda lists: [len(each) for each in lists]),
        (pd.DataFrame(columns, index=[7, 1, 3]), lambda frame: frame["age"] > 17),
        (pd.DataFrame({"same": [1, 1, 1]}), lambda frame: frame.index > 1),
        (pl.DataFrame(columns), lambda frame: frame["age"] > 17),
        (pl.DataFrame(columns).select("age"), lambda frame: frame["age"] > 17),
        (np.ones((3, 2, 2)) * [[[1]], [[1]], [[0]]], lambda images: images.any(axis=(1, 2))),
        (sparse.coo_array([[1, 0], [0, 1], [1, 1]]), lambda counts: counts.sum(axis=1)),
    ]:
        measure = cdm.TaskCDM([task])
        assert measure.distance(rows).tolist() == expected
        assert (-cdm.Gallery(measure.fit(rows), rows).similarity(rows)).tolist() == expected


def test_identical_rows_tie_even_if_a_task_rounds_by_position():
    def drifting(rows):
        return height(rows) + 1e-15 * np.arange(len(rows))

    distances = cdm.TaskCDM([drifting], loss="squared").distance(X[[0, 1, 0, 0]])
    assert (distances[0] == 0).tolist() == [True, False, True, True]


def test_functions_are_spared_nan_and_estimators_judge_for_themselves():
    rows = X[:3].copy()
    rows[2, 1] = np.nan
    for given_rows in (rows, pd.DataFrame(rows)):
        with pytest.raises(ValueError, match="X has NaN at row 2, column 1"):
            cdm.TaskCDM([side]).distance(given_rows)
    imputing = make_pipeline(SimpleImputer(), LogisticRegression()).fit(X, y)
    assert np.isfinite(cdm.TaskCDM([imputing]).distance(rows)).all()


@pytest.mark.parametrize(
    ("tasks", "arguments", "message"),
    [
        (band, {}, "single task in a list"),
        ([], {}, "tasks is empty"),
        ([band, 3], {}, r"tasks\[1\] must be a function"),
        ([LogisticRegression], {}, r"tasks\[0\] must be a function"),
        ([LinearRegression().fit(X, y)], {}, "is a regressor"),
        ([LinearRegression().fit(X, X)], {"loss": "squared"}, "several targets"),
        ([DecisionTreeClassifier().fit(X, X > 0)], {}, "several targets"),
        ([band], {"weights": [1, 2]}, "weights has shape"),
        ([two_classes, three_classes], {"loss": COSTS}, r"tasks\[0\] has 2 classes"),
        ([LogisticRegression().fit(X, NAMES)], {"loss": "squared"}, "classes that are numbers"),
        ([lambda rows: [1]], {}, r"tasks\[0\] has shape \(1,\) for 5 rows"),
        ([lambda rows: np.abs(rows)], {}, r"tasks\[0\] has probabilities that sum to"),
        ([lambda rows: np.nan * height(rows)], {}, r"tasks\[0\] has nan at row 0"),
        ([lambda rows: np.eye(len(rows))], {}, "differs in shape"),
    ],
)
def test_bad_tasks(tasks, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cdm.TaskCDM(tasks, **arguments).distance(X[:5], X[:3])


def test_an_unfitted_task_and_a_lone_row():
    with pytest.raises(NotFittedError):
        cdm.TaskCDM([LogisticRegression()]).distance(X)
    with pytest.raises(ValueError, match=r"X.reshape\(1, -1\)"):
        cdm.TaskCDM([band]).distance(X[0])


NOT_APPLICABLE = {
    "check_complex_data": "Rows are whatever the tasks take.",
    "check_dtype_object": "Rows are whatever the tasks take.",
    "check_estimators_empty_data_messages": "Nothing is learnt, so fit needs no rows.",
}


class Band:
    """`band` with no address in its repr, so that parallel workers name the tests alike."""

    def __call__(self, rows):
        return band(rows)

    def __repr__(self):
        return "band"


@parametrize_with_checks([cdm.TaskCDM([Band()])], expected_failed_checks=lambda _: NOT_APPLICABLE)
def test_scikit_learn(estimator, check):
    check(estimator)
