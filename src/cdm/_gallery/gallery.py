"""The public gallery: it checks arguments and names results."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from cdm._base.measure import Measure, checked_measure, scoring_copy, to_p_same
from cdm._core.desk.intake import few_rows
from cdm._engine import sinks
from cdm._engine.bilinear import Term, lone_term
from cdm._engine.items import Items
from cdm._gallery import edits
from cdm._gallery.identification import class_priors, identified, named, posterior
from cdm._gallery.labels import EntryLabels, is_one_label
from cdm._gallery.results import AboveResult, Identification, SearchResult
from cdm._gallery.state import Shared, State
from cdm._index import scans
from cdm._index.index import Index
from cdm._index.queries import Queries
from cdm._index.scans import Selector
from cdm._index.small_calls import SmallCalls
from cdm._util.labels import as_labels, check_labels
from cdm._util.progress import Advance, progress
from cdm._util.types import FLOAT64, Array, Floats, FloatType, Indices, Labels, Rows
from cdm._util.validation import (
    check_count,
    check_number,
    check_option,
    check_pairs,
    is_nothing,
)

_T = TypeVar("_T")


class Gallery:
    """Entries enrolled under a fitted measure, to be scored, searched and identified.

    Rows that share a label are one entry. Wherever a method takes queries ``X``, they are rows or
    another gallery of the same measure. Any number of threads may search while others change the
    gallery: each call sees it before or after a change, never between.

    Parameters
    ----------
    measure : a fitted measure
        The gallery keeps its own copy.
    Y : array-like of shape (m, n_features)
        The first rows; there may be none. Their type fixes `dtype`.
    labels : array-like of shape (m,), optional
        Without labels, each row is an entry, labelled by a running integer that is never reused.
    pool : "auto", "modes" or "set"
        How the rows of a label are combined. "modes" counts near copies once and lets a label have
        several modes; it needs a ratio measure, and keeps the rows in memory. With "set" they are
        independent draws of one class: an evidence measure scores them exactly as that, and any
        other takes the best row. "auto" is "modes" for a ratio measure that learnt its model here,
        and "set" for any other, such as one that was imported or made by ``from_params``.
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
        self,
        measure: Measure,
        Y: Rows,
        labels: Labels | None = None,
        *,
        pool: Literal["auto", "modes", "set"] = "auto",
        verbose: bool = False,
    ) -> None:
        own = scoring_copy(checked_measure(measure))
        scorer = own._fitted_scorer()
        chosen = check_option(pool, "pool", ["auto", "modes", "set"])
        if chosen == "auto":
            chosen = "modes" if scorer.kind == "ratio" and not scorer.takes_sets else "set"
        self._shared = Shared(State(own, Index.empty(scorer, FLOAT64), EntryLabels(), chosen))
        if pool == "modes":
            self._require_ratios("pool='modes'")
        self.add(Y, labels, verbose=verbose)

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
        labels = self._shared.latest.labels.listed()
        labels.flags.writeable = False
        return labels

    def __len__(self) -> int:
        return len(self._shared.latest.labels)

    def __contains__(self, label: object) -> bool:
        return bool(self._shared.latest.labels.find(as_labels([label], "label"))[0] >= 0)

    def __repr__(self) -> str:
        return f"<Gallery of {len(self):,} entries, {self.dtype}, {self._shared.latest.measure!r}>"

    def __getstate__(self) -> State:
        return self._shared.read().compacted()

    def __setstate__(self, state: State) -> None:
        self._shared = Shared(state)

    def __copy__(self) -> "Gallery":
        # Two galleries on one memory would overwrite each other's entries.
        return copy.deepcopy(self)

    def add(self, Y: Rows, labels: Labels | None = None, *, verbose: bool = False) -> None:
        """Enrol more rows. Those of a known label join its entry, as if enrolled at once.

        The cost is in proportion to the new rows; under modes, a known label's rows are divided
        afresh. Pass labels either always or never; a single label stands for all the rows.
        """
        if is_nothing(Y):
            check_labels([] if labels is None or is_one_label(labels) else labels, 0, "labels")
            return
        rows = self._shared.latest.index.scorer.checked(Y, "Y")
        self._shared.change(lambda state: edits.added(state, rows, labels, verbose))

    def remove(self, labels: Labels) -> None:
        """Remove the entries of one label or several. Later entries move up to close the gaps.

        It takes constant time on average. No file that is saved afterwards holds their numbers.
        """
        self._shared.change(lambda state: edits.removed(state, labels))

    def merge(self, labels: Labels, into: Labels) -> None:
        """Join entries into the one labelled ``into``, as if they had been enrolled so.

        ``into`` may be a new label, so ``merge("old", into="new")`` renames an entry.
        """
        self._shared.change(lambda state: edits.merged(state, labels, into))

    def discard(self, Y: Rows, labels: Labels) -> None:
        """Take enrolled rows back out of their entries, as if they had never been added.

        An entry keeps its place, or goes with its last row. A row that is not enrolled under its
        label is an error, and nothing is then changed.
        """
        if not is_nothing(Y):
            rows = self._shared.latest.index.scorer.check(Y, "Y")
            self._shared.change(lambda state: edits.discarded(state, rows, labels))

    def extend(self, other: "Gallery") -> None:
        """Enrol all that another gallery of the same measure holds. Equal labels join."""
        if not isinstance(other, Gallery):
            raise TypeError(
                f"other must be a Gallery, not a {type(other).__name__}. For rows, use add."
            )
        source = other._shared.read()
        self._shared.change(lambda state: edits.extended(state, source))

    def partition(self, *, verbose: bool = False) -> None:
        """Group the entries, so that a search with ``recall`` need visit only some groups.

        The groups follow later changes, and are saved. It does nothing for a measure that is not
        bilinear, and waits until the gallery has 4,096 entries.
        """
        with progress(verbose, "partitioning", None, "step") as advance:
            self._shared.change(
                lambda state: replace(state, index=state.index.partitioned(advance))
            )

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
        if pairs is None and not verbose and (quick := self._quickly(X, SmallCalls.matrix)):
            return quick[1]
        with self._reading(X) as (state, queries):
            if pairs is None:
                return _matrix(state, queries, None, verbose)
            positions = check_pairs(pairs, (queries.count, len(state.labels)))
            with progress(verbose, "scoring", len(positions), "pair") as advance:
                return scans.listed(state.index, queries, positions, advance)

    def p_same(
        self, X: Rows, *, pairs: Any = None, prior: float | None = None, verbose: bool = False
    ) -> Floats:
        """The probability that a query and an entry are of one class. Shapes as `similarity`.

        ``prior`` is that probability before looking; by default, the measure's ``prior_``. Only
        ratio measures have one.
        """
        scorer = self._shared.latest.index.scorer
        offset = scorer.prior_log_odds(prior)
        if scorer.kind in ("loss", "raw"):
            raise TypeError(f"This {scorer.columns.owner} has no p_same. Use similarity.")
        if offset and scorer.kind == "probability":
            raise ValueError(f"{scorer.columns.owner} has its own prior. Leave prior unset.")
        return to_p_same(scorer.kind, self.similarity(X, pairs=pairs, verbose=verbose), offset)

    def search(
        self,
        X: Rows | None = None,
        k: int = 10,
        *,
        among: Labels | None = None,
        recall: float | None = None,
        verbose: bool = False,
    ) -> SearchResult:
        """The ``k`` most similar entries of each query; ties go to the lower index.

        Parameters
        ----------
        X : array-like of shape (n, n_features), or Gallery, optional
            Without it, each entry is a query against all the others.
        k : int
        among : labels, or a boolean mask of shape (len(gallery),), optional
            Look only at these entries.
        recall : float, optional
            After `partition`, find on average at least this share of the exact answer, and so be
            faster. The scores are still exact. Without it, or without partitions, so is the search.
        """
        if recall is not None:
            self._prepare_for(recall)
        is_plain = among is None and not verbose and isinstance(k, int) and k is not True
        if is_plain and (quick := self._quickly(X, SmallCalls.best, k, recall)):
            state, (similarity, index) = quick
            return SearchResult(similarity, index, state.labels.at(index))
        with self._reading(self if X is None else X) as (state, queries):
            selector = _selector(state, X is None, among, recall)
            most = max(selector.count(state.index) - (X is None), 0)
            if check_count(k, "k") > most and (queries.count or most):
                raise ValueError(
                    f"k={k} is more than the {most} entries there are to find. Lower it."
                )
            with _progress(verbose, "searching", state, queries, selector) as advance:
                similarity, index = scans.best(state.index, queries, int(k), selector, advance)
        return SearchResult(similarity, index, state.labels.at(index))

    def above(
        self,
        X: Rows | None = None,
        *,
        threshold: float,
        max_pairs: int = 10**8,
        among: Labels | None = None,
        recall: float | None = None,
        verbose: bool = False,
    ) -> AboveResult:
        """Every pair whose similarity is at least ``threshold``; over ``max_pairs`` is an error.

        Without ``X``, the entries are compared with each other, and a symmetric measure lists
        each pair once, the lower index as the query. ``among`` and ``recall`` are as for `search`.
        """
        limits = check_number(threshold, "threshold"), check_count(max_pairs, "max_pairs", 0)
        if recall is not None:
            self._prepare_for(recall)
        with self._reading(self if X is None else X) as (state, queries):
            selector = _selector(state, X is None, among, recall)
            selector = replace(selector, later_only=state.index.scorer.symmetric)
            with _progress(verbose, "searching", state, queries, selector) as advance:
                query, index, similarity = scans.above(
                    state.index, queries, *limits, selector, advance
                )
        return AboveResult(query, index, similarity, state.labels.at(index))

    def identify(
        self,
        X: Rows,
        *,
        prior_new: float,
        class_prior: ArrayLike | None = None,
        among: Labels | None = None,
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
        among : labels, or a boolean mask of shape (len(gallery),), optional
            Answer as if only these entries were enrolled.
        """
        self._require_ratios("identify")
        is_plain = class_prior is None and among is None and not verbose
        if is_plain and (quick := self._quickly(X, SmallCalls.likeliest)):
            state, likeliest = quick
            return named(state, class_priors(prior_new, None, len(state.labels), None), *likeliest)
        with self._reading(X) as (state, queries):
            priors = class_priors(
                prior_new, class_prior, len(state.labels), state.labels.chosen(among)
            )
            return identified(state, queries, priors, verbose)

    def posterior(
        self,
        X: Rows,
        *,
        prior_new: float,
        class_prior: ArrayLike | None = None,
        among: Labels | None = None,
        verbose: bool = False,
    ) -> Floats:
        """All the probabilities behind `identify`, of shape ``(len(X), len(gallery) + 1)``.

        The columns follow `labels`, and the last is a class that is not enrolled. Entries that
        are not in ``among`` get 0.
        """
        self._require_ratios("posterior")
        with self._reading(X) as (state, queries):
            priors = class_priors(
                prior_new, class_prior, len(state.labels), state.labels.chosen(among)
            )
            return posterior(state, queries, priors, _matrix(state, queries, priors.among, verbose))

    def vectors(self) -> Floats:
        """One vector an entry, for faiss, pgvector or a GPU.

        ``query_vectors(X) @ vectors().T`` is ``similarity(X)``. There is a column more for each
        distinct size of set, so ask for both again after `add` or `remove`. The measure must be
        bilinear, and each entry must be one item, which ``pool="set"`` ensures. The equality needs
        ``calibrate="affine"``: otherwise the products are the scores before the calibration's
        curve, which rank the same. They take no account of rows unlike the training rows.
        """
        index = self._shared.read().index
        return _term(index, index.table.items.take(slice(0))).entry_vectors(index.dtype)

    def query_vectors(self, X: Rows) -> Floats:
        """One vector a row of ``X``, to be compared with `vectors` by inner product."""
        index = self._shared.read().index
        queries = index.scorer.encode(index.scorer.checked(X, "X"), index.dtype)
        return _term(index, queries).query_vectors().astype(index.dtype)

    def _quickly(
        self, X: Rows, ask: Callable[..., _T | None], *arguments: Any
    ) -> tuple[State, _T] | None:
        """The state and the answer of a small call, if it can be made at a desk.

        At first it holds nothing still. An entry is overwritten only once a newer state is the
        latest, so an answer is whole if its state is still the latest afterwards.
        """
        if (rows := few_rows(X)) is None:
            return None
        state, is_held = self._shared.latest, False
        while calls := SmallCalls.of(index := state.index):
            if is_held or not index.table.pending:
                answer = ask(calls, index, rows, *arguments)
                if is_held or self._shared.latest is state:
                    return None if answer is None else (state, answer)
            state, is_held = self._shared.read(), True
        return None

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

    def _prepare_for(self, recall: Any) -> None:
        if not 0 < (recall if type(recall) is float else check_number(recall, "recall")) <= 1:
            raise ValueError(
                f"recall must be a share above 0 and at most 1, such as 0.95, not {recall}."
            )
        if self._shared.latest.index.lacks_partitions:
            self._shared.change(_with_partitions)

    def _require_ratios(self, method: str) -> None:
        if (scorer := self._shared.latest.index.scorer).kind != "ratio":
            raise TypeError(
                f"{method} needs evidence ratios, which {scorer.columns.owner} does not give. "
                "Use search, or a measure such as GaussianCDM."
            )


def _with_partitions(state: State) -> State:
    """Another thread may have made them meanwhile."""
    index = state.index
    return replace(state, index=index.partitioned()) if index.lacks_partitions else state


def _selector(state: State, with_itself: bool, among: Labels | None, recall: Any) -> Selector:
    own = np.arange(len(state.labels)) if with_itself else None
    return Selector(own, among=state.labels.chosen(among), recall=recall)


def _progress(
    verbose: bool, description: str, state: State, queries: Queries, selector: Selector
) -> AbstractContextManager[Advance]:
    return progress(verbose, description, queries.count * selector.count(state.index), "pair")


def _matrix(state: State, queries: Queries, among: Indices | None, verbose: bool) -> Floats:
    selector = Selector(among=among)
    out = sinks.allocate((queries.count, selector.count(state.index)), state.index.dtype)
    with _progress(verbose, "scoring", state, queries, selector) as advance:
        return scans.matrix(state.index, queries, out, selector, advance)


def _term(index: Index, queries: Items) -> Term:
    if index.is_blank:
        raise ValueError("This gallery has never had rows, so it has no vectors. Add some first.")
    entries = index.entries
    if not isinstance(entries, Items) and index.layout.log_shares is not None:
        raise TypeError(
            "Some entries have several modes, so their scores are not inner products and there "
            "are no vectors. Make the gallery with pool='set', or without labels."
        )
    scores = isinstance(entries, Items) and index.scorer.scores(queries, entries, index.dtype)
    if not (term := scores and lone_term(scores)):
        raise TypeError(
            f"These scores of {index.scorer.columns.owner} are not inner products, so there are "
            "no vectors. Use search, or a bilinear measure such as GaussianCDM."
        )
    return term
