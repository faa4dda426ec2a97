"""Adaptive symmetric score normalisation."""

import copyreg
import operator
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from cdm._base.measure import Measure, checked_measure
from cdm._base.parts import batch_argument, fitted_copy
from cdm._base.wrapper import MeasureWrapper
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Affine, Scores
from cdm._util.mixed_tables import as_array, read_table
from cdm._util.saveable import saved_as
from cdm._util.types import FLOAT64, Doubles, Floats, FloatType, Indices, Labels, Rows
from cdm._util.validation import check_count

# Cohort scores held at once.
_BLOCK_SCORES = 2**20
# Below this share of their size, a spread of scores is rounding error.
_LEAST_SPREAD = 1e-9


@saved_as("CohortNormalized")
class CohortNormalized(MeasureWrapper):
    """Standardise each score by how both of its items score against a cohort of strangers.

    This is adaptive symmetric normalisation (AS-norm). A score ``s`` becomes the average of
    ``(s - mean) / deviation`` for the query and for the entry, each over its own ``top`` best
    scores against the cohort. It evens out items that score high against everything, as happens
    outside the training domain. A deviation of zero counts as 1.

    It needs no `fit` if ``measure`` is fitted. The result is no log ratio: `p_same`, ``prior``
    and `Gallery.identify` appear on the copy that `recalibrate` returns. Dividing by a deviation
    magnifies rounding, so the arithmetic and a gallery's entries are float64 whatever the type
    of the answers.

    Parameters
    ----------
    measure : a measure
        If it is asymmetric, an entry is judged by the cohort's scores as queries against it.
    cohort : array-like of shape (n_cohort, n_features)
        At least two rows, from the domain of use but not of the classes to be compared. They are
        encoded once, so pass a new array rather than changing this one in place. `cdm.save`
        writes a frame as an array, once the measure is fitted.
    top : int
        At least 2. A smaller cohort is used whole, which is plain symmetric normalisation.

    Attributes
    ----------
    measure_
        The copy that `fit` made. A `sklearn.frozen.FrozenEstimator` is kept as it is.

    Examples
    --------
    >>> plain = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    >>> measure = cdm.CohortNormalized(plain, [[-4], [-2], [0], [2], [4]], top=3)
    >>> measure.similarity([[3]], [[3], [-3]]).round(1)
    array([[ 0.9, -7.5]])
    >>> hasattr(measure, "p_same")
    False
    """

    # The encoded cohort, after the objects that it was made from. It is never stored.
    _encoded: tuple[list[Any], Items] | None = None

    def __init__(self, measure: Any, cohort: Rows, *, top: int = 300) -> None:
        self.measure = measure
        self.cohort = cohort
        self.top = top

    def fit(self, X: Rows, y: Labels = None, *, batch: Labels | None = None) -> Self:
        """Fit a copy of the measure, with ``batch`` if it takes that, and drop any calibration."""
        checked_measure(self.measure)
        check_count(self.top, "top", 2)
        measure = fitted_copy(self.measure, X, y, **batch_argument(self.measure, batch))
        encoded = self._encode_cohort(checked_measure(measure))
        self.measure_, self._encoded, self._calibration = measure, encoded, None
        return self

    def _state(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_encoded"}

    def __getstate__(self) -> dict[str, Any]:
        """For `cdm.save`, whose files hold no frames."""
        if hasattr(self.cohort, "columns"):
            # Their names will be lost, so this is the last chance to check them.
            self._check_fitted()
            self._check_rows(self.cohort, "cohort")
        return self._state() | {"cohort": _plain(self.cohort)}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles and copies keep the cohort as it was given: the measure may need a frame."""
        return copyreg.__newobj__, (type(self),), self._state()  # type: ignore[attr-defined]

    @property
    def _gives_ratios(self) -> bool:
        return self._calibration is not None

    @property
    def _similarity_is_minus_loss(self) -> bool:
        return False

    def _check_rows(self, X: Rows, name: str) -> Rows:
        return self._inner._check_rows(X, name)

    def _dtype(self, rows: Rows) -> FloatType:
        return self._inner._dtype(rows)

    def _row_keys(self, rows: Rows) -> Doubles:
        return self._maps(self._encode(rows, FLOAT64), as_entries=False)[:, 1]

    def _encode(self, rows: Rows, dtype: FloatType) -> Items:
        return self._inner._encode(rows, FLOAT64)

    def _pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        return self._inner._pool(items, owners, n_sets, FLOAT64)

    def _enrol(self, items: Items) -> Items:
        enrolled = super()._enrol(items)
        return enrolled.extended(**{self._column(True): self._maps(items, as_entries=True)})

    def _log_ratios(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        scores = Affine(
            self._inner._scores(queries, entries, FLOAT64),
            self._maps(queries, as_entries=False),
            self._maps(entries, as_entries=True),
        )
        scores.dtype = dtype
        return scores

    def _column(self, as_entries: bool) -> str:
        """The name of an item's map. A normalised measure may be normalised again."""
        depth, inner = 0, self._inner
        while isinstance(inner, MeasureWrapper):
            depth, inner = depth + 1, inner._inner
        return f"cohort {depth} {'entry' if as_entries or self._symmetric else 'query'}"

    def _maps(self, items: Items, as_entries: bool) -> Doubles:
        """Each item's scale and offset: its half of the average."""
        name = self._column(as_entries)
        if name in items.columns:
            return np.asarray(items[name])

        def compute() -> Doubles:
            cohort, maps = self._cohort(), np.empty((len(items), 2))
            top = min(check_count(self.top, "top", 2), len(cohort))
            facing = as_entries and not self._symmetric
            step = max(_BLOCK_SCORES // (len(cohort) if facing else top), 48)
            sizes = items.counts()
            for size in np.unique(sizes):
                members = np.flatnonzero(sizes == size)
                for block in np.split(members, range(step, len(members), step)):
                    best = self._best_scores(items.take(block), cohort, top, facing)
                    maps[block] = _half_standardising(best)
            return maps

        return items.remember(name, compute)

    def _best_scores(self, items: Items, cohort: Items, top: int, facing: bool) -> Floats:
        if not facing:
            return sinks.top_k(self._inner._scores(items, cohort, FLOAT64), top)[0]
        # The core keeps the best of a row, and these are columns.
        scores = np.ascontiguousarray(sinks.matrix(self._inner._scores(cohort, items, FLOAT64)).T)
        return np.sort(np.partition(scores, -top, axis=1)[:, -top:], axis=1)

    def _cohort(self) -> Items:
        encoded, sources = self._encoded, [self.cohort, *_attributes(self._inner)]
        if not (
            encoded
            and len(encoded[0]) == len(sources)
            and all(map(operator.is_, encoded[0], sources))
        ):
            encoded = self._encoded = self._encode_cohort(self._inner)
        return encoded[1]

    def _encode_cohort(self, inner: Measure) -> tuple[list[Any], Items]:
        with _allowing_no_names(self.cohort, inner):
            rows = inner._check_rows(self.cohort, "cohort")
            if (n_rows := rows.shape[0]) < 2:
                raise ValueError(f"cohort has {n_rows} row(s). A deviation needs at least 2.")
            items = inner._enrol(inner._encode(rows, FLOAT64))
        return [self.cohort, *_attributes(inner)], items


def _plain(cohort: Rows) -> Rows:
    if sparse.issparse(cohort):
        return sparse.csr_array(cohort)  # type: ignore[call-overload]
    if hasattr(cohort, "columns"):
        return as_array(read_table(cohort, "cohort"))
    return cohort.to_list() if hasattr(cohort, "to_list") else cohort


@contextmanager
def _allowing_no_names(cohort: Rows, inner: Measure) -> Iterator[None]:
    """A frame comes back from a file as an array, which is no cause for a warning."""
    if hasattr(cohort, "columns") or not hasattr(inner, "feature_names_in_"):
        yield
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield


def _attributes(estimator: BaseEstimator) -> list[Any]:
    """Every object that an estimator holds. Fitting it again in place replaces some of them."""
    found = []
    for value in list(vars(estimator).values()):
        found += _attributes(value) if isinstance(value, BaseEstimator) else [value]
    return found


def _half_standardising(best: Floats) -> Doubles:
    mean = best.mean(axis=1)
    # In units of the scores' size, so that no square overflows.
    unit = 1 + np.abs(mean)
    spread = (best / unit[:, None]).std(axis=1)
    scale = 0.5 / np.where(spread > _LEAST_SPREAD, spread * unit, 1)
    return np.column_stack([scale, -scale * mean])
