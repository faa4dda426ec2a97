"""Whether the 8-bit screen pays, and how many dimensions it should read.

Nothing here can change an answer. Costs are in multiply-adds of a float32 tile, for one pair.
"""

import math
from collections.abc import Sequence

import numpy as np

from cdm._core import isa
from cdm._core.forms.bilinear import Bilinear
from cdm._core.forms.bounds import Bounds
from cdm._core.forms.form import Form
from cdm._core.forms.screen import Screened
from cdm._engine.items import Items
from cdm._engine.threads import threads_for
from cdm._util.types import FLOAT64, Doubles, Floats

# About what rounding to 8 bits adds to a bound, as a share of the product of the two lengths.
_ROUNDING_SLACK = 0.025
# A dropped tail may add this many times as much. Beyond it, the cost of that is unpredictable.
_MOST_TAIL_SLACK = 1
# Any dropped tail blurs the estimates that set the floors, so a short one is not worth dropping.
_LONGEST_HEAD = 0.75
# Fewer queries wait for the entries to be read, and gain nothing from multiplying less.
_LEAST_QUERIES_TO_SHORTEN = 96
# A guess at the share of pairs that reach a fixed threshold.
_SHARE_ABOVE = 1e-3
_SAMPLE = 128


class Plan:
    """For the best ``k`` of each row of ``exact``, or with 0 for those above a threshold."""

    def __init__(self, exact: Form, depth: int, k: int) -> None:
        self._exact, self._k = exact, k
        n_entries, width = exact.n_columns, 2 if exact.wide else 1
        # Even a perfect bound lets through every entry that is among the best k when it is met.
        self._unavoidable = (64 + k * (1 + math.log(n_entries / k))) / n_entries if k else 0
        self._rescoring = 600 + 4 * depth * width
        # Reading an entry costs as much as several queries.
        reading = 6 * depth / exact.n_rows
        self._saving = (depth + reading) * width - (depth * isa.bound_cost() + reading / 4 + 4)

    def break_even_share(self) -> float:
        """The share of pairs that can be rescored before the screen stops saving time."""
        return self._saving / self._rescoring

    def pays(self) -> bool:
        return 2 * self._unavoidable < self.break_even_share()

    def screened(self, bounds: Sequence[Bounds]) -> Form:
        return Screened(self._exact, bounds, self.break_even_share(), self._k)

    def head(self, queries: Floats, weights: Doubles | None, entries: Items) -> tuple[int, float]:
        """The dimensions that should cost least, and the tail weight that is tightest for them."""
        n_queries, depth = queries.shape
        if n_queries < _LEAST_QUERIES_TO_SHORTEN:
            return depth, 1.0
        query_tails = _tail_lengths(_sample(queries) * (1.0 if weights is None else weights))
        entry_tails = entries.remember("tails", lambda: _tail_lengths(_decoded(entries, depth)))
        heads = np.r_[8 : int(_LONGEST_HEAD * depth) + 1 : 8, depth]
        slacks = np.r_[query_tails * entry_tails, 0][heads] / _ROUNDING_SLACK
        # The pairs that a bound lets through grow about as the square of its slack.
        rescored = 1.5 * (self._unavoidable or _SHARE_ABOVE) * (1 + slacks) ** 2
        costs = heads * isa.bound_cost() + rescored * self._rescoring
        head = int(heads[np.where(slacks <= _MOST_TAIL_SLACK, costs, np.inf).argmin()])
        if head == depth:
            return depth, 1.0
        return head, float(_ROUNDING_SLACK / 2 * entry_tails[head] / query_tails[head])


def _sample(rows: Floats) -> Doubles:
    return rows[:: math.ceil(len(rows) / _SAMPLE)].astype(FLOAT64)


def _decoded(entries: Items, depth: int) -> Doubles:
    return (_sample(entries["codes"])[:, :depth] - 128) * _sample(entries["step"])[:, None]


def _tail_lengths(rows: Doubles) -> Doubles:
    """The typical share of a row's length that lies from each dimension on; never quite 0."""
    tails = np.cumsum(np.square(rows)[:, ::-1], axis=1)[:, ::-1]
    shares = (tails + 1e-300) / (tails[:, :1] + 1e-300)
    return np.asarray(np.sqrt(shares.mean(axis=0)) + 1e-3)


def bounds_of(form: Bilinear, entries: Items, head: int, tail_weight: float) -> Bounds:
    columns = entries["codes"], entries["step"], entries["length"]
    return Bounds(form, *columns, head, tail_weight, threads_for(64 * form.n_rows * form.depth))
