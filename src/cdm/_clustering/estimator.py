"""The public estimator: it checks arguments and chooses the route."""

import copy
from typing import Self

import numpy as np
from sklearn.base import ClusterMixin

from cdm._base.measure import Measure, scorer_of
from cdm._base.parts import TakesMeasure
from cdm._base.scorer import Scorer
from cdm._clustering import rules
from cdm._clustering.clusters import Clusters, check_finite
from cdm._clustering.graph import GraphClusters
from cdm._clustering.matrix import MatrixClusters, average_linkage
from cdm._engine import sinks
from cdm._index.index import Index
from cdm._util.columns import Columns
from cdm._util.labels import by_first_appearance
from cdm._util.progress import Advance, progress
from cdm._util.types import Indices, Labels, Rows
from cdm._util.validation import check_count, count_rows

# The matrix and its working copies then stay near 1 GB.
_MOST_ROWS_IN_A_MATRIX = 6000


class Clustering(ClusterMixin, TakesMeasure[None]):  # type: ignore[misc]
    """Group rows with a fitted measure, and find how many groups there are when not told.

    Clusters merge by average linkage while their mean log ratio exceeds half the log of their
    number. Unusually small ones then join full ones where the evidence allows. If there are
    still too many, the merges that go against the least evidence follow. There is no threshold
    to tune, but the count is only as good as the measure's calibration on these rows.

    Up to 6,000 rows every pair is scored. Beyond, only neighbouring clusters are compared, large
    ones by a fixed sample of their pairs, and memory grows in proportion to the rows.

    Parameters
    ----------
    measure : a fitted measure
        It is never fitted here, and keeps its fit through ``clone``. If it is asymmetric, the
        two directions are averaged. A task measure with ``p_same`` merges while that averages
        over one half. A measure with no ``p_same`` needs ``n_clusters``.
    n_clusters : int, optional
        The exact number of clusters.
    min_clusters, max_clusters : int
        Bounds on that number; by default there are none.
    verbose : bool
        Show progress bars.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each row's cluster, numbered from 0 in order of first appearance.
    n_clusters_ : int

    Examples
    --------
    >>> measure = cdm.GaussianCDM.from_params([0], [[100]], [[1]])
    >>> rows = [[-9], [0], [-8], [12], [1], [11]]
    >>> cdm.Clustering(measure).fit_predict(rows)
    array([0, 1, 0, 2, 1, 2])
    >>> cdm.Clustering(measure, max_clusters=2).fit_predict(rows)
    array([0, 0, 0, 1, 0, 1])
    """

    def __init__(
        self,
        measure: Measure,
        n_clusters: int | None = None,
        *,
        min_clusters: int = 1,
        max_clusters: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.measure = measure
        self.n_clusters = n_clusters
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.verbose = verbose

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        twin.measure = copy.deepcopy(self.measure)
        return twin

    def fit(self, X: Rows, y: Labels = None) -> Self:
        """Cluster ``X``, of shape ``(n, n_features)`` with ``n`` from 1 up. ``y`` is ignored."""
        scorer = scorer_of(self.measure)
        rows = scorer.check(X, "X")
        fewest, most = self._bounds(count_rows(X))
        if rows.shape[1:] == (0,):
            raise ValueError(
                f"X has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required. "
                "Pass the columns that the measure compares."
            )
        threshold = _threshold_of(scorer, count_is_known=fewest == most)
        labels = _cluster(Index.of(scorer, rows), threshold, fewest, most, self.verbose)
        Columns.of(self, X, rows.shape).record_on(self)
        distinct, self.labels_ = by_first_appearance(labels)
        self.n_clusters_ = len(distinct)
        return self

    def _bounds(self, n_rows: int) -> tuple[int, int]:
        name, fewest = "min_clusters", check_count(self.min_clusters, "min_clusters")
        most = np.inf
        if self.max_clusters is not None:
            most = check_count(self.max_clusters, "max_clusters", fewest)
        if self.n_clusters is not None:
            if not fewest <= check_count(self.n_clusters, "n_clusters") <= most:
                raise ValueError(
                    f"n_clusters={self.n_clusters} is outside min_clusters={self.min_clusters} "
                    f"and max_clusters={self.max_clusters}. Give the count or the bounds."
                )
            name, fewest, most = "n_clusters", int(self.n_clusters), int(self.n_clusters)
        if fewest > n_rows:
            raise ValueError(
                f"{name}={fewest} is more than X has rows, n_samples={n_rows}. Lower it."
            )
        return fewest, int(min(most, n_rows))


def _threshold_of(scorer: Scorer, count_is_known: bool) -> rules.Threshold:
    if scorer.kind == "ratio":
        return rules.ratio_threshold
    if scorer.kind == "probability":
        return rules.probability_threshold
    if count_is_known:
        return rules.no_threshold
    other = "recalibrate it" if scorer.kind == "raw" else "use a ratio measure"
    raise ValueError(
        f"This {scorer.columns.owner} has no p_same, so it cannot tell how many clusters there "
        f"are. Pass n_clusters, or {other}."
    )


def _cluster(
    index: Index, threshold: rules.Threshold, fewest: int, most: int, verbose: bool
) -> Indices:
    n_rows = len(index)
    if fewest == n_rows:
        return np.arange(n_rows)
    clusters: Clusters
    with progress(verbose, "comparing", n_rows**2, "pair") as advance:
        if n_rows <= _MOST_ROWS_IN_A_MATRIX:
            clusters = _linked_exactly(index, threshold, fewest, advance)
        else:
            clusters = GraphClusters(index, advance)
    with progress(verbose, "merging", None, "merge") as advance:
        if isinstance(clusters, GraphClusters):
            rules.link_in_rounds(clusters, threshold, fewest, advance)
        if index.scorer.kind == "ratio":
            rules.absorb_stragglers(clusters, fewest, advance)
        rules.reduce_count(clusters, threshold, most, advance)
    return clusters.labels


def _linked_exactly(
    index: Index, threshold: rules.Threshold, fewest: int, advance: Advance
) -> MatrixClusters:
    similarity = sinks.matrix(index.scores(index.entries), advance)
    if not index.scorer.symmetric:
        similarity = (similarity + similarity.T) / 2
    check_finite(similarity)
    thresholds = threshold(np.arange(len(similarity), fewest, -1))
    return MatrixClusters(similarity, average_linkage(similarity, thresholds))
