"""The network, and the other maps to features."""

import numpy as np
import pytest
from hypothesis import given
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._measures.network import fitting, training
from cdm._measures.network.estimator import GaussianOnFeatures
from cdm._measures.network.maps import Network, Ranks, Scaling

from reference import features as reference
from support.checks import may_be_unusual, may_find_nothing, may_find_suspects
from support.data import classes
from support.machine import machines, seeds


def weights_of(rng):
    return [rng.normal(size=shape) for shape in [(9, 4), 9, (3, 9)]]


def rings(seed):
    rng, y = np.random.default_rng(seed), np.arange(600) % 12
    angles = rng.uniform(0, 7, 600)
    return (1 + y[:, None]) * np.column_stack([np.cos(angles), np.sin(angles)]), y


@given(machines, seeds)
def test_the_embedding_against_its_twin(machine, seed):
    rng = np.random.default_rng(seed)
    weights, rows = weights_of(rng), rng.normal(size=(13, 4))
    with machine.running():
        features = Network(Scaling(np.zeros(4), np.ones(4)), *weights)(rows)
    np.testing.assert_allclose(features, [reference.network(x, *weights) for x in rows], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_is_that_of_the_twins_loss(seed):
    rng, labels = np.random.default_rng(seed), np.array([0, 0, 0, 1, 1, 2])
    weights, rows = weights_of(rng), rng.normal(size=(6, 4))

    def twin(own):
        return reference.contrastive_loss([reference.network(x, *own) for x in rows], labels, 0.1)

    loss, gradients = training.loss_and_gradients(weights, rows, labels)
    assert loss == pytest.approx(twin(weights))
    for layer, gradient in enumerate(gradients):
        for place in np.ndindex(gradient.shape):
            up, down = ([own.copy() for own in weights] for _ in range(2))
            up[layer][place] += 1e-6
            down[layer][place] -= 1e-6
            assert gradient[place] == pytest.approx((twin(up) - twin(down)) / 2e-6, abs=1e-5)


def test_a_seed_decides_the_fit():
    X, y = classes()
    first, again, other = (
        cdm.NetworkCDM(calibrate=False, random_state=seed).fit(X, y).similarity(X[:9])
        for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@may_find_nothing
@may_find_suspects
@pytest.mark.parametrize("measure", [cdm.NetworkCDM(), GaussianOnFeatures("kernel")])
def test_features_separate_what_no_linear_model_does(measure):
    linear = cdm.GaussianCDM(length_norm=False).fit(*rings(0)).score(*rings(1))
    assert measure.fit(*rings(0)).score(*rings(1)) > linear + 0.1


def test_ranks_make_a_skewed_column_normal_and_keep_its_order():
    normal = np.sort(np.random.default_rng(0).normal(size=(2000, 1)), axis=0)
    ranks = Ranks.of(np.exp(normal), np.arange(2000) % 50)(np.exp(normal))
    assert (np.diff(ranks[:, 0]) > 0).all()
    assert np.abs(ranks - normal).mean() < 0.06


@may_be_unusual
@may_find_nothing
@may_find_suspects
@parametrize_with_checks([cdm.NetworkCDM(calibrate=False)])
def test_scikit_learn(estimator, check, monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_STEPS", 3)
    check(estimator)
