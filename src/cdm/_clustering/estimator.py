"""The public estimator: it checks arguments, and keeps the groups and their numbers."""

import copy
from typing import Any, Literal, Self

import numpy as np
from scipy.special import expit
from sklearn.base import ClusterMixin
from sklearn.utils import Tags, get_tags

from cdm._base.estimator import costly
from cdm._base.measure import Measure, scorer_of
from cdm._base.parts import TakesMeasure, fitted_for
from cdm._base.scorer import Kind, Scorer
from cdm._clustering.bounds import check_bounds
from cdm._clustering.collection import Collection, claims_on, grown
from cdm._clustering.grouping import Grouping, Settings, WeighedPairs, grouped
from cdm._clustering.numbering import numbered
from cdm._engine.items import Items
from cdm._graph.arguments import checked_knowledge, group_codes, read_verdicts
from cdm._graph.doubts import doubtful
from cdm._graph.knowledge import Knowledge
from cdm._index.index import Index
from cdm._linking.links import Links
from cdm._linking.sheets import check_sheet
from cdm._measures.auto.estimator import AutoCDM
from cdm._measures.auto.inputs import read_once
from cdm._measures.records.estimator import RecordCDM
from cdm._tables.reading import count_records, twice
from cdm._util.columns import Columns
from cdm._util.memo import Memo
from cdm._util.progress import progress
from cdm._util.types import Floats, Indices, Labels, Rows
from cdm._util.validation import (
    answer_dtype,
    check_count,
    check_matrix,
    check_number,
    check_option,
    in_memory,
    is_auto,
    is_nothing,
    log_odds,
)
from cdm._util.warn import warn


