"""What AutoCDM chooses for numbers."""

import numpy as np
import pytest
import sklearn
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._measures.auto.pairs import for_near_misses
from cdm._measures.network import fitting

from support.checks import may_be_unusual, may_find_nothing, may_find_suspects
from support.data import classes


def halves(X, y):
    return (X[y % 2 == 0], y[y % 2 == 0]), (X[y % 2 == 1], y[y % 2 == 1])


def errors(train, test):
    return [1 - kind().fit(*train).score(*test) for kind in (cdm.AutoCDM, cdm.GaussianCDM)]


def test_gaussian_classes_lose_nothing():
    auto, linear = errors(*halves(*classes(300, 5, depth=8)))
    assert auto < 1.05 * linear


def test_two_classes_accept_their_own_and_reject_the_rest(capsys):
    rng, y = np.random.default_rng(0), np.arange(20).repeat(30)
    X = rng.normal(size=(20, 100))[y] + rng.normal(size=(600, 100))
    given = np.r_[0:10, 30:40]
    measure = cdm.AutoCDM(verbose=True).fit(X[given], y[given])
    new = cdm.Gallery(measure, X[given], y[given]).identify(X, prior_new=0.2).p_new > 0.5
    assert new[:60].mean() < 0.1
    assert new[60:].mean() > 0.9
    assert "Too few classes" in measure.summary_
    assert "fitting" in capsys.readouterr().err


def test_the_summary_and_the_chosen_measure():
    X, y = classes()
    auto = cdm.AutoCDM().fit(X, y)
    assert {"gaussian", "network", "cosine", "ranks", "kernel"} <= set(auto.summary_.split())
    assert np.array_equal(auto.measure_.similarity(X[:5]), auto.similarity(X[:5]))


def test_pairs_of_rows():
    (X, _), test = halves(*classes(400, 2, depth=6))
    matches = cdm.AutoCDM().fit_pairs(X[::2], X[1::2])
    assert matches.score(*test) > 0.85
    for same, message in [([2] * 200, "same must be"), ([True], "1 labels for 200")]:
        with pytest.raises(ValueError, match=message):
            cdm.AutoCDM().fit_pairs(X[::2], X[1::2], same)


@may_be_unusual
@may_find_nothing
@may_find_suspects
@parametrize_with_checks([cdm.AutoCDM()])
def test_scikit_learn(estimator, check, monkeypatch):
    if sklearn.__version__ == "1.6.0" and check.func.__name__.startswith("check_positive_only_tag"):
        pytest.skip("this check fails on its own data, before it calls the estimator")
    monkeypatch.setattr(fitting, "_MOST_STEPS", 3)
    monkeypatch.setattr(fitting, "_MOST_FOLD_STEPS", 3)
    check(estimator)


def test_near_misses_are_not_drowned_among_random_pairs():
    rng, same = np.random.default_rng(0), np.arange(600) % 3 > 0
    A = 5 * rng.normal(size=(600, 10))
    B = A + np.where(same, 0.3, 0.6)[:, None] * rng.normal(size=(600, 10))
    measure = cdm.AutoCDM().fit_pairs(A[:300], B[:300], same[:300])
    pairs = np.arange(300, 600).repeat(2).reshape(-1, 2)
    assert cdm.metrics.cllr(same[300:], measure.similarity(A, B, pairs=pairs)) < 0.6
    assert measure.prior_ == pytest.approx(2 / 3)
    B[~same] = 5 * rng.normal(size=(200, 10))
    assert for_near_misses(A, B, same, 0, False) is None
