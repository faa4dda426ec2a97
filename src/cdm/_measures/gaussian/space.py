"""One Gaussian model as a bilinear form.

In the model's basis a set is its size n and its mean x. Against a set of size m and mean y::

    w = n m psi / (1 + (n + m) psi)
    c = sum [log(1 + n psi) + log(1 + m psi) - log(1 + (n + m) psi)] / 2
    log ratio = c + sum w (x y - x^2 n psi / (2 + 2 n psi) - y^2 m psi / (2 + 2 m psi))

Items have the columns of bilinear entries, with ``vector`` the mean and ``bias`` and ``length``
those against a single row, and may have

``scatter``  the sum of squares that the mean does not account for, for the log evidence
``stretch``  the factor by which Kaldi's length normalisation multiplied the mean
``extra``    a term that the item adds to each of its log ratios
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdm._core.rows.projection import Projection
from cdm._core.rows.steps import Step
from cdm._engine.bilinear import Term, fit_float32, lengths_column, narrowed, with_codes
from cdm._engine.blocks import row_blocks
from cdm._engine.compiled import compiled
from cdm._engine.items import Items, sum_by_owner
from cdm._engine.projection import centred, project, project_into, squares
from cdm._engine.steps import Embedding, features_of, summed_squares
from cdm._measures.gaussian.model import GaussianModel, LowRankProjection
from cdm._util.types import FLOAT64, Array, Doubles, Floats, FloatType, Indices

KALDI_NORMS = ("kaldi", "kaldi-simple")
# A smaller psi is the rounding error of a zero, and its direction adds nothing to a score.
_LEAST_PSI = 1e-12
_LARGEST_SQUARED_LENGTH = 1e250


@dataclass(frozen=True)
class _Tables:
    """The coefficients for queries of one size against entries of several."""

    query_weights: Doubles  # (depth,)
    entry_weights: Doubles  # (sizes, depth), as are the next two
    query_quadratic: Doubles
    entry_quadratic: Doubles
    half_constant: Doubles  # (sizes,)


@dataclass(frozen=True)
class GaussianSpace:
    """Encodes rows, pools them into sets, and describes their scores."""

    model: GaussianModel
    length_norm: str | bool

    @cached_property
    def psi(self) -> Doubles:
        """The part of the spectrum that items keep."""
        # Kaldi normalises a set's mean in every dimension, so there none can be dropped.
        psi = self.model.psi
        return psi if self.length_norm in KALDI_NORMS else psi[psi > _LEAST_PSI]

    def features(self, rows: Array) -> Doubles:
        """Rows in the model's basis, all of it, each normalised if the model says so."""
        out = np.empty((len(rows), len(self.model.psi)))
        checked_lengths(self._project(out, rows, np.ones((1, out.shape[1])))[0])
        return out

    @compiled
    def step(self) -> Step | None:
        """`features` as a step of the core. None for a model of low rank."""
        if isinstance(self.model.projection, LowRankProjection):
            return None
        mean, directions = np.ascontiguousarray(self.model.mean), self._directions[0]
        precision = self._precision(np.ones(1, np.int64))[0] if self.length_norm else None
        return Projection(mean, directions, precision, np.empty((0, len(directions))))

    @compiled
    def _vector_step(self) -> Step | None:
        if self.length_norm or isinstance(self.model.projection, LowRankProjection):
            return self.step()
        directions = self._directions[0][: len(self.psi)]
        mean = np.ascontiguousarray(self.model.mean)
        return Projection(mean, directions, None, np.empty((0, len(directions))))

    def embedding(self, sizes: Indices) -> Embedding | None:
        """What `encode`, `with_bias` and `term` make of single rows."""
        tables = self._tables(1, sizes)
        own = tables.entry_quadratic if tables is self._pair_tables else tables.query_quadratic
        if not (step := self._vector_step()):
            return None
        return Embedding(step, len(self.psi), summed_squares(own, tables.half_constant))

    def encode(self, rows: Array, dtype: FloatType, gain: float) -> Items:
        """Single rows, still without their ``bias``. ``gain`` is `Scorer.gain`."""
        width = len(self.model.psi if self.length_norm else self.psi)
        return self._encode(rows, dtype, gain, self._row_weights[:1, :width].copy())[0]

    def encode_with_evidence(
        self, rows: Array, dtype: FloatType, gain: float
    ) -> tuple[Items, Doubles]:
        """The same with ``scatter``, and each row's log evidence from before any rounding."""
        items, sums = self._encode(rows, dtype, gain, self._row_weights)
        evidence = -(self._evidence_constants(np.ones(1, np.int64)) + sums[:, 2]) / 2
        return items.extended(scatter=sums[:, 1].copy()), evidence

    @cached_property
    def _row_weights(self) -> Doubles:
        """Of the squares that give a row's ``length``, its ``scatter`` and its log evidence."""
        weights = np.zeros((3, len(self.model.psi)))
        weights[0, : len(self.psi)] = self._pair_tables.query_weights**2
        weights[1, len(self.psi) :] = 1
        weights[2] = 1 / (1 + self.model.psi)
        return weights

    def _encode(
        self, rows: Array, dtype: FloatType, gain: float, weights: Doubles
    ) -> tuple[Items, Doubles]:
        vectors: Floats = np.empty((len(rows), len(self.psi)), dtype)
        sums, stretch = self._project(vectors, rows, weights)
        squared = checked_lengths(sums)[:, 0]
        if dtype != FLOAT64 and not fit_float32(gain * squared).all():
            self._project(wide := np.empty(vectors.shape), rows, weights)
            vectors = narrowed(wide, gain * squared, dtype)
        columns = {"stretch": stretch} if self.length_norm in KALDI_NORMS else {}
        return Items({"vector": vectors, "length": lengths_column(squared), **columns}), sums

    def pool(
        self, items: Items, owners: Indices, n_sets: int, dtype: FloatType, gain: float
    ) -> Items:
        """Sets, still without their ``bias``."""
        counts, vectors = items.counts(), items["vector"]
        sizes = np.bincount(owners, counts, n_sets).astype(np.int64)
        shares = counts / sizes[owners]
        if "stretch" in items.columns:
            shares /= items["stretch"]
        means = sum_by_owner(vectors, owners, n_sets, shares)
        columns: dict[str, Array] = {}
        if "scatter" in items.columns:
            gaps = squares(vectors - means[owners], np.ones(len(self.psi)))
            columns["scatter"] = np.bincount(owners, items["scatter"] + counts * gaps, n_sets)
        if "stretch" in items.columns:
            columns["stretch"] = self._normalise(means, sizes)
        distinct, groups = Items({"vector": means}, sizes).size_groups()
        weights = self._tables(1, distinct).entry_weights ** 2
        squared = checked_lengths(squares(means, weights, groups))
        stored = narrowed(means, gain * squared, dtype)
        return Items({"vector": stored, "length": lengths_column(squared), **columns}, sizes)

    def with_bias(self, items: Items, extra: Doubles | None = None) -> Items:
        if extra is not None:
            items = items.extended(extra=extra)
        distinct, groups = items.size_groups()
        return items.extended(bias=_entry_bias(items, self._tables(1, distinct), groups))

    def with_codes(self, items: Items) -> Items:
        distinct, groups = items.size_groups()
        return with_codes(items, self._tables(1, distinct).entry_weights, groups)

    def log_evidence(self, items: Items) -> Doubles:
        distinct, groups = items.size_groups()
        weights = distinct[:, None] / (1 + distinct[:, None] * self.psi)
        constants = _of_group(self._evidence_constants(distinct), groups)
        of_means = squares(items["vector"], weights, groups)
        return np.asarray(-(constants + items["scatter"] + of_means) / 2)

    def _evidence_constants(self, sizes: Indices) -> Doubles:
        a_row = len(self.model.psi) * np.log(2 * np.pi) + self.model.log_det_within
        return np.asarray(sizes * a_row + np.log1p(sizes[:, None] * self.psi).sum(axis=1))

    def term(self, queries: Items, entries: Items) -> Term:
        size, vectors = queries.common_size(), queries["vector"]
        distinct, groups = entries.size_groups()
        tables = self._tables(size, distinct)
        if size == 1:
            lengths = queries["length"]
        else:
            lengths = np.sqrt(squares(vectors, tables.query_weights**2))
            entries = _facing_sets(entries, tables, groups)
        if size == 1 and tables is self._pair_tables:
            # The same numbers on both sides make the matrix exactly symmetric.
            row_bias = queries["bias"][:, None]
        else:
            biases = summed_squares(tables.query_quadratic, tables.half_constant)
            row_bias = features_of(biases, vectors)
            if "extra" in queries.columns:
                row_bias += queries["extra"][:, None]
        return Term(
            vectors, lengths, row_bias, entries, tables.query_weights, tables.entry_weights, groups
        )

    def _project(self, out: Floats, rows: Array, weights: Doubles) -> tuple[Doubles, Doubles]:
        """Along as many directions as there are weights; `project_into` says what it returns."""
        mean, projection, width = self.model.mean, self.model.projection, weights.shape[1]
        precision = self._precision(np.ones(1, np.int64))[0] if self.length_norm else None
        if not isinstance(projection, LowRankProjection):
            return project_into(out, rows, mean, self._directions[0][:width], precision, weights)
        results = []
        for block in row_blocks(*rows.shape):
            shifted = centred(rows[block], mean)
            features = project(project(shifted, self._directions[0]), self._directions[1][:width])
            features += shifted[:, projection.columns[:width]] * projection.scale[:width]
            origin = np.zeros(width)
            results.append(project_into(out[block], features, origin, None, precision, weights))
        sums, factors = map(np.concatenate, zip(*results, strict=True))
        return sums, factors

    @cached_property
    def _directions(self) -> list[Doubles]:
        projection = self.model.projection
        if isinstance(projection, LowRankProjection):
            return [np.ascontiguousarray(part.T) for part in (projection.left, projection.right)]
        return [np.ascontiguousarray(projection.T)]

    def _precision(self, sizes: Indices) -> Doubles:
        """For sets of each size, the weights of the squares that normalisation evens out."""
        precision = 1 / (self.model.psi + 1 / sizes[:, None])
        return np.ones_like(precision) if self.length_norm == "kaldi-simple" else precision

    def _normalise(self, means: Doubles, sizes: Indices) -> Doubles:
        """Scale the means in place to the length that the model expects; return the factors."""
        distinct, groups = Items({"vector": means}, sizes).size_groups()
        squared = squares(means, self._precision(distinct), groups)
        # The model's own mean has no direction, so it stays where it is.
        factors = np.sqrt(means.shape[1] / np.where(squared > 1e-250, squared, means.shape[1]))
        means *= factors[:, None]
        return np.asarray(factors)

    def _tables(self, size: int, entry_sizes: Indices) -> _Tables:
        if size == 1 and len(entry_sizes) == 1 and entry_sizes[0] == 1:
            return self._pair_tables
        return self._make_tables(size, entry_sizes)

    @cached_property
    def _pair_tables(self) -> _Tables:
        return self._make_tables(1, np.ones(1, np.int64))

    def _make_tables(self, size: int, entry_sizes: Indices) -> _Tables:
        # The last row is for entries of the queries' own size, whose weights both sides share.
        sizes = np.append(entry_sizes, [size]).astype(np.float64)
        own, other = size * self.psi, sizes[:, None] * self.psi
        cross = size * other / (1 + own + other)
        constant = np.log1p(own * other / (1 + own + other)).sum(axis=1) / 2
        query_weights = np.sqrt(cross[-1])
        entry_weights = cross / np.where(query_weights > 0, query_weights, 1)
        entry_weights[sizes == size] = query_weights
        return _Tables(
            query_weights,
            entry_weights[:-1],
            (-cross * own / (2 + 2 * own))[:-1],
            (-cross * other / (2 + 2 * other))[:-1],
            constant[:-1] / 2,
        )


def _of_group(values: Doubles, groups: Array | None) -> Doubles:
    return values if groups is None else values[groups]


def _entry_bias(entries: Items, tables: _Tables, groups: Array | None) -> Doubles:
    bias = squares(entries["vector"], tables.entry_quadratic, groups)
    bias += _of_group(tables.half_constant, groups)
    if "extra" in entries.columns:
        bias += entries["extra"]
    return bias


def _facing_sets(entries: Items, tables: _Tables, groups: Array | None) -> Items:
    """The entries for queries that are sets. Their 8-bit codes serve single rows only."""
    vectors = entries["vector"]
    lengths = lengths_column(squares(vectors, tables.entry_weights**2, groups))
    return Items(
        {"vector": vectors, "bias": _entry_bias(entries, tables, groups), "length": lengths}
    )


def checked_lengths(squared_lengths: Doubles) -> Doubles:
    if not (squared_lengths < _LARGEST_SQUARED_LENGTH).all():
        raise ValueError(
            "A row lies so far from the training data that its score overflows float64. "
            "Check the rows for sentinel values and wrong units."
        )
    return squared_lengths
