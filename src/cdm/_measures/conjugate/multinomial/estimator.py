"""The evidence ratio of counts under a Dirichlet prior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags

from cdm._core.forms.counts import SharedCounts
from cdm._engine.items import Items, sum_by_owner
from cdm._engine.scores import Compiled, Scores
from cdm._measures.conjugate.estimator import (
    LARGEST,
    ConjugateMeasure,
    check_parameters,
    log_rising,
)
from cdm._measures.conjugate.multinomial.fitting import fit_dirichlet
from cdm._util.saveable import saved_as
from cdm._util.types import FLOAT64, Array, Doubles, FloatType, Indices, Mask, Rows
from cdm._util.validation import check_matrix, not_finite

# Two whole totals that add up to less are looked up. Further on, the table's sums lose precision.
_TABULATED_TOTALS = 4096


@saved_as("DirichletPrior")
@dataclass(frozen=True)
class DirichletPrior:
    alpha: Doubles

    @cached_property
    def concentration(self) -> float:
        return float(self.alpha.sum())

    @cached_property
    def rising(self) -> Doubles:
        """``lgamma(concentration + t) - lgamma(concentration)`` for whole t from 0."""
        factors = self.concentration + np.arange(_TABULATED_TOTALS)
        return np.append(0, np.cumsum(np.log(factors)))


@saved_as("MultinomialCDM")
class MultinomialCDM(ConjugateMeasure):
    """Compare vectors of counts, such as bags of words, by a Dirichlet prior learnt on classes.

    Each class has its own probabilities of the features, drawn from Dirichlet(`alpha_`). A
    shared rare word is strong evidence for one class, and length without shared words is
    evidence against. Rows may be SciPy sparse arrays or matrices, which are never made dense: a
    pair costs only the features that it shares. Counts need not be whole. A row of zeros has a
    log ratio of 0 with anything.

    `log_evidence` is the probability of the words in one given order, so it has no multinomial
    coefficients. They would cancel in every ratio.

    Parameters
    ----------
    calibrate : "auto" or bool
        Fit a scale and an offset of the scores on held-out classes. With too few classes,
        "auto" warns and True is an error.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    alpha_ : ndarray of shape (n_features,)
        Positive also for a column that is zero in training, so that new words count.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> topics, y = rng.dirichlet(np.full(50, 0.1), size=60), np.repeat(np.arange(60), 5)
    >>> X = rng.multinomial(30, topics[y])
    >>> measure = cdm.MultinomialCDM().fit(X[:250], y[:250])
    >>> measure.p_same(X[[250]], X[[251, 255]]).round(1)  # topics that it never saw
    array([[1., 0.]])
    """

    _prior: DirichletPrior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    @classmethod
    def from_params(cls, alpha: ArrayLike) -> Self:
        """The exact, uncalibrated measure of a known prior, ready to use.

        Parameters
        ----------
        alpha : array-like of shape (n_features,)
            Positive.

        Examples
        --------
        >>> measure = cdm.MultinomialCDM.from_params([1, 1])
        >>> np.exp(measure.similarity([[1, 0]], [[1, 0], [0, 1]])).round(3)
        array([[1.333, 0.667]])
        """
        (checked,) = check_parameters(alpha=alpha)
        return cls._from_prior(DirichletPrior(checked), len(checked))

    @property
    def alpha_(self) -> Doubles:
        return np.array(self._fitted_prior().alpha)

    def _check_values(self, X: Rows, name: str) -> Rows:
        if is_pandas_dataframe(X) and len(X.columns) and hasattr(X, "sparse"):
            X = _frame_as_sparse(X)
        rows = _check_sparse(X, name) if sparse.issparse(X) else check_matrix(X, name)
        values = rows if isinstance(rows, np.ndarray) else rows.data
        if values.size and not 0 <= float(values.min()) <= float(values.max()) <= LARGEST:
            raise _bad_count(sparse.coo_array(as_counts(rows)), name)
        return rows

    def _learner(self, rows: Rows, codes: Indices) -> Callable[[Mask], DirichletPrior]:
        class_counts = _summed(as_counts(rows), codes, int(codes.max()) + 1)
        if not class_counts.nnz:
            raise ValueError("Every count in X is zero. Pass rows that hold some counts.")
        return lambda kept: DirichletPrior(fit_dirichlet(class_counts[kept]))

    def _row_keys(self, rows: Rows) -> Doubles:
        counts = as_counts(rows)
        # Numbering only the words in use leaves the keys alone when empty columns are added.
        used, words = np.unique(counts.indices, return_inverse=True)
        direction = np.random.default_rng(0).normal(size=len(used))
        return _row_sums(counts, counts.data * direction[words])

    def _encode(self, rows: Rows, dtype: FloatType) -> Items:
        return _as_items(as_counts(rows), None)

    def _pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        sizes = np.bincount(owners, items.counts(), n_sets).astype(np.int64)
        return _as_items(_summed(items["counts"], owners, n_sets), sizes)

    def _log_evidence(self, items: Items) -> Doubles:
        prior, counts = self._prior, items["counts"]
        of_words = _row_sums(counts, log_rising(prior.alpha[counts.indices], counts.data))
        return of_words - log_rising(prior.concentration, items["total"])

    def _log_ratios(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        prior, counts = self._prior, queries["counts"]
        form = SharedCounts(
            counts,
            queries["total"],
            entries["counts"],
            entries["total"],
            prior.alpha[counts.indices],
            prior.concentration,
            prior.rising,
        )
        return Compiled(form, dtype)


def as_counts(rows: Rows) -> Any:
    """Checked rows as a new float64 CSR array, with sorted indices and no stored zeros."""
    if not isinstance(rows, np.ndarray):
        counts = rows.astype(FLOAT64)
        counts.eliminate_zeros()
        return counts
    # SciPy takes neither float16 nor the other byte order.
    where = np.nonzero(rows)
    return sparse.csr_array((rows[where].astype(FLOAT64), where), shape=rows.shape)


def _as_items(counts: Any, sizes: Indices | None) -> Items:
    return Items({"counts": counts, "total": _row_sums(counts, counts.data)}, sizes)


def _row_sums(counts: Any, values: Array) -> Doubles:
    """Add up, for each row, a value for each of its stored counts."""
    n_rows = counts.shape[0]
    owners = np.arange(n_rows).repeat(np.diff(counts.indptr))
    return np.bincount(owners, values, n_rows).astype(FLOAT64)


def _summed(counts: Any, owners: Indices, n_owners: int) -> Any:
    # SciPy's product takes memory for every column, so it is given only those in use.
    used, words = np.unique(counts.indices, return_inverse=True)
    narrow = sparse.csr_array((counts.data, words, counts.indptr), (len(owners), len(used)))
    sums = sum_by_owner(narrow, owners, n_owners, np.ones(len(owners)))
    sums.sort_indices()
    shape = n_owners, counts.shape[1]
    return sparse.csr_array((sums.data, used[sums.indices], sums.indptr), shape)


def _frame_as_sparse(frame: Any) -> Any:
    """pandas drops whatever fills the gaps, which only for zeros is harmless."""
    if all(dtype.fill_value == 0 for dtype in frame.dtypes):
        return frame.sparse.to_coo()
    return frame.sparse.to_dense()


def _check_sparse(X: Any, name: str) -> Any:
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, one row an item, but has shape {X.shape}. "
            f"Reshape your data with {name}.reshape(1, -1) if it is one row."
        )
    if X.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {X.dtype}. Convert it to real numbers.")
    if X.dtype.kind != "f" and not (X.format == "csr" and X.has_canonical_format):
        # Adding up duplicates could wrap a small integer type.
        X = type(X)(X, dtype=FLOAT64)
    rows = sparse.csr_array(X)
    try:
        rows.check_format()
    except ValueError as error:
        raise ValueError(f"{name} is a damaged sparse array: {error}. Build it again.") from None
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _bad_count(counts: Any, name: str) -> ValueError:
    first = np.argmin((counts.data >= 0) & (counts.data <= LARGEST))
    value, row, column = counts.data[first], counts.row[first], counts.col[first]
    if not np.isfinite(value):
        return not_finite(name, value, row, column)
    cause = "Negative values in data" if value < 0 else f"Values above {LARGEST}"
    return ValueError(
        f"{cause} cannot be counts: {name} has {value} at row {row}, column {column}. "
        "Pass counts; for a HashingVectorizer, set alternate_sign=False and norm=None."
    )
