"""One measure that picks the model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from cdm._base.measure import scorer_of
from cdm._base.ratio import RatioMeasure
from cdm._base.scorer import Scorer
from cdm._heldout.sampler import check_class_sizes
from cdm._measures.auto import numeric, pairs, records
from cdm._measures.auto.choice import Choice, on_duplicates, showing, warn_of_no_duplicates
from cdm._measures.auto.inputs import holds_numbers, joined, label_codes, row_identities
from cdm._measures.cosine.cells import distinct
from cdm._measures.cosine.estimator import CosineCDM
from cdm._measures.cosine.fitting import calibrated_cosine, cosine_rows, sparse_cosine
from cdm._measures.cosine.sparse_scorer import (
    holds_strings,
)
from cdm._util.columns import Columns
from cdm._util.labels import check_labels
from cdm._util.progress import Advance, progress
from cdm._util.types import Indices, Labels, Mask, Rows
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
    a kernel's features as far as held-out classes show a gain. With under four classes, or with no
    labels, it uses cosine. Strings and sparse rows get `CosineCDM`. In a table it picks a
    comparison for each column: text, category, number, date or vectors. A rare value that agrees
    counts for more than a common one, a missing value for nothing, and identifiers are ignored.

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
        What was chosen. For a table it is a `FusedCDM`, whose ``contributions`` explain a score.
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
        unlabelled: Any = None,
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

    def fit(self, X: Rows, y: Labels = None) -> Self:
        """Learn from rows, with a label for all of them, for some, or for none.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n, n_features), or n strings
            A frame with anything but complete numeric columns is taken as a table of records.
        y : array-like of shape (n,), optional
            Class labels of any type.
        """
        X = in_memory(X)
        return self._fit(X, *label_codes(y, count_rows(X), self.unlabelled))

    def fit_pairs(self, A: Rows, B: Rows, same: ArrayLike | None = None) -> Self:
        """Learn from pairs. Rows that no chain of matches joins are taken to differ.

        Parameters
        ----------
        A, B : as ``X`` of `fit`, with p rows each
            Row i of each makes pair i. Equal rows are taken to be one item.
        same : array-like of bool, shape (p,), optional
            Whether each pair is a match. By default all are.
        """
        X, n_pairs = joined(in_memory(A), in_memory(B)), count_rows(A)
        matched = np.ones(n_pairs, bool) if same is None else check_labels(same, n_pairs, "same")
        if not np.isin(matched, [0, 1]).all() or not matched.any():
            raise ValueError(
                "same must be True or 1 for a match and False or 0 otherwise, with some matches."
            )
        if not (holds_strings(X) or is_sparse(X)) and holds_numbers(X):
            seed = check_seed(self.random_state)
            if choice := pairs.for_near_misses(A, B, matched == 1, seed, self.verbose):
                return self._keep(choice)
        items = distinct(row_identities(X))[1]
        ends = items.reshape(2, -1)[:, matched == 1]
        graph = scipy.sparse.coo_array(
            (np.ones(ends.shape[1]), tuple(ends)), (items.max() + 1,) * 2
        )
        codes = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][items]
        # An item comes once, or twice if it is its own match.
        twice = n_pairs + np.flatnonzero((matched == 1) & (items[:n_pairs] == items[n_pairs:]))
        kept = np.union1d(np.unique(items, return_index=True)[1], twice)
        self._fit(take_rows(X, kept), codes[kept].astype(np.int64), np.ones(len(kept), bool))
        self.suspects_ = np.array(distinct((kept[self.suspects_] % n_pairs).tolist())[0], np.int64)
        return self

    def _fit(self, X: Rows, codes: Indices | None, labelled: Mask) -> Self:
        if codes is not None:
            check_class_sizes(np.bincount(codes[labelled]))
        with progress(self.verbose, "fitting", None, "step") as advance:
            choice = self._choice(X, codes, labelled, check_seed(self.random_state), advance)
        return self._keep(choice)

    def _keep(self, choice: Choice) -> Self:
        self._adopt(scorer_of(choice.measure))
        self.measure_ = choice.measure
        self.summary_ = choice.summary
        self.suspects_ = choice.suspects
        return self

    def _choice(
        self, X: Rows, codes: Indices | None, labelled: Mask, seed: int, advance: Advance
    ) -> Choice:
        text, known = holds_strings(X), np.flatnonzero(labelled)
        if not (text or is_sparse(X) or holds_numbers(X)):
            check_training_shape(shape := X.shape if hasattr(X, "shape") else (len(X), len(X[0])))
            return records.for_table(X, codes, labelled, Columns.of(self, X, shape), advance)
        rows = cosine_rows(X)
        columns = Columns.of(self, X, rows.shape)
        own = rows if codes is None or labelled.all() else rows[known]
        codes = None if codes is None else np.unique(codes[known], return_inverse=True)[1]
        if text or is_sparse(X):
            found = calibrated_cosine(sparse_cosine(rows, columns), own, codes, "curve", advance)
            if text and found.share == 0:
                warn_of_no_duplicates()
            what = "Cosine of the TF-IDF of words and character n-grams." if text else "Cosine."
            note = "" if found.share is None else f"\n{on_duplicates(found.share, rows.shape[0])}"
            return Choice(showing(CosineCDM(calibrate="curve"), found.scorer), what + note)
        if codes is None:
            return numeric.without_labels(rows, columns, advance)
        choice = numeric.with_labels(own, codes, columns, seed, advance)
        return replace(choice, suspects=known[choice.suspects])
