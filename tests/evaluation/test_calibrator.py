import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm import metrics

RNG = np.random.default_rng(0)
SAME = np.arange(40_000) % 10 == 0
# Normal, with a variance of twice the mean: these are their own log ratios, and independent.
FIRST, SECOND = (RNG.normal(np.where(SAME, mean, -mean), np.sqrt(2 * mean)) for mean in (4.5, 2))
METHODS = ["affine", "curve", "pav"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (-1e-6, 5), (1e9, -3e10)])
def test_true_ratios_are_recovered(method, scale, shift):
    calibrator, probes = cdm.Calibrator(method).fit(scale * FIRST + shift, SAME), np.r_[-3.0:4]
    found = calibrator.transform(scale * probes + shift)
    assert found == pytest.approx(probes, abs=0.45 if method == "pav" else 0.2)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # Older releases lack its successor.
def test_fusion_is_logistic_regression():
    scores = np.column_stack([3 * FIRST + 1, -SECOND / 50])
    peer = LogisticRegression(C=1e9, class_weight="balanced", tol=1e-9).fit(scores, SAME)
    fused = cdm.Calibrator("affine").fit(scores, SAME)
    assert fused.weights_ == pytest.approx(peer.coef_[0], rel=0.03)
    assert fused.weights_ == pytest.approx([1 / 3, -50], rel=0.08)
    assert fused.transform(scores) == pytest.approx(scores @ fused.weights_ + fused.offset_)


def test_the_curve_mends_a_tail_that_the_line_cannot():
    scores = np.where(FIRST > 2, 4 * FIRST - 6, FIRST)
    line, curve, best = (
        metrics.cross_entropy(SAME, ratios, prior=0.001)
        for ratios in [*(cdm.Calibrator(m).fit_transform(scores, SAME) for m in METHODS[:2]), FIRST]
    )
    assert curve < 1.03 * best < 0.9 * line


@pytest.mark.parametrize("systems", [1, 2])
@pytest.mark.parametrize("method", METHODS[:2])
def test_wrong_labels_and_outliers_do_not_flatten_it(method, systems):
    scores = np.column_stack([FIRST, SECOND])[:, :systems]
    dirty, labels = scores.copy(), SAME.copy()
    dirty[0:50:10], dirty[1] = -1e9, 1e9
    labels[3:4000:10] = True
    found = cdm.Calibrator(method).fit(dirty, labels).transform(scores)
    assert metrics.cllr(SAME, found) < 1.06 * metrics.cllr(SAME, scores.sum(axis=1))


@pytest.mark.parametrize("method", METHODS)
def test_bounds_are_the_empirical_ones_and_are_saved(method, tmp_path):
    scores = pd.DataFrame({"voice": FIRST, "face": SECOND}, dtype="f4")
    free = cdm.Calibrator(method).fit_transform(scores, SAME)
    cdm.save(cdm.Calibrator(method, bound=True).fit(scores, SAME), tmp_path / "file")
    bounded = cdm.load(tmp_path / "file")
    assert bounded.bounds_ == pytest.approx(metrics.elub(SAME, free), abs=0.01)
    assert np.array_equal(bounded.transform(scores), free.clip(*bounded.bounds_))
    assert free.dtype == np.float32
    with pytest.raises(ValueError, match="same order"):
        bounded.transform(scores[["face", "voice"]])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "scores",
    [
        [0, 1, 2, 7, 8, 9],
        [0, 0, 0, 1, 1, 1],
        [-np.inf, 0, 1, 2, 3, np.inf],
        np.array([[0, 1, 2, 7, 8, 9], [5] * 6, [0, 1, 2, 7, 8, 9]]).T,
    ],
)
def test_a_few_separated_trials_buy_little_confidence(method, scores):
    same = np.arange(6) > 2
    found = cdm.Calibrator(method).fit_transform(scores, same)
    assert (np.sign(found) == 2 * same - 1).all()
    assert np.abs(found[1:-1]).max() < 4


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(10,), (10, 2)])
def test_constant_scores_are_no_evidence(method, shape):
    with pytest.warns(UserWarning, match="calibration failed"):
        calibrator = cdm.Calibrator(method).fit(np.full(shape, 3), np.arange(10) < 4)
    assert not calibrator.transform(np.full(shape, 50)).any()


@pytest.mark.parametrize(
    ("scores", "same", "message"),
    [
        ([0, np.nan, 1], [0, 1, 1], r"scores\[1\] is NaN"),
        ([[0, 1], [1, np.nan], [0, 0]], [0, 1, 1], "NaN at row 1, column 1"),
        ([0, 1, 2], [1, 1, 1], "no different-class trial"),
        ([], [], "no same-class trial"),
        ([0, 1, 2], [0, 1], "2 labels but scores has 3"),
        ([[0, 1, 2], [0, 1]], [0, 1, 1], "different lengths"),
        ([[0, 1, 2], [0, 1, 5]], [0, 1, 1], "column_stack"),
        ([0, 1, 1], [0.5, 2, 3], "booleans"),
    ],
)
def test_bad_trials_are_named_and_change_nothing(scores, same, message):
    calibrator = cdm.Calibrator().fit(FIRST[:500], SAME[:500])
    before = calibrator.transform([1.0])
    with pytest.raises(ValueError, match=message):
        calibrator.fit(scores, same)
    assert calibrator.transform([1.0]) == before
    with pytest.raises(NotFittedError):
        clone(calibrator).transform([1.0])


@parametrize_with_checks([cdm.Calibrator()], legacy=False)
def test_scikit_learn(estimator, check):
    if re.search("fit|features_in|overwrite|memmap", check.func.__name__):
        pytest.skip("The check passes class labels where this takes the two kinds of trial.")
    check(estimator)
