"""A mixture of Gaussian models as the log-sum-exp of their bilinear forms.

With ``r[k](A)`` the posterior probability of component k given the set A::

    log ratio(A, B) = log sum exp [ log r[k](A) + log r[k](B) - log weight[k] + log ratio[k](A, B) ]

so an item adds ``log r[k] - log weight[k] / 2`` to its side of term k. Items hold one encoding
for each component, side by side.
"""

from functools import cached_property

import numpy as np

from cdm._base.scorer import EvidenceScorer
from cdm._engine.bilinear import BilinearScores, narrowed
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._measures.gaussian.space import GaussianSpace
from cdm._util.types import FLOAT64, Array, Doubles, FloatType, Indices


class MixtureScorer(EvidenceScorer):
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

    @property
    def takes_sets(self) -> bool:
        return self.given or not self.marginal

    def encode(self, rows: Array, dtype: FloatType) -> Items:
        if self._needs_evidence:
            return self.encode_with_evidence(rows, dtype)
        features = rows if self.front is None else self.front.features(rows)
        return self._finished([self.active[0].encode(features, dtype, self.gain)], [])

    def encode_with_evidence(self, rows: Array, dtype: FloatType) -> Items:
        features = rows if self.front is None else self.front.features(rows)
        encoded = [one.encode_with_evidence(features, dtype, self.gain) for one in self.active]
        return self._finished([part for part, _ in encoded], [evidence for _, evidence in encoded])

    @property
    def sums(self) -> tuple[str, ...] | None:
        return ("scatter",)

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        parts, evidence = [], []
        for one, members in self._paired(items):
            part = one.pool(members, owners, n_sets, FLOAT64, 1)
            # Before rounding, whose error a far set's responsibilities would magnify.
            if self._needs_evidence:
                evidence.append(one.log_evidence(part))
            squared = self.gain * np.square(part["length"], dtype=FLOAT64)
            parts.append(part.extended(vector=narrowed(part["vector"], squared, dtype)))
        return self._finished(parts, evidence)

    def enrol(self, items: Items) -> Items:
        coded = Items.joined([one.with_codes(part) for one, part in self._paired(items)])
        return items.extended(**coded.columns)

    def log_evidence(self, items: Items) -> Doubles:
        evidence = [one.log_evidence(part) for one, part in self._paired(items)]
        return np.asarray(np.logaddexp.reduce(evidence + self._log_weights))

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        terms = [one.term(queries.part(k), entries.part(k)) for k, one in enumerate(self.active)]
        return BilinearScores(terms, dtype)

    def means(self) -> Doubles:
        """The components' means among the rows, ``(K, d)``."""
        means = np.array([component.model.mean for component in self.components])
        if self.front is None:
            return means
        return np.asarray(self.front.model.mean + means @ self.front.model.loadings().T)

    def among_rows(self, covariances: list[Doubles]) -> Doubles:
        """Covariances of what the components model, as ``(K, d, d)`` covariances of the rows."""
        if self.front is None:
            return np.array(covariances)
        loadings = self.front.model.loadings()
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
