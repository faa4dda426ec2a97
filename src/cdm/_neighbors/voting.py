"""Who votes for a query's class, how many of them, and who wins.

Neighbours come best first. Where a batch has too few, the index and the vote are -1.
"""

from collections.abc import Iterator

import numpy as np

from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Diagonal
from cdm._index.index import Entries
from cdm._util.progress import Advance, progress
from cdm._util.types import Floats, FloatType, Indices, Labels, Rows
from cdm._util.validation import by_first_appearance, check_labels

_MOST_NEIGHBOURS = 15
_MOST_LEFT_OUT = 2000


class Batches:
    """The batch of each training row, and search that keeps within one."""

    def __init__(self, batch: Labels, n_rows: int) -> None:
        names, self.codes = by_first_appearance(check_labels(batch, n_rows, "batch"), "batch")
        self._code_of = {name: code for code, name in enumerate(names.tolist())}
        self._members = dict(_groups(self.codes))

    def search(
        self, entries: Entries, X: Rows | None, batch: Labels, count: int, verbose: bool
    ) -> tuple[Floats, Indices]:
        """Each query's best rows in its batch. Without ``X``, the training rows are the queries."""
        measure, queries = entries.measure, entries.items
        if X is not None:
            queries = measure._encode(measure._check_rows(X, "X"), entries.dtype)
        codes = self._codes_of(batch, len(queries))
        if X is None and not np.array_equal(codes, self.codes):
            raise ValueError("Without X, batch must be the one given to fit. Pass that, or X.")
        own = np.arange(len(queries)) if X is None else None
        with progress(verbose, "searching", len(queries), "row") as advance:
            return self.best(entries, queries, codes, own, count, advance)

    def best(
        self,
        entries: Entries,
        queries: Items,
        codes: Indices,
        own: Indices | None,
        count: int,
        advance: Advance,
    ) -> tuple[Floats, Indices]:
        """As `search`, on encoded queries, each of which skips the training row in ``own``."""
        similarity = np.full((len(queries), count), -np.inf, entries.dtype)
        index = np.full(similarity.shape, -1)
        for code, rows in _groups(codes):
            members = self._members[code]
            if found := min(count, len(members) - (own is not None)):
                candidates = entries.items.take(members)
                scores = entries.measure._scores(queries.take(rows), candidates, entries.dtype)
                diagonal = None if own is None else Diagonal(np.searchsorted(members, own[rows]))
                similarity[rows, :found], local = sinks.top_k(scores, found, diagonal)
                index[rows, :found] = members[local]
            advance(len(rows))
        return similarity, index

    def _codes_of(self, batch: Labels, n_rows: int) -> Indices:
        names, codes = by_first_appearance(check_labels(batch, n_rows, "batch"), "batch")
        try:
            return np.array([self._code_of[name] for name in names.tolist()], np.int64)[codes]
        except KeyError as error:
            raise ValueError(
                f"batch {error.args[0]!r} has no training rows. Fit on labelled rows of it; "
                "sklearn.frozen.FrozenEstimator keeps the measure as it is."
            ) from None


def _groups(codes: Indices) -> Iterator[tuple[int, Indices]]:
    """Each code that occurs, with its rows in rising order."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)


def winners(votes: Indices) -> Indices:
    """The commonest class in each row of votes; of several, the one that comes first."""
    rows = np.arange(len(votes))
    ballots = (votes + 1) * len(votes) + rows[:, None]
    _, inverse, counts = np.unique(ballots, return_inverse=True, return_counts=True)
    support = np.where(votes < 0, 0, counts[inverse].reshape(votes.shape))
    return np.asarray(votes[rows, support.argmax(axis=1)])


def vote_shares(votes: Indices, n_classes: int, dtype: FloatType) -> Floats:
    """Shares whose ``argmax`` is `winners`: in a tie, the winner's is raised by its last bit."""
    shares = np.zeros((len(votes), n_classes), dtype)
    cast = votes >= 0
    np.add.at(shares, (np.nonzero(cast)[0], votes[cast]), 1)
    shares /= cast.sum(axis=1, keepdims=True)
    best = winners(votes)
    rows = np.flatnonzero(shares.argmax(axis=1) != best)
    shares[rows, best[rows]] = np.nextafter(shares[rows, best[rows]], dtype.type(1))
    return shares


def choose_n_neighbors(
    entries: Entries, codes: Indices, batches: Batches | None, verbose: bool
) -> int:
    """The most neighbours whose leave-one-out errors are within a standard error of the fewest.

    It leans to many, since a measure fitted on these rows flatters few, and since under class
    posteriors a handful of confident rows are the neighbours of all: one wrong label among them
    must be outvoted.
    """
    groups = codes if batches is None else batches.codes * (codes.max() + 1) + codes
    sizes = np.unique(groups, return_counts=True)[1]
    most = min(_MOST_NEIGHBOURS, int(np.median(sizes)), len(codes) - 1)
    if most <= 1:
        return 1
    rows = np.sort(np.random.default_rng(0).permutation(len(codes))[:_MOST_LEFT_OUT])
    queries = entries.items.take(rows)
    total, unit = (len(rows), "row") if batches else (len(rows) * len(codes), "pair")
    with progress(verbose, "choosing n_neighbors", total, unit) as advance:
        if batches is None:
            index = sinks.top_k(entries.scores(queries), most, Diagonal(rows), advance)[1]
        else:
            index = batches.best(entries, queries, batches.codes[rows], rows, most, advance)[1]
    votes = np.where(index < 0, -1, codes[index])
    wrong = np.array([winners(votes[:, :count]) != codes[rows] for count in range(1, most + 1)])
    errors = wrong.sum(axis=1)
    disagreements = (wrong != wrong[errors.argmin()]).sum(axis=1)
    return int(np.flatnonzero(errors - errors.min() <= np.sqrt(disagreements))[-1]) + 1
