"""Building partitions, and keeping them true as entries come and go."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from cdm._core.sinks.topk import TopK
from cdm._engine import sinks
from cdm._engine.bilinear import lone_scores
from cdm._engine.items import Items
from cdm._engine.partitions.lists import ROWS_A_LIST, Centres, Lists, count_for
from cdm._engine.partitions.probe import Probe
from cdm._engine.partitions.rules import KS, Evidence, Rules
from cdm._engine.scores import Diagonal, Scores
from cdm._engine.threads import thread_limit
from cdm._util.progress import Advance, silent
from cdm._util.types import Array, Indices

# Queries against all the stored entries.
Score: TypeAlias = Callable[[Items], Scores]

LEAST_ENTRIES = 4096
_QUERIES, _ENTRIES_MIXED, _NEIGHBOURS_COUNTED, _ENTRIES_COUNTED = 1000, 48, 24, 64
# New entries wait outside the lists, where every query meets them, until they are this share.
_MOST_UNLISTED = 0.01
# After so much change the rules are learnt again; after so much growth, the lists too.
_MOST_CHANGE, _MOST_GROWTH = 0.2, 3


@dataclass(frozen=True, eq=False)
class Partitions:
    centres: Centres
    assigned: Array
    """The list of each stored entry, up to the last that has one."""
    rules: Rules
    n_grouped: int
    """The entries that there were when the centres were learnt."""
    n_changed: int = 0
    """The entries that have come or gone since the rules were learnt."""

    @classmethod
    def of(
        cls, score: Score, entries: Items, live: Indices, advance: Advance = silent
    ) -> Self | None:
        """None if the entries are too few, or their scores cannot be screened."""
        scores = (
            lone_scores(score(_as_rows(entries, live[:1]))) if len(live) >= LEAST_ENTRIES else None
        )
        if not scores or not (term := scores.terms[0]).can_be_screened():
            return None
        count, order = count_for(len(live)), np.random.default_rng(0).permutation(len(live))
        # The centres must not have seen the entries from which the rules are learnt.
        centres = Centres.learnt(
            term, live[order[_QUERIES:][: ROWS_A_LIST * count]], count, advance
        )
        assigned = centres.assigned(term.entries["vector"], advance)
        rules = _learnt_rules(score, entries, live, centres, assigned, advance)
        return cls(centres, assigned, rules, len(live))

    def lists(self, rows: Indices) -> Lists:
        return Lists.of(self.assigned, len(self.centres.points), rows)

    def followed(
        self, score: Score, entries: Items, n_live: int, live: Callable[[], Indices], n_changed: int
    ) -> "Partitions | None":
        """After some entries came or went. Most calls only count them."""
        own = replace(self, n_changed=self.n_changed + n_changed)
        if (
            not max(self.n_grouped / _MOST_GROWTH, LEAST_ENTRIES)
            <= n_live
            <= _MOST_GROWTH * self.n_grouped
        ):
            return self.of(score, entries, live())
        outdated = own.n_changed > _MOST_CHANGE * n_live
        if outdated or len(entries) - len(self.assigned) > _MOST_UNLISTED * n_live:
            scores = lone_scores(score(_as_rows(entries, np.zeros(1, np.int64))))
            if not scores or not scores.terms[0].can_be_screened():
                return own
            new = self.centres.assigned(
                scores.terms[0].entries["vector"][len(self.assigned) :], silent
            )
            own = replace(own, assigned=np.concatenate([self.assigned, new]))
        if not outdated:
            return own
        rules = _learnt_rules(score, entries, live(), own.centres, own.assigned, silent)
        return replace(own, rules=rules, n_changed=0)

    def kept(self, rows: Indices) -> "Partitions":
        """For ascending rows."""
        return replace(self, assigned=self.assigned[rows[rows < len(self.assigned)]])


def _as_rows(entries: Items, rows: Indices) -> Items:
    """A set stands for a single row at its mean."""
    return Items(entries.take(rows).columns)


def _mixtures(entries: Items, rows: Indices, like: Items) -> Items:
    """Normal draws with the entries' mean and covariance, but for those that lie far out."""
    rng, sample, mixed = np.random.default_rng(0), entries.take(rows), {}
    for name in (name for name in sample.columns if name.endswith("vector")):
        gaps = (vectors := sample[name]) - np.median(vectors, axis=0)
        lengths = np.linalg.norm(gaps, axis=1)
        vectors = vectors[lengths <= 4 * np.median(lengths)]
        gaps = vectors - (mean := vectors.mean(axis=0))
        draws = (rng.choice(gaps, len(like)) * rng.choice([-1, 1]) for _ in range(_ENTRIES_MIXED))
        mixed[name] = (mean + sum(draws) / _ENTRIES_MIXED**0.5).astype(vectors.dtype)
    return like.extended(**mixed)


def _learnt_rules(
    score: Score, entries: Items, live: Indices, centres: Centres, assigned: Array, advance: Advance
) -> Rules:
    lists, rng = Lists.of(assigned, len(centres.points), live), np.random.default_rng(0)
    order = rng.permutation(len(live))
    own, list_of = order[:_QUERIES], assigned[lists.selection.rows].astype(np.int64)
    sampled = _as_rows(entries, live[own])
    by_kind = []
    for queries, skips in [
        (sampled, lists.places[own]),
        (_mixtures(entries, live[order[: 4 * _QUERIES]], sampled), np.full(len(own), -1)),
    ]:
        whole = lone_scores(score(queries))
        assert whole
        scores, threads = whole.among(lists.selection), thread_limit()
        nearest = list_of[sinks.top_k(scores, KS[-1], Diagonal(skips))[1]]
        others = rng.choice(list_of, (len(own), _ENTRIES_COUNTED))
        evidence = []
        for k in KS:
            sink = TopK(scores.shape, scores.dtype, threads, threads, k)
            probe = Probe(scores, centres, lists, sink, k, skips)
            counted = nearest[
                :, np.linspace(0, k - 1, min(k, _NEIGHBOURS_COUNTED)).round().astype(int)
            ]
            floors = probe.heights(probe.sieve.floors)
            evidence.append(
                Evidence(floors, probe.list_heights(counted), probe.list_heights(others))
            )
            advance(1)
        by_kind.append(evidence)
    return Rules.learnt(list(zip(by_kind[0], by_kind[1], strict=True)))
