"""A mixture of Gaussian models as the log-sum-exp of their bilinear forms.

With ``r[k](A)`` the posterior probability of component k given the set A::

    log ratio(A, B) = log sum exp [ log r[k](A) + log r[k](B) - log weight[k] + log ratio[k](A, B) ]

so an item adds ``log r[k] - log weight[k] / 2`` to its side of term k. Items hold one encoding
for each component, side by side.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cdm._engine.bilinear import Term, narrowed
from cdm._engine.items import Items
from cdm._measures.gaussian.model import GaussianModel, dual_basis, model_from_covariances
from cdm._measures.gaussian.space import GaussianSpace
from cdm._util.saveable import saved_as
from cdm._util.types import FLOAT64, Array, Doubles, FloatType, Indices
from cdm._util.validation import finite_array


@saved_as("MixtureSpace")
@dataclass(frozen=True)
class MixtureSpace:
    """Encodes rows, pools them into sets, and describes their scores."""

    weights: Doubles
    """``(K,)`` summing to one. A component of weight zero is never evaluated."""
    components: tuple[GaussianSpace, ...]
    front: GaussianSpace | None
    """If given, the components model its features, though their densities are of the rows."""
    marginal: bool

    @cached_property
    def active(self) -> list[GaussianSpace]:
        """The components that have any weight."""
        return [self.components[position] for position in np.flatnonzero(self.weights)]

    def encode(self, rows: Array, dtype: FloatType, *, with_evidence: bool = False) -> Items:
        features = rows if self.front is None else self.front.features(rows)
        if not (with_evidence or self._needs_evidence):
            return self._finished([self.active[0].encode(features, dtype)], [])
        encoded = [one.encode_with_evidence(features, dtype) for one in self.active]
        return self._finished([part for part, _ in encoded], [evidence for _, evidence in encoded])

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        parts, evidence = [], []
        for one, members in self._paired(items):
            part = one.pool(members, owners, n_sets, FLOAT64)
            # Before rounding, whose error a far set's responsibilities would magnify.
            if self._needs_evidence:
                evidence.append(one.log_evidence(part))
            vectors = narrowed(part["vector"], np.square(part["length"], dtype=FLOAT64), dtype)
            parts.append(part.extended(vector=vectors))
        return self._finished(parts, evidence)

    def with_codes(self, items: Items) -> Items:
        return Items.joined([one.with_codes(part) for one, part in self._paired(items)])

    def log_evidence(self, items: Items) -> Doubles:
        evidence = [one.log_evidence(part) for one, part in self._paired(items)]
        return np.asarray(np.logaddexp.reduce(evidence + self._log_weights))

    def terms(self, queries: Items, entries: Items) -> list[Term]:
        return [one.term(queries.part(k), entries.part(k)) for k, one in enumerate(self.active)]

    def means(self) -> Doubles:
        """The components' means among the rows, ``(K, d)``."""
        means = np.array([component.model.mean for component in self.components])
        if self.front is None:
            return means
        return np.asarray(self.front.model.mean + means @ _loadings(self.front.model).T)

    def among_rows(self, covariances: list[Doubles]) -> Doubles:
        """Covariances of what the components model, as ``(K, d, d)`` covariances of the rows."""
        if self.front is None:
            return np.array(covariances)
        loadings = _loadings(self.front.model)
        return np.asarray(loadings @ np.array(covariances) @ loadings.T)

    @property
    def _needs_evidence(self) -> bool:
        return len(self.active) > 1 or not self.marginal

    @cached_property
    def _log_weights(self) -> Doubles:
        return np.asarray(np.log(self.weights[self.weights > 0, None]))

    def _paired(self, items: Items) -> list[tuple[GaussianSpace, Items]]:
        return [(one, items.part(position)) for position, one in enumerate(self.active)]

    def _finished(self, parts: list[Items], evidence: list[Doubles]) -> Items:
        extras: list[Doubles | None] = [None]
        if self._needs_evidence:
            joint = evidence + self._log_weights
            if self.marginal:
                joint -= joint.max(axis=0)
                joint -= np.log(sum(np.exp(joint)))
            extras = list(joint - self._log_weights / 2)
        return Items.joined(list(map(GaussianSpace.with_bias, self.active, parts, extras)))


def _loadings(model: GaussianModel) -> Doubles:
    return dual_basis(model.dense_projection())[0]


def space_from_params(
    weights: ArrayLike, means: ArrayLike, betweens: ArrayLike, withins: ArrayLike
) -> MixtureSpace:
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
    components = tuple(GaussianSpace(model, False, None) for model in models)
    return MixtureSpace(shares / shares.sum(), components, None, True)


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
    onto_first = _loadings(first) @ first.dense_projection().T
    for model in models[1:]:
        reach = np.column_stack([_loadings(model), model.mean - first.mean])
        outside = np.abs(reach - onto_first @ reach).max()
        if len(model.psi) != len(first.psi) or outside > 1e-6 * np.abs(reach).max():
            raise ValueError(
                "withins are singular along a direction in which the components differ, so their "
                "densities cannot be compared. Add a small positive number to the diagonals."
            )
