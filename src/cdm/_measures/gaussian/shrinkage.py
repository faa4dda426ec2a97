"""From an estimate to a model, by shrinking both covariances towards simpler ones."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cdm._measures.gaussian.estimate import Estimate
from cdm._measures.gaussian.model import (
    NULL,
    GaussianModel,
    LowRankProjection,
    descending_eigh,
    dual_basis,
)
from cdm._measures.gaussian.statistics import MAX_SQUARE
from cdm._util.types import Doubles


@dataclass(frozen=True)
class Shrinkage:
    """How far to trust the estimated covariances. The defaults leave them as they are."""

    within: float = 0.0
    """Weight of the target in the within-class covariance."""
    between: float = 0.0
    """Weight of their mean in each value of psi."""
    standardise: bool = False
    """Whether the target is the diagonal of the total covariance, rather than the identity."""
    borrow: float = 0.0
    """Weight, in the covariance of class means, of the within-class one scaled to its trace."""
    gain: float = 1.0
    """Factor on psi."""


@dataclass(frozen=True, eq=False, repr=False)
class ChosenShrinkage(tuple[float, float]):
    """The pair ``(within, between)``, which also carries all else that a fit chose with it."""

    full: Shrinkage
    length_norm: bool
    imagined_classes: float | None = None
    """Of a mixture: the weight with which its components are drawn to the single Gaussian."""

    def __new__(cls, full: Shrinkage, *others: Any, **named: Any) -> Self:
        return super().__new__(cls, (full.within, full.between))

    def __getnewargs__(self) -> tuple[Shrinkage]:
        return (self.full,)


def in_mixed_units(estimate: Estimate) -> bool:
    """Whether a few columns dwarf the typical one, so that a spherical target would drown it."""
    variances = estimate.variances()
    return bool(variances.mean() > 10 * np.quantile(variances, 0.5, method="lower"))


@dataclass(frozen=True)
class Frame:
    """An estimate along axes that diagonalise both its within-class covariance and the target.

    Every amount of shrinkage towards that target shares them. There are ``v`` varying columns;
    the ``v - q`` directions outside the data's span are all alike and are left implicit.
    """

    unit: Doubles
    """``(v,)`` square root of the target's diagonal."""
    axes: Doubles
    """``(v, q)`` orthonormal, for rows that have been divided by `unit`."""
    within: Doubles
    """``(q,)``"""
    signal: Doubles
    """``(q, r)``: the covariance of class means is ``signal @ signal.T``."""

    def diagonals(self, within: float, borrow: float) -> tuple[Doubles, Doubles, float]:
        """The shrunk noise, what the class means borrow of it, and the noise outside the span."""
        # If no class varies at all, only the spread of the classes can set the scale.
        level = max(self.within.sum() / len(self.unit), NULL)
        borrowed = self.within * (np.square(self.signal).sum() / (level * len(self.unit)))
        return (1 - within) * self.within + within * level, borrow * borrowed, within * level


def frame_of(estimate: Estimate, standardise: bool) -> Frame:
    """Express an estimate in the frame of one of the two targets."""
    variances = estimate.variances()
    unit = np.sqrt(variances if standardise else np.full_like(variances, variances.mean()))
    loadings = estimate.loadings[estimate.varying] / unit[:, None]
    span = None
    if loadings.shape[1] < len(loadings):
        span, loadings = np.linalg.qr(loadings)
    noise = loadings * np.sqrt(estimate.within)
    within, axes = descending_eigh(noise @ noise.T)
    signal = axes.T @ (loadings * np.sqrt(estimate.between))[:, estimate.between > 0]
    return Frame(unit, axes if span is None else span @ axes, within, signal)


@dataclass(frozen=True)
class Basis:
    """The directions that diagonalise both shrunk covariances."""

    rotation: Doubles
    """``(q, q)`` from the frame's axes."""
    outside: float
    """The factor that whitens directions outside the span."""
    spectrum: Doubles
    """``(v,)`` psi before it is flattened; zero outside the span."""
    log_det_within: float


