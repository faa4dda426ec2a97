"""Empirical Bayes for a Beta prior on each class's probability of each feature."""

import numpy as np
from scipy.special import betaln, softmax

from cdm._measures.conjugate.multinomial.fitting import distinct_rows
from cdm._util.types import Doubles, Indices

# From classes that are all ones or all zeros, to classes that hardly differ.
_LOG_CONCENTRATIONS = np.arange(-4, 8.1, 0.25)
_HYPERPRIOR_ROUNDS = 30


def fit_beta(ones: Doubles, sizes: Indices) -> tuple[Doubles, Doubles]:
    """Alpha and beta of each feature, from the ``(n_classes, n_features)`` counts of ones.

    A feature's own evidence often peaks at a concentration of zero or infinity. So each takes its
    posterior mean on a grid of log concentrations, under a prior that all the features share.
    """
    n_classes, n_features = ones.shape
    if not n_features:
        return np.empty(0), np.empty(0)
    features, size, count, repeats = distinct_rows(
        np.tile(np.arange(n_features), n_classes), sizes.repeat(n_features), ones.ravel()
    )

    def summed(values: Doubles) -> Doubles:
        return np.bincount(features, repeats * values).astype(np.float64)

    def prior_at(concentration: Doubles) -> tuple[Doubles, Doubles]:
        # Each class's share of ones is weighted by its precision; half a class is added each way.
        worth = 1 / (1 + (size - 1) / (1 + concentration[features]))
        mean = (summed(worth * count) + 0.5) / (summed(worth * size) + 1)
        return concentration * mean, concentration * (1 - mean)

    def log_evidence(concentration: float) -> Doubles:
        alpha, beta = prior_at(np.full(n_features, concentration))
        posterior = betaln(alpha[features] + count, beta[features] + size - count)
        return np.asarray(summed(posterior) - n_classes * betaln(alpha, beta))

    evidence = np.column_stack([log_evidence(value) for value in np.exp(_LOG_CONCENTRATIONS)])
    return prior_at(np.exp(_posterior_means(evidence, _LOG_CONCENTRATIONS)))


def _posterior_means(log_evidence: Doubles, grid: Doubles) -> Doubles:
    """Under a normal prior on the grid, learnt by EM with one imagined vague feature."""
    centre, variance = grid.mean(), grid.var()
    for _ in range(_HYPERPRIOR_ROUNDS):
        posterior = softmax(log_evidence - (grid - centre) ** 2 / (2 * variance), axis=1)
        mass = posterior.sum(axis=0) + 1 / len(grid)
        centre = np.average(grid, weights=mass)
        variance = np.average((grid - centre) ** 2, weights=mass)
    return np.asarray(posterior @ grid)
