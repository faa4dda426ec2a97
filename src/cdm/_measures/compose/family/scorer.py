"""The evidence of a set as a weighted sum of its evidence under each family.

With r the posterior of each family given a set, and w its prior weight, two sets score::

    log sum r(A) r(B) / w * exp(the family's own log ratio)

Items hold each family's own columns, ``log_posterior`` ``(m, n_families)`` and ``evidence``.
"""

import numpy as np
import scipy

from cdm._base.scorer import EvidenceScorer, sums_of
from cdm._core.forms.logsumexp import LogSumExp
from cdm._core.forms.rescaled import Rescaled
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Compiled, Scores, Tiled
from cdm._util.progress import silent
from cdm._util.types import FLOAT64, Doubles, FloatType, Indices, Rows

_BLOCK_SHAPE = (48, 64)


class FamilyScorer(EvidenceScorer):
    parts: tuple[EvidenceScorer, ...]
    weights: Doubles

    @property
    def takes_sets(self) -> bool:
        return all(part.takes_sets for part in self.parts)

    def check(self, X: Rows, name: str) -> Rows:
        first, *others = self.parts
        rows = first.check(X, name)
        for part in others:
            part.check(X, name)
        return rows

    def keys(self, rows: Rows) -> Doubles:
        return self.parts[0].keys(rows)

    # A family's evidence and its ratio are large and cancel, so both stay in float64.

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        return self._joined([part.encode_with_evidence(rows, FLOAT64) for part in self.parts])

    @property
    def sums(self) -> tuple[str, ...] | None:
        return sums_of(self.parts)

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        parts = enumerate(self.parts)
        return self._joined([p.pool(items.part(i), owners, n_sets, FLOAT64) for i, p in parts])

    def _joined(self, encodings: list[Items]) -> Items:
        both = zip(self.parts, encodings, strict=True)
        joint = np.column_stack([part.log_evidence(items) for part, items in both])
        joint += np.log(self.weights)
        return Items.joined(encodings).extended(
            log_posterior=scipy.special.log_softmax(joint, axis=1),
            evidence=np.logaddexp.reduce(joint, axis=1),
        )

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        of_queries = queries["log_posterior"] - np.log(self.weights)
        of_entries = entries["log_posterior"]

        def own_scores(some: Items, others: Items) -> list[Scores]:
            parts = enumerate(self.parts)
            return [part.scores(some.part(i), others.part(i), FLOAT64) for i, part in parts]

        scores = own_scores(queries, entries)
        forms = [part.form for part in scores if isinstance(part, Compiled)]
        if len(forms) == len(scores):
            terms = [
                Rescaled(form, _maps(1, of_queries[:, i]), _maps(0, of_entries[:, i]))
                for i, form in enumerate(forms)
            ]
            return Compiled(LogSumExp(terms), dtype)

        def block(rows: slice, columns: slice) -> Doubles:
            parts = own_scores(queries.take(rows), entries.take(columns))
            ratios = np.stack([sinks.matrix(part) for part in parts], axis=-1)
            return _log_sum(ratios + of_queries[rows, None] + of_entries[columns])

        def pairs(rows: Indices, columns: Indices) -> Doubles:
            positions = np.column_stack([rows, columns])
            ratios = np.column_stack([part.at(positions, silent) for part in scores])
            return _log_sum(ratios + of_queries[rows] + of_entries[columns])

        return Tiled((len(queries), len(entries)), dtype, block, pairs, _BLOCK_SHAPE)


def _maps(scale: float, offsets: Doubles) -> Doubles:
    return np.column_stack([np.full(len(offsets), scale, FLOAT64), offsets])


def _log_sum(terms: Doubles) -> Doubles:
    return np.asarray(scipy.special.logsumexp(terms, -1))
