"""Bilinear scores: how their entries are stored, and which precision they need.

Entries are `Items` with the columns

``vector``  ``(m, depth)``, before any weights
``bias``    ``(m,)`` float64
``length``  ``(m,)`` float32, the Euclidean length of the weighted vector
``codes``, ``step``  the weighted vector in 8 bits, once `with_codes` has added them
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cdm._core.desk.desk import repeats
from cdm._core.forms import bounds
from cdm._core.forms.bilinear import Bilinear
from cdm._core.forms.form import Form
from cdm._core.forms.logsumexp import LogSumExp
from cdm._core.sinks.topk import TopK
from cdm._engine import screening, sieving, sinks
from cdm._engine.items import Items
from cdm._engine.projection import squares
from cdm._engine.scores import Best, Compiled, Diagonal, Scores, Selection, best_of
from cdm._engine.threads import split, threads_for
from cdm._util.progress import Advance, silent
from cdm._util.types import FLOAT32, FLOAT64, Array, Doubles, Floats, FloatType, Indices, Mask

_FLOAT32_ROUNDING = 2.0**-24
_FLOAT32_PROMISE = 1e-3
# Rounding a longer vector to float32 would use up too much of that promise.
LONGEST_FLOAT32_VECTOR = 64.0
# Beyond this the screen's float32 arithmetic could overflow.
LARGEST_SCREENED = 1e15
# Exported entries hold their bias divided by this, and queries make up for it. At full size that
# one coordinate swamps the geometry from which a graph index is built, and its recall collapses.
_BIAS_UNIT = 32.0


def fit_float32(squared_lengths: Doubles) -> Mask:
    """Which vectors are stored in float32 when the answers are.

    Here and below, the squared lengths include any factor by which scores will be multiplied.
    """
    return squared_lengths <= LONGEST_FLOAT32_VECTOR**2


def narrowed(vectors: Doubles, squared_lengths: Doubles, dtype: FloatType) -> Floats:
    """The vectors as they are stored. Each is rounded, or not, on its own merits."""
    if dtype == FLOAT64:
        return vectors
    short = fit_float32(squared_lengths)
    if short.all():
        return vectors.astype(FLOAT32)
    vectors[short] = vectors[short].astype(FLOAT32)
    return vectors


def lengths_column(squared_lengths: Doubles) -> Floats:
    return np.sqrt(np.minimum(squared_lengths, 1e76)).astype(FLOAT32)


def plain_entries(vectors: Doubles, bias: Doubles, dtype: FloatType, gain: float = 1.0) -> Items:
    """Entries of a form that has no weights. ``vectors`` is given up to them."""
    squared = squares(vectors, np.ones(vectors.shape[1]))
    stored = narrowed(vectors, gain * squared, dtype)
    return Items({"vector": stored, "bias": bias, "length": lengths_column(squared)})


def with_codes(
    entries: Items, weights: Doubles | None = None, groups: Array | None = None
) -> Items:
    """Add the columns that let a search be screened."""
    vectors = entries["vector"]
    table = np.ones((1, vectors.shape[1])) if weights is None else weights
    threads = threads_for(16 * vectors.size)
    codes, steps = bounds.encode(vectors, table.astype(vectors.dtype), groups, threads)
    return entries.extended(codes=codes, step=steps)


@dataclass(frozen=True)
class Term:
    """``<query_weights * queries[i], weights[g] * vector[j]> + row_bias[i, g] + bias[j]``.

    ``g`` is ``groups[j]``. Weights that are None are ones.
    """

    queries: Floats  # (n, depth)
    query_lengths: Floats  # (n,), after weighting
    row_bias: Doubles  # (n, groups)
    entries: Items
    query_weights: Doubles | None = None  # (depth,)
    weights: Doubles | None = None  # (groups, depth)
    groups: Array | None = None  # (m,) int32
    maps: Doubles | None = None  # (groups, 3), as `Bilinear` takes them
    selection: Selection | None = None

    def mapped(self, scales: Doubles, offsets: Doubles, groups: Array | None) -> "Term":
        """As `Scores.mapped`. Both sides take half of the map, so that symmetry stays exact."""
        root, ones = math.sqrt(scales[0]), np.ones(self.queries.shape[1])
        gains = np.where(scales == scales[0], root, scales / root)
        return replace(
            self,
            query_lengths=root * self.query_lengths,
            row_bias=self.row_bias * scales + offsets / 2,
            query_weights=root * (ones if self.query_weights is None else self.query_weights),
            weights=gains[:, None] * (ones if self.weights is None else self.weights),
            groups=groups,
            maps=np.array([gains, scales, offsets / 2]).T.copy(),
        )

    def of_queries(self, rows: Indices) -> "Term":
        own = {name: getattr(self, name)[rows] for name in ("queries", "query_lengths", "row_bias")}
        return replace(self, **own)

    @property
    def depth(self) -> int:
        return int(self.queries.shape[1])

    def weighted_entries(self, rows: Indices) -> Floats:
        """Some of the stored vectors, in their own type."""
        vectors: Floats = self.entries["vector"][rows]
        if self.weights is not None:
            groups = 0 if self.groups is None else self.groups[rows]
            vectors *= self.weights.astype(vectors.dtype)[groups]
        return vectors

    def entry_terms(self) -> tuple[Doubles, Floats]:
        """Each entry's bias, and its length after weighting."""
        if self.maps is None:
            return self.entries["bias"], self.entries["length"]
        gain, scale, offset = self.maps[0 if self.groups is None else self.groups].T
        return self.entries["bias"] * scale + offset, self.entries["length"] * gain

    def magnitude(self) -> float:
        """About twice the largest partial sum of any score; rounding error is in proportion."""
        longest, largest_bias = self.extremes()
        return max(_largest(self.query_lengths) * longest, _largest(self.row_bias) + largest_bias)

    def extremes(self) -> tuple[float, float]:
        """The greatest length and bias of an entry."""
        entries = self.entries
        longest, bias = entries.remember(
            "extremes", lambda: (_largest(entries["length"]), _largest(entries["bias"]))
        )
        gain, scale, offset = (1, 1, 0) if self.maps is None else np.abs(self.maps).max(0).tolist()
        return gain * longest, scale * bias + offset

    def float32_magnitudes(self, tolerance: float) -> tuple[float, float]:
        """Up to which float32 keeps the tolerance: for any query, and if its sizes all differ."""
        if self.entries["vector"].dtype != FLOAT32:
            return -1, -1
        # The errors of the additions sum as a random walk, unless equal terms round alike.
        independent, alike = 0.8 * math.sqrt(self.depth) + 2, self.depth / 4 + 2
        affordable = tolerance / _FLOAT32_ROUNDING
        return affordable / max(alike, independent), affordable / independent

    def float32_suffices(self, tolerance: float) -> bool:
        for_any, for_unrepeated = self.float32_magnitudes(tolerance)
        if for_any < 0 or (magnitude := self.magnitude()) <= for_any:
            return for_any >= 0
        return magnitude <= for_unrepeated and not repeats(np.ascontiguousarray(self.queries))

    def weighted_queries(self, dtype: FloatType) -> Floats:
        if self.query_weights is None:
            return np.ascontiguousarray(self.queries, dtype)
        return np.multiply(self.queries, self.query_weights.astype(dtype), dtype=dtype)

    def form(self, dtype: FloatType) -> Bilinear:
        return Bilinear(
            self.weighted_queries(dtype),
            self.entries["vector"],
            self.row_bias,
            self.entries["bias"],
            None if self.weights is None else self.weights.astype(dtype),
            self.groups,
            self.maps,
            self.selection.picks if self.selection else None,
        )

    def can_be_screened(self) -> bool:
        if "codes" not in self.entries.columns or not 0 < self.queries.shape[1] <= bounds.MAX_DEPTH:
            return False
        largest = max(self.magnitude(), _largest(self.query_lengths), *self.extremes())
        return largest < LARGEST_SCREENED

    def head(self, plan: screening.Plan) -> tuple[int, float]:
        return plan.head(self.queries, self.query_weights, self.entries)

    def query_vectors(self) -> Doubles:
        """With `entry_vectors`, two arrays whose inner products are the scores."""
        units = np.full((len(self.queries), 1), _BIAS_UNIT)
        return np.hstack([self.weighted_queries(FLOAT64), self.row_bias, units])

    def entry_vectors(self, dtype: FloatType) -> Floats:
        vectors, n_groups = self.entries["vector"], self.row_bias.shape[1]
        (n_entries, depth), groups = vectors.shape, 0 if self.groups is None else self.groups
        out = np.zeros((n_entries, depth + n_groups + 1), dtype)
        out[:, :depth] = vectors
        if self.weights is not None:
            out[:, :depth] *= self.weights.astype(dtype)[groups]
        out[np.arange(n_entries), depth + groups] = 1
        out[:, -1] = self.entry_terms()[0] / _BIAS_UNIT
        return out


