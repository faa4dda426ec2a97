"""A mixture from parameters that a user gives."""

import numpy as np
from numpy.typing import ArrayLike

from cdm._measures.gaussian.model import GaussianModel, model_from_covariances
from cdm._measures.gaussian.space import GaussianSpace
from cdm._measures.mixture.scorer import MixtureScorer
from cdm._util.columns import Columns
from cdm._util.types import Doubles
from cdm._util.validation import finite_array


def scorer_from_params(
    owner: str, weights: ArrayLike, means: ArrayLike, betweens: ArrayLike, withins: ArrayLike
) -> MixtureScorer:
    """Check a user's parameters and build their mixture."""
    shares, centres = finite_array(weights, "weights"), finite_array(means, "means")
    if shares.ndim != 1 or (shares < 0).any() or abs(shares.sum() - 1) > 1e-6:
        raise ValueError(
            f"weights must be a vector of probabilities that sum to one, not {shares}. "
            "Pass one for each component."
        )
    if centres.ndim != 2 or len(centres) != len(shares) or not centres.size:
        raise ValueError(
            f"means has shape {centres.shape}, but there are {len(shares)} weights. "
            "Pass one row for each component."
        )
    signals = _one_each(betweens, "betweens", centres.shape)
    noises = _one_each(withins, "withins", centres.shape)
    models = []
    for position, parameters in enumerate(zip(centres, signals, noises, strict=True)):
        try:
            models.append(model_from_covariances(*parameters))
        except ValueError as error:
            raise ValueError(f"In betweens and withins, component {position}: {error}") from None
    _check_one_support([model for model, share in zip(models, shares, strict=True) if share])
    components = tuple(GaussianSpace(model, False) for model in models)
    columns = Columns(owner, centres.shape[1])
    return MixtureScorer(shares / shares.sum(), components, None, True, columns=columns)


def _one_each(covariances: ArrayLike, name: str, shape: tuple[int, ...]) -> Doubles:
    matrices, wanted = finite_array(covariances, name), (*shape, shape[1])
    if matrices.shape not in (wanted, wanted[1:]):
        raise ValueError(
            f"{name} has shape {matrices.shape}, but means has {shape}. Pass {wanted} for a "
            f"covariance matrix each, or {wanted[1:]} for one that the components share."
        )
    return np.broadcast_to(matrices, wanted)


def _check_one_support(models: list[GaussianModel]) -> None:
    """Densities on different subspaces cannot be weighed against each other."""
    first = models[0]
    if all(len(model.psi) == len(model.mean) for model in models):
        return
    onto_first = first.loadings() @ first.dense_projection().T
    for model in models[1:]:
        reach = np.column_stack([model.loadings(), model.mean - first.mean])
        outside = np.abs(reach - onto_first @ reach).max()
        if len(model.psi) != len(first.psi) or outside > 1e-6 * np.abs(reach).max():
            raise ValueError(
                "withins are singular along a direction in which the components differ, so their "
                "densities cannot be compared. Add a small positive number to the diagonals."
            )
