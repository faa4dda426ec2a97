"""Scores under a discriminant that is fitted around each query.

Items have the columns ``point``, ``(m, depth)`` float64, and ``bias``, minus its squared length.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdm._core.forms.bilinear import Bilinear
from cdm._core.forms.form import Form
from cdm._core.forms.local import Local
from cdm._core.rows.discriminant import Discriminants
from cdm._engine import scores, sinks
from cdm._engine.items import Items
from cdm._engine.projection import squares
from cdm._engine.scores import Compiled, Diagonal, Scores
from cdm._engine.threads import threads_for
from cdm._util.progress import Advance
from cdm._util.types import FLOAT64, Doubles, Floats, FloatType, Indices

# The numbers that the discriminants of one block of queries may take up.
_BLOCK_VALUES = 2**22


def points(coordinates: Doubles) -> Items:
    """``coordinates`` is given up to the items."""
    lengths = squares(coordinates, np.ones(coordinates.shape[1]))
    return Items({"point": coordinates, "bias": -lengths})


def nearness(queries: Items, entries: Items) -> Bilinear:
    """Minus the squared Euclidean distances."""
    row_bias = queries["bias"].reshape(-1, 1)
    return Bilinear(2 * queries["point"], entries["point"], row_bias, entries["bias"])


@dataclass(frozen=True)
class Training:
    columns: dict[str, Doubles]  # of the rows as items
    labels: Indices
    n_classes: int
    loss: Doubles | None

    def fit_cost(self, n_local: int) -> int:
        """Of one discriminant, in multiply-adds of a float32 tile."""
        depth: int = self.columns["point"].shape[1]
        return 4 * n_local * (depth + 32) * (min(depth, n_local) + min(self.n_classes, n_local))


class LocalScores(Scores):
    """Queries are fitted a block at a time, as their scores are asked for.

    Queries with a column ``own`` are those training rows, and are left out of their own fits.
    """

    def __init__(
        self, queries: Items, entries: Items, dtype: FloatType, training: Training, n_local: int
    ) -> None:
        depth = queries["point"].shape[1]
        super().__init__((len(queries), len(entries)), dtype, cost=2 * depth + 64)
        self._queries, self._entries = queries, entries
        self._training, self._n_local = training, n_local
        values = min(training.n_classes, n_local) * (depth + 2) + 5 * n_local
        by_time = int(4 * scores.SLAB_WORK / training.fit_cost(n_local))
        self._step = max(min(_BLOCK_VALUES // values, by_time), 1)

    def _form(self, queries: Items, first_row: int) -> Local:
        training, rows = self._training, Items(self._training.columns)
        left_out = Diagonal(queries["own"]) if "own" in queries.columns else None
        models = Discriminants(
            queries["point"],
            rows["point"],
            training.labels,
            training.n_classes,
            sinks.top_k(Compiled(nearness(queries, rows), FLOAT64), self._n_local, left_out)[1],
            training.loss,
            threads_for(len(queries) * training.fit_cost(self._n_local)),
        )
        return Local(models, nearness(queries, self._entries), self._entries["point"], first_row)

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        for start in range(0, self.shape[0] if self.shape[1] else 0, self._step):
            yield self._form(self._queries.take(slice(start, start + self._step)), start)

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        out = np.empty(len(pairs), self.dtype)
        wanted, ranks = np.unique(pairs[:, 0], return_inverse=True)
        order = np.argsort(ranks, kind="stable")
        sorted_ranks = ranks[order]
        for start in range(0, len(wanted), self._step):
            first, stop = np.searchsorted(sorted_ranks, [start, start + self._step])
            chosen = order[first:stop]
            form = self._form(self._queries.take(wanted[start : start + self._step]), 0)
            within_block = np.column_stack([ranks[chosen] - start, pairs[chosen, 1]])
            out[chosen] = Compiled(form, self.dtype).at(within_block, advance)
        return out
