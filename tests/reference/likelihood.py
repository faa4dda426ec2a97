"""The two-covariance model from its joint density, with no diagonalisation."""

import numpy as np
from scipy.stats import multivariate_normal


def class_log_density(rows, mean, between, within):
    """All rows of a class are jointly normal, and share the class mean's covariance."""
    size = len(rows)
    covariance = np.kron(np.ones((size, size)), between) + np.kron(np.eye(size), within)
    return multivariate_normal.logpdf(rows.ravel(), np.tile(mean, size), covariance)


def log_likelihood(X, y, mean, between, within, weights=None):
    """The sum over classes, each optionally weighted."""
    densities = [class_log_density(X[y == label], mean, between, within) for label in np.unique(y)]
    return float(np.sum(densities) if weights is None else np.dot(weights, densities))


def pooled_scatter(X, y):
    """The scatter of rows about their class means."""
    residuals = np.vstack([X[y == label] - X[y == label].mean(axis=0) for label in np.unique(y)])
    return residuals.T @ residuals


def plug_in(X, y):
    """The mean and covariance of the class means, and the pooled covariance."""
    means = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
    centred = means - means.mean(axis=0)
    within = pooled_scatter(X, y) / (len(X) - len(means))
    return means.mean(axis=0), centred.T @ centred / len(means), within
