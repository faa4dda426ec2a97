"""A scorer behind a transformer, which meets the rows a block at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any, cast

import numpy as np

from cdm._base.scorer import Kind, Pooling, Scorer
from cdm._engine.items import Items, sum_by_owner
from cdm._engine.scores import Scores
from cdm._util.columns import names_optional
from cdm._util.types import FLOAT32, FLOAT64, Doubles, FloatType, Indices, Mask, Rows
from cdm._util.validation import answer_dtype, as_numbers, check_matrix, length, take_rows


@dataclass(frozen=True)
class _RawRows:
    """Some rows of an argument, untransformed, so that a gallery can take a block at a time."""

    source: Rows
    name: str
    positions: range

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.positions), *getattr(self.source, "shape", ())[1:2]

    def __getitem__(self, which: slice | Indices) -> "_RawRows":
        if isinstance(which, slice):
            return replace(self, positions=self.positions[which])
        return _RawRows(take_rows(self.values(), which), self.name, range(len(which)))

    def values(self) -> Rows:
        rows = self.source
        if len(self.positions) < length(rows):
            rows = take_rows(rows, slice(self.positions.start, self.positions.stop))
        if isinstance(rows, np.ndarray) and rows.dtype.kind == "f":
            # A transformer that worked in float32 would use up the promised precision.
            return np.ascontiguousarray(rows, FLOAT64)
        return rows


class PreprocessedScorer(Scorer):
    """The calibration is the inner scorer's."""

    transformer: Any
    inner: Scorer
    frames: str | None = field(default=None, compare=False)
    """The kind of frame in which one of the library's own transformers was asked to answer."""
    average_first: bool = False
    """Whether items keep their ``raw_sum``, and a set is so many copies of its raw mean."""

    @property
    def kind(self) -> Kind:
        return self.inner.kind

    @property
    def symmetric(self) -> bool:
        return self.inner.symmetric

    @property
    def least_loss(self) -> float:
        return self.inner.least_loss

    @property
    def pooling(self) -> Pooling | None:
        return self if self.average_first and self.inner.pooling else self.inner.pooling

    @property
    def sums(self) -> tuple[str, ...]:
        return ("raw_sum",)

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        assert self.inner.pooling
        sizes = np.bincount(owners, items.counts(), n_sets).astype(np.int64)
        sums = sum_by_owner(items["raw_sum"], owners, n_sets, np.ones(len(owners)))
        with names_optional():
            means = self._inner_rows(_RawRows(sums / sizes[:, None], "Y", range(n_sets)))
        copies = np.arange(n_sets).repeat(sizes)
        sets = self.inner.pooling.pool(
            self.inner.encode(means, dtype).take(copies), copies, n_sets, dtype
        )
        return sets.extended(raw_sum=sums)

    @property
    def curved(self) -> bool:
        return self.inner.curved

    @property
    def needs_calibration(self) -> bool:
        return self.inner.needs_calibration

    @property
    def takes_sets(self) -> bool:
        return self.inner.takes_sets

    @property
    def spectrum(self) -> Doubles | None:
        return self.inner.spectrum

    def warn_if_unusual(self, rows: _RawRows, name: str, strictness: int = 0) -> None:
        """Only a sample is transformed for this."""
        if self.inner.usual and (count := len(rows.positions)):
            with suppress(ValueError):  # `encode` reports it, with the right row.
                sample = self.transformed(rows[np.arange(0, count, -(-count // 32))])
                self.inner.warn_if_unusual(
                    self.inner.check(sample, name), f"A sample of {name}", strictness
                )

    def enrol(self, items: Items) -> Items:
        return self.inner.enrol(items)

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return self.inner.calibrated_scores(queries, entries, dtype)

    def check(self, X: Rows, name: str) -> _RawRows:
        if isinstance(X, str | bytes) or not (hasattr(X, "__len__") or hasattr(X, "shape")):
            raise TypeError(f"{name} must be a table or a list, one row an item, not {X!r}.")
        X = as_numbers(X, name, ragged=not self.columns.count)
        if self.columns.names and hasattr(X, "columns"):
            self.columns.check_names(X, name)
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if len(shape) == 2:
            self.columns.check_count(shape[1], name)
        elif len(shape) == 1 and self.columns.count and _holds_numbers(X):
            check_matrix(X, name)
        source = X.tocsr() if hasattr(X, "tocsr") else X
        return _RawRows(source, name, range(length(X)))

    def dtype(self, rows: _RawRows) -> FloatType:
        if not hasattr(rows.source, "columns"):
            return answer_dtype(rows.source) if _holds_numbers(rows.source) else FLOAT64
        types = {str(dtype).lower() for dtype in rows.source.dtypes}
        return FLOAT32 if types <= {"float16", "float32"} else FLOAT64

    def transformed(self, rows: _RawRows) -> Rows:
        with locating_bad_values(rows.source, rows.name):
            values = self.transformer.transform(rows.values())
        if self.frames and (names := self.inner.columns.names):
            import narwhals as nw  # slow to import

            # If scikit-learn's configuration asked for frames, either library will do.
            found = [own for own in ("pandas", "polars") if find_spec(own)]
            backend = self.frames if self.frames in found else next(iter(found), None)
            if backend:
                return nw.from_numpy(values, names, backend=cast(Any, backend)).to_native()
        return values

    def encode(self, rows: _RawRows, dtype: FloatType) -> Items:
        return self._with_sums(self.inner.encode(self._inner_rows(rows), dtype), rows)

    def items_of(self, rows: _RawRows, dtype: FloatType) -> Items:
        return self._with_sums(self.inner.items_of(self._inner_rows(rows), dtype), rows)

    def unusual_rows(self, rows: _RawRows) -> Mask | None:
        return self.inner.unusual_rows(self._inner_rows(rows))

    def _with_sums(self, items: Items, rows: _RawRows) -> Items:
        if not self.average_first:
            return items
        return items.extended(raw_sum=check_matrix(rows.values(), rows.name).astype(FLOAT64))

    def _inner_rows(self, rows: _RawRows) -> Rows:
        """Transformed, and checked by the inner scorer."""
        if not rows.positions:
            return self._no_rows()
        values = self.transformed(rows)
        try:
            with locating_bad_values(rows.source, rows.name):
                checked = self.inner.check(values, f"The transformed {rows.name}")
        except ValueError as error:
            if rows.positions.start and "transformed" in str(error):
                error.add_note(f"Rows are counted from row {rows.positions.start} of {rows.name}.")
            raise
        if checked.shape[0] != len(rows.positions):
            raise ValueError(
                f"transformer turned {len(rows.positions)} rows into {checked.shape[0]}. "
                "Use one that gives a row for each."
            )
        return checked

    def _no_rows(self) -> Rows:
        """Checked rows for the measure, made up here since most transformers refuse none."""
        inner = self.inner
        with names_optional():
            try:
                return inner.check(np.empty((0, inner.columns.count or 1)), "X")
            except ValueError:  # It takes a list of strings.
                return inner.check([], "X")


def _holds_numbers(X: Rows) -> bool:
    return getattr(getattr(X, "dtype", None), "kind", "O") in "biuf"


@contextmanager
def locating_bad_values(X: Rows, name: str) -> Iterator[None]:
    """Trace a complaint of NaN or infinity back to ``X``. Unasked, they may be for an imputer."""
    try:
        yield
    except ValueError as error:
        is_array = isinstance(X, np.ndarray) and _holds_numbers(X) and X.ndim == 2
        if is_array and any(word in str(error) for word in ("NaN", "infinity")):
            check_matrix(X, name)
        raise
