"""A weighted sample of all pairs that is dense among the close ones, without scoring them all."""

from dataclasses import dataclass

import numpy as np

from cdm._base.scorer import Scorer
from cdm._engine import sinks
from cdm._engine.scores import Diagonal
from cdm._engine.sparse import SparseScores
from cdm._heldout.sampler import Sampler
from cdm._util.progress import silent
from cdm._util.types import FLOAT64, Doubles, Indices, Rows

MOST_ROWS = 50_000
_NEIGHBOURS = 16
_RANDOM_PAIRS, _MOST_CLOSE_PAIRS, _MOST_MATCHES = 20_000, 40_000, 20_000
_MOST_DENSE_ROWS = 10_000


@dataclass(frozen=True)
class Survey:
    rows: Indices
    """The rows that were looked at."""
    pairs: Indices
    """``(p, 2)`` positions in `rows`."""
    counts: Doubles
    """How many pairs each stands for."""
    scores: Doubles


def survey(scorer: Scorer, rows: Rows, codes: Indices | None = None) -> Survey:
    """Of checked rows. Classes in ``codes`` are sampled whole, and their own pairs are listed."""
    labels = np.arange(rows.shape[0]) if codes is None else codes
    most = _MOST_DENSE_ROWS if len(rows.shape) == 2 and isinstance(rows, np.ndarray) else MOST_ROWS
    chosen = Sampler(labels, scorer.keys(rows)).order[:most]
    items, labels, n = scorer.encode(rows[chosen], FLOAT64), labels[chosen], len(chosen)
    scores, rng = scorer.scores(items, items, FLOAT64), np.random.default_rng(0)
    quick = scores.within_budget() if isinstance(scores, SparseScores) else scores
    nearest = sinks.top_k(quick, min(_NEIGHBOURS, n - 1), Diagonal(np.arange(n)))[1]

    def keys(first: Indices, second: Indices) -> Indices:
        both = np.minimum(first, second) * n + np.maximum(first, second)
        return np.asarray(both[labels[first] != labels[second]])

    def scored(some: Indices) -> Doubles:
        return scores.at(np.column_stack(np.divmod(some, n)), silent).astype(np.float64)

    close = np.unique_counts(keys(np.arange(n).repeat(nearest.shape[1]), nearest.ravel())).values
    if len(close) > _MOST_CLOSE_PAIRS:
        # The closest are all kept, and the rest thinned more and more.
        close = close[np.argsort(-scored(close), kind="stable")]
        chances = np.minimum(_MOST_CLOSE_PAIRS / 4 / np.arange(1, len(close) + 1), 1)
    else:
        chances = np.ones(len(close))
    random = keys(*rng.integers(n, size=(2, _RANDOM_PAIRS)))
    random, kept = random[~np.isin(random, close)], rng.random(len(close)) < chances
    # The rows come class by class, so a row's later classmates follow it.
    later = n - 1 - np.unique(labels[::-1], return_index=True)[1]
    later = later[np.unique(labels, return_inverse=True)[1]] - np.arange(n)
    ends, total = np.cumsum(later), int(later.sum())
    picks = np.arange(total) if total <= _MOST_MATCHES else rng.integers(total, size=_MOST_MATCHES)
    first = np.searchsorted(ends, picks, "right")
    matches = first * n + first + 1 + picks - (ends - later)[first]
    counts = [
        np.full(len(matches), total / max(len(matches), 1)),
        1 / chances[kept],
        np.full(len(random), n**2 / 2 / _RANDOM_PAIRS),
    ]
    every = np.concatenate([matches, close[kept], random])
    return Survey(
        chosen, np.column_stack(np.divmod(every, n)), np.concatenate(counts), scored(every)
    )
