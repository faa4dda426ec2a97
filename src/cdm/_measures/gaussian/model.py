"""The two-covariance Gaussian model, in the basis that diagonalises both covariances."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cdm._util.types import Array, Doubles, Indices
from cdm._util.validation import finite_array

# An eigenvalue below this share of the largest is taken for rounding error.
NULL = 1e-11
# Covariances that users supply may have passed through float32.
_SUPPLIED_ROUNDING = 1e-6


@dataclass(frozen=True)
class LowRankProjection:
    """The map ``x[:, columns] * scale + (x @ left) @ right``, for very many columns."""

    columns: Indices
    """``(r,)``"""
    scale: Doubles
    """``(r,)``"""
    left: Doubles
    """``(d, q)``"""
    right: Doubles
    """``(q, r)``"""

    def apply(self, centred: Doubles) -> Doubles:
        """Map ``(n, d)`` rows to ``(n, r)``."""
        return centred[:, self.columns] * self.scale + (centred @ self.left) @ self.right

    def dense(self) -> Doubles:
        """Return the same map as a ``(d, r)`` matrix."""
        matrix = self.left @ self.right
        matrix[self.columns, np.arange(len(self.columns))] += self.scale
        return matrix


@dataclass(frozen=True)
class GaussianModel:
    """Class means are normal about `mean`, and rows are normal about their class mean.

    ``(x - mean) @ projection`` has within-class covariance I and between-class ``diag(psi)``.
    """

    mean: Doubles
    """``(d,)``"""
    projection: Doubles | LowRankProjection
    """``(d, r)``, with a row of zeros for each column that the model ignores."""
    psi: Doubles
    """``(r,)``, descending and non-negative."""
    log_det_within: float
    """Log of the product of the within-class covariance's non-zero eigenvalues."""

    def project(self, X: Array) -> Doubles:
        """Map ``(n, d)`` rows to the diagonal basis, ``(n, r)``."""
        centred = np.asarray(X, dtype=np.float64) - self.mean
        if isinstance(self.projection, LowRankProjection):
            return self.projection.apply(centred)
        return centred @ self.projection

    def within(self) -> Doubles:
        """Rebuild the ``(d, d)`` within-class covariance."""
        loadings = self.loadings()
        return loadings @ loadings.T

    def between(self) -> Doubles:
        """Rebuild the ``(d, d)`` covariance of class means."""
        loadings = self.loadings() * np.sqrt(self.psi)
        return np.asarray(loadings @ loadings.T)

    def dense_projection(self) -> Doubles:
        """Return the projection as a ``(d, r)`` matrix, however it is stored."""
        if isinstance(self.projection, LowRankProjection):
            return self.projection.dense()
        return self.projection

    def loadings(self) -> Doubles:
        """The ``(d, r)`` map back from the diagonal basis."""
        return dual_basis(self.dense_projection())[0]


def dual_basis(basis: Doubles) -> tuple[Doubles, float]:
    """Return ``pinv(basis).T`` and ``log det(basis.T @ basis)`` for independent columns."""
    lengths = np.abs(basis).max(axis=1)
    # Householder QR stays accurate for rows in very different units if the largest come first.
    used = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    orthonormal, triangle = np.linalg.qr(basis[used])
    dual = np.zeros_like(basis)
    dual[used] = np.linalg.solve(triangle, orthonormal.T).T
    return dual, 2 * float(np.log(np.abs(triangle.diagonal())).sum())


def descending_eigh(matrix: Doubles) -> tuple[Doubles, Doubles]:
    """Diagonalise a positive semi-definite matrix, largest eigenvalue first."""
    # NumPy's LAPACK throughout: SciPy's has a second thread pool, which would compete.
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[::-1], 0.0), np.ascontiguousarray(vectors[:, ::-1])


def diagonalise(mean: Doubles, between: Doubles, within: Doubles) -> GaussianModel:
    """Build the model of two covariances, of which `within` is known to be positive definite."""
    root = np.linalg.cholesky(within)
    whiten = np.linalg.inv(root)
    psi, rotation = descending_eigh(whiten @ between @ whiten.T)
    return GaussianModel(mean, whiten.T @ rotation, psi, 2 * float(np.log(root.diagonal()).sum()))


def model_from_covariances(mean: ArrayLike, between: ArrayLike, within: ArrayLike) -> GaussianModel:
    """Check a user's parameters and build their model, ignoring directions with no variance."""
    centre = finite_array(mean, "mean")
    if centre.ndim != 1 or not centre.size:
        raise ValueError(f"mean has shape {centre.shape}; pass a vector with one value a column.")
    signal = _covariance(between, "between", len(centre))
    noise = _covariance(within, "within", len(centre))
    unit = _units(noise)
    values, vectors = descending_eigh(noise / np.outer(unit, unit))
    kept = values > NULL * values[0]
    null, scaled = vectors[:, ~kept], signal / np.outer(unit, unit)
    if not kept.any() or np.trace(null.T @ scaled @ null) > _SUPPLIED_ROUNDING * np.trace(scaled):
        raise ValueError(
            "within is singular, so the evidence ratio would be infinite. "
            "Add a small positive number to its diagonal."
        )
    loadings = unit[:, None] * vectors[:, kept] * np.sqrt(values[kept])
    loadings[noise.diagonal() == 0] = 0.0
    whiten, log_det = dual_basis(loadings)
    psi, rotation = descending_eigh(whiten.T @ signal @ whiten)
    return GaussianModel(centre, whiten @ rotation, psi, log_det)


def _units(covariance: Doubles) -> Doubles:
    variances = np.abs(covariance.diagonal())
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def _covariance(values: ArrayLike, name: str, n_columns: int) -> Doubles:
    matrix = finite_array(values, name)
    if matrix.shape != (n_columns, n_columns):
        raise ValueError(
            f"{name} has shape {matrix.shape}, but mean has {n_columns} values; "
            f"pass a {n_columns} x {n_columns} covariance matrix."
        )
    unit = _units(matrix)
    correlation = matrix / np.outer(unit, unit)
    if np.abs(correlation - correlation.T).max() > _SUPPLIED_ROUNDING:
        raise ValueError(f"{name} is not symmetric; pass a covariance matrix.")
    spectrum = np.linalg.eigvalsh(correlation)
    if spectrum[0] < -_SUPPLIED_ROUNDING * spectrum[-1]:
        raise ValueError(
            f"{name} is not positive semi-definite: it has a negative eigenvalue. "
            "Pass a covariance matrix."
        )
    return (matrix + matrix.T) / 2
