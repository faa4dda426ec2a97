"""A cosine that learns from the classes that it finds itself."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from cdm._engine.blocks import row_blocks
from cdm._measures.cosine.projected import ProjectedCosineScorer
from cdm._util.columns import Columns
from cdm._util.types import Array, Doubles, Indices

# The covariances are shrunk half way to a sphere at so many matched rows a column. Less shrinkage
# learns the mistakes of the guess.
_ROWS_A_COLUMN = 6
# The power of the covariance within classes that is divided out. At 1, noise in the directions
# that hardly vary drowns the neighbours of pixels; at 0.5, correlated measurements gain too little.
_WHITENING = 0.7
# Wider rows are first reduced to half as many main directions, which keeps each step short.
_MOST_COLUMNS = 1024
# No class counts for more than this share of the rows in the mean. Much less makes the mean that of
# the stray rows, which harms sentences.
_DOMINANT = 0.1
_MOST_ROWS = 20_000


def evened(rows: Array, columns: Columns) -> ProjectedCosineScorer:
    """Centred, and each column over its deviation times the root of its kurtosis.

    So units do not matter, and a column that is nearly always the same does not dominate.
    """
    sample = rows[:_MOST_ROWS].astype(np.float64)
    mean, varying = sample.mean(axis=0), sample.max(axis=0) > sample.min(axis=0)
    ranges = np.where(varying, np.ptp(sample, axis=0), 1)
    squares = ((sample - mean) / ranges) ** 2
    second, fourth = squares.mean(axis=0), (squares**2).mean(axis=0)
    factors = varying * np.sqrt(second / np.where(varying, fourth, 1))
    if varying.any():
        factors /= ranges * np.sqrt((second * factors**2)[varying].mean())
    return ProjectedCosineScorer(mean, factors, None, columns=columns)


def discriminating(
    even: ProjectedCosineScorer, rows: Array, classes: Indices
) -> ProjectedCosineScorer:
    """In the directions of a two-covariance model, each weighted by how much it parts classes."""
    # Whole classes, of which the largest give only some of their rows.
    chosen = np.argsort(classes * 0.6180339887498949 % 1, kind="stable")
    chosen = chosen[chosen % (1 + np.bincount(classes)[classes[chosen]] * 20 // _MOST_ROWS) == 0]
    chosen, varying = chosen[:_MOST_ROWS], even.factors > 0
    codes = np.unique(classes[chosen], return_inverse=True)[1]
    sizes, basis = np.bincount(codes), None
    # Seen from the mean of the rows, all that are not of one dominant class would look alike.
    weights = np.minimum(_DOMINANT * len(codes) / sizes, 1)[codes]
    mean = np.average(rows[chosen].astype(np.float64), axis=0, weights=weights)
    even = replace(even, mean=mean)
    values = even.features(rows[chosen])[:, :-1][:, varying]
    if values.shape[1] > _MOST_COLUMNS:
        if len(values) < _MOST_COLUMNS:  # Their span would leave out too much of a new row.
            return even
        values = values @ (basis := _main_directions(values))
    members: Any = scipy.sparse.csr_array((1 / sizes[codes], (codes, np.arange(len(codes)))))
    depth, freedom = values.shape[1], max(len(codes) - len(sizes), 1)
    shrinkage = depth / (depth + freedom / _ROWS_A_COLUMN)

    def shrunk(deviations: Doubles, count: int) -> Doubles:
        scatter = sum(deviations[own].T @ deviations[own] for own in row_blocks(*deviations.shape))
        sphere = (shrinkage * np.trace(scatter) / depth + 1e-9 * count) * np.eye(depth)
        return np.asarray(((1 - shrinkage) * scatter + sphere) / count)

    noise, axes = np.linalg.eigh(shrunk(values - (members @ values)[codes], freedom))
    whitening = axes / np.sqrt(noise.mean() * (noise / noise.mean()) ** _WHITENING)
    ratios, axes = np.linalg.eigh(whitening.T @ shrunk(values, len(codes)) @ whitening)
    learnt = whitening @ axes * (ratios / np.hypot(ratios, 1))
    learnt /= np.sqrt(np.mean((values[:2000] @ learnt) ** 2))
    directions = np.zeros((depth, len(varying)))
    directions[:, varying] = (learnt if basis is None else basis @ learnt).T
    return replace(even, directions=directions)


def _main_directions(values: Doubles) -> Doubles:
    """Roughly, by two steps of subspace iteration."""
    axes = np.random.default_rng(0).normal(size=(values.shape[1], _MOST_COLUMNS // 2))
    for _ in range(2):
        blocks = row_blocks(*values.shape)
        axes = np.linalg.qr(sum(values[own].T @ (values[own] @ axes) for own in blocks))[0]
    return axes
