"""A measure behind a scikit-learn transformer."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _num_samples, check_is_fitted

from cdm._base.measure import checked_measure
from cdm._base.parts import batch_argument, copy_to_fit, fitted_copy, unfrozen
from cdm._base.wrapper import MeasureWrapper
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._util.saveable import saved_as
from cdm._util.types import FLOAT32, FLOAT64, FloatType, Indices, Labels, Rows
from cdm._util.validation import answer_dtype, check_column_count, check_column_names, check_matrix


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
        return _RawRows(_safe_indexing(self.values(), which), self.name, range(len(which)))

    def values(self) -> Rows:
        rows = self.source
        if len(self.positions) < _num_samples(rows):
            rows = _safe_indexing(rows, slice(self.positions.start, self.positions.stop))
        if isinstance(rows, np.ndarray) and rows.dtype.kind == "f":
            # A transformer that worked in float32 would use up the promised precision.
            return np.ascontiguousarray(rows, FLOAT64)
        return rows


@saved_as("Preprocessed")
class Preprocessed(MeasureWrapper):
    """A measure that transforms its rows first: a pipeline that is still a measure.

    It needs no `fit` if both parts are fitted. It has `p_same`, ``prior`` and `recalibrate`
    if ``measure`` has them, and galleries pool, screen and export as they do for ``measure``.

    Parameters
    ----------
    transformer : a scikit-learn transformer
        It may take whatever it likes: numbers, frames, text. `cdm.save` can write
        `cdm.kaldi.VectorTransformer` and `GaussianCDM`; others need pickle. Identical rows tie
        exactly if it maps them to identical rows, which those two promise.
    measure : a measure

    Attributes
    ----------
    transformer_, measure_
        The copies that `fit` made. A `sklearn.frozen.FrozenEstimator` is kept as it is.

    Examples
    --------
    >>> from sklearn.preprocessing import FunctionTransformer
    >>> of_logs = cdm.GaussianCDM.from_params([0], [[9]], [[0.1]])
    >>> measure = cdm.Preprocessed(FunctionTransformer(np.log), of_logs)
    >>> measure.p_same([[100]], [[120], [1]]).round(1)
    array([[1., 0.]])
    """

    def __init__(self, transformer: Any, measure: Any) -> None:
        self.transformer = transformer
        self.measure = measure

    def fit(self, X: Rows, y: Labels = None, *, batch: Labels | None = None) -> Self:
        """Fit a copy of the transformer, then one of the measure on what that gives.

        ``batch`` is passed on to a measure whose fit takes it.
        """
        checked_measure(self.measure)
        transformer = copy_to_fit(_checked_transformer(self.transformer), "transformer", 3)
        with _locating_bad_values(X, "X"):
            if hasattr(transformer, "fit_transform"):
                rows = transformer.fit_transform(X, y)
            else:
                rows = transformer.fit(X, y).transform(X)
            measure = fitted_copy(self.measure, rows, y, **batch_argument(self.measure, batch))
        self.transformer_, self.measure_ = transformer, measure
        return self

    @available_if(lambda self: hasattr(self._inner, "recalibrate"))  # type: ignore[untyped-decorator]
    def recalibrate(self, X: Rows, y: Labels, *, verbose: bool = False) -> Self:
        """Return a copy whose measure is recalibrated on these rows, of classes new to it."""
        self._check_fitted()
        inner: Any = self._inner
        rows = self._transformed(self._check_rows(X, "X"))
        recalibrated = inner.recalibrate(rows, y, verbose=verbose)
        twin = copy.deepcopy(self)
        twin.transformer_, twin.measure_ = twin._transformer, recalibrated
        return twin

    def _first_part(self) -> Any:
        return self._transformer

    @property
    def _transformer(self) -> Any:
        return unfrozen(getattr(self, "transformer_", self.transformer))

    def _parts(self) -> list[Any]:
        return [self.transformer, self.measure]

    def _check_fitted(self) -> None:
        check_is_fitted(_checked_transformer(self._transformer))
        super()._check_fitted()

    @property
    def _gives_ratios(self) -> bool:
        return self._inner._gives_ratios

    @property
    def _similarity_is_minus_loss(self) -> bool:
        return self._inner._similarity_is_minus_loss

    def _check_rows(self, X: Rows, name: str) -> _RawRows:
        if isinstance(X, str | bytes) or not (hasattr(X, "__len__") or hasattr(X, "shape")):
            raise TypeError(f"{name} must be a table or a list, one row an item, not {X!r}.")
        if hasattr(self, "n_features_in_"):
            if hasattr(self, "feature_names_in_") and hasattr(X, "columns"):
                check_column_names(self, X, name)
            shape: tuple[int, ...] = getattr(X, "shape", ())
            if len(shape) == 2:
                check_column_count(self, shape[1], name)
            elif len(shape) == 1 and _holds_numbers(X):
                check_matrix(X, name)
        source = X.tocsr() if hasattr(X, "tocsr") else X
        return _RawRows(source, name, range(_num_samples(X)))

    def _dtype(self, rows: _RawRows) -> FloatType:
        if not hasattr(rows.source, "columns"):
            return answer_dtype(rows.source) if _holds_numbers(rows.source) else FLOAT64
        types = {str(dtype).lower() for dtype in rows.source.dtypes}
        return FLOAT32 if types <= {"float16", "float32"} else FLOAT64

    def _transformed(self, rows: _RawRows) -> Rows:
        with _locating_bad_values(rows.source, rows.name):
            return self._transformer.transform(rows.values())

    def _encode(self, rows: _RawRows, dtype: FloatType) -> Items:
        if not rows.positions:
            return self._inner._encode(self._no_rows(), dtype)
        transformed = self._transformed(rows)
        try:
            with _locating_bad_values(rows.source, rows.name):
                checked = self._inner._check_rows(transformed, f"The transformed {rows.name}")
        except ValueError as error:
            if rows.positions.start and "transformed" in str(error):
                error.add_note(f"Rows are counted from row {rows.positions.start} of {rows.name}.")
            raise
        if checked.shape[0] != len(rows.positions):
            raise ValueError(
                f"transformer turned {len(rows.positions)} rows into {checked.shape[0]}. "
                "Use one that gives a row for each."
            )
        return self._inner._encode(checked, dtype)

    def _no_rows(self) -> Rows:
        """Checked rows for the measure, made up here since most transformers refuse none."""
        inner = self._inner
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            try:
                return inner._check_rows(np.empty((0, getattr(inner, "n_features_in_", 1))), "X")
            except ValueError:  # It takes a list of strings.
                return inner._check_rows([], "X")

    def _pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        return self._inner._pool(items, owners, n_sets, dtype)

    def _log_ratios(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return self._inner._scores(queries, entries, dtype)


def _checked_transformer(transformer: Any) -> Any:
    if isinstance(transformer, type) or not (
        hasattr(transformer, "fit") and hasattr(transformer, "transform")
    ):
        raise TypeError(
            "transformer must be an instance with fit and transform, such as StandardScaler(), "
            f"not {transformer!r}. For a function, use sklearn's FunctionTransformer."
        )
    return transformer


def _holds_numbers(X: Rows) -> bool:
    return getattr(getattr(X, "dtype", None), "kind", "O") in "biuf"


@contextmanager
def _locating_bad_values(X: Rows, name: str) -> Iterator[None]:
    """Trace a complaint of NaN or infinity back to ``X``. Unasked, they may be for an imputer."""
    try:
        yield
    except ValueError as error:
        is_array = isinstance(X, np.ndarray) and _holds_numbers(X) and X.ndim == 2
        if is_array and any(word in str(error) for word in ("NaN", "infinity")):
            check_matrix(X, name)
        raise
