"""Each of AutoCDM's models is kept where it pays, and what is kept can be fitted again."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import cdm
from cdm._measures.auto.blend import Blend

from support.checks import assert_precise, may_be_unusual, may_find_suspects
from support.data import classes


def signs_say_nothing(rng):
    y = np.arange(100).repeat(8)
    X = rng.uniform(1, 5, (100, 4))[y] + 0.15 * rng.normal(size=(800, 4))
    return X * rng.choice([-1, 1], (800, 1)), y


def lengths_say_nothing(rng):
    y = np.arange(60).repeat(6)
    X = 1 + rng.normal(size=(60, 12))[y] + 0.4 * rng.normal(size=(360, 12))
    return X * np.exp(rng.normal(size=(360, 1))), y


def skewed_columns(rng):
    y = np.arange(80).repeat(5)
    return np.exp(2 * (rng.normal(size=(80, 6))[y] + 0.3 * rng.normal(size=(400, 6)))), y


def rings(rng):
    y, angles = np.arange(80).repeat(10), rng.uniform(0, 7, (800, 2))
    radii = rng.uniform(1, 3, (80, 2))[y] + 0.05 * rng.normal(size=(800, 2))
    return np.c_[radii * np.cos(angles), radii * np.sin(angles)], y


def three_kinds_of_class(rng):
    y = np.arange(320).repeat(4)
    spreads = np.where(np.arange(6) % 3 == y[:, None] % 3, 0.02, 1)
    return 0.5 * rng.normal(size=(320, 6))[y] + spreads * rng.normal(size=(1280, 6)), y


@may_be_unusual
@may_find_suspects
@pytest.mark.parametrize(
    ("name", "data", "most_error"),
    [
        ("network", signs_say_nothing, 0.3),
        ("cosine", lengths_say_nothing, 0.3),
        ("ranks", skewed_columns, 0.5),
        ("kernel", rings, 0.5),
        ("mixture", three_kinds_of_class, 0.92),
    ],
)
def test_each_model_is_kept_where_it_pays(name, data, most_error, tmp_path):
    X, y = data(np.random.default_rng(0))
    train, test = ((X[y % 2 == half], y[y % 2 == half]) for half in (0, 1))
    auto, linear = cdm.AutoCDM().fit(*train), cdm.GaussianCDM(calibrate=False).fit(*train)
    assert auto.measure_.shares[name] > 0.25
    assert 1 - auto.score(*test) < most_error * (1 - linear.score(*test))

    scores = auto.similarity(X[:20])
    again = clone(auto.measure_).fit(*train)
    assert np.array_equal(again.similarity(X[:20]), scores)
    assert_precise(sum(again.contributions(X[:20]).values()), scores)
    cdm.save(auto, tmp_path / "file")
    assert np.array_equal(cdm.load(tmp_path / "file").measure_.similarity(X[:20]), scores)


@may_find_suspects
@pytest.mark.filterwarnings("ignore:y has too few classes")
@pytest.mark.parametrize(
    ("n_classes", "depth", "kind"),
    [(300, 4, cdm.GaussianCDM), (3, 4, cdm.GaussianCDM), (3, 70, cdm.CosineCDM)],
)
def test_a_lone_model_is_its_own_estimator(n_classes, depth, kind):
    rng, y = np.random.default_rng(0), np.arange(600) % n_classes
    X = 9 + 2 * rng.normal(size=(n_classes, depth))[y] + rng.normal(size=(600, depth))
    X[7, 2] = -9999
    frame, labels = pd.DataFrame(X).add_prefix("x"), [f"class {label}" for label in y]
    auto = cdm.AutoCDM().fit(frame, labels)
    again = clone(auto.measure_).fit(frame, labels)
    assert type(again) is kind
    assert auto.suspects_.tolist() == again.suspects_.tolist() == [7]
    assert_precise(again.similarity(frame[8:30]), auto.similarity(frame[8:30]))


@pytest.mark.parametrize(
    ("shares", "n_classes", "message"),
    [({"forest": 1}, 9, "shares must"), ({"ranks": -1}, 9, "ranks"), ({"ranks": 1}, 3, "too few")],
)
def test_what_cannot_be_blended_is_an_error(shares, n_classes, message):
    with pytest.raises(ValueError, match=message):
        Blend(shares).fit(*classes(n_classes))
