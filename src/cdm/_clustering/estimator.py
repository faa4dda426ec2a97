"""The public estimator: it checks arguments and chooses the route."""

import copy
from typing import Literal, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from cdm._base.measure import Measure, scorer_of
from cdm._base.parts import TakesMeasure
from cdm._base.scorer import Kind, Scorer
from cdm._clustering.bounds import check_bounds
from cdm._clustering.grouping import Grouping, Settings, grouped
from cdm._graph.arguments import checked_knowledge, group_codes
from cdm._graph.knowledge import Knowledge
from cdm._index.index import Index
from cdm._util.columns import Columns
from cdm._util.labels import by_first_appearance
from cdm._util.types import Floats, Indices, Labels, Rows
from cdm._util.validation import (
    answer_dtype,
    check_count,
    check_matrix,
    check_number,
    check_option,
    is_auto,
    is_nothing,
    log_odds,
)
from cdm._util.warn import warn


class Clustering(ClusterMixin, TakesMeasure[None]):  # type: ignore[misc]
    """Group rows with a fitted measure, and find how many groups there are when not told.

    It estimates the share of pairs that match, and merges clusters by average linkage while
    their mean log ratio outweighs that prior. Each row then moves to the cluster that it fits
    best. There is no threshold to tune, but the count is only as good as the measure's
    calibration on these rows.

    Up to 6,000 rows every pair is scored. Beyond, only neighbouring clusters are compared, large
    ones by a fixed sample of their pairs, and memory grows in proportion to the rows.

    Parameters
    ----------
    measure : a fitted measure, or "precomputed"
        It is never fitted here, and keeps its fit through ``clone``. If it is asymmetric, the
        two directions are averaged. A task measure with ``p_same`` merges while that averages
        over one half. A measure with no ``p_same`` needs ``n_clusters`` or ``threshold``. With
        "precomputed", ``X`` is a square matrix of log ratios.
    n_clusters : int, optional
        The exact number of clusters.
    min_clusters, max_clusters : int
        Bounds on that number; by default there are none.
    prior : "auto" or float
        The share of pairs that match. A smaller one gives more clusters.
    threshold : float, optional
        Merge while the mean similarity is above this, and do no more: plain average linkage.
    ordered : bool
        The rows are in time order, and neighbours tend to share a class.
    verbose : bool
        Show progress bars.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each row's cluster, numbered from 0 in order of first appearance.
    n_clusters_ : int
    probabilities_ : ndarray of shape (n,)
        How sure each row's cluster is, given the others. Only for log ratios, as is the next.
    prior_ : float
        The share of pairs that match, as given or estimated.

    Examples
    --------
    >>> measure = cdm.GaussianCDM.from_params([0], [[100]], [[1]])
    >>> rows = [[-9], [0], [-8], [12], [1], [11]]
    >>> cdm.Clustering(measure).fit_predict(rows)
    array([0, 1, 0, 2, 1, 2])
    >>> cdm.Clustering(measure, max_clusters=2).fit_predict(rows)
    array([0, 0, 0, 1, 0, 1])
    >>> cdm.Clustering(measure).fit_predict(rows, apart=["a", "b", "a", "c", "d", "e"])
    array([0, 1, 2, 3, 1, 3])
    """

    def __init__(
        self,
        measure: Measure | Literal["precomputed"],
        n_clusters: int | None = None,
        *,
        min_clusters: int = 1,
        max_clusters: int | None = None,
        prior: Literal["auto"] | float = "auto",
        threshold: float | None = None,
        ordered: bool = False,
        verbose: bool = False,
    ) -> None:
        self.measure = measure
        self.n_clusters = n_clusters
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.prior = prior
        self.threshold = threshold
        self.ordered = ordered
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.measure, str)
        return tags

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        twin.measure = copy.deepcopy(self.measure)
        return twin

    def fit(self, X: Rows, y: Labels = None, *, known: Labels = None, apart: Labels = None) -> Self:
        """Cluster the rows. ``y`` is ignored.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            Or whatever else the measure takes; ``(n, n)`` if it is "precomputed".
        known : array-like of shape (n,), optional
            A label for some rows, and -1 or None for the rest. Rows with equal labels end in one
            cluster, and rows with different labels in different ones.
        apart : array-like of shape (n,), optional
            A group for each row, or -1 or None. Rows of one group never share a cluster. With two
            groups, this links two tables one to one.
        """
        scorer = None if isinstance(self.measure, str) else scorer_of(self.measure)
        if is_nothing(X):
            rows: Rows = np.empty((0, 0))
        else:
            rows = _precomputed(self.measure, X) if scorer is None else scorer.check(X, "X")
        if rows.shape[0] and rows.shape[1:] == (0,):
            raise ValueError(
                f"X has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required. "
                "Pass the columns that the measure compares."
            )
        labels = group_codes(known, rows.shape[0], "known")
        grouping = self._grouped(scorer, rows, checked_knowledge(labels, apart, None, "known"))
        if scorer and len(grouping.labels) > 1:
            decides_count = self.n_clusters is None and self.threshold is None
            _warn_of_doubts(scorer, rows, grouping.labels, decides_count)
        Columns.of(self, X, rows.shape).record_on(self)
        distinct, self.labels_ = by_first_appearance(grouping.labels)
        self.n_clusters_ = len(distinct)
        for name, value in [("probabilities_", grouping.probabilities), ("prior_", grouping.prior)]:
            self.__dict__.pop(name, None)
            if value is not None:
                setattr(self, name, value)
        return self

    def _grouped(self, scorer: Scorer | None, rows: Rows, knowledge: Knowledge) -> Grouping:
        kind, n_rows = scorer.kind if scorer else "ratio", rows.shape[0]
        fewest, most = self._bounds(n_rows, knowledge)
        share, threshold = self._rule(kind, scorer, count_is_known=fewest == most)
        ordered = check_option(self.ordered, "ordered", [True, False])
        if n_rows < 2:
            alone = np.arange(n_rows)
            if kind != "ratio":
                return Grouping(alone)
            return Grouping(alone, np.ones(n_rows), share or 0.5)
        settings = Settings(fewest, most, share, threshold, ordered, self.verbose)
        return grouped(Index.of(scorer, rows) if scorer else rows, knowledge, settings)

    def _rule(
        self, kind: Kind, scorer: Scorer | None, count_is_known: bool
    ) -> tuple[float | None, float | None]:
        """The prior and the threshold, each None if it is to be estimated."""
        threshold = None if self.threshold is None else check_number(self.threshold, "threshold")
        if not is_auto(self.prior):
            log_odds(self.prior)
            if threshold is not None or kind != "ratio":
                raise ValueError(
                    "prior sets the threshold of log ratios. Pass a ratio measure and no "
                    "threshold, or leave it 'auto'."
                )
            return float(self.prior), None
        if self.ordered and kind != "ratio":
            raise ValueError(
                "ordered=True weighs time order against log ratios. Use a ratio measure."
            )
        if scorer is None or kind == "ratio" or threshold is not None:
            return None, threshold
        if kind == "probability" or count_is_known:
            # The similarity is then p_same - 1, which has its prior in it.
            return None, -0.5 if kind == "probability" else -np.inf
        other = "recalibrate it" if kind == "raw" else "use a ratio measure"
        raise ValueError(
            f"This {scorer.columns.owner} has no p_same, so it cannot tell how many clusters there "
            f"are. Pass threshold or n_clusters, or {other}."
        )

    def _bounds(self, n_rows: int, knowledge: Knowledge) -> tuple[int, int]:
        names = ("min_clusters", "max_clusters")
        fewest = check_count(self.min_clusters, "min_clusters")
        most = np.inf
        if self.max_clusters is not None:
            most = check_count(self.max_clusters, "max_clusters", fewest)
        if self.n_clusters is not None:
            if not fewest <= check_count(self.n_clusters, "n_clusters") <= most:
                raise ValueError(
                    f"n_clusters={self.n_clusters} is outside min_clusters={self.min_clusters} "
                    f"and max_clusters={self.max_clusters}. Give the count or the bounds."
                )
            names, fewest, most = ("n_clusters",) * 2, int(self.n_clusters), int(self.n_clusters)
        if not n_rows:
            return 0, 0
        if fewest > n_rows:
            raise ValueError(
                f"{names[0]}={fewest} is more than X has rows, n_samples={n_rows}. Lower it."
            )
        check_bounds(knowledge, fewest, most := int(min(most, n_rows)), names)
        return fewest, most


