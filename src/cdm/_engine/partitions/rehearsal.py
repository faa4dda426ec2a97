"""Sampled queries that visit every list, to show when each could have stopped.

There are three kinds. *Entries* stand for queries like those that were enrolled. *Mixtures* of
entries lie between the lists, as queries of unseen classes do. *Strangers* are entries whose own
region of the gallery is hidden from them, as if they came from another domain.
"""

from dataclasses import dataclass, replace

import numpy as np

from cdm._core.walk.batch import Batch
from cdm._core.walk.walker import N_CLUES, Rule
from cdm._engine.bilinear import BilinearScores, Term
from cdm._engine.partitions.lists import Lists, walked
from cdm._engine.threads import thread_limit
from cdm._util.progress import Advance, silent
from cdm._util.types import Array, Doubles, FloatType, Indices

KS = (1, 4, 10, 16, 32, 100, 256)
_ENTRIES_MIXED = 48
# The shares of the entries in a region. A query misses most if just its own topic or just its own
# domain is lacking, and how large those are depends on the gallery.
_REGIONS = (0.07, 0.3)
_REGIONS_OF_A_SIZE, _STRANGERS_A_REGION = 60, 10
# The best few of 256 are far above the floor, so a narrow margin loses next to none of them.
_DEVIATIONS = 2.0


@dataclass(frozen=True)
class Trace:
    """What one kind of query showed for one k."""

    clues: Doubles
    """``(n, rounds, clues)`` after each round; NaN where a query could not have stopped."""
    missed: Doubles
    """``(n, rounds)`` the share of its best k that it had yet to find."""


def rehearsed(
    term: Term, dtype: FloatType, lists: Lists, own: Indices, for_itself: bool, advance: Advance
) -> list[tuple[Trace, ...]]:
    """For each of `KS`: entries, mixtures, and strangers to regions of each size.

    The queries of ``term`` are its columns ``own``. A collection that is searched ``for_itself``
    needs only the first kind.
    """
    rule = Rule(np.array(KS), np.zeros((len(KS), N_CLUES)), _DEVIATIONS)

    def run(queries: Term, visible: Lists, skips: Indices | None) -> Batch:
        form = BilinearScores([queries], dtype).forms_of_terms[0]
        codes = term.entries["codes"], term.entries["step"]
        batch = Batch(
            form, *codes, visible.compiled(term), rule, dtype, thread_limit(), skips, traced=True
        )
        return walked(batch, silent)

    kinds = [[run(term, lists, own)]]
    advance(1)
    if for_itself:
        return list(zip(_traces(kinds[0]), strict=True))
    kinds.append([run(_mixtures(term), lists, None)])
    advance(1)
    for share in _REGIONS:
        regions = _regions(lists, own, share)
        kinds.append([run(term.of_queries(some), rest, own[some]) for some, rest in regions])
        advance(1)
    return list(zip(*map(_traces, kinds), strict=True))


def _traces(batches: list[Batch]) -> list[Trace]:
    clues = np.concatenate([batch.clues for batch in batches])
    rounds = np.concatenate([batch.rounds for batch in batches])
    missed = (rounds[:, None] > np.arange(clues.shape[1])[:, None]).cumsum(axis=2, dtype=np.int16)
    return [Trace(clues[:, :, place], missed[:, :, k - 1] / k) for place, k in enumerate(KS)]


def _mixtures(term: Term) -> Term:
    """Normal draws with the queries' mean and covariance, but for those that lie far out."""
    rng, vectors = np.random.default_rng(0), term.queries
    lengths = np.linalg.norm(vectors - np.median(vectors, axis=0), axis=1)
    vectors = vectors[lengths <= 4 * np.median(lengths)]
    gaps = vectors - (mean := vectors.mean(axis=0))
    half = term.of_queries(np.arange(0, len(term.queries), 2))
    count = len(half.queries)
    draws = (rng.choice(gaps, count) * rng.choice([-1, 1]) for _ in range(_ENTRIES_MIXED))
    return replace(half, queries=(mean + sum(draws) / _ENTRIES_MIXED**0.5).astype(vectors.dtype))


def _regions(lists: Lists, own: Indices, share: float) -> list[tuple[Array, Lists]]:
    """For some regions: the queries in the middle of each, and the lists outside it."""
    slot_of = np.empty(lists.n_columns + 1, np.int64)
    slot_of[lists.columns] = np.arange(len(lists.columns))
    blocks = lists.blocks
    homes = blocks.starts.searchsorted(slot_of[own] // blocks.sketches.shape[2], "right") - 1
    centres, regions = lists.centres.vectors.astype(np.float64), []
    squares = np.square(centres).sum(axis=1)
    for anchor in homes[:_REGIONS_OF_A_SIZE]:
        distances = squares - 2 * np.einsum("ij,j->i", centres, centres[anchor])
        order = np.argsort(distances, kind="stable")
        count = lists.sizes[order].cumsum().searchsorted(share * lists.n_columns) + 1
        sizes = lists.sizes.copy()
        sizes[order[:count]] = 0
        inner = np.argsort(distances[homes], kind="stable")[:_STRANGERS_A_REGION]
        regions.append((inner, replace(lists, sizes=sizes)))
    return regions
