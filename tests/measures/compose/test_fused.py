"""Sums of measures."""

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm

from support.checks import (
    assert_precise,
    may_be_unusual,
    may_find_nothing,
    may_find_suspects,
)
from support.data import classes
from support.inside import lazy_scores
from support.records import people

X, Y = classes(120, 4, depth=8)
GAUSSIAN = cdm.GaussianCDM(shrinkage=0.1, length_norm=False)
HALVES = cdm.FusedCDM(
    [("a", GAUSSIAN, slice(4)), ("b", GAUSSIAN, slice(4, 8))], calibrate="affine"
).fit(X, Y)


def test_it_is_the_weighted_sum_of_its_parts():
    parts = [
        HALVES.measures_["a"].similarity(X[:9, :4]),
        HALVES.measures_["b"].similarity(X[:9, 4:]),
    ]
    total = HALVES.weights_["a"] * parts[0] + HALVES.weights_["b"] * parts[1]
    scores = HALVES.similarity(X[:9]).ravel()
    assert_precise(scores, np.polyval(np.polyfit(total.ravel(), scores, 1), total))
    assert HALVES.score(X, Y) > HALVES.measures_["a"].score(X[:, :4], Y)


def test_a_useless_part_gets_little_weight():
    rows = np.c_[X, np.random.default_rng(0).normal(size=(len(X), 3))]
    parts = [("signal", GAUSSIAN, slice(8)), ("noise", cdm.CosineCDM(), [8, 9, 10])]
    shares = cdm.FusedCDM(parts).fit(rows, Y).contributions(rows[:50])
    assert shares["noise"].std() < 0.05 * shares["signal"].std()


@pytest.mark.parametrize("labels", [None, np.minimum(np.arange(480) // 3, np.arange(480) % 200)])
def test_bilinear_parts_keep_vectors_and_sets(labels):
    gallery = cdm.Gallery(HALVES, X, labels, pool="set")
    assert_precise(gallery.query_vectors(X[:5]) @ gallery.vectors().T, gallery.similarity(X[:5]))


def test_bilinear_parts_keep_the_screen():
    rng, y = np.random.default_rng(0), np.arange(6000) // 3
    rows = (rng.normal(size=(2000, 96))[y] + rng.normal(size=(6000, 96))).astype("f4")
    fused = cdm.FusedCDM([("a", GAUSSIAN), ("b", cdm.CosineCDM())]).fit(rows[:600], y[:600])
    assert lazy_scores(cdm.Gallery(fused, rows), rows[:2]).screened(1)


def test_a_missing_field_is_no_evidence():
    rows = X[:8].copy()
    rows[[1, 4], 5] = np.nan
    whole, shares = HALVES.contributions(X[:8]), HALVES.contributions(rows)
    assert not shares["b"][[1, 4]].any()
    assert_precise(shares["a"], whole["a"])
    constant = HALVES.similarity(X[:8]) - whole["a"] - whole["b"]
    assert_precise(HALVES.similarity(rows), constant + shares["a"] + shares["b"])
    at_once, in_steps = cdm.Gallery(HALVES, rows, Y[:8]), cdm.Gallery(HALVES, rows[:2], Y[:2])
    in_steps.add(rows[2:], Y[2:8])
    assert_precise(in_steps.similarity(at_once), at_once.similarity(at_once))


def test_columns_of_a_frame_by_name_with_text_and_vectors():
    frame, y = people()
    frame["face"] = list(classes(120, 1, 6)[0][y] + np.random.default_rng(0).normal(size=(200, 6)))
    frame.loc[3, ["name", "face"]] = None
    parts = [("name", cdm.CosineCDM(), "name"), ("face", GAUSSIAN, "face")]
    measure = cdm.FusedCDM(parts).fit(frame, y)
    assert measure.score(frame.drop(3), np.delete(y, 3)) > 0.98
    terms = measure.contributions(frame[:9])
    assert not any(terms[name][3].any() for name in ("name", "face"))
    assert list(terms) == ["name", "face", "overall"]
    assert_precise(sum(terms.values()), measure.similarity(frame[:9]))
    listed = measure.contributions(frame[:9], frame[5:], pairs=[[0, 1], [8, 3]])
    assert_precise(sum(listed.values()), measure.similarity(frame[:9])[[0, 8], [6, 8]])


def test_a_frozen_part_keeps_its_fit_and_parts_have_parameters():
    fitted = cdm.GaussianCDM().fit(*classes(depth=8))
    measure = cdm.FusedCDM([("old", FrozenEstimator(fitted)), ("new", cdm.GaussianCDM())])
    measure.set_params(new__shrinkage=0.3).fit(X, Y)
    assert np.array_equal(measure.measures_["old"].similarity(X[:3]), fitted.similarity(X[:3]))
    assert measure.measures_["new"].shrinkage == 0.3


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([], "parts must be a list"),
        ([GAUSSIAN], "parts must be a list"),
        ([("a", GAUSSIAN), ("a", GAUSSIAN)], "distinct names"),
        ([("a", GAUSSIAN, ["age"])], "'a' asks for the column 'age'"),
        ([("a", GAUSSIAN, "x0")], "'a' could not be fitted on its columns"),
    ],
)
def test_bad_parts(parts, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cdm.FusedCDM(parts).fit(pd.DataFrame(X).add_prefix("x"), Y)


@may_be_unusual
@may_find_nothing
@may_find_suspects
@pytest.mark.filterwarnings("ignore:y has too few classes")
@parametrize_with_checks([cdm.FusedCDM([("a", GAUSSIAN), ("b", cdm.CosineCDM())])])
def test_scikit_learn(estimator, check):
    check(estimator)
