"""Scores of rows that were smoothed over a pool.

The pool is first centred where the training rows were. Each of its rows is linked to its best
others, and the rows diffuse along the links. A new row takes the same mixture of its neighbours.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import scipy

from cdm._base.scorer import Scorer
from cdm._calibration.calibration import Calibration
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.partitions.partitions import Partitions
from cdm._engine.partitions.probed import Goal
from cdm._engine.projection import centred, project
from cdm._engine.scores import Diagonal, Scores
from cdm._util.columns import names_optional
from cdm._util.types import FLOAT64, Array, Doubles, FloatType, Indices, Mask, Rows

_MOST_NEIGHBOURS, _MOST_STRENGTH = 6, 0.7
_ROUNDS = 20
_LEAST_ROWS_TO_PARTITION, _RECALL, _BATCH = 100_000, 0.95, 8160
_SAMPLED_ROWS, _NEIGHBOURS_COUNTED, _ROWS_FOR_THE_SHIFT = 1000, 10, 200


@dataclass(frozen=True)
class Strength:
    neighbours: int
    pull: float

    @classmethod
    def for_classes_of(cls, size: float) -> Self:
        """A row can only be pulled by its classmates, so small classes get little."""
        count = int(np.clip(round(size - 1), 1, _MOST_NEIGHBOURS))
        return cls(count, float(_MOST_STRENGTH * np.clip((size - 1) / 4, 0, 1)))

    @property
    def weights(self) -> Doubles:
        return 1 / np.arange(1.0, self.neighbours + 1)


def typical_class_size(inner: Scorer, pool: Items) -> float:
    """From how many neighbours of a row are likelier of its class than not."""
    rows = np.unique(np.linspace(0, len(pool) - 1, _SAMPLED_ROWS).astype(np.int64))
    scores = inner.scores(pool.take(rows), pool, FLOAT64)
    best = sinks.top_k(scores, min(_NEIGHBOURS_COUNTED, len(pool) - 1), Diagonal(rows))[0]
    size = 5.0
    for _ in range(10):
        size = 1 + float(
            np.median(np.count_nonzero(best > 2 / 3 * np.log(len(pool) / size), axis=1))
        )
    return size


class SmoothedScorer(Scorer):
    inner: Scorer
    shift: Doubles
    """``(d,)`` added to every row."""
    pool: Items
    """As ``inner`` encodes it after the shift."""
    marks: Doubles
    """``(m, 2)`` numbers by which a row of the pool is recognised."""
    smoothed: Doubles
    """``(m, d)`` the pool after the diffusion."""
    strength: Strength

    @classmethod
    def over(cls, inner: Scorer, rows: Array, owner: str, strength: Strength | None = None) -> Self:
        """For dense rows."""
        if len(rows) < 2:
            raise ValueError(f"pool has {len(rows)} row(s). A row needs at least one neighbour.")
        values = centred(rows, -(shift := _shift(inner, rows)))
        pool = inner.enrol(inner.encode(_as_rows_of(inner, values), FLOAT64))
        strength = strength or Strength.for_classes_of(typical_class_size(inner, pool))
        strength = replace(strength, neighbours=min(strength.neighbours, len(pool) - 1))
        nearest = _nearest_others(inner, pool, strength.neighbours)
        links = _links(nearest, strength.weights, len(pool))
        links = links + links.T
        links = scipy.sparse.diags_array(strength.pull / links.sum(axis=1)) @ links
        smoothed = values
        for _ in range(_ROUNDS):
            smoothed = (1 - strength.pull) * values + links @ smoothed
        _as_rows_of(inner, smoothed)
        columns = replace(inner.columns, owner=owner)
        return cls(
            inner,
            shift,
            pool,
            _marks(values),
            smoothed,
            strength,
            columns=columns,
            prior=inner.prior,
        )

    def matched(self) -> Self:
        """With a line that gives the pool's pairs the spread of scores that they had before.

        Smoothing draws all rows together, so that strangers would otherwise seem like matches.
        """
        some = np.random.default_rng(0).permutation(len(self.pool))[:_SAMPLED_ROWS]
        after = self.inner.encode(_as_rows_of(self.inner, self.smoothed[some]), FLOAT64)
        levels = [0.5, 1 - min(max(self.strength.neighbours / len(self.pool), 1e-3), 0.25)]
        old, new = (
            np.quantile(
                sinks.matrix(self.raw_scores(own, own, FLOAT64))[np.triu_indices(len(some), 1)],
                levels,
            )
            for own in (self.pool.take(some), after)
        )
        scale = np.ptp(old) / np.ptp(new) if np.ptp(old) and np.ptp(new) else 1.0
        line = np.full((1, 1), scale), np.full((1, 1), old[1] - scale * new[1])
        curve = self.inner.calibration.curve if self.inner.calibration else None
        return self.calibrated(Calibration(np.ones(1, np.int64), *line, curve))

    @property
    def symmetric(self) -> bool:
        return self.inner.symmetric

    def warn_if_unusual(self, rows: Rows, name: str, strictness: int = 0) -> None:
        self.inner.warn_if_unusual(_as_rows_of(self.inner, rows), name, strictness)

    def unusual_rows(self, rows: Rows) -> Mask | None:
        return self.inner.unusual_rows(centred(rows, -self.shift))

    @property
    def takes_sets(self) -> bool:
        return self.inner.takes_sets

    @cached_property
    def _by_mark(self) -> Indices:
        return np.argsort(self.marks[:, 0], kind="stable")

    def _twins(self, values: Doubles) -> tuple[Indices, Indices]:
        """The row of the pool that each row is, and the rows for which that is false."""
        # To within rounding, since a saved pool may have been marked by another kernel.
        marks, slack = _marks(values), 1e-11 * np.abs(values).sum(axis=1)
        first = np.searchsorted(self.marks[:, 0], marks[:, 0] - slack, sorter=self._by_mark)
        twins = self._by_mark[first.clip(max=len(self.pool) - 1)]
        return twins, np.flatnonzero((np.abs(self.marks[twins] - marks) > slack[:, None]).any(1))

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        inner, pull, weights = self.inner, self.strength.pull, self.strength.weights
        twins, new = self._twins(values := centred(rows, -self.shift))
        items = inner.encode(_as_rows_of(inner, values[new]), FLOAT64)
        nearest = sinks.top_k(inner.scores(items, self.pool, FLOAT64), len(weights))[1]
        links = _links(nearest, pull * weights / weights.sum(), len(self.pool))
        smoothed = self.smoothed[twins]
        smoothed[new] = (1 - pull) * values[new] + links @ self.smoothed
        # In float64, since this scorer's calibration may magnify what the inner one rounded.
        return inner.encode(_as_rows_of(inner, smoothed), dtype if self.gain <= 1 else FLOAT64)

    def enrol(self, items: Items) -> Items:
        return self.inner.enrol(items)

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return self.inner.calibrated_scores(queries, entries, dtype).plain


def _as_rows_of(inner: Scorer, values: Array) -> Rows:
    try:
        with names_optional():
            return inner.check(values, "an average of rows")
    except (ValueError, TypeError) as error:
        raise type(error)(
            f"Smoothed needs a measure of rows that can be averaged, such as embeddings. {error}"
        ) from None


def _shift(inner: Scorer, rows: Array) -> Doubles:
    """Towards the training mean; less far if the pool's mean is that of a few classes."""
    sample = rows[:: len(rows) // _ROWS_FOR_THE_SHIFT + 1]
    items = inner.encode(_as_rows_of(inner, sample), FLOAT64)
    strangers = np.mean(sinks.matrix(inner.scores(items, items, FLOAT64)) < 0)
    if inner.usual:
        shift: Doubles = strangers * (inner.usual.mean - rows.mean(axis=0, dtype=np.float64))
        with suppress(ValueError):  # Counts, for one, must not turn negative.
            _as_rows_of(inner, np.array([rows.min(axis=0), rows.max(axis=0)]) + shift)
            return shift
    return np.zeros(rows.shape[1])


def _marks(values: Doubles) -> Doubles:
    return project(values, np.cos(np.outer([1.0, 2.0], np.arange(values.shape[1]) ** 2 + 1)))


def _links(nearest: Indices, weights: Doubles, width: int) -> "scipy.sparse.csr_array":
    parts = (
        np.tile(weights, len(nearest)),
        nearest.ravel(),
        len(weights) * np.arange(len(nearest) + 1),
    )
    return scipy.sparse.csr_array(parts, shape=(len(nearest), width))


def _nearest_others(inner: Scorer, pool: Items, k: int) -> Indices:
    score, rows = partial(inner.scores, entries=pool, dtype=FLOAT64), np.arange(len(pool))
    partitions = Partitions.of(score, pool, rows) if len(pool) >= _LEAST_ROWS_TO_PARTITION else None
    goal = partitions and Goal(partitions, partitions.lists(rows), 1, _RECALL)

    def nearest(some: Indices) -> Indices:
        scores = score(pool.take(some))
        return sinks.top_k(goal.applied(scores) if goal else scores, k, Diagonal(some))[1]

    return np.vstack([nearest(some) for some in np.array_split(rows, 1 + len(rows) // _BATCH)])
