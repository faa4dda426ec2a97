"""What the workers do for a sharded gallery."""

import copy
from dataclasses import dataclass

import numpy as np

from cdm._base.measure import scorer_of
from cdm._engine.scores import Best, best_of
from cdm._gallery.gallery import Gallery
from cdm._util.types import Indices, Rows
from cdm._util.validation import take_rows
from cdm._util.warn import warnings_held
from cdm.distributed._chunks import Chunks
from cdm.distributed._tasks import Task, task


@dataclass(frozen=True)
class Shard:
    gallery: Gallery
    warnings: list[str]
    """For the client to give, since nobody would see them on a worker."""


def of_rows(empty: Task, chunks: Chunks) -> list[Task]:
    return [task(_enrolled, empty, [(chunk, None)]) for chunk in _checked(empty, chunks)]


def of_sets(empty: Task, chunks: Chunks, codes: Indices) -> tuple[Indices, list[Task]]:
    """Runs of entries with about a chunk's rows each: where they start, and their shards."""
    rows_before = np.concatenate([[0], np.cumsum(np.bincount(codes))])
    starts = np.unique(np.searchsorted(rows_before, chunks.starts))
    pieces: list[list[tuple[Task, Indices]]] = [[] for _ in starts[1:]]
    for chunk, own in zip(
        _checked(empty, chunks), np.split(codes, chunks.starts[1:-1]), strict=True
    ):
        shard_of = np.searchsorted(starts, own, "right") - 1
        for shard in np.unique(shard_of):
            members = np.flatnonzero(shard_of == shard)
            pieces[shard].append((task(take_rows, chunk, members), own[members]))
    return starts, [task(_enrolled, empty, own) for own in pieces]


def _checked(empty: Task, chunks: Chunks) -> list[Task]:
    """So that an error names the row by its place in the whole."""
    starts = chunks.starts.tolist()
    return [task(_check, empty, *own) for own in zip(chunks.tasks, starts, strict=False)]


def _check(empty: Gallery, rows: Rows, first_row: int) -> Rows:
    with warnings_held():
        scorer_of(empty.measure).check(rows, f"Y[{first_row}:]" if first_row else "Y")
    return rows


def _enrolled(empty: Gallery, pieces: list[tuple[Rows, Indices | None]]) -> Shard:
    gallery = copy.deepcopy(empty)
    with warnings_held() as warnings:
        for rows, labels in pieces:
            gallery.add(rows, labels)
    return Shard(gallery, warnings)


def partitioned(shard: Shard) -> Shard:
    """A task may not change its input. The two share their entries, to which nothing is added."""
    gallery = Gallery.__new__(Gallery)
    gallery.__setstate__(shard.gallery.__getstate__())
    gallery.partition()
    return Shard(gallery, [])


def search(
    shard: Shard, X: Rows, k: int, first: int, among: Indices | None, recall: float | None
) -> Best:
    """``first`` and ``among`` count the entries of all the shards."""
    gallery, mask = shard.gallery, None
    if among is not None:
        mask = np.zeros(len(gallery), bool)
        mask[among - first] = True
    count = min(k, len(gallery if among is None else among))
    with warnings_held():  # The client has checked the queries.
        index = gallery.search(X, count, among=mask, recall=recall).index
        # Shards may take different paths through the core. One path makes identical entries tie.
        queries = np.arange(len(index)).repeat(count)
        similarity = gallery.similarity(X, pairs=np.column_stack([queries, index.ravel()]))
    return best_of(similarity.reshape(index.shape), first + index, k)


def best_of_both(first: Best, second: Best, k: int) -> Best:
    return best_of(np.hstack([first[0], second[0]]), np.hstack([first[1], second[1]]), k)
