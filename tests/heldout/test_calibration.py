from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from cdm._heldout.calibrator import HeldOut, fit_calibration
from cdm._heldout.judge import Judge
from cdm._heldout.sampler import Fold, Sampler
from cdm._measures.gaussian.fold_scores import set_scores
from cdm.metrics import cllr, eer, min_cllr

from support.checks import may_find_nothing
from support.gaussian import draw, trials

PSI = np.full(4, 0.5)
SIZES = np.array([1, 2, 3, 5, 11, 15, 1000, 10**6])


def held_out(sizes, distort=lambda scores, n_rows: scores, psi=PSI, seed=0):
    X, codes = draw(sizes, psi, seed)

    def score(queries, entries):
        return distort(set_scores(X[queries], X[entries], psi), queries.shape[1] + entries.shape[1])

    return HeldOut(codes, score)


def test_a_distortion_that_depends_on_size_is_undone():
    parts = [held_out([30] * 200, lambda s, n: n * (s + 3), seed=seed) for seed in range(3)]
    calibration = fit_calibration(parts)
    for query_size, entry_size in (1, 1), (1, 5), (5, 2), (5, 5):
        scale, offset = calibration.affine(query_size, np.array([entry_size]))
        assert_allclose(scale * (query_size + entry_size), 1, atol=0.15)
        assert_allclose(offset, -3, atol=0.5)


@pytest.mark.parametrize(
    "part",
    [
        pytest.param(held_out([2, 1]), id="tiny"),
        pytest.param(held_out([8] * 30), id="ordinary"),
        pytest.param(held_out([4] * 5, psi=np.full(4, 1e6)), id="separable"),
        pytest.param(held_out([4] * 5, lambda s, n: -s), id="misleading"),
        pytest.param(held_out([4] * 5, lambda s, n: 0 * s + 7), id="constant"),
    ],
)
@may_find_nothing
def test_maps_are_finite_increasing_and_symmetric(part):
    calibration = fit_calibration([part])
    maps = np.array([calibration.affine(size, SIZES) for size in SIZES]).swapaxes(0, 1)
    assert np.isfinite(maps).all()
    assert (maps[0] > 0).all()
    assert_allclose(maps, maps.mT, atol=1e-12)


def test_a_few_separable_trials_buy_little_confidence():
    part = held_out([2] * 4, psi=np.full(4, 1e6))
    each = np.arange(8)[:, None]
    scale, offset = fit_calibration([part]).affine(1, np.array([1]))
    same, found = trials(scale * part.score(each, each) + offset, part.codes)
    assert 0 < found[same].min() <= found[same].max() < 5


def test_single_rows_only_on_request():
    asked = set()
    calibration = fit_calibration([held_out([9] * 9, lambda s, n: asked.add(n) or s)], sets=False)
    assert asked == {2}
    assert_allclose(calibration.affine(1, SIZES), calibration.affine(50, SIZES[::-1]))


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (held_out([5]), "two classes"),
        (held_out([1] * 5), "two rows"),
        (held_out([3] * 3, lambda s, n: s * np.nan), "NaN"),
    ],
)
def test_unusable_trials_are_refused(part, message):
    with pytest.raises(ValueError, match=message):
        fit_calibration([part])


@given(st.lists(st.integers(1, 40), min_size=2, max_size=40))
def test_every_fold_can_be_scored_and_leaves_enough_to_train_on(others):
    sizes = np.array([2, 2, *others])
    X, codes = draw(sizes, [1.0])
    folds = Sampler(codes, X[:, 0]).folds()
    assert set(np.concatenate([fold.classes for fold in folds])) == set(codes)
    for fold in folds:
        assert (codes[fold.rows] == fold.classes[fold.codes]).all()
        for part in np.bincount(fold.codes), np.delete(sizes, fold.classes):
            assert len(part) >= 2
            assert part.max() >= 2


@pytest.mark.parametrize("split", [Sampler.folds, Sampler.samples])
def test_folds_are_bounded(split):
    X, codes = draw([20] * 5000, [1.0])
    folds = split(Sampler(codes, X[:, 0]))
    assert [(len(fold.classes), len(fold.rows)) for fold in folds] == [(250, 3000)] * 4


def test_the_judge_agrees_with_the_metrics():
    X, codes = draw([5] * 20, PSI)
    matrix = set_scores(X[:, None], X[:, None], PSI)
    nearest = np.where(np.eye(100), -np.inf, matrix).argmax(axis=1)
    pairs = trials(matrix, codes)
    errors = Judge(Fold(np.arange(20), np.arange(100), codes)).errors(matrix)
    assert_allclose(errors, [eer(*pairs), min_cllr(*pairs), np.mean(codes[nearest] != codes)])


@pytest.mark.parametrize("size", [2, 3, 14, 30])
def test_more_rows_give_more_support_also_beyond_the_training_sizes(size):
    psi = np.full(12, 2.0)
    calibration = fit_calibration([held_out([size] * 100, psi=psi)])
    rows = draw([30] * 400, psi, seed=1)[0].reshape(400, 30, -1)
    supports = []
    for n, m in (1, 1), (1, 2), (2, 2), (2, 5), (5, 5), (5, 15), (15, 15):
        scale, offset = calibration.affine(n, np.array([m]))
        true = set_scores(rows[:, :n], rows[:, -m:], psi)
        scores, same = scale * true + offset, np.eye(400).ravel()
        supports.append(np.median(scores.diagonal()))
        assert cllr(same, scores.ravel()) < cllr(same, true.ravel()) + 0.015
    assert all(later > earlier for earlier, later in pairwise(supports))


@pytest.mark.parametrize("distort", [lambda s, n: -s, lambda s, n: 0 * s + 7])
def test_a_calibration_that_fails_says_so(distort):
    with pytest.warns(UserWarning, match="calibration failed"):
        calibration = fit_calibration([held_out([6] * 40, distort)], curve_for=40)
    assert (calibration.curve.slopes == 1).all()