def _precomputed(measure: object, X: Rows) -> Floats:
    if measure != "precomputed":
        raise TypeError(f"measure must be a fitted measure or 'precomputed', not {measure!r}.")
    matrix = check_matrix(X, "X")
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"X has shape {matrix.shape}, but measure='precomputed' needs a square matrix: the log "
            "ratio of every row with every row."
        )
    if len(matrix) > 3 and matrix.min() >= 0 and (matrix.max() <= 1 or not matrix.diagonal().any()):
        warn(
            "X has no negative value, as distances and probabilities have none, but it is read as "
            "log ratios. Pass a measure's similarity, or the output of cdm.Calibrator."
        )
    return np.ascontiguousarray(matrix, answer_dtype(matrix))


def _warn_of_doubts(scorer: Scorer, rows: Rows, labels: Indices, decides_count: bool) -> None:
    # To a measure from another domain, all the rows look alike.
    collapsed = decides_count and np.bincount(labels).max() > 0.9 * len(labels)
    scorer.warn_if_unusual(rows, "X", 0 if len(labels) < 30 else 1 + int(collapsed))
    if decides_count and scorer.needs_calibration:
        warn(
            f"This {scorer.columns.owner} is not calibrated, so the number of clusters may be far "
            "off. Call recalibrate on labelled rows of other classes, or pass n_clusters."
        )
