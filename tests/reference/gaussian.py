"""Minka's Gaussian evidence (eqs. 16-22), from the joint density of all the rows at once."""

import math

import numpy as np


def log_evidence(rows, mean, between, within):
    """Rows of one class share a mean, so any two of them have covariance `between`."""
    n = len(rows)
    covariance = np.kron(np.ones((n, n)), between) + np.kron(np.eye(n), within)
    gap = (np.asarray(rows, float) - mean).ravel()
    _, log_det = np.linalg.slogdet(covariance)
    return (
        -(len(gap) * math.log(2 * math.pi) + log_det + gap @ np.linalg.solve(covariance, gap)) / 2
    )


def log_ratio(rows, *model):
    """Eq. 19."""
    return log_evidence(rows, *model) - sum(log_evidence([row], *model) for row in rows)


def set_score(first, second, *model):
    """One class against two, for two sets of rows."""
    together = log_evidence([*first, *second], *model)
    return together - log_evidence(first, *model) - log_evidence(second, *model)


def p_same(x, y, prior, *model):
    """Eq. 11."""
    same = math.exp(log_evidence([x, y], *model)) * prior
    different = math.exp(log_evidence([x], *model) + log_evidence([y], *model)) * (1 - prior)
    return same / (same + different)


def length_normalised(rows, mean, between, within, size=1):
    """Each row moved to where its squared Mahalanobis length is the dimension."""
    gaps = np.asarray(rows, float) - mean
    precision = np.linalg.inv(between + within / size)
    return [mean + gap * math.sqrt(len(gap) / (gap @ precision @ gap)) for gap in gaps]
