"""What every measure offers, and the few private methods that a new one must give."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from cdm._base.parts import unfrozen
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._heldout.all_pairs import all_pair_counts
from cdm._heldout.roc import ScoreCounts
from cdm._util.progress import progress
from cdm._util.types import Floats, FloatType, Indices, Labels, Rows
from cdm._util.validation import answer_dtype, check_pairs, check_scoring_matrix, class_codes


class Measure(BaseEstimator, ABC):  # type: ignore[misc]
    """A scikit-learn estimator that compares two items.

    A subclass checks rows (`_check_rows`), encodes them (`_encode`) and turns two lots of
    encoded items into a lazy matrix (`_scores`). Galleries, search and evaluation follow.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def _symmetric(self) -> bool:
        """Whether swapping query and entry leaves the score as it is."""
        return True

    @property
    def _gives_ratios(self) -> bool:
        """Whether the similarity is a log evidence ratio."""
        return False

    @property
    def _similarity_is_minus_loss(self) -> bool:
        """Whether minus the similarity is an expected loss, and so never negative."""
        return not self._gives_ratios

    @property
    def _pools(self) -> bool:
        """Whether `_pool` makes one item of a set. If not, a set scores as its best row."""
        return False

    def _check_rows(self, X: Rows, name: str) -> Rows:
        """Validate rows to be scored. The result has a ``shape`` and can be indexed by row."""
        return check_scoring_matrix(self, X, name)

    def _dtype(self, rows: Rows) -> FloatType:
        """The type of the answers for checked rows."""
        return answer_dtype(rows)

    @abstractmethod
    def _encode(self, rows: Rows, dtype: FloatType) -> Items:
        """One item a row, fit to be a query or an entry. It must share no memory with ``rows``."""

    @abstractmethod
    def _scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        """The similarities. All the queries have one size; the entries may have any."""

    def _pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        """Merge rows or sets into the sets that own them, each of which owns at least one."""
        raise NotImplementedError

    def _enrol(self, items: Items) -> Items:
        """Add columns that pay only for entries that are searched again and again."""
        return items

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    def _scoring_copy(self) -> Self:
        """A copy that no later change to this measure reaches, and that need only score."""
        return copy.deepcopy(self)

    def _items(self, X: Rows, name: str = "X") -> tuple[Items, FloatType]:
        self._check_fitted()
        rows = self._check_rows(X, name)
        dtype = self._dtype(rows)
        return self._encode(rows, dtype), dtype

    def similarity(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None, verbose: bool = False
    ) -> Floats:
        """How alike two items are: higher is more alike, and it never saturates.

        For ratio measures it is the natural log of the evidence for one class over two. For
        task measures it is minus `distance`.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The queries.
        Y : array-like of shape (m, n_features), optional
            What they are compared with; by default, each other.
        pairs : array-like of int, shape (p, 2), optional
            Score only these rows of ``X`` against these rows of ``Y``.
        verbose : bool
            Show a progress bar.

        Returns
        -------
        ndarray of shape (n, m), or (p,) with ``pairs``
            float32 if both inputs are float32 or float16, and otherwise float64.
        """
        self._check_fitted()
        query_rows = self._check_rows(X, "X")
        entry_rows = query_rows if Y is None else self._check_rows(Y, "Y")
        dtype = np.promote_types(self._dtype(query_rows), self._dtype(entry_rows))
        shape = query_rows.shape[0], entry_rows.shape[0]
        positions = None if pairs is None else check_pairs(pairs, shape)
        out = sinks.allocate(shape, dtype) if positions is None else None

        queries = self._encode(query_rows, dtype)
        entries = queries if Y is None else self._encode(entry_rows, dtype)
        scores = self._scores(queries, entries, dtype)
        total = shape[0] * shape[1] if positions is None else len(positions)
        with progress(verbose, "scoring", total, "pair") as advance:
            if positions is None:
                return sinks.matrix(scores, advance, out)
            return scores.at(positions, advance)

    @abstractmethod
    def distance(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None, verbose: bool = False
    ) -> Floats:
        """The expected loss of giving a query its neighbour's label. Shapes as `similarity`."""

    def score(self, X: Rows, y: Labels, *, verbose: bool = False) -> float:
        """One minus the equal error rate over all pairs of rows, for model selection.

        To judge a measure on classes that it has not seen, split with
        ``GroupKFold`` and ``groups=y``.
        """
        return 1 - self._all_pairs(X, y, verbose)[0].eer()

    def _all_pairs(self, X: Rows, y: Labels, verbose: bool) -> tuple[ScoreCounts, float]:
        """The scores of all pairs of different rows, and the nearest-neighbour error."""
        items, dtype = self._items(X)
        codes = class_codes(y, len(items))[1]
        scores = self._scores(items, items, dtype)
        return all_pair_counts(scores, codes, self._symmetric, verbose)


def checked_measure(measure: Any) -> Measure:
    """The measure, fitted or not, that an argument is or that it freezes."""
    inner = unfrozen(measure)
    if not isinstance(inner, Measure):
        raise TypeError(
            f"measure must be a measure such as cdm.GaussianCDM(), not {inner!r}. "
            "In place of a Pipeline use cdm.Preprocessed, and of a search its best_estimator_."
        )
    return inner


def fitted_measure(measure: Any) -> Measure:
    """The fitted measure that an argument is, or that it freezes."""
    inner = checked_measure(measure)
    inner._check_fitted()
    return inner
