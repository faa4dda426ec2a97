"""No map claims more than its trials and its classes support."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cdm
from cdm._calibration.caution import STRAIGHT, cautious
from cdm._heldout.dimension import concentration

from support.checks import may_be_unusual, may_find_nothing, may_find_suspects


@given(st.integers(1, 10**9), st.integers(1, 10**12), st.floats(0, 1))
def test_a_cautious_curve_rises_strictly_and_stays_near_its_bounds(n_same, n_different, doubt):
    curve = cautious(STRAIGHT, n_same, n_different, doubt)
    assert (curve.slopes > 0).all()
    low, high = curve(np.array([-1e9, 1e9]))
    assert -np.log(n_same + 2) - 3 < low < high < np.log(n_different + 2) + 3


def test_well_supported_ratios_stay_as_they_are():
    ratios = np.linspace(-5, 10, 31)
    np.testing.assert_allclose(cautious(STRAIGHT, 1e5, 1e8)(ratios), ratios, rtol=0.03, atol=0.02)


def test_sixty_trials_support_little():
    rng, same = np.random.default_rng(0), np.arange(60) < 30
    calibrator = cdm.Calibrator().fit(rng.normal(8.0 * same), same)
    ratios = calibrator.transform(np.linspace(-30, 40, 200))
    assert (np.diff(ratios) > 0).all()
    assert np.log(30) - 1 < np.abs(ratios).max() < np.log(30) + 2


def test_after_near_copies_a_difference_is_no_overwhelming_proof():
    rng, y = np.random.default_rng(0), np.arange(60).repeat(2)
    X = rng.normal(size=(60, 20))[y] + 1e-3 * rng.normal(size=(120, 20))
    measure = cdm.GaussianCDM(shrinkage=0.1, length_norm=False).fit(X, y)
    assert -9 < measure.similarity(X[::2]).min() < -4


@pytest.mark.parametrize("depth", [2, 10, 40])
def test_the_scores_show_in_how_many_directions_a_class_varies(depth):
    rng, codes = np.random.default_rng(0), np.arange(10).repeat(20)
    X = 9 * rng.normal(size=(10, depth))[codes] + rng.normal(size=(200, depth))
    found = concentration(lambda rows, columns: X[rows[:, 0]] @ X[columns[:, 0]].T, codes)
    assert 1 / found == pytest.approx(depth, rel=0.15)


def uneven_classes(seed, depth):
    """Each class has a spread of its own, as in most tables."""
    rng, y = np.random.default_rng(seed), np.arange(10).repeat(30)
    spreads = np.exp(0.7 * rng.normal(size=(10, depth)))[y]
    return 2 * rng.normal(size=(10, depth))[y] + spreads * rng.normal(size=(300, depth)), y


@may_be_unusual
@may_find_nothing
@may_find_suspects
@pytest.mark.filterwarnings("ignore:y has too few classes")
@pytest.mark.parametrize("n_classes", [3, 4])
def test_few_classes_never_do_worse_than_saying_nothing(n_classes):
    costs = {"auto": [], "affine": []}
    for seed in range(5):
        X, y = uneven_classes(seed, 3)
        for calibrate, own in costs.items():
            measure = cdm.GaussianCDM(shrinkage=0.1, length_norm=False, calibrate=calibrate)
            measure.fit(X[y < n_classes], y[y < n_classes])
            own.append(cdm.evaluate(measure, X[y > 3], y[y > 3]).cllr)
    assert max(costs["auto"]) < 1 < max(costs["affine"])


def test_few_classes_of_many_directions_still_say_much():
    rng, y = np.random.default_rng(0), np.arange(20).repeat(20)
    X = rng.normal(size=(20, 100))[y] + rng.normal(size=(400, 100))
    assert cdm.evaluate(cdm.GaussianCDM().fit(X[:80], y[:80]), X[80:], y[80:]).cllr < 0.2
