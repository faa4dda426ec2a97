"""Variational Bayes under the Gaussian model, for a few large classes (Landini et al. 2022).

The rows of one speaker are far from independent, so each counts for only a part of a row. A
fragment of a class then has too little evidence to keep its rows, and dies out.
"""

import numpy as np

from cdm._clustering.reassignment import stay_probability
from cdm._clustering.rules import typical_size
from cdm._core.rows.chain import posteriors
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Floats, Indices, Mask

# The rows of the typical cluster are worth this many independent ones.
_INDEPENDENT_ROWS = 2.75
_MOST_ROUNDS = 30
_LEAST_ROWS = 0.01


def refined(
    features: Floats,
    psi: Doubles,
    labels: Indices,
    rivals: Indices,
    pinned: Mask,
    ordered: bool,
    advance: Advance,
) -> tuple[Indices, Doubles]:
    """Share the rows out among the clusters ``rivals``; those that are ``pinned`` do not move.

    Returns each row's cluster and its probability.
    """
    weight = min(1, _INDEPENDENT_ROWS / typical_size(labels))
    stay = stay_probability(labels, ordered)
    shares = (labels[:, None] == rivals).astype(np.float64)
    for _ in range(_MOST_ROUNDS):
        alive = shares.sum(axis=0) > _LEAST_ROWS
        shares, rivals = shares[:, alive], rivals[alive]
        counts = shares.sum(axis=0)
        variances = psi / (1 + weight * counts[:, None] * psi)
        means = weight * variances * (shares.T.astype(features.dtype) @ features)
        evidence = (
            features @ means.T.astype(features.dtype) - (means**2 + variances).sum(axis=1) / 2
        )
        evidence[pinned[:, None] & (labels[:, None] != rivals)] = -np.inf
        starts = np.arange(len(labels) + 1) * len(rivals)
        classes = np.tile(np.arange(len(rivals)), len(labels))
        earlier = shares
        shares = posteriors(starts, classes, evidence.ravel(), counts / counts.sum(), stay).reshape(
            shares.shape
        )
        advance(1)
        if np.abs(shares - earlier).max() < 1e-3:
            break
    return rivals[shares.argmax(axis=1)], shares.max(axis=1)
