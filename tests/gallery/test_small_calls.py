"""Calls of a few rows, which the core answers by itself."""

import copy
import pickle
import warnings
from contextlib import contextmanager
from functools import cache
from unittest import mock

import numpy as np
import pytest

import cdm
from cdm._base.scorer import Scorer
from cdm._core import isa
from cdm._index.small_calls import SmallCalls
from cdm._measures.auto.blend import Blend

from support.checks import assert_precise, assert_top_k, may_be_unusual
from support.data import draw, random_model
from support.machine import Machine

MODEL = random_model(np.random.default_rng(0), 10)
X, Y = draw(np.random.default_rng(1), MODEL, np.full(60, 5))
LABELS = np.random.default_rng(2).integers(45, size=100) // 3 * 10 + Y[:100] % 3
MEASURES = {
    "gaussian": lambda: cdm.GaussianCDM().fit(X, Y),
    "normalised": lambda: cdm.GaussianCDM(length_norm=True, calibrate="affine").fit(X, Y),
    "sharp": lambda: cdm.GaussianCDM.from_params(MODEL[0], MODEL[1], MODEL[2] / 3000),
    "cosine": lambda: cdm.CosineCDM().fit(X, Y),
    "self-taught": lambda: cdm.AutoCDM().fit(X),
    "pair": lambda: cdm.PairCDM().fit(X, Y),
    "blend": lambda: Blend(dict.fromkeys(["gaussian", "cosine", "ranks", "kernel"], 0.25)).fit(
        X, Y
    ),
}


@cache
def fitted(name):
    return MEASURES[name]()


@contextmanager
def at_a_desk():
    """The general way must encode the rows, and so fails."""
    with mock.patch.object(Scorer, "items_of", side_effect=AssertionError("the general way")):
        yield


def assert_as_in_a_batch(gallery, queries, k=3):
    exact, known = gallery.similarity(queries), gallery.identify(queries, prior_new=0.3)
    with at_a_desk():
        for some in (slice(1), slice(1, 3), slice(3, 15)):
            assert_precise(gallery.similarity(queries[some]), exact[some], gallery.dtype)
            found = gallery.search(queries[some], k)
            assert_top_k(found.similarity, found.index, exact[some])
            assert np.array_equal(found.label, gallery.labels[found.index])
            who = gallery.identify(queries[some], prior_new=0.3)
            assert who.label.tolist() == known.label[some].tolist()
            assert_precise(who.p_new, known.p_new[some], gallery.dtype)
            assert_precise(who.probability, known.probability[some])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", MEASURES)
def test_a_few_rows_get_the_scores_of_a_batch(name, dtype):
    measure, rows = fitted(name), X.astype(dtype)
    exact = measure.similarity(rows[:20])
    with at_a_desk():
        assert_precise(measure.similarity(rows[:1], rows[1:2]), exact[:1, 1:2], dtype)
        assert_precise(measure.similarity(rows[:7], rows[8:20]), exact[:7, 8:], dtype)
        assert_precise(measure.similarity(rows[:12]), exact[:12, :12], dtype)
    assert_as_in_a_batch(cdm.Gallery(measure, rows[:100]), rows[90:110])
    for pool in ("set", "modes"):
        gallery = cdm.Gallery(measure, rows[:100], LABELS, pool=pool)
        gallery.remove(LABELS[0])
        assert_as_in_a_batch(gallery, rows[90:110])


@pytest.mark.parametrize("variant", isa.available())
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", ["gaussian", "cosine", "pair", "blend"])
def test_the_scores_are_those_of_the_batch_to_the_bit(name, dtype, variant):
    measure, rows = fitted(name), X[:100].astype(dtype)
    with Machine(variant).running():
        assert np.array_equal(measure.similarity(rows[:2]), measure.similarity(rows)[:2, :2])
        for labels in (None, LABELS):
            gallery = cdm.Gallery(measure, rows, labels, pool="set")
            assert np.array_equal(gallery.similarity(rows[:2]), gallery.similarity(rows)[:2])


def test_rows_of_any_layout():
    gallery = cdm.Gallery(fitted("gaussian"), X)
    expected = gallery.similarity(X)[:3]
    with at_a_desk():
        for rows in (np.asfortranarray(X[:3]), X[:3].repeat(2, axis=1)[:, ::2], list(X[:3])):
            assert_precise(gallery.similarity(rows), expected)
    for rows in (X[:3].astype(">f8"), X[:3].astype(np.longdouble), X[:3].tolist()):
        assert_precise(gallery.similarity(rows), expected)


@pytest.mark.parametrize("name", ["gaussian", "blend"])
def test_an_odd_row_gets_the_warning_and_the_discount_of_the_general_way(name):
    gallery, mean, outcomes = cdm.Gallery(fitted(name), X), X.mean(axis=0), set()
    rows = [mean + factor * (X[0] - mean) for factor in np.geomspace(0.01, 100, 25)]
    for row in [*rows, 0 * mean]:
        answers = []
        for given in (row[None], [row.tolist()]):
            with warnings.catch_warnings(record=True, action="always") as caught:
                answers.append((gallery.similarity(given), [str(own.message) for own in caught]))
        assert_precise(answers[0][0], answers[1][0])
        assert answers[0][1] == answers[1][1]
        outcomes.add(bool(answers[0][1]))
    assert outcomes == {False, True}


@may_be_unusual
@pytest.mark.parametrize("n_odd", [2, 50])
def test_odd_entries_are_discounted(n_odd):
    measure = fitted("cosine")
    odd = X.mean(axis=0) + 1e3 * (X[:1] - X.mean(axis=0)).repeat(n_odd, axis=0)
    gallery = cdm.Gallery(measure, np.vstack([odd, X]))
    found = gallery.search(X[:1], 3)
    assert_top_k(found.similarity, found.index, gallery.similarity(X[:20])[:1])
    assert found.index.min() >= n_odd


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.where(np.arange(10) == 4, np.nan, X[:1]), {}, "NaN at row 0, column 4"),
        (X[:1, :9], {}, "9 features"),
        (X[0], {}, "eshape"),
        (X[:1], {"k": 0}, "k must"),
        (X[:1], {"k": 301}, "more than the 300"),
        (X[:1], {"recall": 1.5}, "recall must"),
    ],
)
def test_bad_input_gets_its_error(rows, options, message):
    with pytest.raises(ValueError, match=message):
        cdm.Gallery(fitted("gaussian"), X).search(rows, **options)


def test_an_answer_that_a_change_overtook_is_not_given():
    gallery, best = cdm.Gallery(fitted("gaussian"), X[:9], range(9), pool="set"), SmallCalls.best

    def overtaken(*arguments):
        found = best(*arguments)
        if len(gallery) == 9:
            gallery.add(X[50:70], [4] * 19 + [9])
        return found

    with mock.patch.object(SmallCalls, "best", overtaken):
        found = gallery.search(X[:1], 9)
    assert_top_k(found.similarity, found.index, gallery.similarity(X)[:1])


def test_what_has_been_called_can_still_be_copied():
    gallery = cdm.Gallery(measure := fitted("blend"), X)
    expected = gallery.similarity(X[:1])
    measure.similarity(X[:1])
    for twin in (copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))):
        assert np.array_equal(twin(gallery).similarity(X[:1]), expected)
        assert_precise(twin(measure).similarity(X[:1]), expected[:, :1])