class Clustering(ClusterMixin, TakesMeasure[Collection]):  # type: ignore[misc]
    """Group the rows of a table, strings or embeddings, and find how many groups there are.

    It needs no labels, no count and no threshold. It can ask about the pairs that it doubts, obey
    and learn from the answers, and take more rows later without renumbering the earlier ones.

    Parameters
    ----------
    measure : a measure, or "precomputed", optional
        By default `AutoCDM` is fitted on the rows, and so is a copy of an unfitted measure. A
        fitted one is used as it is, and keeps its fit through ``clone``. If it is asymmetric, the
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
        Each row's cluster, numbered from 0 in order of first appearance. If the labels in
        ``known`` are integers, their clusters have those numbers and the others go on from there.
    n_clusters_ : int
    known_labels_ : dict
        From the number of each cluster to its label in ``known``, or to None.
    measure_ : a fitted measure
        The one that was given or fitted; None with "precomputed".
    probabilities_ : ndarray of shape (n,)
        How sure each row's cluster is, given the others. Only for log ratios, as are the next two.
    prior_ : float
        The share of pairs that match, as given or estimated.
    links_ : Links
        The pairs that were weighed, with their probabilities in this collection.

    Examples
    --------
    >>> cdm.Clustering().fit_predict(["Acme Trading Ltd", "Bolt & Co", "ACME Trading Limited"])
    array([0, 1, 0])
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
        measure: Measure | Literal["precomputed"] | None = None,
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
        if self.measure is None:
            tags.input_tags = get_tags(AutoCDM()).input_tags
        tags.input_tags.pairwise = isinstance(self.measure, str)
        return tags

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        twin.measure = copy.deepcopy(self.measure)
        return twin

    def fit(
        self,
        X: Rows,
        y: Labels = None,
        *,
        known: Labels = None,
        apart: Labels = None,
        verdicts: Any = None,
    ) -> Self:
        """Cluster the rows. ``y`` is ignored.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            Or whatever else the measure takes; ``(n, n)`` if it is "precomputed".
        known : array-like of shape (n,), optional
            A label for some rows, and -1 or None for the rest. Rows with equal labels end in one
            cluster, and rows with different labels in different ones. A measure that is fitted
            here learns from them.
        apart : array-like of shape (n,), optional
            A group for each row, or -1 or None. Rows of one group never share a cluster. With two
            groups, this links two tables one to one.
        verdicts : frame or array, optional
            Rows of ``left``, ``right`` and ``same``: two positions and an answer, or a blank, as on
            the sheet that `doubts` gives. Pass all the answers so far. They hold in the result,
            and a measure that is fitted here learns from them.
        """
        given = X = in_memory(X)
        n_rows = count_records(X)
        if n_rows > 1 and (self.measure is None or _reads_records(self.measure)):
            X = read_once(X)
        read = read_verdicts(verdicts, (n_rows, n_rows))
        check_sheet(verdicts, X, X)
        knowledge = checked_knowledge(group_codes(known, n_rows, "known"), apart, read, "known")
        memo = vars(self).get("_memo") or Memo()
        with memo.in_use():
            measure = self._measure_for(X, knowledge)
            scorer = None if measure is None else scorer_of(measure)
            rows = self._checked(scorer, X, n_rows)
            index = Index.of(scorer, rows) if scorer and n_rows else None
            grouping, threshold = self._grouped(scorer, rows if index is None else index, knowledge)
        if scorer and n_rows > 1:
            decides_count = self.n_clusters is None and self.threshold is None
            _warn_of_doubts(scorer, rows, grouping.labels, decides_count)
        labels, known_labels = numbered(grouping.labels, known, knowledge.labels)
        columns = Columns.of(self, given, rows.shape)
        state = {
            "_memo": memo,
            "_fit_record": Collection(index, knowledge, read.asked, grouping.weighed, threshold),
            "labels_": labels,
            "n_clusters_": len(known_labels),
            "known_labels_": known_labels,
            "measure_": measure,
        }
        columns.record_on(self)
        self.__dict__.update(state)
        for name, value in [("probabilities_", grouping.probabilities), ("prior_", grouping.prior)]:
            self.__dict__.pop(name, None)
            if value is not None:
                setattr(self, name, value)
        return self

    def partial_fit(self, X: Rows, y: Labels = None) -> Self:
        """Add rows, and extend ``labels_``. No earlier row's label changes. ``y`` is ignored.

        A new row joins an earlier cluster, or other new rows, or stays alone. A new cluster gets a
        number that was never used. A row that fits two earlier clusters joins one, and `doubts`
        then asks about the other. The measure stays as it is. The first call is a `fit`.
        """
        if not len(getattr(self, "labels_", ())):
            return self.fit(X)
        collection, items = self._encoded(X)
        if items is None:
            return self
        numbers, labels = np.unique(self.labels_, return_inverse=True)
        room = (self.n_clusters or self.max_clusters or np.inf) - len(numbers)
        with progress(self.verbose, "placing", None, "pair") as advance:
            collection, own, odds = grown(collection, labels, items, max(room, 0), advance)
        opened = numbers[-1] + 1 + np.arange(max(own.max() + 1 - len(numbers), 0))
        state = {
            "_fit_record": collection,
            "labels_": np.r_[self.labels_, np.r_[numbers, opened][own]],
            "n_clusters_": len(numbers) + len(opened),
            "known_labels_": self.known_labels_ | dict.fromkeys(opened.tolist()),
        }
        if hasattr(self, "probabilities_"):
            state["probabilities_"] = np.r_[self.probabilities_, expit(odds)]
        self.__dict__.update(state)
        return self

    def predict(self, X: Rows) -> Indices:
        """The cluster that each row would join by itself, or -1 for a new one. Nothing changes."""
        collection, items = self._encoded(X)
        if items is None or collection.index is None:
            return np.full(count_records(in_memory(X)), -1)
        numbers, labels = np.unique(self.labels_, return_inverse=True)
        with progress(self.verbose, "placing", None, "pair") as advance:
            clusters, margins = claims_on(collection, labels, items, advance).best(len(items))
        is_full = len(numbers) >= (self.n_clusters or self.max_clusters or np.inf)
        return np.where((margins > 0) | is_full, numbers[clusters.clip(0)], -1)

    def doubts(self, n: int = 10) -> Links:
        """The pairs whose answers would help most, none of them asked before.

        Their ``to_frame(X)`` is a sheet with an empty column ``same``. Once that is filled in, pass
        the sheet to `fit` as ``verdicts``. Several rounds of a few teach more than one of many.
        """
        collection, weighed = self._fitted_record(), self._weighed()
        labels = np.unique(self.labels_, return_inverse=True)[1]
        arguments = labels, collection.knowledge, collection.asked, check_count(n, "n", 0)
        return self._links(doubtful(weighed.pairs, weighed.log_odds - weighed.cut, *arguments))

    @costly
    def links_(self) -> Links:
        """The pairs that were weighed, with their probabilities in this collection."""
        return self._links(np.lexsort(np.sort(self._weighed().pairs, axis=1).T[::-1]))

    def _weighed(self) -> WeighedPairs:
        if (weighed := self._fitted_record().weighed) is None:
            raise AttributeError(
                "Pairs have probabilities only under a measure of log ratios. Use a ratio measure."
            )
        return weighed

    def _links(self, places: Indices) -> Links:
        weighed = self._weighed()
        pairs, scores = np.sort(weighed.pairs[places], axis=1), weighed.similarity[places]
        answers = self._fitted_record().knowledge.answers_of(pairs)
        chances = np.where(np.isnan(answers), expit(weighed.log_odds[places]), answers)
        left, right = pairs.T.copy()
        cut = float(expit(weighed.cut))
        return Links(left, right, scores, chances.astype(scores.dtype), self.measure_, cut)

    def _encoded(self, X: Rows) -> tuple[Collection, Items | None]:
        """None for no rows."""
        if hasattr(self, "labels_") and self._fit_record is None:
            raise ValueError(
                "This Clustering was saved without its rows, by an earlier release. Fit it again "
                "on them, with known= its labels_ to keep the numbers."
            )
        collection = self._fitted_record()
        if isinstance(self.measure, str):
            raise ValueError("With measure='precomputed' there is no way to score further rows.")
        if (index := collection.index) is None or is_nothing(X):
            return collection, None
        rows = index.scorer.checked(X, "X")
        if index.scorer.columns.count is None and len(rows.shape) == 2:
            Columns.recorded_on(self).check_count(rows.shape[1], "X")
        return collection, index.scorer.items_of(rows, index.dtype) if rows.shape[0] else None

    def _measure_for(self, X: Rows, knowledge: Knowledge) -> Measure | None:
        if isinstance(self.measure, str):
            return None
        measure = AutoCDM(verbose=self.verbose) if self.measure is None else self.measure
        if len(knowledge.labels) == 1 and self.measure is None:  # A fit takes two rows.
            X, knowledge = twice(X), Knowledge(*np.full((2, 2), -1))
        if not len(knowledge.labels) and self.measure is None:
            return None
        fitted: Measure = fitted_for(measure, X, knowledge)
        return fitted

    def _checked(self, scorer: Scorer | None, X: Rows, n_rows: int) -> Rows:
        if is_nothing(X) or (self.measure is None and not n_rows):
            return np.empty((0, 0))
        rows = _precomputed(self.measure, X) if scorer is None else scorer.check(X, "X")
        if n_rows and rows.shape[1:] == (0,):
            raise ValueError(
                f"X has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required. "
                "Pass the columns that the measure compares."
            )
        return rows

    def _grouped(
        self, scorer: Scorer | None, rows: Index | Floats, knowledge: Knowledge
    ) -> tuple[Grouping, float]:
        """And the similarity from which a further row would join a cluster."""
        kind, n_rows = scorer.kind if scorer else "ratio", len(knowledge.labels)
        fewest, most = self._bounds(n_rows, knowledge)
        share, threshold = self._rule(kind, scorer, count_is_known=fewest == most)
        ordered = check_option(self.ordered, "ordered", [True, False])
        if n_rows >= 2:
            settings = Settings(fewest, most, share, threshold, ordered, self.verbose)
            grouping = grouped(rows, knowledge, settings)
        elif kind == "ratio":
            none = WeighedPairs(
                knowledge.pairs[:0], np.empty(0), np.empty(0), 0.0, log_odds(share or 0.5)
            )
            grouping = Grouping(np.arange(n_rows), np.ones(n_rows), share or 0.5, none)
        else:
            grouping = Grouping(np.arange(n_rows))
        if threshold is None:
            assert grouping.weighed
            threshold = grouping.weighed.cut - grouping.weighed.level
        return grouping, threshold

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


def _reads_records(measure: object) -> bool:
    return isinstance(getattr(measure, "measure_", measure), AutoCDM | RecordCDM)


def _precomputed(measure: object, X: Rows) -> Floats:
    if measure != "precomputed":
        raise TypeError(f"measure must be a measure or 'precomputed', not {measure!r}.")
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
