"""Who votes for a query's class, how many of them, and who wins.

Neighbours come best first. Where a batch has too few, the index and the vote are -1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cdm._base.measure import to_loss
from cdm._index import scans
from cdm._index.index import Index
from cdm._index.queries import Queries
from cdm._index.scans import Selector
from cdm._util.labels import by_first_appearance, check_labels
from cdm._util.progress import Advance, progress, silent
from cdm._util.types import Array, Floats, FloatType, Indices, Labels, Rows

_MOST_NEIGHBOURS = 15
_MOST_LEFT_OUT = 2000


@dataclass(frozen=True, eq=False)
class Batches:
    """The batch of each training row, and search that keeps within one."""

    names: Array
    codes: Indices

    @classmethod
    def of(cls, batch: Labels, n_rows: int) -> Self:
        return cls(*by_first_appearance(check_labels(batch, n_rows, "batch"), "batch"))

    @cached_property
    def _members(self) -> dict[int, Indices]:
        return dict(_groups(self.codes))

    @cached_property
    def _code_of(self) -> dict[Any, int]:
        return {name: code for code, name in enumerate(self.names.tolist())}

    def search(
        self, index: Index, X: Rows | None, batch: Labels, count: int, verbose: bool
    ) -> tuple[Floats, Indices]:
        """Each query's best rows in its batch. Without ``X``, the training rows are the queries."""
        queries = index.entries if X is None else index.queries(X).take(slice(None))
        codes = self._codes_of(batch, len(queries))
        if X is None and not np.array_equal(codes, self.codes):
            raise ValueError("Without X, batch must be the one given to fit. Pass that, or X.")
        own = np.arange(len(queries)) if X is None else None
        with progress(verbose, "searching", len(queries), "row") as advance:
            return self.best(index, Queries.of(queries), codes, own, count, advance)

    def best(
        self,
        index: Index,
        queries: Queries,
        codes: Indices,
        own: Indices | None,
        count: int,
        advance: Advance,
    ) -> tuple[Floats, Indices]:
        """As `search`, on encoded queries, each of which skips the training row in ``own``."""
        similarity = np.full((queries.count, count), -np.inf, index.dtype)
        found = np.full(similarity.shape, -1)
        for code, rows in _groups(codes):
            members = self._members[code]
            if k := min(count, len(members) - (own is not None)):
                selector = Selector(None if own is None else own[rows], among=members)
                some = Queries.of(queries.take(rows))
                similarity[rows, :k], found[rows, :k] = scans.best(index, some, k, selector, silent)
            advance(len(rows))
        return similarity, found

    def _codes_of(self, batch: Labels, n_rows: int) -> Indices:
        names, codes = by_first_appearance(check_labels(batch, n_rows, "batch"), "batch")
        try:
            return np.array([self._code_of[name] for name in names.tolist()], np.int64)[codes]
        except KeyError as error:
            raise ValueError(
                f"batch {error.args[0]!r} has no training rows. Fit on labelled rows of it; "
                "sklearn.frozen.FrozenEstimator keeps the measure as it is."
            ) from None


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The training rows, and for a classifier the class and the batch of each."""

    index: Index
    codes: Indices
    batches: Batches | None = None
    positions: Indices | None = None
    """Where each stood among the rows that were given, if some of those had no label."""

    def search(self, X: Rows | None, count: int, verbose: bool) -> tuple[Floats, Indices]:
        """Without ``X``, each training row against the others."""
        index = self.index
        queries = Queries.of(index.entries) if X is None else index.queries(X)
        selector = Selector(np.arange(len(index)) if X is None else None)
        with progress(verbose, "searching", queries.count * len(index), "pair") as advance:
            return scans.best(index, queries, count, selector, advance)

    def distances(self, similarity: Floats, prior: float | None) -> Floats:
        """Values that fall as the similarity rises: from 0 up, unless a loss holds rewards."""
        if self.index.scorer.kind in ("probability", "loss"):
            return to_loss(self.index.scorer, similarity)
        return np.asarray(np.logaddexp(0, -self.index.scorer.prior_log_odds(prior) - similarity))

    def votes(self, found: Indices) -> Indices:
        return np.where(found < 0, -1, self.codes[found])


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


def choose_n_neighbors(neighbours: Neighbours, verbose: bool) -> int:
    """The most neighbours whose leave-one-out errors are within a standard error of the fewest.

    It leans to many, since a measure fitted on these rows flatters few, and since under class
    posteriors a handful of confident rows are the neighbours of all: one wrong label among them
    must be outvoted.
    """
    index, codes, batches = neighbours.index, neighbours.codes, neighbours.batches
    groups = codes if batches is None else batches.codes * (codes.max() + 1) + codes
    sizes = np.unique(groups, return_counts=True)[1]
    most = min(_MOST_NEIGHBOURS, int(np.median(sizes)), len(codes) - 1)
    if most <= 1:
        return 1
    rows = np.sort(np.random.default_rng(0).permutation(len(codes))[:_MOST_LEFT_OUT])
    queries = Queries.of(index.entries.take(rows))
    total, unit = (len(rows), "row") if batches else (len(rows) * len(codes), "pair")
    with progress(verbose, "choosing n_neighbors", total, unit) as advance:
        if batches is None:
            found = scans.best(index, queries, most, Selector(rows), advance)[1]
        else:
            found = batches.best(index, queries, batches.codes[rows], rows, most, advance)[1]
    votes = neighbours.votes(found)
    wrong = np.array([winners(votes[:, :count]) != codes[rows] for count in range(1, most + 1)])
    errors = wrong.sum(axis=1)
    disagreements = (wrong != wrong[errors.argmin()]).sum(axis=1)
    return int(np.flatnonzero(errors - errors.min() <= np.sqrt(disagreements))[-1]) + 1
