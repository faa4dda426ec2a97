"""Estimates of the two covariances before any shrinkage, singular ones included."""

from dataclasses import dataclass

import numpy as np

from cdm._measures.gaussian.likelihood import Likelihood
from cdm._measures.gaussian.model import NULL, GaussianModel, descending_eigh
from cdm._measures.gaussian.statistics import ClassStatistics
from cdm._util.progress import Advance, silent
from cdm._util.types import Doubles, Mask

# An EM step cannot leave psi = 0, so it starts at this share of a class mean's noise or more.
_START_FLOOR = 0.01


@dataclass(frozen=True)
class Estimate:
    """Both covariances as ``loadings @ diag(spectrum) @ loadings.T``, in the data's span."""

    mean: Doubles
    """``(d,)``"""
    loadings: Doubles
    """``(d, q)`` independent columns; the row of a constant column of the data is zero."""
    between: Doubles
    """``(q,)`` spectrum of the covariance of class means."""
    within: Doubles
    """``(q,)`` spectrum of the within-class covariance; zero where no class varies."""

    @property
    def varying(self) -> Mask:
        """Which columns the estimate covers."""
        return np.asarray(self.loadings.any(axis=1))

    def variances(self) -> Doubles:
        """Return the total variance of each varying column."""
        return np.asarray(self.loadings[self.varying] ** 2 @ (self.between + self.within))


def estimate_covariances(
    statistics: ClassStatistics, method: str, advance: Advance = silent
) -> tuple[Estimate, int]:
    """Estimate the covariances; also return the number of EM steps.

    ``"plug-in"`` takes the covariance of the class means and the pooled covariance. ``"moments"``
    removes the noise of the class means from the former, and is the maximum likelihood for
    classes of equal size. ``"em"`` climbs from there.
    """
    seen = statistics.sizes > 0
    sizes = statistics.sizes[seen]
    means = statistics.means[np.ix_(seen, statistics.varying)]
    centre = means[0] + (means - means[0]).mean(axis=0)
    means -= centre
    degrees = int(sizes.sum()) - len(sizes)
    loadings, projection, within = _joint_basis(statistics, means, degrees)
    between = 1 - within
    n_steps = 0
    if method != "plug-in":
        noise = float(np.mean(1 / sizes))
        excess = between - noise * within
        scatter = degrees * within
        # Where the means vary less than their noise explains, they too are evidence of the noise.
        pooled = (scatter + len(sizes) * between / noise) / sizes.sum()
        within, between = np.where(excess > 0, within, pooled), np.maximum(excess, 0.0)
        # The likelihood is unbounded along directions in which no class varies: EM leaves them.
        free = scatter > 0
        if method == "em" and free.any() and sizes.min() < sizes.max():
            unit = np.sqrt(within[free])
            psi = np.maximum(between[free] / within[free], _START_FLOOR * noise)
            start = GaussianModel(np.zeros(len(psi)), np.eye(len(psi)), psi, 0.0)
            projected = means @ (projection[:, free] / unit)
            likelihood = Likelihood(sizes, projected, np.diag(scatter[free] / within[free]))
            model, n_steps = likelihood.maximise(start, advance)
            whitened = loadings[:, free] * unit
            centre += whitened @ model.mean
            loadings[:, free] = np.linalg.solve(model.dense_projection(), whitened.T).T
            between[free], within[free] = model.psi, 1.0
    mean = statistics.means[statistics.sizes.argmax()].copy()
    mean[statistics.varying] = centre
    padded = np.zeros((len(mean), len(within)))
    padded[statistics.varying] = loadings
    return Estimate(mean, padded, between, within), n_steps


def _joint_basis(
    statistics: ClassStatistics, means: Doubles, degrees: int
) -> tuple[Doubles, Doubles, Doubles]:
    """Whiten the sum of the plug-in covariances and diagonalise the within-class one.

    Returns the loadings, the projection that undoes them, and the within-class spectrum, ascending.
    """
    varying = statistics.varying
    if statistics.factored:
        residuals = statistics.scatter[:, varying] / np.sqrt(degrees)
        factor = np.vstack([residuals, means / np.sqrt(len(means))])
        unit = np.linalg.norm(factor, axis=0)
        factor /= unit
        values, vectors = _principal_axes(factor @ factor.T)
        axes = factor.T @ (vectors / np.sqrt(values))
        within = vectors[: len(residuals)].T @ vectors[: len(residuals)]
    else:
        pooled = statistics.scatter[np.ix_(varying, varying)] / degrees
        total = pooled + means.T @ means / len(means)
        unit = np.sqrt(total.diagonal())
        values, axes = _principal_axes(total / np.outer(unit, unit))
        whiten = axes / np.sqrt(values) / unit[:, None]
        within = whiten.T @ pooled @ whiten
    shares, rotation = np.linalg.eigh(within)
    projection = (axes / np.sqrt(values)) @ rotation
    # Whitening magnifies rounding error by the squared length of each direction.
    rounding = np.maximum(NULL, 1e-15 * values[0] * (projection**2).sum(axis=0))
    shares = np.where(shares > rounding, np.minimum(shares, 1.0), 0.0)
    loadings = (axes * np.sqrt(values)) @ rotation
    return loadings * unit[:, None], projection / unit[:, None], shares


def _principal_axes(matrix: Doubles) -> tuple[Doubles, Doubles]:
    values, vectors = descending_eigh(matrix)
    kept = values > NULL * values[0]
    return values[kept], vectors[:, kept]
