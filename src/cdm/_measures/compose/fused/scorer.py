"""The scorer of a weighted sum.

Items hold each part's columns under its position. ``rows`` counts, for each part, the rows of an
item in which its field is present. If all parts are bilinear, their vectors stand side by side in
one ``vector``, and the items are also the entries of one bilinear form.
"""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import scipy

from cdm._base.scorer import Pooling, Scorer, sums_of
from cdm._base.usual_rows import UsualRows
from cdm._engine.bilinear import (
    BilinearScores,
    Term,
    lengths_column,
    lone_term,
    narrowed,
    with_codes,
)
from cdm._engine.items import Items, PerItem, sum_by_owner
from cdm._engine.scores import Scores
from cdm._engine.steps import Embedding
from cdm._measures.compose.fused.fields import Field, Fields, PartColumns, as_table, shape_of
from cdm._measures.compose.fused.scores import SumOfParts
from cdm._util.columns import names_optional
from cdm._util.types import FLOAT32, FLOAT64, Doubles, FloatType, Indices, Mask, Rows


class FusedScorer(Scorer):
    parts: tuple[Scorer, ...]
    names: tuple[str, ...]
    selections: tuple[PartColumns, ...]
    weights: Doubles
    """Not negative."""
    offsets: Doubles
    """Each counts where its part's field is present on both sides."""
    depths: tuple[int, ...] | None = None
    """Of the parts' vectors, if all are bilinear."""

    def laid_out(self, rows: Fields) -> Self:
        """With ``depths`` as these rows show them."""
        depths = []
        for part, field in zip(self.parts, rows.fields, strict=True):
            items = part.encode(field.rows[:1], FLOAT64)
            scores = part.scores(items, items, FLOAT64)
            if scores.plain is not scores or not lone_term(scores) or "vector" not in items.columns:
                return self
            depths.append(items["vector"].shape[1])
        return replace(self, depths=tuple(depths))

    @property
    def symmetric(self) -> bool:
        return all(part.symmetric for part in self.parts)

    @property
    def curved(self) -> bool:
        return self.parts[0].curved if self.calibration is None else bool(self.calibration.curve)

    @property
    def pooling(self) -> Pooling | None:
        return self if all(part.pooling for part in self.parts) else None

    def takes_gaps(self, place: int) -> bool:
        """Whether a part scores rows in which some of its columns are missing."""
        return False

    def check(self, X: Rows, name: str) -> Fields:
        if any(selection is not None for selection in self.selections):
            self.columns.check_names(X := as_table(X, name), name)
            self.columns.check_count(X.shape[1], name)
        fields = []
        for place, (part, title, selection) in enumerate(
            zip(self.parts, self.names, self.selections, strict=True)
        ):
            field = Field.of(X, selection, self.takes_gaps(place))
            if selection is None:
                fields.append(replace(field, rows=part.check(X, name)))
                continue
            with names_optional():
                fields.append(replace(field, rows=part.check(field.rows, f"{title!r} of {name}")))
        return Fields(fields, shape_of(X))

    def warn_if_unusual(self, rows: Fields, name: str, strictness: int = 0) -> None:
        # Parts of the same columns would all say the same.
        for place in {self.selections.index(own) for own in self.selections}:
            self.parts[place].warn_if_unusual(rows.fields[place].rows, name, strictness)

    def unusual_rows(self, rows: Fields) -> Mask | None:
        """Those with any unusual field."""
        each = []
        for place in {self.selections.index(own) for own in self.selections}:
            field = rows.fields[place]
            if (own := self.parts[place].unusual_rows(field.rows)) is not None:
                each.append(own if field.places is None else np.append(own, False)[field.places])
        return np.logical_or.reduce(each) if each else None

    def dtype(self, rows: Fields) -> FloatType:
        both = zip(self.parts, rows.fields, strict=True)
        return (
            FLOAT32 if all(part.dtype(field.rows) == FLOAT32 for part, field in both) else FLOAT64
        )

    def keys(self, rows: Fields) -> Doubles:
        keys = np.zeros(rows.shape[0])
        for place in sorted({self.selections.index(own) for own in self.selections}):
            field = rows.fields[place]
            keys[slice(None) if field.places is None else field.places >= 0] += self.parts[
                place
            ].keys(field.rows)
        return keys

    def encode(self, rows: Fields, dtype: FloatType) -> Items:
        present = np.ones((rows.shape[0], len(self.parts)), np.uint8)
        encodings = []
        for place, (part, field) in enumerate(zip(self.parts, rows.fields, strict=True)):
            items = part.encode(field.rows, FLOAT64)
            if field.places is not None:
                present[:, place] = field.places >= 0
                items = _spread(items, field.places)
            encodings.append(items)
        return self._joined(encodings, present, None, dtype)

    def embedding(self, sizes: Indices) -> Embedding | None:
        if self.depths is None or any(own is not None for own in self.selections):
            return None
        if any(part.calibration or part.columns.names for part in self.parts):
            return None
        parts = [own for part in self.parts if (own := part.embedding(sizes))]
        if len(parts) < len(self.parts):
            return None
        # Against single rows, each part computes its bias before the vectors are rounded.
        rounds_first = sizes.tolist() != [1]
        return Embedding.weighted_sum(parts, self.weights, self.offsets.sum() / 2, rounds_first)

    @property
    def usual_of_rows(self) -> UsualRows | None:
        return self.parts[0].usual_of_rows

    @property
    def sums(self) -> tuple[str, ...] | None:
        sums = sums_of(self.parts)
        return sums and (*sums, "rows")

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        counts = sum_by_owner(items["rows"], owners, n_sets, np.ones(len(owners))).astype(np.int64)
        encodings = []
        for place, part in enumerate(self.parts):
            assert part.pooling
            filled = counts[:, place] > 0
            members = np.flatnonzero(items["rows"][:, place] * filled[owners])
            places = np.where(filled, filled.cumsum() - 1, -1)
            own = self.part_of(items, place).take(members)
            if len(members):
                own = part.pooling.pool(own, places[owners[members]], int(filled.sum()), FLOAT64)
            encodings.append(_spread(own, places))
        sizes = np.bincount(owners, items.counts(), n_sets).astype(np.int64)
        return self._joined(encodings, counts, sizes, dtype)

    def _joined(
        self, encodings: list[Items], counts: PerItem, sizes: Indices | None, dtype: FloatType
    ) -> Items:
        columns = dict(Items.joined(encodings).columns, rows=counts)
        if self.depths is None:
            return Items(columns, sizes)
        columns["vector"] = np.hstack(
            [columns.pop(f"{place}/vector") for place in range(len(self.parts))]
        )
        items = Items(columns, sizes)
        entries = self._term(self._no_queries(items), items).entries
        vectors = narrowed(
            items["vector"], self.gain * entries["length"].astype(FLOAT64) ** 2, dtype
        )
        return Items({**columns, **entries.columns, "vector": vectors}, sizes)

    def enrol(self, items: Items) -> Items:
        if self.depths is None:
            return items
        term = self._term(self._no_queries(items), items)
        return with_codes(items, term.weights, term.groups)

    def as_single_rows(self, items: Items) -> Items:
        return Items({**items.columns, "rows": np.minimum(items["rows"], 1)})

    def _no_queries(self, items: Items) -> Items:
        return Items(items.take(slice(0)).columns)

    def part_of(self, items: Items, place: int) -> Items:
        """As the part itself would have encoded them. Its vectors may be a strided view."""

        def compute() -> Items:
            columns = dict(items.part(place).columns)
            if self.depths is not None:
                start = sum(self.depths[:place])
                columns["vector"] = items["vector"][:, start : start + self.depths[place]]
            counts = items["rows"][:, place].astype(np.int64)
            sizes = None if items.sizes is None else counts + (counts == 0)
            return Items(columns, sizes)

        return items.remember(f"part {place}", compute)

    def packed_part(self, items: Items, place: int) -> Items:
        own = self.part_of(items, place)
        if self.depths is None:
            return own
        return own.extended(vector=np.ascontiguousarray(own["vector"]))

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        if self.depths is not None and _complete(queries) and _complete(entries):
            return BilinearScores([self._term(queries, entries)], dtype)
        return self.sum_of_parts(queries, entries, dtype)

    def sum_of_parts(self, queries: Items, entries: Items, dtype: FloatType) -> SumOfParts:
        sides = [
            [self.packed_part(items, place) for place in range(len(self.parts))]
            for items in (queries, entries)
        ]
        makers = [partial(part.scores, dtype=FLOAT64) for part in self.parts]
        present = queries["rows"] > 0, entries.remember("present", lambda: entries["rows"] > 0)
        return SumOfParts(makers, sides[0], sides[1], present, self.weights, self.offsets, dtype)

    def _term(self, queries: Items, entries: Items) -> Term:
        """Where fields are missing it is of no use, but is still finite."""
        (sizes, groups), single = entries.size_groups(), queries.common_size() == 1
        terms = []
        for place, part in enumerate(self.parts):
            theirs = (self.part_of if single else self.packed_part)(entries, place)
            # With the sets' own sizes, so that all parts agree on the groups.
            theirs = theirs if _complete(entries) else Items(theirs.columns, entries.sizes)
            term = lone_term(part.scores(self.packed_part(queries, place), theirs, FLOAT64))
            assert term
            terms.append(term)
        both, half = list(zip(self.weights, terms, strict=True)), self.offsets.sum() / 2

        def side_by_side(weights: list[Doubles | None], height: int) -> Doubles:
            shapes = [(height, term.queries.shape[1]) for term in terms]
            each = zip(np.sqrt(self.weights), weights, shapes, strict=True)
            return np.hstack(
                [root * np.broadcast_to(1 if w is None else w, shape) for root, w, shape in each]
            )

        if not (single and "bias" in entries.columns):
            own = [(weight, *term.entry_terms()) for weight, term in both]
            squared = sum(weight * lengths.astype(FLOAT64) ** 2 for weight, _, lengths in own)
            bias = half + sum(weight * biases for weight, biases, _ in own)
            entries = Items(
                {
                    "vector": entries["vector"],
                    "bias": bias,
                    "length": lengths_column(np.asarray(squared)),
                }
            )
        row_bias = np.full((len(queries), len(sizes)), half) + sum(
            w * term.row_bias for w, term in both
        )
        return Term(
            queries["vector"],
            np.sqrt(sum(weight * term.query_lengths.astype(FLOAT64) ** 2 for weight, term in both)),
            row_bias,
            entries,
            side_by_side([term.query_weights for term in terms], 1)[0],
            side_by_side([term.weights for term in terms], len(sizes)),
            groups,
        )


def _complete(items: Items) -> bool:
    return items.remember(
        "complete", lambda: bool((items["rows"] == items.counts()[:, None]).all())
    )


def _spread(items: Items, places: Indices) -> Items:
    """With zeros for the items that are at -1."""

    def padded(column: PerItem) -> PerItem:
        if isinstance(column, np.ndarray):
            return np.concatenate([column, np.zeros((1, *column.shape[1:]), column.dtype)])[places]
        lengths = np.append(np.diff(column.indptr), [0])[places]
        starts = np.append([0], lengths.cumsum()).astype(column.indptr.dtype)
        return scipy.sparse.csr_array(
            (column.data, column.indices, starts), (len(places), column.shape[1])
        )

    return Items({name: padded(column) for name, column in items.columns.items()})
