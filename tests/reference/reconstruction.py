"""Posteriors from P(same), as Breuel's section 3 gives them, and plain forms of the other steps."""

import itertools
import math

import numpy as np


def two_class_posteriors(S, y, per_class=False):
    """Return P(class 0) of each row and the log odds of its branch; y is 0, 1 or -1."""
    rows = range(len(S))
    pivot = max(rows, key=lambda i: S[i][i])
    branch = []
    for i in rows:
        offset = math.sqrt(max(2 * S[i][i] - 1, 0)) / 2  # eq. 6
        branch.append(0.5 + offset if S[i][pivot] > 0.5 else 0.5 - offset)  # eqs. 7-10
    odds = [p / (1 - p) for p in branch]
    log_r = sum((1 - 2 * y[i]) * math.log(odds[i]) for i in rows if y[i] >= 0)  # eq. 11
    if per_class:
        share = np.mean([branch[i] for i in rows if y[i] < 0])
        log_r -= (list(y).count(0) - list(y).count(1)) * math.log(share / (1 - share))
    return (branch if log_r > 0 else [1 - p for p in branch]), abs(log_r)


def low_rank_fit(S, n_classes, impute):
    """Return the nearest matrix PP' whose rows of P sum to one, by full eigendecompositions."""
    centred = (S + S.T) / 2 - 1 / n_classes
    if impute:
        np.fill_diagonal(centred, 0)
    while True:
        values, vectors = np.linalg.eigh(centred)
        top = vectors[:, 1 - n_classes :]
        fit = top @ np.diag(np.maximum(values[1 - n_classes :], 0)) @ top.T
        diagonal = np.minimum(fit.diagonal(), 1 - 1 / n_classes)
        if not impute or np.abs(diagonal - centred.diagonal()).max() < 1e-12:
            return fit + 1 / n_classes
        np.fill_diagonal(centred, diagonal)


def nearest_probabilities(row):
    """Lower every entry alike, stopping at zero, until the sum is one."""
    low, high = min(row) - 1, max(row)
    for _ in range(100):
        shift = (low + high) / 2
        low, high = (shift, high) if sum(max(v - shift, 0) for v in row) > 1 else (low, shift)
    return [max(v - shift, 0) for v in row]


def lead_over_other_namings(scores):
    classes = range(len(scores))
    totals = [sum(scores[k][to[k]] for k in classes) for to in itertools.permutations(classes)]
    return totals[0] - max(totals[1:])
