"""Judging a distance by its nearest neighbours among the training rows, at bounded cost."""

import math

import numpy as np

from cdm._engine import sinks
from cdm._engine.scores import Diagonal, Scores
from cdm._util.types import Array, Doubles, Indices

# Multiply-adds for judging one setting.
_WORK = 4e10
_LEAST_ROWS, _MOST_ROWS, _MOST_QUERIES = 100, 2000, 1000
_N_NEIGHBOURS = 5


def rows_for_all_pairs(n_rows: int, pair_cost: float) -> Indices:
    """The rows that there is time to compare with each other."""
    return _sample(n_rows, math.sqrt(_WORK / max(pair_cost, 1)), _MOST_ROWS)


def rows_for_search(n_rows: int, query_cost: float) -> Indices:
    """The rows that there is time to search for."""
    return _sample(n_rows, _WORK / query_cost, _MOST_QUERIES)


def _sample(n_rows: int, affordable: float, most: int) -> Indices:
    size = int(np.clip(affordable, _LEAST_ROWS, most))
    if n_rows <= size:
        return np.arange(n_rows)
    return np.random.default_rng(0).choice(n_rows, size, replace=False)


def neighbour_losses(scores: Scores, labels: Indices, loss: Doubles | None) -> Doubles:
    """For each row, the mean loss of taking the label of one of its nearest other rows.

    Rows that tie for the last place share it, so that the order of the rows does not matter.
    """
    n_rows = len(labels)
    k = min(_N_NEIGHBOURS, n_rows - 1)
    similarity = sinks.matrix(scores)
    np.fill_diagonal(similarity, -np.inf)
    last = np.partition(similarity, -k, axis=1)[:, [-k]]
    rounding = 1e-9 * np.abs(last)
    rows, neighbours = np.nonzero(similarity >= last - rounding)
    nearer = similarity[rows, neighbours] > (last + rounding)[rows, 0]
    n_nearer, n_tied = (np.bincount(rows[which], minlength=n_rows) for which in (nearer, ~nearer))
    weights = np.where(nearer, 1, ((k - n_nearer) / n_tied)[rows]) / k
    costs = _costs(labels[neighbours], labels[rows], loss)
    return np.asarray(np.bincount(rows, weights * costs, n_rows), np.float64)


def searched_losses(scores: Scores, own: Indices, labels: Indices, loss: Doubles | None) -> Doubles:
    """The same for the rows ``own`` against all rows, with no matrix and ties to the first."""
    neighbours = sinks.top_k(scores, _N_NEIGHBOURS, Diagonal(own))[1]
    return np.asarray(_costs(labels[neighbours], labels[own, None], loss).mean(axis=1), np.float64)


def _costs(given: Indices, true: Indices, loss: Doubles | None) -> Array:
    return np.asarray(given != true if loss is None else loss[given, true])


def clearly_lower(challenger: Doubles, incumbent: Doubles) -> bool:
    """Whether the mean of paired losses is lower by more than its standard error."""
    gains = incumbent - challenger
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains)) + 1e-12 * np.abs(incumbent).max())
