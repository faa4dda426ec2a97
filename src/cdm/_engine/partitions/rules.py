"""When a query may stop, as learnt from a rehearsal.

After each round of lists, a query's clues say how good its best entries are, how late it found
them, and how promising the next list is. A logistic regression turns those into the share of its
true neighbours that it still lacks. It stops once that *risk* is below a limit, which is the
highest at which every kind of query in the rehearsal reached the recall.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from cdm._core.walk.walker import N_CLUES, Rule
from cdm._engine.partitions.rehearsal import KS, Trace
from cdm._util.types import Doubles, Indices

_RECALLS = (0.5, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995)
_STANDARD_ERRORS = 1.5
# Real queries from another domain are harder than strangers, and the more so the higher the
# recall. So strangers may miss only (1 - recall) to this power. Each 0.1 more costs about a
# quarter more visits.
_STRANGERS_POWER = 1.1
# An entry that only just belongs is lost to its sketch with this share of the allowed misses.
# Most belong by far, so that on average the sketches take up the second share.
_LOST_AT_THE_FLOOR, _LOST_TO_SKETCHES = 0.3, 0.1
# The next round costs in proportion to what has been visited. At 0 every query runs the same risk,
# and at 1 each takes a round only if it is worth its cost, which sacrifices the hard queries.
_THRIFT = 0.5
_LOG_SHARE_VISITED = 6
# Beyond this share of the entries, a scan of all is as quick.
_MOST_VISITED = 0.7
# Matches may be rare and far apart, so a threshold is searched as for at least so many of the best.
_LEAST_K_FOR_A_THRESHOLD = 10
_NEWTON_STEPS = 12


@dataclass(frozen=True, eq=False)
class Rules:
    ks: Indices
    recalls: Doubles
    weights: Doubles
    """``(ks, clues)``, whose product with the clues is the risk."""
    limits: Doubles
    """``(ks, recalls)`` of the risk."""
    visited: Doubles
    """``(ks, recalls)`` the share of the entries that a query like them then visits."""

    @classmethod
    def learnt(cls, by_k: Sequence[tuple[Trace, ...]]) -> Self:
        weights, limits, visited = map(
            np.array, zip(*(_for_one_k(*own) for own in by_k), strict=True)
        )
        return cls(np.array(KS), np.array(_RECALLS), weights, limits, visited)

    def for_the_best(self, k: int, recall: float, share: float) -> Rule | None:
        """For at least k, among a ``share`` of the entries. None if a scan of all is better."""
        # Among a share of the entries, neighbours lie as far out as for a larger k.
        row = int(self.ks.searchsorted(k / share))
        return self._rule(slice(row, row + 1), k, recall, share)

    def for_a_threshold(self, recall: float, share: float) -> Rule | None:
        row = int(self.ks.searchsorted(_LEAST_K_FOR_A_THRESHOLD / share))
        return self._rule(slice(row, None), 1, recall, share)

    def _rule(self, rows: slice, k: int, recall: float, share: float) -> Rule | None:
        ks, column = self.ks[rows], self.recalls.searchsorted(recall - 1e-9)
        if not len(ks) or column == len(self.recalls):
            return None
        if self.visited[rows, column][0] > _MOST_VISITED:
            return None
        weights = self.weights[rows].copy()
        weights[:, 0] -= self.limits[rows, column]
        deviations = -NormalDist().inv_cdf(_LOST_AT_THE_FLOOR * (1 - self.recalls[column]))
        return Rule(np.maximum((ks * share).astype(np.int64), k), weights, deviations)


def _for_one_k(entries: Trace, *others: Trace) -> tuple[Doubles, ...]:
    """The first of any others is mixtures, and the rest are strangers."""
    weights = _regression([entries, *others])
    weights[_LOG_SHARE_VISITED] -= _THRIFT
    allowed = 1 - np.array(_RECALLS)
    kinds = [(own, allowed) for own in (entries, *others[:1])]
    kinds += [(own, allowed**_STRANGERS_POWER) for own in others[1:]]
    limits = np.min(
        [_limits(own, weights, misses * (1 - _LOST_TO_SKETCHES)) for own, misses in kinds], axis=0
    )
    shares = np.exp(np.nan_to_num(entries.clues[:, :, _LOG_SHARE_VISITED]))
    return weights, limits, _on_stopping(shares, _lowest_risks(entries, weights), limits).mean(1)


def _regression(kinds: list[Trace]) -> Doubles:
    clues = np.concatenate([own.clues.reshape(-1, N_CLUES) for own in kinds])
    missed = np.concatenate([own.missed.ravel() for own in kinds])
    known = np.isfinite(clues).all(axis=1)
    if not known.any():
        return np.zeros(N_CLUES)
    clues, missed = clues[known], missed[known]
    # A few queries that lie far out must not decide the slopes.
    least, low, high, most = np.quantile(clues[::7], [0.005, 0.25, 0.75, 0.995], axis=0)
    scales = np.where(high > low, high - low, 1)
    clues, weights = np.ascontiguousarray((clues.clip(least, most) / scales).T), np.zeros(N_CLUES)
    # Sums by `einsum` do not depend on the number of threads.
    for _ in range(_NEWTON_STEPS):
        risks = 1 / (1 + np.exp(-np.einsum("i,ij->j", weights, clues).clip(-30, 30)))
        curvature = np.einsum("ij,kj->ik", clues * (risks * (1 - risks)), clues) + np.eye(N_CLUES)
        weights += np.linalg.solve(curvature, np.einsum("ij,j->i", clues, missed - risks) - weights)
    return np.asarray(weights / scales)


def _lowest_risks(trace: Trace, weights: Doubles) -> Doubles:
    """Up to each round. A query stops in the first where this is below the limit."""
    risks = np.einsum("ijk,k->ij", trace.clues, weights)
    risks[:, -1] = -np.inf
    return np.minimum.accumulate(np.where(np.isnan(risks), np.inf, risks), axis=1)


def _on_stopping(values: Doubles, risks: Doubles, limits: Doubles) -> Doubles:
    """``(limits, n)``: each query's value in the round in which it stops."""
    return np.asarray(values[np.arange(len(values)), (risks >= limits[:, None, None]).sum(axis=2)])


def _limits(trace: Trace, weights: Doubles, allowed: Doubles) -> Doubles:
    """The highest under which so much is missed, allowing for the chance in this sample."""
    risks = _lowest_risks(trace, weights)
    # As the limit passes a query's risk, it stops a round earlier, and loses what that one found.
    order = np.argsort(risks[:, :-1], axis=None)
    steps = np.append(risks[:, :-1].ravel()[order], [np.inf]).clip(-1e100, 1e100)
    losses = -np.diff(trace.missed).ravel()[order].cumsum() / len(risks)
    variances = -np.diff(trace.missed**2).ravel()[order].cumsum() / len(risks) - losses**2
    doubts = _STANDARD_ERRORS * np.sqrt(variances.clip(0) / len(risks))
    return np.asarray(steps[np.maximum.accumulate(losses + doubts).searchsorted(allowed, "right")])
