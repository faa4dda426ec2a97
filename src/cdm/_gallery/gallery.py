"""The public gallery: it checks arguments and names results."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from cdm._base.measure import Measure, checked_measure, scoring_copy, to_p_same
from cdm._engine import sinks
from cdm._engine.bilinear import Term, lone_term
from cdm._engine.items import Items
from cdm._gallery import edits
from cdm._gallery.identification import class_priors, identified, posterior
from cdm._gallery.labels import EntryLabels, is_one_label
from cdm._gallery.results import AboveResult, Identification, SearchResult
from cdm._gallery.state import Shared, State
from cdm._index import scans
from cdm._index.index import Index
from cdm._index.queries import Queries
from cdm._index.scans import Selector
from cdm._util.labels import as_labels
from cdm._util.progress import Advance, progress
from cdm._util.types import Array, Floats, FloatType, Indices, Labels, Rows
from cdm._util.validation import check_count, check_number, check_pairs, log_odds


class Gallery:
    """Entries enrolled under a fitted measure, to be scored, searched and identified.

    Rows that share a label are one entry. An evidence measure scores it exactly, as a set; any
    other takes its best row. Wherever a method takes queries ``X``, they are rows or another
    gallery of the same measure. Any number of threads may search while others add and remove:
    each call sees the gallery before or after a change, never between.

    Parameters
    ----------
    measure : a fitted measure
        The gallery keeps its own copy.
    Y : array-like of shape (m, n_features)
        The first rows; there may be none. Their type fixes `dtype`.
    labels : array-like of shape (m,), optional
        Without labels, each row is an entry, labelled by a running integer that is never reused.
    verbose : bool
        Show a progress bar.

    Examples
    --------
    >>> measure = cdm.GaussianCDM.from_params([0, 0], 9 * np.eye(2), np.eye(2))
    >>> gallery = cdm.Gallery(measure, [[4, 0], [5, 1], [-3, 3]], ["ada", "ada", "bo"])
    >>> gallery.search([[4, 1], [-2, 3]], k=1).label.tolist()
    [['ada'], ['bo']]
    >>> gallery.identify([[4, 1], [0, -6]], prior_new=0.2).p_new.round(1)
    array([0., 1.])
    """

    def __init__(
        self, measure: Measure, Y: Rows, labels: Labels | None = None, *, verbose: bool = False
    ) -> None:
        own = scoring_copy(checked_measure(measure))
        scorer = own._fitted_scorer()
        rows = scorer.checked(Y, "Y")
        empty = State(own, Index.empty(scorer, scorer.dtype(rows)), EntryLabels())
        self._shared = Shared(empty)
        self._shared.change(lambda state: edits.added(state, rows, labels, verbose))

    @property
    def measure(self) -> Measure:
        """A copy of the gallery's measure."""
        return scoring_copy(self._shared.latest.measure)

    @property
    def dtype(self) -> FloatType:
        """The type of every score: float32 or float64."""
        return self._shared.latest.index.dtype

    @property
    def labels(self) -> Array:
        """The label of each entry, in order of first appearance. Read-only."""
        known = self._shared.latest.labels
        labels = np.arange(len(known)) if known.values is None else known.values.view()
        labels.flags.writeable = False
        return labels

    def __len__(self) -> int:
        return len(self._shared.latest.labels)

    def __contains__(self, label: object) -> bool:
        return bool(self._shared.latest.labels.find(as_labels([label], "label"))[0] >= 0)

    def __repr__(self) -> str:
        return f"<Gallery of {len(self):,} entries, {self.dtype}, {self._shared.latest.measure!r}>"

    def __getstate__(self) -> State:
        return self._shared.read()

    def __setstate__(self, state: State) -> None:
        self._shared = Shared(state)

    def __copy__(self) -> "Gallery":
        # Two galleries on one memory would overwrite each other's entries.
        return copy.deepcopy(self)

    def add(self, Y: Rows, labels: Labels | None = None, *, verbose: bool = False) -> None:
        """Enrol more rows. Those of a known label join its entry, as if enrolled at once.

        The cost is in proportion to the new rows. Pass labels either always or never; a single
        label stands for all the rows.
        """
        rows = self._shared.latest.index.scorer.checked(Y, "Y")
        self._shared.change(lambda state: edits.added(state, rows, labels, verbose))

    def remove(self, labels: Labels) -> None:
        """Remove the entries of one label or several. Later entries move up to close the gaps.

        The remaining entries are copied, so remove many in one call.
        """
        self._shared.change(lambda state: edits.removed(state, labels))

    @overload
    def index(self, labels: str | bytes | int) -> int: ...
    @overload
    def index(self, labels: list[Any] | Array) -> Indices: ...
    @overload
    def index(self, labels: Labels) -> int | Indices: ...
    def index(self, labels: Labels) -> int | Indices:
        """The position of a label's entry, or an array of those of several."""
        positions = self._shared.latest.labels.index(labels)
        return int(positions[0]) if is_one_label(labels) else positions

    def similarity(self, X: Rows, *, pairs: Any = None, verbose: bool = False) -> Floats:
        """Scores of shape ``(len(X), len(gallery))``, or ``(p,)`` for ``pairs``.

        ``pairs`` is ``(p, 2)``: a query's position, then an entry's, as `index` gives it.
        """
        with self._reading(X) as (state, queries):
            if pairs is None:
                return _matrix(state, queries, verbose)
            positions = check_pairs(pairs, (queries.count, len(state.labels)))
            with progress(verbose, "scoring", len(positions), "pair") as advance:
                return scans.listed(state.index, queries, positions, advance)

    def p_same(
        self, X: Rows, *, pairs: Any = None, prior: float = 0.5, verbose: bool = False
    ) -> Floats:
        """The probability that a query and an entry are of one class. Shapes as `similarity`.

        ``prior`` is that probability before looking. Only ratio measures have one.
        """
        offset, scorer = log_odds(prior), self._shared.latest.index.scorer
        if scorer.kind in ("loss", "raw"):
            raise TypeError(f"This {scorer.columns.owner} has no p_same. Use similarity.")
        if offset and scorer.kind == "probability":
            raise ValueError(f"{scorer.columns.owner} has its own prior. Leave prior unset.")
        return to_p_same(scorer.kind, self.similarity(X, pairs=pairs, verbose=verbose), offset)

    def search(self, X: Rows | None = None, k: int = 10, *, verbose: bool = False) -> SearchResult:
        """The ``k`` most similar entries of each query, exactly; ties go to the lower index.

        Without ``X``, each entry is a query against all the others.
        """
        with self._reading(self if X is None else X) as (state, queries):
            most = max(len(state.labels) - (X is None), 0)
            if check_count(k, "k") > most:
                raise ValueError(
                    f"k={k} is more than the {most} entries there are to find. Lower it."
                )
            selector = Selector(np.arange(queries.count) if X is None else None)
            with _progress(verbose, "searching", state, queries) as advance:
                similarity, index = scans.best(state.index, queries, int(k), selector, advance)
        return SearchResult(similarity, index, state.labels.at(index))

    def above(
        self,
        X: Rows | None = None,
        *,
        threshold: float,
        max_pairs: int = 10**8,
        verbose: bool = False,
    ) -> AboveResult:
        """Every pair whose similarity is at least ``threshold``; over ``max_pairs`` is an error.

        Without ``X``, the entries are compared with each other, and a symmetric measure lists
        each pair once, the lower index as the query.
        """
        limits = check_number(threshold, "threshold"), check_count(max_pairs, "max_pairs", 0)
        with self._reading(self if X is None else X) as (state, queries):
            own = np.arange(queries.count) if X is None else None
            selector = Selector(own, later_only=state.index.scorer.symmetric)
            with _progress(verbose, "searching", state, queries) as advance:
                return AboveResult(*scans.above(state.index, queries, *limits, selector, advance))

    def identify(
        self,
        X: Rows,
        *,
        prior_new: float,
        class_prior: ArrayLike | None = None,
        verbose: bool = False,
    ) -> Identification:
        """Which enrolled class is each query, or is it a new one? For ratio measures.

        Parameters
        ----------
        X : array-like of shape (n, n_features), or Gallery
        prior_new : float
            The share of queries expected to be of no enrolled class. 0 rules that out.
        class_prior : array-like of shape (len(gallery),), optional
            The shares of the enrolled classes among the other queries. By default, equal.
        """
        self._require_ratios("identify")
        with self._reading(X) as (state, queries):
            priors = class_priors(prior_new, class_prior, len(state.labels))
            return identified(state, queries, priors, verbose)

    def posterior(
        self,
        X: Rows,
        *,
        prior_new: float,
        class_prior: ArrayLike | None = None,
        verbose: bool = False,
    ) -> Floats:
        """All the probabilities behind `identify`, of shape ``(len(X), len(gallery) + 1)``.

        The columns follow `labels`, and the last is a class that is not enrolled.
        """
        self._require_ratios("posterior")
        with self._reading(X) as (state, queries):
            priors = class_priors(prior_new, class_prior, len(state.labels))
            return posterior(state, queries, priors, _matrix(state, queries, verbose))

    def vectors(self) -> Floats:
        """One vector an entry, for faiss, pgvector or a GPU.

        ``query_vectors(X) @ vectors().T`` is ``similarity(X)``. There is a column more for each
        distinct size of set, so ask for both again after `add` or `remove`. The measure must be
        bilinear, and unless it is an evidence measure each entry must be one row. Under a
        calibration curve, the products are the scores before the curve, which rank the same.
        """
        index = self._shared.read().index
        return _term(index, index.table.items.take(slice(0))).entry_vectors(index.dtype)

    def query_vectors(self, X: Rows) -> Floats:
        """One vector a row of ``X``, to be compared with `vectors` by inner product."""
        index = self._shared.read().index
        queries = index.scorer.encode(index.scorer.checked(X, "X"), index.dtype)
        return _term(index, queries).query_vectors().astype(index.dtype)

    @contextmanager
    def _reading(self, X: Rows) -> Iterator[tuple[State, Queries]]:
        """This gallery and the queries, both held still until the block ends."""
        state = self._shared.read()
        if not isinstance(X, Gallery):
            yield state, state.index.queries(X)
            return
        source = state if X is self else X._shared.read()
        if not source.index.scorer.same_as(state.index.scorer):
            raise ValueError(
                "X is a gallery of a different measure, so its entries cannot be compared with "
                "these. Make both galleries from the same fitted measure."
            )
        yield state, Queries.of(source.index.entries)

    def _require_ratios(self, method: str) -> None:
        if (scorer := self._shared.latest.index.scorer).kind != "ratio":
            raise TypeError(
                f"{method} needs evidence ratios, which {scorer.columns.owner} does not give. "
                "Use search, or a measure such as GaussianCDM."
            )


def _progress(
    verbose: bool, description: str, state: State, queries: Queries
) -> AbstractContextManager[Advance]:
    return progress(verbose, description, queries.count * len(state.labels), "pair")


def _matrix(state: State, queries: Queries, verbose: bool) -> Floats:
    out = sinks.allocate((queries.count, len(state.labels)), state.index.dtype)
    with _progress(verbose, "scoring", state, queries) as advance:
        return scans.matrix(state.index, queries, out, advance)


def _term(index: Index, queries: Items) -> Term:
    if not (term := lone_term(index.scores(queries))):
        raise TypeError(
            f"These scores of {index.scorer.columns.owner} are not inner products, so there are "
            "no vectors. Use search, or a bilinear measure such as GaussianCDM."
        )
    return term
