import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cdm
from cdm._measures.gaussian import trial
from cdm._measures.gaussian.fold_scores import set_scores
from cdm._measures.gaussian.model import LowRankProjection
from cdm._measures.gaussian.shrinkage import Shrinkage
from cdm._measures.gaussian.splits import make_splits
from cdm._measures.gaussian.statistics import class_statistics, merge_statistics
from cdm._util.progress import silent
from cdm.metrics import cllr, eer, min_cllr

from support.checks import may_find_nothing
from support.data import classes
from support.gaussian import EXACT, draw, fit, mixing, scores, trials

PSI = np.geomspace(6, 0.1, 6)
X, CODES = draw([1, 3, 4, 6, 9] * 8, PSI)
X = X @ mixing(6)
TEST, TEST_CODES = draw([4] * 100, PSI, seed=5)
TEST = TEST @ mixing(6)


@pytest.fixture(scope="module", params=[{}, EXACT, EXACT | {"shrinkage": 0.3}])
def baseline(request):
    return request.param, scores(fit(X, CODES, **request.param), TEST)


@pytest.mark.parametrize(("factor", "offset"), [(1e-4, 0), (1e6, 0), (1, 1e6)])
def test_scale_and_offset_change_nothing(baseline, factor, offset):
    settings, expected = baseline
    fitted = fit(X * factor + offset, CODES, **settings)
    assert_allclose(scores(fitted, TEST * factor + offset), expected, atol=1e-6)


def test_row_order_and_class_codes_change_nothing(baseline):
    settings, expected = baseline
    random = np.random.default_rng(0)
    order, renamed = random.permutation(len(X)), random.permutation(50)[CODES]
    assert_allclose(scores(fit(X[order], renamed[order], **settings), TEST), expected, atol=1e-8)


def test_a_constant_column_is_ignored_even_if_it_varies_later(baseline):
    settings, expected = baseline
    fitted = fit(np.insert(X, 2, 0.1, axis=1), CODES, **settings)
    found = scores(fitted, np.insert(TEST, 2, np.arange(len(TEST)), axis=1))
    assert_allclose(found, expected, atol=1e-8)


def test_merged_statistics_give_the_same_fit(baseline):
    settings, expected = baseline
    merged = merge_statistics(*(class_statistics(X[k::2], CODES[k::2], 40) for k in (0, 1)))
    fitted = fit(X, CODES, merged, **settings)
    assert_allclose(scores(fitted, TEST), expected, atol=1e-8)


@pytest.mark.parametrize("n_sampled_classes", [60, 300])
def test_a_sample_is_enough_for_the_automatic_settings(n_sampled_classes):
    rows, codes = draw([8] * 300, PSI)
    rows = rows @ mixing(6)
    sample = np.arange(0, 8 * n_sampled_classes, 2)
    statistics = class_statistics(rows, codes, 300)
    fitted = fit(rows[sample], codes[sample], statistics)
    exact = trials(scores(fit(rows, codes, **EXACT), TEST), TEST_CODES)
    assert cllr(*trials(scores(fitted, TEST), TEST_CODES)) < 1.1 * cllr(*exact)


def test_without_shrinkage_any_full_rank_map_changes_nothing():
    expected = scores(fit(X, CODES, **EXACT), TEST)
    dependent = np.column_stack([np.eye(6), np.eye(6)[:, 0], np.arange(6)])
    for columns in dependent, np.diag(10.0 ** np.arange(-6, 6, 2)), mixing(6):
        found = scores(fit(X @ columns, CODES, **EXACT), TEST @ columns)
        assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("rows", "codes"),
    [
        pytest.param(*draw([4] * 6, np.ones(40)), id="more columns than rows"),
        pytest.param(*draw([2] * 20, np.ones(30)), id="more than rows minus classes"),
        pytest.param(np.column_stack([X, CODES]), CODES, id="constant within classes"),
        pytest.param(np.repeat(X[:8], 3, axis=0), np.arange(24) // 3, id="duplicated rows"),
    ],
)
def test_a_singular_within_needs_shrinkage(rows, codes):
    assert np.isfinite(scores(fit(rows, codes), rows + 0.01)).all()
    with pytest.raises(ValueError, match=r"singular.*shrinkage"):
        fit(rows, codes, **EXACT)


