"""Empirical Bayes for a Dirichlet prior on each class's word probabilities."""

import math
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma

from cdm._util.types import Array, Doubles

# Classes with no word in common have their maximum at 0, and classes all alike at infinity.
_LEAST_CONCENTRATION = 1e-2
_MOST_CONCENTRATION_A_COUNT = 1e3
# The most weight of a word that no class has used, where a word used once has 1.
_MOST_UNSEEN_WEIGHT = 0.5
_TOLERANCE = 1e-9
# The error shrinks by about 1 / log(count / alpha) a round, so 200 serve counts up to 1e4 alpha.
# Each search for the concentration starts where the last one stopped.
_ROUNDS = 200


def fit_dirichlet(class_counts: Any) -> Doubles:
    """Maximise the evidence of a CSR array of counts, one row a class and no stored zeros.

    The maximum is where each alpha is in proportion to its word's weight, ``sum alpha *
    (digamma(alpha + count) - digamma(alpha))`` over the classes. An unseen word would get 0, and
    infinite scores. The unseen words instead share the Good-Turing weight: that of the words
    which only one class has used.
    """
    n_words = class_counts.shape[1]
    seen, words, n_users = np.unique(class_counts.indices, return_inverse=True, return_counts=True)
    if not len(seen):
        return np.ones(n_words)
    words, counts, repeats = distinct_rows(words, class_counts.data)
    totals = np.sort(class_counts.sum(axis=1))
    n_unseen = n_words - len(seen)
    unseen_weight = min(_MOST_UNSEEN_WEIGHT, (1 + np.sum(n_users == 1)) / max(n_unseen, 1))
    weights = n_users.astype(np.float64)

    def per_weight(concentration: float) -> float:
        return float(concentration / (weights.sum() + n_unseen * unseen_weight))

    def slope(log_concentration: float) -> float:
        nonlocal weights
        concentration = math.exp(log_concentration)
        for _ in range(_ROUNDS):
            alpha = weights[words] * per_weight(concentration)
            before = weights
            # Fractional counts could leave a seen word with less weight than an unseen one.
            of_words = np.bincount(words, repeats * _weights(alpha, counts))
            weights = np.maximum(of_words, unseen_weight)
            if np.abs(weights / before - 1).max() < _TOLERANCE:
                break
        return float(of_words.sum() - _weights(np.array(concentration), totals).sum())

    low = math.log(_LEAST_CONCENTRATION)
    high = math.log(_MOST_CONCENTRATION_A_COUNT * max(totals[-1], 1))
    if slope(high) >= 0:
        best = high
    elif slope(low) <= 0:
        best = low
    else:
        best = brentq(slope, low, high, xtol=_TOLERANCE)
    alpha = np.full(n_words, unseen_weight)
    alpha[seen] = weights
    return alpha * per_weight(math.exp(best))


def _weights(alpha: Doubles, counts: Doubles) -> Doubles:
    return np.asarray(alpha * (digamma(alpha + counts) - digamma(alpha)))


def distinct_rows(*columns: Array) -> tuple[Array, ...]:
    """The distinct rows of these columns, in order, and last how often each occurs.

    Sums over them are short, and do not depend on how the classes are numbered.
    """
    order = np.lexsort(columns[::-1])
    ordered = [column[order] for column in columns]
    is_first = np.arange(len(order)) == 0
    for column in ordered:
        is_first[1:] |= column[1:] != column[:-1]
    firsts = np.flatnonzero(is_first)
    return *(column[firsts] for column in ordered), np.diff(firsts, append=len(order))
