"""What AutoCDM chooses for numbers."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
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


@may_find_suspects
def test_the_network_is_kept_where_it_pays():
    """The sign of a row says nothing about its class."""
    rng, y = np.random.default_rng(0), np.arange(160).repeat(12)
    X = rng.uniform(1, 5, (160, 4))[y] + 0.15 * rng.normal(size=(len(y), 4))
    auto, linear = errors(*halves(X * rng.choice([-1, 1], (len(y), 1)), y))
    assert auto < 0.5 * linear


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


def test_unlabelled_rows_are_no_class():
    X, y = classes(40)
    partly = cdm.AutoCDM(unlabelled=-1).fit(X, np.where(y < 30, y, -1))
    labelled = cdm.AutoCDM().fit(X[:150], y[:150])
    assert np.array_equal(partly.similarity(X[:5]), labelled.similarity(X[:5]))


def test_without_labels_it_is_no_worse_than_centred_cosine():
    X, y = classes(100, 4, depth=40)
    centred = cdm.CosineCDM(centre=True, calibrate=False).fit(X)
    assert cdm.AutoCDM().fit(X).score(X, y) >= centred.score(X, y) - 1e-9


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
    monkeypatch.setattr(fitting, "_MOST_STEPS", 3)
    monkeypatch.setattr(fitting, "_MOST_FOLD_STEPS", 3)
    check(estimator)
