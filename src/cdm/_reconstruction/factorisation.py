"""Class posteriors P from the matrix of P(same), S = PP' (Breuel, sections 3 and 4).

With c classes, S - 1/c = (P - 1/c)(P - 1/c)' has rank at most c - 1. Its leading eigenvectors
give every row coordinates that equal its centred posterior up to a rotation, which
``orientation`` finds. Working with the centred matrix makes every row sum to one.
"""

from dataclasses import dataclass

import numpy as np

from cdm._reconstruction.orientation import orient
from cdm._util.progress import progress
from cdm._util.types import Doubles, Floats, Indices
from cdm._util.warn import warn

MAX_ROUNDS = 1000
TOLERANCE = 1e-10
# A diagonal that still moves by less than this at the last round is as good as settled.
HARMLESS_CHANGE = 1e-5
# Smaller eigenvalues are rounding error, which a new row's projection would amplify.
SMALLEST_EIGENVALUE = 1e-8
# Extra vectors speed the iteration when noise leaves no gap below the last wanted eigenvalue.
SPARE_VECTORS = 4


@dataclass(frozen=True)
class Reconstruction:
    """The posteriors of n reference rows, and the linear map that extends them to new rows."""

    posteriors: Doubles  # (n, classes); rows sum to one
    weights: Doubles  # (n, classes); from centred P(same) to centred posteriors
    log_odds: float  # of the chosen naming of the classes against the next best
    rival: Indices  # (classes,); the column that the next best naming gives each class

    def extend(self, p_same: Floats) -> Doubles:
        """Return the posteriors of new rows from their ``(m, n)`` P(same) with the references."""
        uniform = 1 / self.weights.shape[1]
        centred = np.subtract(p_same, uniform, dtype=np.float64)
        return project_on_simplex(uniform + centred @ self.weights)


def reconstruct(
    p_same: Floats, codes: Indices, *, impute: bool, per_class: bool, verbose: bool
) -> Reconstruction:
    """Recover posteriors from a square matrix and class codes 0..c-1, with -1 for no label."""
    n_classes = int(codes.max()) + 1
    centred = np.add(p_same, p_same.T, dtype=np.float64)
    centred /= 2
    centred -= 1 / n_classes
    values, vectors = _leading_eigenpairs(centred, n_classes, impute, verbose)
    coordinates = vectors * np.sqrt(values)
    inverses = np.divide(1, values, out=np.zeros_like(values), where=values > 0)

    posterior_noise = _misfit(centred, coordinates) * np.sqrt(inverses.sum() / n_classes)
    axes, log_odds, rival = orient(coordinates, codes, posterior_noise, per_class, verbose)
    return Reconstruction(
        posteriors=project_on_simplex(1 / n_classes + coordinates @ axes),
        weights=(coordinates * inverses) @ axes,
        log_odds=log_odds,
        rival=rival,
    )


def project_on_simplex(rows: Doubles) -> Doubles:
    """Return the nearest probability vector to each row."""
    largest_first = np.sort(rows, axis=1)[:, ::-1]
    shifts = (largest_first.cumsum(axis=1) - 1) / np.arange(1, rows.shape[1] + 1)
    projected: Doubles = np.clip(rows - shifts.max(axis=1, keepdims=True), 0, 1)
    return projected


def _leading_eigenpairs(
    centred: Doubles, n_classes: int, impute: bool, verbose: bool
) -> tuple[Doubles, Doubles]:
    """Return the top c - 1 eigenpairs; with ``impute``, overwrite the diagonal to agree with them.

    Each round is one step of a locally optimal block iteration and one update of the diagonal.
    Lanczos would restart for each new diagonal, and can miss the repeated eigenvalues of
    balanced classes.
    """
    rank = n_classes - 1
    width = min(rank + SPARE_VECTORS, len(centred))
    if impute:
        np.fill_diagonal(centred, 0)
    block, previous = np.random.default_rng(0).standard_normal((2, len(centred), width))
    image = centred @ block
    with progress(verbose, "factorising", None, "round") as advance:
        for _ in range(MAX_ROUNDS):
            basis = np.linalg.qr(np.hstack([block, image, previous])).Q
            basis_image = centred @ basis
            values, mixing = np.linalg.eigh(basis.T @ basis_image)
            values, mixing = values[::-1][:rank], mixing[:, ::-1][:, :width]
            previous, block, image = block, basis @ mixing, basis_image @ mixing
            vectors = block[:, :rank]
            change = np.abs(image[:, :rank] - vectors * values).max() / max(values[0], 1)
            values = np.where(values > SMALLEST_EIGENVALUE, values, 0)
            if impute:
                diagonal = np.minimum(vectors**2 @ values, 1 - 1 / n_classes)
                step = diagonal - centred.diagonal()
                np.fill_diagonal(centred, diagonal)
                image += step[:, None] * block
                change = max(change, np.abs(step).max())
            advance(1)
            if change < TOLERANCE:
                break
    if change > HARMLESS_CHANGE:
        warn(
            f"The factorisation of p_same still moved by {change:.1g} after {MAX_ROUNDS} rounds: "
            f"the rows barely determine {n_classes} classes. Add rows, or pass diagonal='trust' "
            "if the diagonal is sound.",
            "ConvergenceWarning",
        )
    return values, vectors


def _misfit(centred: Doubles, coordinates: Doubles) -> float:
    """Return the root mean square residual off the diagonal, without forming the residuals."""
    # The coordinates are Ritz vectors, so the fit is orthogonal to its residual.
    total = np.vdot(centred, centred) - np.sum((coordinates.T @ coordinates) ** 2)
    on_diagonal = np.sum((centred.diagonal() - np.sum(coordinates**2, axis=1)) ** 2)
    return float(np.sqrt(max(total - on_diagonal, 0) / (centred.size - len(centred))))
