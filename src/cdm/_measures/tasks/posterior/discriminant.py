"""Class posteriors of Gaussian classes that share a covariance: Minka's eqs. 7-10."""

from dataclasses import dataclass

import numpy as np
import scipy

from cdm._engine.blocks import row_blocks
from cdm._engine.projection import centred, project
from cdm._measures.gaussian.statistics import ClassStatistics
from cdm._util.types import Array, Doubles

# With this many degrees of freedom a column, the covariance is used as it is estimated.
_AMPLE_DEGREES = 10
# Keeps directions in which no class varies finite, and is far below any real variance.
_RIDGE = 1e-11
# The noise granted to a column that is constant in every class, as a share of its variance.
_LEAST_NOISE = 1e-12


@dataclass(frozen=True)
class Discriminant:
    """The posterior is the softmax of ``directions @ (x - centre) + offsets``."""

    centre: Doubles
    """``(d,)``"""
    directions: Doubles
    """``(C, d)``; the difference of two is the Fisher feature of eq. 10."""
    offsets: Doubles
    """``(C,)``"""

    def posteriors(self, rows: Array) -> Doubles:
        out = np.empty((len(rows), len(self.offsets)))
        for block in row_blocks(*rows.shape):
            logits = project(centred(rows[block], self.centre), self.directions) + self.offsets
            if not (np.abs(logits) < 1e300).all():
                raise ValueError("A row is too large to be scored in float64. Rescale or drop it.")
            out[block] = scipy.special.softmax(logits, axis=1)
        return out


def fit_discriminant(statistics: ClassStatistics) -> Discriminant:
    """Maximum likelihood, with the correlations shrunk if there are few rows a column."""
    n_rows, varying = int(statistics.sizes.sum()), statistics.varying
    with np.errstate(over="ignore", invalid="ignore"):
        centre, variances = statistics.centre(), statistics.variances()[varying]
    if not (np.isfinite(variances) & (variances > 1e-290)).all():
        raise ValueError("X has a column whose variance is beyond float64. Rescale it.")
    gaps, directions = statistics.means - centre, np.zeros(statistics.means.shape)
    if varying.any():
        directions[:, varying] = _times_precision(gaps[:, varying], statistics, variances)
    offsets = np.log(statistics.sizes / n_rows) - (directions * gaps).sum(axis=1) / 2
    return Discriminant(centre, directions, offsets)


def _times_precision(gaps: Doubles, statistics: ClassStatistics, variances: Doubles) -> Doubles:
    """``gaps @ inv(V)`` over the varying columns, with no square matrix if they are very many."""
    n_rows, varying = int(statistics.sizes.sum()), statistics.varying
    if statistics.factored:
        factor = statistics.scatter[:, varying] / np.sqrt(n_rows)
        unit = np.sqrt(np.maximum((factor**2).sum(axis=0), _LEAST_NOISE * variances))
        axes, roots, _ = np.linalg.svd((factor / unit).T, full_matrices=False)
        spectrum = roots**2
    else:
        within = statistics.scatter[np.ix_(varying, varying)] / n_rows
        unit = np.sqrt(np.maximum(within.diagonal(), _LEAST_NOISE * variances))
        spectrum, axes = np.linalg.eigh(within / np.outer(unit, unit))
        spectrum = np.maximum(spectrum, 0)
    share = max(_shrinkage(spectrum, len(unit), n_rows - len(gaps)), _RIDGE)
    scaled = gaps / unit
    inside = scaled @ axes
    product = (inside / ((1 - share) * spectrum + share)) @ axes.T
    if axes.shape[1] < len(axes):
        product += (scaled - inside @ axes.T) / share
    return np.asarray(product / unit)


def _shrinkage(spectrum: Doubles, n_columns: int, degrees: int) -> float:
    """The weight of the identity in a correlation matrix, as in scikit-learn's ``oas``."""
    if degrees >= _AMPLE_DEGREES * n_columns:
        return 0.0
    squares, trace = float(spectrum @ spectrum), float(spectrum.sum())
    excess = (degrees + 1) * (squares - trace**2 / n_columns)
    return min((squares + trace**2) / excess, 1.0) if excess > 0 else 1.0
