"""Parameter-expanded EM for the two-covariance model, from class sizes and means.

In the model's diagonal basis a row is ``loading @ h + bias + noise``, with a standard normal ``h``
for each class. Plain EM would hold `loading` and `bias` fixed; regressing for them as well (Liu,
Rubin and Wu's expansion) takes tens of steps where that takes thousands.
"""

from dataclasses import dataclass

import numpy as np

from cdm._measures.gaussian.model import GaussianModel
from cdm._util.types import Doubles, Indices


@dataclass(frozen=True)
class Update:
    """The result of an M step, in the coordinates of the class means."""

    mean: Doubles
    between: Doubles
    residual: Doubles
    """What the class means add to the scatter: within is ``(scatter + residual) / rows``."""


def em_step(model: GaussianModel, sizes: Indices, projected: Doubles, weights: Doubles) -> Update:
    """Take one step from a full-rank model, given class means that it has projected.

    `weights` are ones for a single Gaussian, and a component's responsibilities in a mixture.
    """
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

    back = np.linalg.inv(model.dense_projection())
    loading = loading @ back
    return Update(
        model.mean + centre @ back + (class_centre - row_centre) @ loading,
        loading.T @ class_covariance @ loading,
        back.T @ residual @ back,
    )
