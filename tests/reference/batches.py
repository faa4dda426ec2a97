"""Breuel's eqs. 14-16 for normal styles and noise, by listing every labelling of a batch."""

from itertools import product

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal


def joint(X, means, style, noise, prior, known=None):
    """Every labelling that agrees with `known`, and its posterior probability (eq. 15)."""
    n = len(X)
    choices = [range(len(means)) if k is None else [k] for k in known or [None] * n]
    labellings = np.array(list(product(*choices)))
    covariance = np.kron(np.eye(n), noise) + np.kron(np.ones((n, n)), style)
    residuals = (X - means[labellings]).reshape(len(labellings), -1)
    density = multivariate_normal(cov=covariance).logpdf(residuals)
    return labellings, softmax(density + np.log(prior)[labellings].sum(axis=1))


def posteriors(X, means, style, noise, prior, known=None):
    labellings, probability = joint(X, means, style, noise, prior, known)
    return np.array([np.bincount(labels, probability, len(means)) for labels in labellings.T])


def pairwise(labellings, probability):
    """P(same) of every two rows under a joint distribution of their labels."""
    return np.tensordot(probability, labellings[:, :, None] == labellings[:, None], 1)


def p_same(x, y, means, style, noise, prior):
    return pairwise(*joint(np.array([x, y]), means, style, noise, prior))[0, 1]
