from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import eigh
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from cdm._measures.gaussian import likelihood, shrinkage
from cdm._measures.gaussian.em import em_step
from cdm._measures.gaussian.fold_scores import set_scores
from cdm._measures.gaussian.likelihood import Likelihood
from cdm._measures.gaussian.model import LowRankProjection, model_from_covariances
from cdm._measures.gaussian.statistics import class_statistics

from reference.likelihood import class_log_density, log_likelihood, plug_in, pooled_scatter
from support.gaussian import EXACT, draw, fit, mixing, parameters

SIZES = st.lists(st.integers(1, 6), min_size=2, max_size=6).map(lambda sizes: [7, *sizes])
PSI = st.lists(st.sampled_from([0, 0.05, 1, 100]), min_size=1, max_size=3)


def poor_start(n_columns):
    return model_from_covariances(np.ones(n_columns), np.eye(n_columns), 3 * np.eye(n_columns))


@given(SIZES, PSI)
def test_the_climb_never_loses_likelihood(sizes, psi):
    X, codes = draw(sizes, psi)
    found = class_statistics(X, codes, len(sizes))
    climb = Likelihood(found.sizes, found.means, found.scatter).climb(poor_start(len(psi)))
    models, claimed = zip(*islice(climb, 5), strict=True)
    actual = [log_likelihood(X, codes, *parameters(model)) for model in models]
    assert_allclose(claimed, actual, rtol=1e-9)
    assert np.diff(actual).min() > -1e-9


@given(SIZES, PSI)
def test_a_weighted_em_step_never_loses_likelihood(sizes, psi):
    X, codes = draw(sizes, psi)
    found = class_statistics(X, codes, len(sizes))
    weights = np.random.default_rng(0).uniform(0.1, 1, len(sizes))
    scatter = sum(
        weight * pooled_scatter(X[codes == code], codes[codes == code])
        for code, weight in enumerate(weights)
    )
    model, history = poor_start(len(psi)), []
    for _ in range(4):
        history.append(log_likelihood(X, codes, *parameters(model), weights))
        update = em_step(model, found.sizes, model.project(found.means), weights)
        within = (scatter + update.residual) / (weights @ found.sizes)
        model = model_from_covariances(update.mean, update.between, within)
    assert np.diff(history).min() > -1e-9
    assert history[-1] > history[0]


@pytest.mark.parametrize("sizes", [[3] * 8, [1, 1, 2, 3, 5, 8, 2, 1]])
@pytest.mark.parametrize("psi", [[4, 1], [2, 0]])
def test_a_general_optimiser_finds_no_likelier_model(sizes, psi):
    X, codes = draw(sizes, psi)
    X = X @ mixing(2)
    fitted = fit(X, codes, **EXACT)
    assert (fitted.n_iter == 0) == (len(set(sizes)) == 1)
    mean, between, within = parameters(fitted.model)
    lower = np.tril_indices(2)

    def cost(values):
        roots = np.zeros((2, 2, 2))
        roots[:, *lower] = values[2:].reshape(2, 3)
        return -log_likelihood(X, codes, values[:2], *(roots @ roots.mT))

    roots = [np.linalg.cholesky(matrix + 1e-3 * within)[lower] for matrix in (between, within)]
    best = minimize(cost, np.concatenate([mean, *roots]), options={"maxiter": 12})
    assert log_likelihood(X, codes, mean, between, within) > -best.fun - 1e-4


def test_the_iteration_limit_warns(monkeypatch):
    monkeypatch.setattr(likelihood, "MAX_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning):
        assert fit(*draw([1, 2, 9] * 5, [1, 0.1]), **EXACT).n_iter == 1


@pytest.mark.parametrize("n_columns", [3, 30, 70])
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("mixed_units", [False, True])
def test_shrinkage_follows_its_formula(n_columns, wide, mixed_units, monkeypatch):
    if wide:
        monkeypatch.setattr(shrinkage, "MAX_SQUARE", 0)
        monkeypatch.setattr("cdm._measures.gaussian.statistics.MAX_SQUARE", 0)
    X, codes = draw([2, 3, 4, 5, 6], np.ones(n_columns))
    X[:, 0] *= 100 if mixed_units else 1
    model = fit(X, codes, **EXACT | {"shrinkage": (0.3, 0.2), "method": "plug-in"}).model
    assert isinstance(model.projection, LowRankProjection) == (wide and n_columns == 70)

    mean, between, within = plug_in(X, codes)
    target = np.diag(between + within) if mixed_units else np.ones(n_columns)
    within = 0.7 * within + 0.3 * np.mean(np.diag(within) / target) * np.diag(target)
    between = 0.8 * between + 0.2 * eigh(between, within)[0].mean() * within
    for found, expected in zip(parameters(model), (mean, between, within), strict=True):
        assert_allclose(found, expected, atol=1e-8)
    assert_allclose(model.log_det_within, np.linalg.slogdet(within)[1], atol=1e-8)
    assert_allclose(model.project(X), (X - mean) @ model.dense_projection(), atol=1e-9)
    assert (np.diff(model.psi) <= 0).all()


@pytest.mark.parametrize("amount", [0, 0.5])
def test_rank_zeroes_the_tail_of_psi(amount):
    X, codes = draw([4] * 20, [9, 5, 3, 2])
    settings = EXACT | {"shrinkage": amount}
    full = fit(X, codes, **settings).model.psi
    assert_allclose(fit(X, codes, rank=2, **settings).model.psi, [*full[:2], 0, 0])


def test_set_scores_match_the_joint_density():
    loadings = mixing(3)
    given = np.ones(3), loadings[:, :2] @ loadings[:, :2].T, np.diag([1, 2, 3]) + 0.5
    model = model_from_covariances(*given)
    X = np.random.default_rng(0).normal(size=(5, 3))
    sets = model.project(X)[None, :2], model.project(X)[None, 2:]
    joint, first, second = (class_log_density(rows, *given) for rows in (X, X[:2], X[2:]))
    assert_allclose(set_scores(*sets, model.psi), joint - first - second)
    assert_allclose(set_scores(*sets, model.psi, model.log_det_within), joint)


def test_covariances_without_variance_in_some_directions_round_trip():
    loadings = np.array([[1.0, 0], [0, 0], [2, 1], [2, 1]])
    within, between = loadings @ loadings.T, np.outer(loadings[:, 0], loadings[:, 0])
    model = model_from_covariances(np.zeros(4), between, within)
    assert_allclose(model.psi, [1, 0], atol=1e-12)
    assert not model.projection[1].any()
    assert_allclose([model.between(), model.within()], [between, within], atol=1e-12)
    assert_allclose(model.log_det_within, np.log(np.linalg.eigvalsh(within)[2:]).sum())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"between": [[1, 0.5], [0, 1]]}, "between is not symmetric"),
        ({"within": [[1, 2], [2, 1]]}, "within is not positive semi-definite"),
        ({"within": [[1, 1], [1, 1]]}, "within is singular"),
        ({"within": np.zeros((2, 2))}, "within is singular"),
        ({"between": np.eye(3)}, "between has shape"),
        ({"mean": [0, np.nan]}, "mean contains NaN"),
        ({"mean": [[0, 0]]}, "mean has shape"),
    ],
)
def test_bad_covariances_are_refused(change, message):
    good = {"mean": [0, 0], "between": np.eye(2), "within": np.eye(2)}
    with pytest.raises(ValueError, match=message):
        model_from_covariances(**good | change)