def lone_scores(scores: Scores) -> "BilinearScores | None":
    """The scores before any curve, if they are inner products."""
    plain = scores.plain
    return plain if isinstance(plain, BilinearScores) and len(plain.terms) == 1 else None


def lone_term(scores: Scores) -> Term | None:
    inner = lone_scores(scores)
    return inner.terms[0] if inner else None


def _largest(values: Floats) -> float:
    return float(max(values.max(), -values.min())) if values.size else 0.0


class BilinearScores(Compiled):
    """One term, or the log-sum-exp of several.

    The arithmetic is float64 where float32 would break the promised precision. ``gain`` is the
    largest factor by which the caller will go on to multiply the scores.
    """

    def __init__(self, terms: Sequence[Term], dtype: FloatType, gain: float = 1.0) -> None:
        self.terms, self.dtype, self._gain = terms, dtype, gain
        first = terms[0]
        self.shape = (
            len(first.queries),
            len(first.selection.rows if first.selection else first.entries),
        )

    def __getattr__(self, name: str) -> Any:
        # The forms wait until they are used, since `mapped` would only build them again.
        if name not in ("form", "cost", "forms_of_terms"):
            raise AttributeError(name)
        tolerance, terms = self.tolerance, self.terms
        narrow = self.dtype == FLOAT32 and all(term.float32_suffices(tolerance) for term in terms)
        self.forms_of_terms = [term.form(FLOAT32 if narrow else FLOAT64) for term in terms]
        super().__init__(
            self.forms_of_terms[0] if len(terms) == 1 else LogSumExp(self.forms_of_terms),
            self.dtype,
        )
        return getattr(self, name)

    @property
    def tolerance(self) -> float:
        return _FLOAT32_PROMISE / self._gain

    def mapped(self, scales: Doubles, offsets: Doubles, groups: Array | None) -> Scores:
        """A lone term takes the map in, and so stays an inner product."""
        if len(self.terms) == 1 and self.terms[0].maps is None:
            term = self.terms[0].mapped(scales, offsets, groups)
            return BilinearScores([term], self.dtype, self._gain)
        return Scores.mapped(self.amplified(max(scales.max(), 1)), scales, offsets, groups)

    def amplified(self, gain: float) -> Scores:
        return BilinearScores(self.terms, self.dtype, self._gain * gain)

    def among(self, selection: Selection) -> "BilinearScores":
        terms = [replace(term, selection=selection) for term in self.terms]
        return BilinearScores(terms, self.dtype, self._gain)

    def _plan(self, k: int) -> screening.Plan | None:
        if not all(self.shape) or not all(term.can_be_screened() for term in self.terms):
            return None
        plan = screening.Plan(self.form, max(form.depth for form in self.forms_of_terms), k)
        return plan if plan.pays() else None

    def screened(self, k: int) -> Form | None:
        if not (plan := self._plan(k)):
            return None
        bounds = [
            screening.bounds_of(form, term.entries, *term.head(plan))
            for term, form in zip(self.terms, self.forms_of_terms, strict=True)
        ]
        return plan.screened(bounds)

    def best(self, k: int, diagonal: Diagonal | None, advance: Advance) -> Best | None:
        if len(self.terms) > 1 or not (plan := self._plan(k)):
            return None
        term = self.terms[0]
        form = self.forms_of_terms[0]
        (threads, parts) = split(self.shape, self.cost)
        mirrored = bool(diagonal and diagonal.mirrored) and form.n_groups == 1
        sink = TopK(self.shape, self.dtype, threads, 1 if mirrored else parts, k)
        head, weight = term.head(plan)
        sieve = sieving.new_sieve(
            screening.bounds_of(form, term.entries, head, weight),
            sink,
            k,
            form.depth - head or form.depth,
            plan.break_even_share(),
            diagonal.own if diagonal else None,
        )
        drive = sieving.over_each_pair if mirrored else sieving.over_all
        if not sinks.attempt(partial(drive, sieve, form, sink), advance):
            return sinks.top_k(Compiled(form, self.dtype), k, diagonal, advance)
        sieving.finished(sieve, form, sink)
        return self.confirmed(sink.result(), sieve.floors, diagonal)

    def confirmed(self, found: Best, floors: Floats, diagonal: Diagonal | None) -> Best:
        """Search again for the rare queries whose floors were set too high."""
        scores, columns = found
        if len(rows := np.flatnonzero(scores[:, -1] < floors)):
            # In the same arithmetic as the others.
            form = self.terms[0].of_queries(rows).form(FLOAT64 if self.form.wide else FLOAT32)
            skips, k = diagonal and Diagonal(diagonal.own[rows]), scores.shape[1]
            again = sinks.top_k(Compiled(form, self.dtype), k, skips)[1]
            pairs = np.column_stack([rows.repeat(k), again.ravel()])
            scores[rows], columns[rows] = best_of(self.at(pairs, silent).reshape(-1, k), again, k)
        return found
