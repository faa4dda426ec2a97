"""The single Gaussian's basis, in which a mixture is fitted and scored.

Rows are projected, and normalised if need be, by the single Gaussian. Components differ along its
leading directions, the head, and are all equal to it along the rest, the tail. That bounds the
cost of EM and the number of parameters however wide the data.
"""

from dataclasses import dataclass, replace

import numpy as np

from cdm._engine.blocks import row_blocks
from cdm._heldout.calibrator import HeldOut
from cdm._measures.gaussian.estimate import Estimate
from cdm._measures.gaussian.fold_scores import length_factors, set_scores
from cdm._measures.gaussian.model import NULL, GaussianModel, LowRankProjection
from cdm._measures.mixture.em import Classes, Mixture
from cdm._util.types import Array, Doubles, Indices

MAX_HEAD = 64


def head_size(model: GaussianModel, estimate: Estimate) -> int:
    """Return the number of leading directions along which components may differ."""
    if len(model.psi) <= MAX_HEAD:
        return len(model.psi)
    # Beyond the directions in which the training classes differ, rounding decides the order.
    return int(np.clip(np.count_nonzero(estimate.between > NULL), 1, MAX_HEAD))


@dataclass(frozen=True)
class MixtureBasis:
    """A single Gaussian, and how a mixture sits in its basis."""

    model: GaussianModel
    length_norm: bool
    head: int
    rank: int | None

    def features(self, rows: Array) -> Doubles:
        """Map ``(n, d)`` rows to the basis, ``(n, r)``."""
        projected, psi = self.model.project(rows), self.model.psi
        if self.length_norm:
            projected *= length_factors(projected**2, psi, len(psi))[:, None]
        return projected

    def classes(self, X: Array, rows: Indices, sizes: Indices) -> Classes:
        """Summarise, in the head, rows of `X` that are listed class by class."""
        features = np.empty((len(rows), self.head))
        for block in row_blocks(len(rows), X.shape[1]):
            features[block] = self.features(X[rows[block]])[:, : self.head]
        return Classes.of(features, sizes)

    def single(self) -> Mixture:
        """Return the single Gaussian as a mixture in the head."""
        psi = self.model.psi[: self.head]
        return Mixture(np.ones(1), (GaussianModel(np.zeros(len(psi)), np.eye(len(psi)), psi, 0.0),))

    def truncated(self, mixture: Mixture) -> Mixture:
        """Let the classes of each component differ in at most `rank` directions."""
        kept = np.arange(self.head) < (self.rank or self.head)
        components = tuple(replace(model, psi=model.psi * kept) for model in mixture.components)
        return Mixture(mixture.weights, components)

    def widened(self, component: GaussianModel) -> GaussianModel:
        """Extend a component from the head to the whole basis, as a density of the raw rows."""
        log_det = component.log_det_within + self.model.log_det_within
        n_tail = len(self.model.psi) - self.head
        if not n_tail:
            return replace(component, log_det_within=log_det)
        psi = np.append(component.psi, self.model.psi[self.head :])
        order = np.argsort(-psi, kind="stable")
        projection = LowRankProjection(
            order,
            (order >= self.head).astype(np.float64),
            np.pad(component.dense_projection(), ((0, n_tail), (0, 0))),
            (np.arange(self.head)[:, None] == order).astype(np.float64),
        )
        return GaussianModel(np.pad(component.mean, (0, n_tail)), projection, psi[order], log_det)

    def tail_scores(self, queries: Doubles, entries: Doubles, marginal: bool = True) -> Doubles:
        """Score sets of features, ``(n_sets, size, r)`` on each side, in the tail."""
        tail = slice(self.head, None)
        log_det = None if marginal else 0.0
        return set_scores(queries[..., tail], entries[..., tail], self.model.psi[tail], log_det)

    def head_scores(
        self, mixture: Mixture, queries: Doubles, entries: Doubles, marginal: bool = True
    ) -> Doubles:
        """Score the same sets in the head. The sum of the two is the mixture's score."""
        joint, of_queries, of_entries = [], [], []
        nothing = np.empty((1, 0, self.head))
        for weight, model in zip(mixture.weights, mixture.components, strict=True):
            first, second = (model.project(sets[..., : self.head]) for sets in (queries, entries))
            given = model.psi, model.log_det_within + (0 if marginal else self.model.log_det_within)
            joint.append(np.log(weight) + set_scores(first, second, *given))
            of_queries.append(np.log(weight) + set_scores(first, nothing, *given))
            of_entries.append(np.log(weight) + set_scores(nothing, second, *given))
        scores = _log_sum_exp(joint)
        return scores - _log_sum_exp(of_queries) - _log_sum_exp(of_entries) if marginal else scores

    def held_out(self, mixture: Mixture, rows: Doubles, codes: Indices, marginal: bool) -> HeldOut:
        """Offer a mixture's scores of some rows for calibration."""
        features = self.features(rows)

        def score(query_rows: Indices, entry_rows: Indices) -> Doubles:
            queries, entries = features[query_rows], features[entry_rows]
            head = self.head_scores(mixture, queries, entries, marginal)
            return head + self.tail_scores(queries, entries, marginal)

        return HeldOut(codes, score)


def _log_sum_exp(terms: list[Doubles]) -> Doubles:
    """Several times quicker than SciPy's, which also serves infinite and signed terms."""
    largest = np.maximum.reduce(terms)
    # The floor changes no sum, and spares exp its slow path for results that underflow.
    total = sum(np.exp(np.maximum(term - largest, -50.0)) for term in terms)
    return np.asarray(largest + np.log(total))
