"""The public gallery: it checks arguments and names results."""

import copy
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from cdm._base.measure import Measure, fitted_measure
from cdm._engine import sinks
from cdm._engine.bilinear import BilinearScores, Term
from cdm._engine.items import Items
from cdm._gallery.labels import EntryLabels
from cdm._gallery.priors import class_priors
from cdm._gallery.results import AboveResult, Identification, SearchResult
from cdm._gallery.state import restored, state_of
from cdm._index import scans as answers
from cdm._index.index import Entries
from cdm._index.queries import Queries
from cdm._util.progress import progress
from cdm._util.saveable import saved_as
from cdm._util.types import Array, Floats, FloatType, Indices, Labels, Rows
from cdm._util.validation import (
    as_labels,
    by_first_appearance,
    check_count,
    check_labels,
    check_number,
    check_pairs,
    log_odds,
)


@saved_as("Gallery")
class Gallery:
    """Entries enrolled under a fitted measure, to be scored, searched and identified.

    Rows that share a label are one entry. An evidence measure scores it exactly, as a set; any
    other takes its best row. Wherever a method takes queries ``X``, they are rows or another
    gallery of the same measure. Any number of threads may read a gallery that none is changing.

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
        self, measure: Any, Y: Rows, labels: Labels | None = None, *, verbose: bool = False
    ) -> None:
        own = fitted_measure(measure)._scoring_copy()
        rows = own._check_rows(Y, "Y")
        self._entries = Entries(own, own._dtype(rows), Items({"nothing": np.empty(0)}))
        self._labels = EntryLabels(None, 0, False)
        self._add(rows, labels, verbose)

    @property
    def measure(self) -> Measure:
        """A copy of the gallery's measure."""
        return self._entries.measure._scoring_copy()

    @property
    def dtype(self) -> FloatType:
        """The type of every score: float32 or float64."""
        return self._entries.dtype

    @property
    def labels(self) -> Array:
        """The label of each entry, in order of first appearance. Read-only."""
        values = self._labels.values
        labels = np.arange(len(self)) if values is None else values.view()
        labels.flags.writeable = False
        return labels

    def __len__(self) -> int:
        return len(self._labels)

    def __contains__(self, label: object) -> bool:
        return bool(self._labels.find(as_labels([label], "label"))[0] >= 0)

    def __repr__(self) -> str:
        return f"<Gallery of {len(self):,} entries, {self.dtype}, {self._entries.measure!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return state_of(self._entries, self._labels)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._entries, self._labels = restored(state)

    def __copy__(self) -> "Gallery":
        # Two galleries on one memory would overwrite each other's entries.
        return copy.deepcopy(self)

    def add(self, Y: Rows, labels: Labels | None = None, *, verbose: bool = False) -> None:
        """Enrol more rows. Those of a known label join its entry, as if enrolled at once.

        The cost is in proportion to the new rows. Pass labels either always or never; a single
        label stands for all the rows.
        """
        self._add(self._entries.measure._check_rows(Y, "Y"), labels, verbose)

    def _add(self, rows: Rows, labels: Labels | None, verbose: bool) -> None:
        n_rows, n_entries = int(rows.shape[0]), len(self)
        self._labels.check_style(labels is not None)
        if labels is None:
            codes = np.arange(n_rows)
            positions, extended = n_entries + codes, self._labels.extended(n_rows)
        else:
            labels = [labels] * n_rows if _is_one_label(labels) else labels
            distinct, codes = by_first_appearance(check_labels(labels, n_rows, "labels"), "labels")
            positions = self._labels.find(distinct)
            new = positions < 0
            positions[new] = n_entries + np.arange(np.count_nonzero(new))
            extended = self._labels.extended(distinct[new])
        with progress(verbose, "enrolling", n_rows, "row") as advance:
            self._entries.add(rows, codes, positions, n_entries, advance)
        earlier, self._labels = self._labels, extended
        extended.take_over_lookup(earlier)

    def remove(self, labels: Labels) -> None:
        """Remove the entries of one label or several. Later entries move up to close the gaps.

        The remaining entries are copied, so remove many in one call.
        """
        keep = np.ones(len(self), bool)
        keep[self.index(labels)] = False
        kept = np.flatnonzero(keep)
        self._entries, self._labels = self._entries.kept(kept, len(self)), self._labels.kept(kept)

    @overload
    def index(self, labels: str | bytes | int) -> int: ...
    @overload
    def index(self, labels: list[Any] | Array) -> Indices: ...
    @overload
    def index(self, labels: Labels) -> int | Indices: ...
    def index(self, labels: Labels) -> int | Indices:
        """The position of a label's entry, or an array of those of several."""
        if _is_one_label(labels):
            return int(self._labels.index([labels])[0])
        return self._labels.index(labels if hasattr(labels, "__getitem__") else list(labels))

    def similarity(self, X: Rows, *, pairs: Any = None, verbose: bool = False) -> Floats:
        """Scores of shape ``(len(X), len(gallery))``, or ``(p,)`` for ``pairs``.

        ``pairs`` is ``(p, 2)``: a query's position, then an entry's, as `index` gives it.
        """
        queries = self._queries(X)
        shape = queries.count, len(self)
        if pairs is None:
            out = sinks.allocate(shape, self.dtype)
            with progress(verbose, "scoring", out.size, "pair") as advance:
                return answers.matrix(queries, self._entries, out, advance)
        positions = check_pairs(pairs, shape)
        with progress(verbose, "scoring", len(positions), "pair") as advance:
            return answers.listed(queries, self._entries, positions, advance)

    def p_same(
        self, X: Rows, *, pairs: Any = None, prior: float = 0.5, verbose: bool = False
    ) -> Floats:
        """The probability that a query and an entry are of one class. Shapes as `similarity`.

        ``prior`` is that probability before looking. Only ratio measures have one.
        """
        offset, measure = log_odds(prior), self._entries.measure
        if measure._gives_ratios:
            return sinks.to_probability(self.similarity(X, pairs=pairs, verbose=verbose), 1, offset)
        if not hasattr(measure, "p_same"):
            raise TypeError(f"This {type(measure).__name__} has no p_same. Use similarity.")
        if offset:
            raise ValueError(f"{type(measure).__name__} has its own prior. Leave prior unset.")
        # The similarity of a task measure is minus the probability of different classes.
        similarity = self.similarity(X, pairs=pairs, verbose=verbose)
        return np.clip(1 + similarity, 0, 1, out=similarity)

    def search(self, X: Rows | None = None, k: int = 10, *, verbose: bool = False) -> SearchResult:
        """The ``k`` most similar entries of each query, exactly; ties go to the lower index.

        Without ``X``, each entry is a query against all the others.
        """
        queries = self._queries(self if X is None else X)
        most = max(len(self) - (X is None), 0)
        if check_count(k, "k") > most:
            raise ValueError(f"k={k} is more than the {most} entries there are to find. Lower it.")
        with progress(verbose, "searching", queries.count * len(self), "pair") as advance:
            similarity, index = answers.best(queries, self._entries, int(k), X is None, advance)
        return SearchResult(similarity, index, self._labels.at(index))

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
        queries = self._queries(self if X is None else X)
        with progress(verbose, "searching", queries.count * len(self), "pair") as advance:
            return AboveResult(*answers.above(queries, self._entries, *limits, X is None, advance))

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
        priors, queries = class_priors(prior_new, class_prior, len(self)), self._queries(X)
        with progress(verbose, "identifying", queries.count * len(self), "pair") as advance:
            best, index, enrolled = answers.likeliest(queries, self._entries, priors.own, advance)
        new = priors.new - priors.shared
        total = np.logaddexp(enrolled, new)
        probability, p_new = (np.exp(part - total).astype(self.dtype) for part in (best, new))
        return Identification(self._labels.at(index), probability, p_new, index)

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
        priors = class_priors(prior_new, class_prior, len(self))
        similarity = self.similarity(X, verbose=verbose)
        out = sinks.allocate((len(similarity), len(self) + 1), self.dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            out[:, :-1] = similarity if priors.own is None else similarity + priors.own
            out[:, -1] = priors.new - priors.shared
            top = out.max(axis=1, keepdims=True)
            out -= top
        np.exp(out, out=out)
        out /= out.sum(axis=1, keepdims=True, dtype=np.float64)
        # Between scores beyond float32 the winner takes all, and `identify` can still tell which.
        if len(lost := np.flatnonzero(~np.isfinite(top))):
            found = self.identify(X, prior_new=prior_new, class_prior=class_prior)
            out[lost] = 0
            out[lost, found.index[lost]] = 1 - found.p_new[lost]
            out[lost, -1] = found.p_new[lost]
        return out

    def vectors(self) -> Floats:
        """One vector an entry, for faiss, pgvector or a GPU.

        ``query_vectors(X) @ vectors().T`` is ``similarity(X)``. There is a column more for each
        distinct size of set, so ask for both again after `add` or `remove`. The measure must be
        bilinear, and unless it is an evidence measure each entry must be one row.
        """
        no_queries = self._entries.items.take(slice(0))
        return self._term(no_queries).entry_vectors(self.dtype)

    def query_vectors(self, X: Rows) -> Floats:
        """One vector a row of ``X``, to be compared with `vectors` by inner product."""
        measure = self._entries.measure
        queries = measure._encode(measure._check_rows(X, "X"), self.dtype)
        return self._term(queries).query_vectors().astype(self.dtype)

    def _term(self, queries: Items) -> Term:
        scores = self._entries.scores(queries)
        if not isinstance(scores, BilinearScores) or len(scores.terms) > 1:
            raise TypeError(
                f"These scores of {type(self._entries.measure).__name__} are not inner products, "
                "so there are no vectors. Use search, or a bilinear measure such as GaussianCDM."
            )
        return scores.terms[0]

    def _queries(self, X: Rows) -> Queries:
        return Queries(X._entries if isinstance(X, Gallery) else X, self._entries)

    def _require_ratios(self, method: str) -> None:
        if not self._entries.measure._gives_ratios:
            raise TypeError(
                f"{method} needs evidence ratios, which {type(self._entries.measure).__name__} "
                "does not give. Use search, or a measure such as GaussianCDM."
            )


def _is_one_label(labels: Labels) -> bool:
    return isinstance(labels, str | bytes) or not np.iterable(labels)