@pytest.mark.parametrize("settings", [{}, {"shrinkage": 0}, {"marginal": False}, {"rank": 1}])
@pytest.mark.parametrize(
    ("rows", "codes"),
    [
        pytest.param(*draw([2, 2, 1, 1], [1.0]), id="tiny"),
        pytest.param(*draw([3] * 5, np.ones(9)), id="singular folds"),
        pytest.param(np.tile([[0.0], [1.0]], (5, 1)), np.arange(10) // 2, id="equal classes"),
        pytest.param(np.eye(10)[:, :1], np.arange(10) // 2, id="one row differs"),
        pytest.param(X[:40, [0, 1, 1]], CODES[:40], id="duplicated column"),
    ],
)
@may_find_nothing
def test_awkward_data_gives_finite_scores(rows, codes, settings):
    fitted = fit(rows, codes, **settings)
    assert np.isfinite(scores(fitted, np.vstack([rows, fitted.model.mean]))).all()


def test_very_wide_data_needs_no_square_matrix_and_matches_cosine():
    rows, codes = draw([4] * 26, np.full(5000, 0.03))
    tracemalloc.start()
    fitted = fit(rows[:24], codes[:24])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(fitted.model.projection, LowRankProjection)
    assert peak < 5000**2 * 8 / 3
    centred = rows[24:] - rows[:24].mean(axis=0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    cosine = eer(*trials(centred @ centred.T, codes[24:]))
    assert eer(*trials(scores(fitted, rows[24:]), codes[24:])) <= 1.03 * cosine


def test_mixed_units_do_as_well_as_standardised_columns():
    rows, codes = draw([4] * 130, np.full(30, 0.5))
    errors = [
        eer(*trials(scores(fit(scaled[:120], codes[:120]), scaled[120:]), codes[120:]))
        for scaled in (rows / rows.std(axis=0), rows * np.geomspace(1e-4, 1e4, 30))
    ]
    assert errors[1] < 1.05 * errors[0]


def test_the_defaults_come_near_the_true_model():
    rows, codes = draw([6] * 1000, PSI)
    found = trials(scores(fit(rows @ mixing(6), codes), TEST), TEST_CODES)
    white = (TEST @ np.linalg.inv(mixing(6)))[:, None]
    truth = trials(set_scores(white, white, PSI), TEST_CODES)
    assert eer(*found) < 1.03 * eer(*truth)
    assert cllr(*found) < 1.03 * cllr(*truth)


def test_the_defaults_repair_an_overfitted_model():
    rows, codes = draw([4] * 140, np.full(60, 0.5))
    default, exact = (
        trials(scores(fit(rows[:160], codes[:160], **settings), rows[160:]), codes[160:])
        for settings in ({}, EXACT)
    )
    assert eer(*default) < 0.6 * eer(*exact)
    assert cllr(*default) < 1.15 * min_cllr(*default)


def test_settings_that_are_given_are_kept():
    assert fit(X, CODES, shrinkage=(0.2, 0.7)).shrinkage == (0.2, 0.7)
    for length_norm in True, False:
        fitted = fit(X, CODES, length_norm=length_norm, calibrate=False)
        assert (fitted.length_norm, fitted.calibration) == (length_norm, None)


@pytest.mark.parametrize("sizes", [[5, 5], [5, 5, 5], [9, 1, 1, 1, 1]])
def test_too_few_classes_fall_back_with_a_warning(sizes):
    rows, codes = draw(sizes, [4, 4])
    with pytest.warns(UserWarning, match="too few classes"):
        fitted = fit(rows, codes)
    assert np.abs(fitted.calibration.curve(np.array([-1e3, 1e3]))).max() < 4
    assert np.isfinite(scores(fitted, rows)).all()
    assert np.isfinite(scores(fit(rows, codes, **EXACT), rows)).all()
    with pytest.raises(ValueError, match="calibrate=True"):
        fit(rows, codes, calibrate=True)


@pytest.mark.parametrize(
    ("rows", "codes", "message"),
    [
        (X, CODES * 0, "1 class"),
        (X, np.arange(len(X)), "one row"),
        (X * 0, CODES, "Every row of X is the same"),
        (X * 1e200, CODES, "Rescale"),
        (X * 1e-200, CODES, "Rescale"),
    ],
)
def test_data_that_cannot_be_fitted_is_refused(rows, codes, message):
    with pytest.raises(ValueError, match=message):
        fit(rows, codes)


@pytest.mark.parametrize("seed", range(4))
def test_the_chosen_shrinkage_rebuilds_the_fit(seed):
    X, y = classes(20, 4, depth=12, seed=seed)
    X *= np.geomspace(1, 30, 12)
    measure = cdm.GaussianCDM().fit(X, y)
    again = cdm.GaussianCDM(shrinkage=measure.shrinkage_).fit(X, y)
    assert np.array_equal(again.similarity(X), measure.similarity(X))
    assert measure.shrinkage_ == tuple(measure.shrinkage_)


@pytest.mark.parametrize("depth", [12, 150])
@pytest.mark.parametrize("length_norm", [False, True])
@pytest.mark.parametrize(
    "shrinkage",
    [
        Shrinkage(0.3, 0.2, True, 0.3, 0.5),
        Shrinkage(0.05, 0),
        Shrinkage(0.9, 1),
        Shrinkage(1e-3, 0.4),
    ],
)
def test_wide_folds_are_scored_alike_without_diagonalising(
    depth, length_norm, shrinkage, monkeypatch
):
    X, y = draw(np.full(24, 4), np.geomspace(3, 0.01, depth))
    X = X @ mixing(depth)
    split = make_splits(class_statistics(X, y, 24), X, y, "moments", silent)[0]
    expected = trial.Trial(split, None).scores(shrinkage, length_norm)
    monkeypatch.setattr(trial, "_MOST_DIAGONALISED", 0)
    monkeypatch.setattr(trial, "basis_of", None)
    found = trial.Trial(split, None).scores(shrinkage, length_norm)
    np.testing.assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max())
