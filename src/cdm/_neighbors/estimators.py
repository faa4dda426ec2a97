"""Nearest neighbours under any measure, as scikit-learn estimators."""

from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, get_tags

from cdm._base.measure import Measure, checked_measure, scorer_of, scoring_copy, unfrozen
from cdm._base.parts import FitsMeasure, batch_argument, fitted_copy
from cdm._index.index import Index
from cdm._neighbors.voting import Batches, Neighbours, choose_n_neighbors, vote_shares, winners
from cdm._util.labels import accuracy, check_discrete, check_labels, class_codes
from cdm._util.types import Array, Floats, Indices, Labels, Rows
from cdm._util.unlabelled import labelled_rows, only
from cdm._util.validation import check_count, count_rows, log_odds


def _index_of(measure: Measure, X: Rows, verbose: bool) -> Index:
    scorer = scorer_of(scoring_copy(measure))
    return Index.of(scorer, scorer.check(X, "X"), verbose)


class NeighborsClassifier(ClassifierMixin, FitsMeasure[Neighbours]):  # type: ignore[misc]
    """Classify by a vote of the training rows that a measure finds most similar.

    A tied vote goes to the class with the most similar row, so the spelling of the labels
    never matters.

    Parameters
    ----------
    measure : a measure
        A clone is fitted on the training rows. Wrap a fitted one in
        `sklearn.frozen.FrozenEstimator` to keep its fit, as for classes that it never saw.
    n_neighbors : "auto" or int
        "auto" leaves out one training row at a time, and takes the largest number whose errors
        are within a standard error of the fewest. It tries up to 15, and no more than the
        median class has rows, so one example a class gives 1.
    verbose : bool
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    measure_ : the fitted measure
    n_neighbors_ : int

    Examples
    --------
    >>> from sklearn.frozen import FrozenEstimator
    >>> measure = FrozenEstimator(cdm.GaussianCDM.from_params([0], [[25]], [[1]]))
    >>> classifier = cdm.NeighborsClassifier(measure).fit([[-4], [5]], ["ada", "bo"])
    >>> classifier.predict([[3], [-3]]).tolist()
    ['bo', 'ada']
    """

    def __init__(
        self,
        measure: Measure,
        n_neighbors: Literal["auto"] | int = "auto",
        *,
        verbose: bool = False,
    ) -> None:
        self.measure = measure
        self.n_neighbors = n_neighbors
        self.verbose = verbose

    def fit(self, X: Rows, y: Labels, *, batch: Labels | None = None) -> Self:
        """Fit the measure and enrol the rows.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
        y : array-like of shape (n,)
        batch : array-like of shape (n,), optional
            The writer, speaker or session of each row, so that `predict` can keep to the
            query's own (Breuel's theorem 2). It is passed on to a measure whose fit takes it.
        """
        checked_measure(self.measure)
        if (kept := labelled_rows(X, y)) is not None:
            batch = None if batch is None else check_labels(batch, count_rows(X), "batch")[kept]
            X, y = only(kept, X, y)
        n_rows = count_rows(X)
        classes, codes = class_codes(y, n_rows)
        check_discrete(classes)
        automatic = isinstance(self.n_neighbors, str) and self.n_neighbors == "auto"
        count = 1 if automatic else _check_n_neighbors(self.n_neighbors, n_rows)
        batches = None if batch is None else Batches.of(batch, n_rows)
        measure = fitted_copy(
            self.measure, X, classes[codes], **batch_argument(self.measure, batch)
        )
        neighbours = Neighbours(_index_of(measure, X, self.verbose), codes, batches, kept)
        if automatic:
            count = choose_n_neighbors(neighbours, self.verbose)
        self.classes_, self.measure_, self.n_neighbors_ = classes, measure, count
        self._use_record(neighbours)
        return self

    def predict_proba(self, X: Rows, *, batch: Labels | None = None) -> Floats:
        """Each class's share of the votes, of shape ``(len(X), n_classes)``.

        With ``batch``, only training rows of the query's own batch vote, all of them if they
        are fewer than `n_neighbors_`. Without it, every training row may. The winner of a tie
        is ahead by the last bit, so that ``argmax`` agrees with `predict`.
        """
        neighbours = self._fitted_record()
        similarity, index = self._search(X, self.n_neighbors_, batch)
        return vote_shares(neighbours.votes(index), len(self.classes_), similarity.dtype)

    def predict(self, X: Rows, *, batch: Labels | None = None) -> Array:
        """The class with the most votes, of shape ``(len(X),)``. See `predict_proba`."""
        votes = self._fitted_record().votes(self._search(X, self.n_neighbors_, batch)[1])
        return np.asarray(self.classes_[winners(votes)])

    def score(
        self, X: Rows, y: Labels, sample_weight: Any = None, *, batch: Labels | None = None
    ) -> float:
        """The share of rows that `predict` gets right."""
        return accuracy(y, self.predict(X, batch=batch), sample_weight)

    def kneighbors(
        self,
        X: Rows | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        batch: Labels | None = None,
    ) -> tuple[Floats, Indices] | Indices:
        """The most similar training rows of each query, best first.

        Parameters
        ----------
        X : array-like of shape (n, n_features), optional
            By default each labelled training row, against the others.
        n_neighbors : int, optional
            By default `n_neighbors_`.
        return_distance : bool
        batch : array-like of shape (n,), optional
            Keep to each query's own batch, which must have enough training rows.

        Returns
        -------
        distance : ndarray of shape (n, n_neighbors)
            As `NeighborsTransformer` stores it. Left out unless ``return_distance``.
        index : ndarray of shape (n, n_neighbors)
        """
        neighbours = self._fitted_record()
        count = self.n_neighbors_ if n_neighbors is None else n_neighbors
        count = _check_n_neighbors(count, len(neighbours.index), spare=X is None)
        similarity, index = self._search(X, count, batch, own_rows=X is None)
        if (short := index[:, -1] < 0).any():
            raise ValueError(
                f"The batch of row {short.argmax()} has fewer than n_neighbors={count} training "
                "rows to find. Lower n_neighbors."
            )
        index = index if neighbours.positions is None else neighbours.positions[index]
        return (neighbours.distances(similarity, None), index) if return_distance else index

    def _search(
        self, X: Rows, count: int, batch: Labels | None, own_rows: bool = False
    ) -> tuple[Floats, Indices]:
        if X is None and not own_rows:
            raise TypeError("X is None. Pass the rows to classify.")
        neighbours = self._fitted_record()
        if batch is None:
            return neighbours.search(X, count, self.verbose)
        if neighbours.batches is None:
            raise ValueError("batch was not given to fit. Pass it to both, or to neither.")
        return neighbours.batches.search(neighbours.index, X, batch, count, self.verbose)


class NeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    FitsMeasure[Neighbours],
):
    """Turn rows into the sparse neighbour graph that ``metric="precomputed"`` takes.

    Neighbours are ranked by ``similarity``. A ratio measure stores ``-log p_same``, since its
    ``distance`` rounds to 1, and a task measure its ``distance``. A cohort-normalised score,
    which has neither, is mapped as if it were a log ratio. As in scikit-learn, each row holds
    ``n_neighbors + 1`` values in rising order, and a stored zero is a neighbour.

    Parameters
    ----------
    measure : a measure
        A clone is fitted, unless it is a `sklearn.frozen.FrozenEstimator`.
    n_neighbors : int
        t-SNE needs ``3 * perplexity + 1``.
    prior : float, optional
        That of ``p_same``; by default the measure's ``prior_``. Task measures have none.
    verbose : bool
        Show progress bars.

    Attributes
    ----------
    measure_ : the fitted measure
    n_samples_fit_ : int
        The training rows, which are the graph's columns.

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> from sklearn.frozen import FrozenEstimator
    >>> measure = FrozenEstimator(cdm.GaussianCDM.from_params([0], [[25]], [[1]]))
    >>> graph = cdm.NeighborsTransformer(measure, 2).fit_transform([[-5], [-4], [4], [5]])
    >>> DBSCAN(-np.log(0.5), min_samples=2, metric="precomputed").fit_predict(graph)
    array([0, 0, 1, 1])
    """

    def __init__(
        self,
        measure: Measure,
        n_neighbors: int = 5,
        *,
        prior: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.measure = measure
        self.n_neighbors = n_neighbors
        self.prior = prior
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        if isinstance(self.measure, Measure):
            tags.target_tags.required = get_tags(self.measure).target_tags.required
        return tags

    def fit(self, X: Rows, y: Labels = None, *, batch: Labels | None = None) -> Self:
        """Fit the measure, with ``y`` and ``batch`` if it needs them, and enrol the rows."""
        checked_measure(self.measure)
        _check_n_neighbors(self.n_neighbors, count_rows(X), spare=True)
        has_prior = self.prior is not None and log_odds(self.prior) != 0
        measure = fitted_copy(self.measure, X, y, **batch_argument(self.measure, batch))
        if has_prior and scorer_of(measure).kind in ("probability", "loss"):
            raise ValueError(f"{type(unfrozen(measure)).__name__} takes no prior. Leave it unset.")
        index = _index_of(measure, X, self.verbose)
        self.measure_, self.n_samples_fit_ = measure, len(index)
        self._use_record(Neighbours(index, np.empty(0, np.int64)))
        return self

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def transform(self, X: Rows) -> sparse.csr_array:
        """The graph from ``X`` to the training rows, of shape ``(len(X), n_samples_fit_)``."""
        neighbours = self._fitted_record()
        if X is None:
            raise TypeError("X is None. Pass rows, or use fit_transform for the training rows.")
        count = _check_n_neighbors(self.n_neighbors, self.n_samples_fit_, spare=True)
        similarity, index = neighbours.search(X, count + 1, self.verbose)
        return self._graph(neighbours.distances(similarity, self.prior), index)

    def fit_transform(
        self, X: Rows, y: Labels = None, *, batch: Labels | None = None
    ) -> sparse.csr_array:
        """The graph among the training rows: each row itself at 0, then its best others.

        Whatever reads the graph takes a row to be its own nearest neighbour, which under these
        measures it need not be. `transform` cannot know a row for itself, and scores it as any.
        """
        neighbours = self.fit(X, y, batch=batch)._fitted_record()
        similarity, index = neighbours.search(None, int(self.n_neighbors), self.verbose)
        distances = np.pad(neighbours.distances(similarity, self.prior), [(0, 0), (1, 0)])
        return self._graph(distances, np.column_stack([np.arange(len(distances)), index]))

    def _graph(self, distances: Floats, index: Indices) -> sparse.csr_array:
        if (distances < 0).any():
            raise ValueError(
                'The loss of measure gives negative distances, which metric="precomputed" refuses. '
                "Add a constant to the loss so that none of it is negative; the ranks stay."
            )
        # Most of scikit-learn refuses 64-bit indices.
        dtype = np.int32 if max(index.size, self.n_samples_fit_) < 2**31 else np.int64
        starts = np.arange(0, index.size + 1, index.shape[1], dtype=dtype)
        arrays = distances.ravel(), index.ravel().astype(dtype), starts
        return sparse.csr_array(arrays, shape=(len(index), self.n_samples_fit_))


def _check_n_neighbors(value: Any, n_rows: int, spare: bool = False) -> int:
    """``spare`` asks for a row more, to stand for the query itself."""
    count = check_count(value, "n_neighbors")
    if count + spare > n_rows:
        raise ValueError(
            f"n_neighbors={count} needs {count + spare} training rows, but n_samples={n_rows}. "
            "Lower it."
        )
    return count
