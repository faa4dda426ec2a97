"""Parameter-expanded EM for the two-covariance model, from class sizes and means.

In the model's diagonal basis a row is ``loading @ h + bias + noise``, with a standard normal ``h``
for each class. Plain EM would hold `loading` and `bias` fixed; regressing for them as well (Liu,
Rubin and Wu's expansion) takes tens of steps where that takes thousands.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from cdm._fitting.model import GaussianModel, diagonalise
from cdm._progress import Advance
from cdm._types import Doubles, Indices

MAX_ITERATIONS = 500
# EM has converged when a step gains less than this, in nats for each value of the training matrix.
TOLERANCE = 1e-7


@dataclass(frozen=True)
class Update:
    """The result of an M step, in the coordinates of the class means."""

    mean: Doubles
    between: Doubles
    residual: Doubles
    """What the class means add to the scatter: within is ``(scatter + residual) / rows``."""


def class_log_evidence(model: GaussianModel, sizes: Indices, projected: Doubles) -> Doubles:
    """Return each class's log evidence from its projected mean, less the term of its scatter."""
    distinct, group = np.unique(sizes, return_inverse=True)
    spread = 1 + distinct[:, None] * model.psi
    per_row = len(model.psi) * np.log(2 * np.pi) + model.log_det_within
    distance = np.einsum("ij,ij->i", projected / spread[group], projected)
    return np.asarray(-0.5 * (sizes * (per_row + distance) + np.log(spread).sum(axis=1)[group]))


def em_step(model: GaussianModel, sizes: Indices, projected: Doubles, weights: Doubles) -> Update:
    """Take one step from a full-rank model, given class means that it has projected.

    `weights` are ones for a single Gaussian, and a component's responsibilities in a mixture.
    """
    assert isinstance(model.projection, np.ndarray)
    psi = model.psi[model.psi > 0]
    distinct, group = np.unique(sizes, return_inverse=True)
    variance = 1 / (1 + distinct[:, None] * psi)
    latent = projected[:, : len(psi)] * (distinct[:, None] * np.sqrt(psi) * variance)[group]
    row_weights = weights * sizes

    def moments(mass: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        share = mass / mass.sum()
        centre = share @ latent
        scaled = latent - centre
        scaled *= np.sqrt(share)[:, None]
        uncertainty = np.diag(np.bincount(group, share) @ variance)
        return centre, scaled.T @ scaled + uncertainty, scaled

    class_centre, class_covariance, _ = moments(weights)
    row_centre, row_covariance, scaled_latent = moments(row_weights)
    share = row_weights / row_weights.sum()
    centre = share @ projected
    scaled = projected - centre
    scaled *= np.sqrt(share)[:, None]
    cross = scaled_latent.T @ scaled
    loading = np.linalg.solve(row_covariance, cross)
    residual = row_weights.sum() * (scaled.T @ scaled - cross.T @ loading)

    back = np.linalg.inv(model.projection)
    loading = loading @ back
    return Update(
        model.mean + centre @ back + (class_centre - row_centre) @ loading,
        loading.T @ class_covariance @ loading,
        back.T @ residual @ back,
    )


def run_em(
    model: GaussianModel, sizes: Indices, means: Doubles, scatter: Doubles, advance: Advance
) -> tuple[GaussianModel, int]:
    """Climb from `model` to the maximum likelihood; return it and the number of steps."""
    n_rows = int(sizes.sum())
    previous = -np.inf
    for n_steps in range(MAX_ITERATIONS):
        assert isinstance(model.projection, np.ndarray)
        projected = model.project(means)
        likelihood = class_log_evidence(model, sizes, projected).sum()
        likelihood -= 0.5 * np.vdot(scatter @ model.projection, model.projection)
        if likelihood - previous < TOLERANCE * n_rows * len(model.psi):
            return model, n_steps
        previous = likelihood
        update = em_step(model, sizes, projected, np.ones(len(sizes)))
        model = diagonalise(update.mean, update.between, (scatter + update.residual) / n_rows)
        advance(1)
    warnings.warn(
        f"EM did not converge in {MAX_ITERATIONS} steps. The model is usable, but its likelihood "
        "is short of the maximum; method='plug-in' needs no iteration.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return model, MAX_ITERATIONS
