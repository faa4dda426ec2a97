"""Measures that follow from the evidence of a set of rows (Minka, eqs. 11-15)."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from cdm._base.ratio import RatioMeasure
from cdm._engine.items import Items
from cdm._engine.scores import Scores, Tiled
from cdm._util.types import FLOAT64, Array, Doubles, FloatType, Indices, Labels, Rows
from cdm._util.validation import check_matrix, check_scoring_matrix, record_columns


class EvidenceMeasure(RatioMeasure):
    """Base class of measures defined by a prior over classes. Subclass it to add a family.

    Give `log_evidence`, the log probability of some rows if they are all of one class, with the
    class's parameters integrated out. Two sets A and B then score
    ``log_evidence(A with B) - log_evidence(A) - log_evidence(B)``, and `Gallery`, `evaluate`,
    `recalibrate` and the classifiers work as for any other measure, at one Python call a pair.
    Override `fit` if the prior is to be learnt; otherwise the measure needs no fit.

    Examples
    --------
    Counts that are Poisson within a class, with an exponential prior on the rate:

    >>> from scipy.special import gammaln
    >>> class PoissonCDM(cdm.EvidenceMeasure):
    ...     def log_evidence(self, D):
    ...         totals = np.sum(D, axis=0)
    ...         kernel = gammaln(1 + totals) - (1 + totals) * np.log(1 + len(D))
    ...         return kernel.sum() - gammaln(np.add(D, 1)).sum()
    >>> PoissonCDM().p_same([[5]], [[6], [0]]).round(2)
    array([[0.88, 0.15]])
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = type(self).fit is not EvidenceMeasure.fit
        return tags

    def fit(self, X: Rows, y: Labels = None) -> Self:
        """Note the columns of ``X``. A fixed prior has nothing to learn."""
        record_columns(self, X, check_matrix(X, "X").shape[1])
        return self

    @abstractmethod
    def log_evidence(self, D: Rows) -> float:
        """The log probability of the rows ``D``, ``(n, n_features)``, as one class."""

    def log_ratio(self, D: Rows) -> float:
        """The log evidence that the rows ``D`` are one class, over each being its own (eq. 19).

        Like `log_evidence` it is the model's own figure, and never calibrated.
        """
        together, apart = self._evidence_of_set(D)
        return together - apart

    def _evidence_of_set(self, D: Rows) -> tuple[float, float]:
        """The log evidence of rows as one class, and as a class each."""
        self._check_fitted()
        items = self._encode_with_evidence(self._check_rows(D, "D"), FLOAT64)
        if not len(items):
            return 0.0, 0.0
        pooled = self._pool(items, np.zeros(len(items), np.int64), 1, FLOAT64)
        return float(self._log_evidence(pooled)[0]), float(self._log_evidence(items).sum())

    @property
    def _pools(self) -> bool:
        return True

    def _encode_with_evidence(self, rows: Rows, dtype: FloatType) -> Items:
        """As `_encode`, keeping whatever `_log_evidence` needs beyond what scores do."""
        return self._encode(rows, dtype)

    # The rest serves a family that has only `log_evidence`. Those of the library replace it.

    def _log_evidence(self, items: Items) -> Doubles:
        """The log evidence of each item, as one class."""
        return np.asarray(items["evidence"])

    def _check_rows(self, X: Rows, name: str) -> Rows:
        if hasattr(self, "n_features_in_"):
            return check_scoring_matrix(self, X, name)
        return check_matrix(X, name)

    def _encode(self, rows: Rows, dtype: FloatType) -> Items:
        return self._as_items(np.array(rows, FLOAT64)[:, None], None)

    def _pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        order = np.argsort(owners, kind="stable")
        members = np.split(items["rows"][order], np.cumsum(np.bincount(owners))[:-1])
        sets = [_together(parts) for parts in members]
        return self._as_items(sets, np.array([len(rows) for rows in sets], np.int64))

    def _as_items(self, sets: Iterable[Array], sizes: Indices | None) -> Items:
        column = np.fromiter(sets, object)
        evidence = np.array([self._checked_evidence(rows) for rows in column], FLOAT64)
        if np.isinf(evidence).any():
            raise ValueError(
                f"{type(self).__name__}.log_evidence is -inf for some rows by themselves, so "
                "their ratios are undefined. Pass only rows that the prior allows."
            )
        return Items({"rows": column, "evidence": evidence}, sizes)

    def _checked_evidence(self, rows: Array) -> float:
        value = float(self.log_evidence(rows.copy()))
        if math.isnan(value) or value == math.inf:
            raise ValueError(
                f"{type(self).__name__}.log_evidence returned {value} for the rows {rows}. "
                "It must return a log probability."
            )
        return value

    def _log_ratios(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        def pairs(rows: Indices, columns: Indices) -> Doubles:
            both = zip(queries["rows"][rows], entries["rows"][columns], strict=True)
            joint = np.array([self._checked_evidence(_together(pair)) for pair in both])
            return np.asarray(joint - queries["evidence"][rows] - entries["evidence"][columns])

        return Tiled.from_pairs((len(queries), len(entries)), dtype, pairs, (24, 64))


def _together(sets: Any) -> Array:
    widths = {rows.shape[1] for rows in sets}
    if len(widths) > 1:
        raise ValueError(f"Rows with {sorted(widths)} columns cannot be compared. Use one width.")
    return np.concatenate(list(sets))