def basis_of(frame: Frame, within: float, borrow: float) -> Basis:
    """Diagonalise the covariances for a positive within-class shrinkage."""
    n_varying, n_span = len(frame.unit), len(frame.within)
    noise, borrowed, outside = frame.diagonals(within, borrow)
    between = (1 - borrow) * (frame.signal @ frame.signal.T) + np.diag(borrowed)
    whiten = 1 / np.sqrt(noise)
    spectrum, rotation = descending_eigh(between * np.outer(whiten, whiten))
    log_det = np.log(noise).sum() + (n_varying - n_span) * np.log(outside)
    return Basis(
        whiten[:, None] * rotation,
        float(1 / np.sqrt(outside)),
        np.pad(spectrum, (0, n_varying - n_span)),
        float(log_det + 2 * np.log(frame.unit).sum()),
    )


def shrunk_psi(spectrum: Doubles, shrinkage: Shrinkage, rank: int | None) -> Doubles:
    """Flatten a spectrum, and zero it beyond `rank`."""
    psi = (1 - shrinkage.between) * spectrum + shrinkage.between * float(spectrum.mean())
    if rank is not None:
        psi[rank:] = 0.0
    return shrinkage.gain * psi


def shrunk_model(
    estimate: Estimate, shrinkage: Shrinkage, rank: int | None, frame: Frame | None = None
) -> GaussianModel:
    """Build the model that an estimate gives under some shrinkage. Its frame may be known."""
    if shrinkage.within == 0:
        model = _unshrunk_model(estimate)
        return replace(model, psi=shrunk_psi(model.psi, shrinkage, rank))
    frame = frame or frame_of(estimate, shrinkage.standardise)
    basis = basis_of(frame, shrinkage.within, shrinkage.borrow)
    psi = shrunk_psi(basis.spectrum, shrinkage, rank)
    projection = _projection(estimate, frame, basis)
    return GaussianModel(estimate.mean, projection, psi, basis.log_det_within)


def _unshrunk_model(estimate: Estimate) -> GaussianModel:
    if n_singular := np.count_nonzero(estimate.within == 0):
        raise ValueError(
            f"The within-class covariance of X is singular: classes differ along {n_singular} "
            "direction(s) in which no class varies. X has more columns than rows minus classes, "
            "or a column that is constant in every class. Use shrinkage='auto' or a positive "
            "shrinkage."
        )
    psi = estimate.between / estimate.within
    order = np.argsort(-psi, kind="stable")
    projection, log_det = dual_basis((estimate.loadings * np.sqrt(estimate.within))[:, order])
    return GaussianModel(estimate.mean, projection, psi[order], log_det)


def _projection(estimate: Estimate, frame: Frame, basis: Basis) -> Doubles | LowRankProjection:
    n_varying, n_span = frame.axes.shape
    columns = np.flatnonzero(estimate.varying)

    def from_raw_rows(matrix: Doubles) -> Doubles:
        padded = np.zeros((len(estimate.mean), matrix.shape[1]))
        padded[columns] = matrix / frame.unit[:, None]
        return padded

    inside = from_raw_rows(frame.axes @ basis.rotation)
    if n_span == n_varying:
        return inside
    # A block Householder reflector swaps the span with the first coordinates, so the others
    # describe its complement. Turning the span's top block symmetric keeps it well conditioned.
    left, cosines, right = np.linalg.svd(frame.axes[:n_span])
    mirror = frame.axes @ right.T
    mirror[:n_span] += left
    mixing = np.zeros((2 * n_span, n_varying))
    mixing[:n_span, :n_span] = np.eye(n_span)
    mixing[n_span:, n_span:] = -basis.outside * (mirror[n_span:] / (1 + cosines)).T
    scale = basis.outside / frame.unit
    scale[:n_span] = 0.0
    projection = LowRankProjection(
        columns, scale, np.hstack([inside, from_raw_rows(mirror)]), mixing
    )
    return projection if n_varying > max(MAX_SQUARE, 2 * n_span) else projection.dense()
