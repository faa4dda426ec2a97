"""A measure for rows in many chunks, fitted on an excerpt that keeps duplicates together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from sklearn.base import clone

from cdm._base.measure import Measure, scorer_of
from cdm._base.parts import fitted_for
from cdm._graph import scope
from cdm._graph.knowledge import Knowledge
from cdm._measures.records.encoding import RecordRows
from cdm._measures.records.estimator import RecordCDM
from cdm._measures.records.fitting import Excerpt
from cdm._measures.records.rarity import Rarity
from cdm._tables.reading import read_records
from cdm._util.types import Doubles, Indices, Labels, Rows
from cdm._util.validation import count_rows, take_rows
from cdm.distributed import _tasks
from cdm.distributed._chunks import Chunks
from cdm.distributed._encoded import encoded, searched, source_codes, source_hashes

# Fits a measure of records again, given how common the values of the whole table are.
Refit: TypeAlias = Callable[[tuple[Rarity, ...]], Measure]

# So many rows are no burden to one process.
ROWS_AT_HAND = 60_000
# The nearest rows that a seed brings: a record's duplicates and household, or a vector's class.
_OF_A_RECORD, _OF_A_VECTOR = 6, 20
# A random sample of vectors will do if a row has so many matches in it.
_ENOUGH_MATCHES = 2


@dataclass(frozen=True)
class Source:
    """The chunks of the rows and of ``apart``, and where the work runs."""

    chunks: Chunks
    aparts: list[Any]
    client: Any
    verbose: bool

    def parts(self) -> list[tuple[_tasks.Task, Any, int]]:
        """Of the chunks that have rows: those, their ``apart``, and the first one's number."""
        every = zip(self.chunks.tasks, self.aparts, self.chunks.spans, strict=True)
        return [(rows, apart, start) for rows, apart, (start, stop) in every if stop > start]

    def compute(self, job: Any) -> Any:
        return _tasks.compute(job, self.client, self.verbose)

    def dealt(self, rows: Indices) -> list[Indices]:
        """Ascending rows, by the part that has them."""
        return np.split(rows, rows.searchsorted([start for *_, start in self.parts()[1:]]))

    def gathered(self, rows: Indices) -> tuple[Rows, Knowledge]:
        """These ascending rows, here."""
        each = zip(self.parts(), self.dealt(rows), strict=True)
        jobs = [_tasks.task(_some, *part, own) for part, own in each]
        tables, sources = zip(*self.compute(jobs), strict=True)
        return _stacked(tables), Knowledge(
            np.full(len(rows), -1), source_codes(np.concatenate(sources))
        )


def fitted(measure: Measure, source: Source) -> tuple[Measure, Refit | None]:
    """A copy of an unfitted measure."""
    n_rows, rng = len(source.chunks), np.random.default_rng(0)
    drawn = rng.choice(n_rows, min(ROWS_AT_HAND, n_rows), replace=False)
    seeds = np.sort(drawn[: scope.SEEDS])
    first: Any = fitted_for(measure, *source.gathered(seeds))
    if not isinstance(records := getattr(first, "measure_", first), RecordCDM):
        if first.prior_ * len(seeds) >= _ENOUGH_MATCHES:
            return first, None
        seeds = np.sort(drawn[: scope.SEEDS // 4])
        rows = np.union1d(seeds, _nearest(first, source, seeds, _OF_A_VECTOR))
        return fitted_for(measure, *source.gathered(rows)), None
    # The other drawn rows show how common the values are.
    seeds = np.sort(drawn[: scope.n_seeds(n_rows)])
    rows = np.union1d(drawn, _nearest(first, source, seeds, _OF_A_RECORD))
    X, knowledge = source.gathered(rows)
    table = read_records(X, "X")

    def refit(rarities: tuple[Rarity, ...]) -> Measure:
        copy: RecordCDM = clone(records)
        excerpt = Excerpt(rows.searchsorted(seeds), n_rows, rarities)
        return copy._fit(RecordRows.of(table, "X"), table.names, knowledge, excerpt)

    return refit(()), refit


def _nearest(measure: Measure, source: Source, seeds: Indices, k: int) -> Indices:
    scorer, parts = scorer_of(measure), source.parts()
    X = source.gathered(seeds)[0]
    # The seeds are numbered after all the rows, so each also finds itself.
    asked = _tasks.shared([encoded(scorer, X, None, len(source.chunks))])
    shared, dtype = _tasks.shared(scorer), scorer.dtype(scorer.check(X, "X"))
    each = max(2 * (k + 1) // len(parts) + 2, 4)
    found = [
        _tasks.task(searched, shared, dtype, asked, _tasks.task(encoded, shared, *part), each)
        for part in parts
    ]
    nothing = _tasks.shared((np.empty((0, 2), np.int64), np.empty(0)))
    return np.asarray(source.compute(_tasks.merged([*found, nothing], _best, k + 1))[0][:, 1])


def _best(
    first: tuple[Indices, Doubles], second: tuple[Indices, Doubles], k: int
) -> tuple[Indices, Doubles]:
    pairs, scores = np.vstack([first[0], second[0]]), np.r_[first[1], second[1]]
    order = np.lexsort((-scores, pairs[:, 0]))
    asking = pairs[order, 0]
    kept = order[np.arange(len(order)) - asking.searchsorted(asking) < k]
    return pairs[kept], scores[kept]


def _some(X: Rows, apart: Labels, start: int, rows: Indices) -> tuple[Rows, Indices]:
    return take_rows(X, rows - start), source_hashes(apart, count_rows(X))[rows - start]


def _stacked(parts: tuple[Rows, ...]) -> Rows:
    frames = [nw.from_native(own, pass_through=True) for own in parts]
    if isinstance(frames[0], nw.DataFrame):
        return nw.concat(frames).to_native()
    return np.concatenate(
        [np.array(own, object) if isinstance(own, list) else own for own in parts]
    )
