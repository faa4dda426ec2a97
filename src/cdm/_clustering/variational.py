"""Variational Bayes under the Gaussian model, for a few large classes (Landini et al. 2022).

The rows of one speaker are far from independent, so each counts for only a part of a row. A
fragment of a class then has too little evidence to keep its rows, and dies out.
"""

import numpy as np

from cdm._clustering.merging import mean_between
from cdm._clustering.placing import stay_probability
from cdm._core.rows.chain import posteriors
from cdm._graph.comparisons import Comparisons
from cdm._graph.knowledge import Knowledge
from cdm._util.types import Doubles, Floats, Indices, Mask

# The rows of the typical cluster are worth this many independent ones.
_INDEPENDENT_ROWS = 3.5
_MOST_ROUNDS = 30
_LEAST_ROWS = 0.01
# It applies only where so many clusters of at least this size hold this share of the rows.
_MOST_RIVALS, _LEAST_SIZE, _LEAST_HELD = 64, 12, 0.8


def settled(
    compared: Comparisons,
    gaussian: tuple[Floats, Doubles],
    labels: Indices,
    knowledge: Knowledge,
    ordered: bool,
    alien: float,
) -> Indices | None:
    """None unless a few large clusters hold most rows.

    A small cluster that scores below ``alien`` with every large one is a class, and stays.
    """
    sizes = np.bincount(labels)
    rivals, typical = np.argsort(-sizes, kind="stable")[:_MOST_RIVALS], np.median(sizes[labels])
    if typical < _LEAST_SIZE or sizes[rivals].sum() < _LEAST_HELD * len(labels):
        return None
    hosts, small = (np.flatnonzero(own) for own in (3 * sizes >= typical, 3 * sizes < typical))
    pairs = np.column_stack([small.repeat(len(hosts)), np.tile(hosts, len(small))])
    means = mean_between(compared.at, labels, labels, pairs, 64).reshape(-1, len(hosts))
    pinned = (knowledge.labels >= 0) | np.isin(np.arange(len(labels)), knowledge.pairs)
    stays = (np.bincount(labels, pinned) > 0) & ~np.isin(np.arange(len(sizes)), rivals)
    stays[small] |= means.max(axis=1) < alien
    rows, new, (features, psi) = np.flatnonzero(~stays[labels]), labels.copy(), gaussian
    rivals = rivals[~stays[rivals]]
    new[rows] = _refined(features[rows], psi, labels[rows], rivals, pinned[rows], ordered)
    return np.unique(new, return_inverse=True)[1]


def _refined(
    features: Floats,
    psi: Doubles,
    labels: Indices,
    rivals: Indices,
    pinned: Mask,
    ordered: bool,
) -> Indices:
    """Share the rows out among the clusters ``rivals``; those that are ``pinned`` do not move."""
    weight = min(1, _INDEPENDENT_ROWS / np.median(np.bincount(labels)[labels]))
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
        if np.abs(shares - earlier).max() < 1e-3:
            break
    return np.asarray(rivals[shares.argmax(axis=1)])
