"""Moving an unshrunk estimate towards a new domain."""

from dataclasses import dataclass

import numpy as np

from cdm._measures.gaussian.estimate import Estimate
from cdm._measures.gaussian.model import NULL, GaussianModel, descending_eigh
from cdm._measures.gaussian.statistics import ClassStatistics
from cdm._util.types import Doubles

# The total covariance may be singular. Its eigenvalues are floored at this share of a column's.
_LEAST_VARIANCE = 1e-8


def estimate_of(model: GaussianModel) -> Estimate:
    """A model that was given rather than fitted is its own estimate."""
    return Estimate(model.mean, model.loadings(), model.psi, np.ones(len(model.psi)))


def adapt_unlabelled(
    old: Estimate, new: ClassStatistics, within_share: float, between_share: float
) -> Estimate:
    """Kaldi's rule: share out the variance that the new rows have and the old model lacks.

    `new` holds all the rows as one class. The shift of the mean counts as variance too.
    """
    mean, n_rows = new.means[0], int(new.sizes[0])
    if new.factored:
        root = new.scatter.T
    else:
        values, vectors = descending_eigh(new.scatter)
        root = vectors * np.sqrt(values)
    root = np.column_stack([root / np.sqrt(n_rows), mean - old.mean])
    frame = _Frame.spanning(old, root)
    within, between = frame.covariances(old)
    values, vectors = descending_eigh(within + between)
    spread = np.sqrt(np.maximum(values, _LEAST_VARIANCE))
    ratios, rotation = descending_eigh(_gram((vectors / spread).T @ frame.inside(root)))
    excess = _gram((vectors * spread) @ rotation * np.sqrt(np.maximum(ratios - 1, 0)))
    return frame.estimate(mean, within + within_share * excess, between + between_share * excess)


def interpolate(old: Estimate, new: Estimate, weight: float) -> Estimate:
    """Take the new mean, and a weighted average of each covariance."""
    frame = _Frame.spanning(old, new.loadings * np.sqrt(new.within + new.between))
    within, between = (
        (1 - weight) * before + weight * after
        for before, after in zip(frame.covariances(old), frame.covariances(new), strict=True)
    )
    return frame.estimate(new.mean, within, between)


@dataclass(frozen=True)
class _Frame:
    """Orthonormal axes, in standardised units, for the columns that the old estimate covers.

    They span just the two domains, so that wide data needs no square matrix of its columns.
    """

    old: Estimate
    unit: Doubles
    axes: Doubles

    @classmethod
    def spanning(cls, old: Estimate, directions: Doubles) -> "_Frame":
        unit = np.sqrt(old.variances())
        both = np.hstack([old.loadings, directions])[old.varying] / unit[:, None]
        return cls(
            old, unit, np.linalg.qr(both)[0] if both.shape[1] < len(both) else np.eye(len(both))
        )

    def inside(self, directions: Doubles) -> Doubles:
        return np.asarray(self.axes.T @ (directions[self.old.varying] / self.unit[:, None]))

    def covariances(self, estimate: Estimate) -> tuple[Doubles, Doubles]:
        loadings = self.inside(estimate.loadings)
        return _gram(loadings * np.sqrt(estimate.within)), _gram(
            loadings * np.sqrt(estimate.between)
        )

    def estimate(self, mean: Doubles, within: Doubles, between: Doubles) -> Estimate:
        values, vectors = descending_eigh(within + between)
        kept = values > NULL * values[0]
        spread, vectors = np.sqrt(values[kept]), vectors[:, kept]
        shares, rotation = descending_eigh((vectors / spread).T @ within @ (vectors / spread))
        shares = np.where(shares > NULL, np.minimum(shares, 1.0), 0.0)
        loadings = np.zeros((len(mean), len(shares)))
        loadings[self.old.varying] = self.unit[:, None] * (
            self.axes @ (vectors * spread) @ rotation
        )
        return Estimate(mean, loadings, 1 - shares, shares)


def _gram(root: Doubles) -> Doubles:
    return root @ root.T
