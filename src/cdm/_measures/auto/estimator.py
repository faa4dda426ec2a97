"""One measure that picks the model."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from cdm._base.measure import scorer_of, scoring_copy
from cdm._base.ratio import RatioMeasure
from cdm._base.scorer import Scorer
from cdm._graph.arguments import checked_knowledge, label_codes
from cdm._graph.knowledge import Knowledge
from cdm._heldout.sampler import check_class_sizes
from cdm._measures.auto import numeric, pairs
from cdm._measures.auto.choice import Choice
from cdm._measures.auto.inputs import holds_records, joined, row_identities
from cdm._measures.auto.self_taught import SelfTaught
from cdm._measures.cosine.estimator import CosineCDM
from cdm._measures.cosine.fitting import cosine_rows
from cdm._measures.records.estimator import RecordCDM
from cdm._measures.records.pairs import checked_matches
from cdm._tables.column import distinct
from cdm._util.columns import Columns
from cdm._util.progress import progress
from cdm._util.types import Doubles, Indices, Labels, Rows
from cdm._util.validation import (
    check_seed,
    check_training_shape,
    count_rows,
    in_memory,
    is_sparse,
    take_rows,
)


class AutoCDM(RatioMeasure[Scorer]):
    """Choose and fuse the other measures for your data, and calibrate the result by a curve.

    For numbers it starts from `GaussianCDM`, and blends in a small network, plain cosine, ranks or
    a kernel's features as far as held-out classes show a gain. With under four classes it uses
    cosine. Rows without a label are grouped by their own shape, and it learns from those groups.
    Sparse rows get `CosineCDM`, and tables and strings `RecordCDM`.

    Parameters
    ----------
    unlabelled : optional
        Rows with this label are used without one. A label of None always means that.
    random_state : int or RandomState, optional
        Seeds the network and the kernel's landmarks.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    measure_ : a fitted measure
        What was chosen. Fitted by itself on the same rows, it comes to the same.
    summary_ : str
        What was tried, and how it did. Print it.
    suspects_ : ndarray of int
        The rows that `fit` left out for a wrong label or a wild value, the most suspect first.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat(np.arange(60), 5)
    >>> X = 3 * rng.normal(size=(60, 8))[y] + rng.normal(size=(300, 8))
    >>> measure = cdm.AutoCDM().fit(X[:250], y[:250])
    >>> measure.p_same(X[[250]], X[[251, 255]]).round(1)  # classes that it never saw
    array([[1., 0.]])
    """

    suspects_: Indices

    def __init__(
        self,
        *,
        unlabelled: Any = -1,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Rows, y: Labels = None, *, apart: Labels = None, verdicts: Any = None) -> Self:
        """Learn from rows, with a label for all of them, for some, or for none.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n, n_features), or n strings
            A frame with anything but complete columns of measurements is a table of records.
        y : array-like of shape (n,), optional
            Class labels of any type.
        apart, verdicts : optional
            As for `RecordCDM.fit`.
        """
        if holds_records(X := in_memory(X)):
            records = self._for_records().fit(X, y, apart=apart, verdicts=verdicts)
            return self._keep(Choice(records, records.summary_))
        labels = label_codes(y, count_rows(X), self.unlabelled)
        return self._fit(X, checked_knowledge(labels, apart, verdicts, "y"))

    def fit_pairs(self, A: Rows, B: Rows, same: ArrayLike | None = None) -> Self:
        """Learn from pairs. Rows that no chain of matches joins are taken to differ.

        Parameters
        ----------
        A, B : as ``X`` of `fit`, with p rows each
            Row i of each makes pair i. Equal rows are taken to be one item.
        same : array-like of bool, shape (p,), optional
            Whether each pair is a match. By default all are.
        """
        A, B = in_memory(A), in_memory(B)
        if holds_records(A) or holds_records(B):
            records = self._for_records().fit_pairs(A, B, same)
            return self._keep(Choice(records, records.summary_))
        X, n_pairs = joined(A, B), count_rows(A)
        matched, items = checked_matches(same, n_pairs), distinct(row_identities(X))[1]
        if not is_sparse(X):
            seed = check_seed(self.random_state)
            if choice := pairs.for_near_misses(A, B, matched, seed, self.verbose):
                return self._keep(choice)
        nothing = np.full(items.max() + 1, -1)
        codes = Knowledge(nothing, nothing, items.reshape(2, -1).T, matched).units[items]
        # An item comes once, or twice if it is its own match.
        twice = n_pairs + np.flatnonzero(matched & (items[:n_pairs] == items[n_pairs:]))
        kept = np.union1d(np.unique(items, return_index=True)[1], twice)
        self._fit(take_rows(X, kept), Knowledge(codes[kept], np.full(len(kept), -1)))
        self.suspects_ = np.array(distinct((kept[self.suspects_] % n_pairs).tolist())[0], np.int64)
        return self

    def adapt(self, X: Rows, y: Labels = None) -> Self:
        """Return a new measure for the domain that these dense rows come from.

        It blends this measure with one that is learnt from the rows, and calibrates the two on the
        classes that the rows show. If they show none, the scores stay as they are.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
        y : array-like of shape (n,), optional
            A label for some rows or for all.
        """
        scorer = self._fitted_scorer()
        if isinstance(self.measure_, RecordCDM) or is_sparse(X := in_memory(X)):
            raise ValueError(
                "adapt takes dense rows of numbers. For tables, strings and sparse rows, call fit "
                "on the new rows: it needs no labels."
            )
        check_training_shape((rows := scorer.columns.matrix(X, "X")).shape)
        labels = label_codes(y, len(rows), self.unlabelled)
        start, seed = FrozenEstimator(self.measure_), check_seed(self.random_state)
        taught = SelfTaught(start, seed=seed, verbose=self.verbose)
        knowledge = checked_knowledge(labels, None, None, "y")
        return scoring_copy(self)._keep(taught._fit_from(rows, knowledge, scorer.columns))

    def contributions(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None
    ) -> dict[str, Doubles]:
        """The evidence of each field, or of each model in a blend, by name.

        Arguments and shapes are those of `similarity`, to which the terms add up. The term
        "overall" holds what belongs to no one of them.
        """
        whole = self.similarity(X, Y, pairs=pairs).astype(np.float64)
        if not hasattr(self.measure_, "contributions"):
            return {"overall": whole}
        terms: dict[str, Doubles] = self.measure_.contributions(X, Y, pairs=pairs)
        terms.pop("overall", None)  # It differs after `recalibrate`.
        return terms | {"overall": whole - sum(terms.values())}

    def _for_records(self) -> RecordCDM:
        return RecordCDM(**self.get_params())

    def _fit(self, X: Rows, knowledge: Knowledge) -> Self:
        rows, known = cosine_rows(X), np.flatnonzero(knowledge.labels >= 0)
        columns, seed, codes = Columns.of(self, X, rows.shape), check_seed(self.random_state), None
        if not is_sparse(rows) and len(known) < len(rows):
            taught = SelfTaught(seed=seed, verbose=self.verbose)
            return self._keep(taught._fit_from(rows, knowledge, columns))
        if len(known):
            rows = rows if len(known) == rows.shape[0] else rows[known]
            codes = np.unique(knowledge.labels[known], return_inverse=True)[1]
            check_class_sizes(np.bincount(codes))
        if is_sparse(rows):
            cosine = CosineCDM(calibrate="curve", verbose=self.verbose).fit(rows, codes)
            return self._keep(Choice(cosine, "The cosine of the rows as they are."))
        assert codes is not None
        with progress(self.verbose, "fitting", None, "step") as advance:
            return self._keep(numeric.with_labels(rows, codes, columns, seed, advance))

    def _keep(self, choice: Choice) -> Self:
        self._adopt(scorer_of(choice.measure))
        self.measure_ = choice.measure
        self.summary_ = choice.summary
        self.suspects_ = choice.suspects
        return self
