"""A gallery in shards that stay on the workers."""

from typing import Any

import narwhals as nw
import numpy as np

from cdm._base.measure import Measure, checked_measure, scorer_of, scoring_copy
from cdm._engine.scores import best_of
from cdm._gallery.gallery import Gallery
from cdm._gallery.results import SearchResult
from cdm._util.labels import by_first_appearance, check_labels
from cdm._util.types import Array, Floats, Indices, Labels, Rows
from cdm._util.validation import check_count
from cdm.distributed import _tasks


class ShardedGallery:
    """A `Gallery` for rows in a Dask array, with about one shard for each chunk.

    A search sends the queries to every shard and merges the best of each. If a worker dies, Dask
    enrols its shards again elsewhere; if it cannot, the search raises an error. It never answers
    from the surviving shards alone.

    Parameters
    ----------
    measure : a fitted measure
    Y : Dask array of shape (m, n_features)
    labels : Dask array or array-like of shape (m,), optional
        Rows that share a label are one entry, and are moved to one shard. Labels are held on
        the client. Without them, entries are the rows, numbered from 0, and the client holds
        nothing for each.
    client : dask.distributed.Client, optional
    verbose : bool
        Show Dask's progress bar.

    Examples
    --------
    >>> import dask.array as da
    >>> measure = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    >>> Y = da.from_array(np.array([[-4.0], [0], [4], [5]]), chunks=2)
    >>> gallery = cdm.distributed.ShardedGallery(measure, Y, ["ada", "bo", "cy", "cy"])
    >>> gallery.search([[3.5]], k=2).label.tolist()
    [['cy', 'bo']]
    """

    def __init__(
        self,
        measure: Measure,
        Y: Rows,
        labels: Labels | None = None,
        *,
        client: Any = None,
        verbose: bool = False,
    ) -> None:
        self._measure, self._client = scoring_copy(checked_measure(measure)), client
        rows, self._starts = _tasks.row_chunks(Y, "Y")
        own, blocks = _tasks.shared(self._measure), _tasks.blocks_of(rows)
        header = _tasks.shared(_header(Y))
        blocks = [
            _tasks.task(_checked, own, header, block, start)
            for block, start in zip(blocks, self._starts.tolist(), strict=False)
        ]
        self._labels: Array | None = None
        if labels is None:
            shards = [_tasks.task(_enrolled, own, header, block) for block in blocks]
        else:
            if _tasks.is_lazy(labels):
                labels = _tasks.compute(labels, client, False)
            checked = check_labels(labels, len(rows), "labels")
            self._labels, codes = by_first_appearance(checked, "labels")
            self._labels.flags.writeable = False
            self._starts, shards = _shards_of_sets(own, header, blocks, self._starts, codes)
        self._shards = _tasks.persist(shards, client, verbose)
        # A cluster works in the background: wait, so that bad rows are reported here.
        _tasks.compute(_tasks.task(sum, [_tasks.task(len, s) for s in self._shards]), client, False)

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def labels(self) -> Array:
        """The label of each entry, in order of first appearance."""
        return np.arange(len(self)) if self._labels is None else self._labels

    def search(self, X: Rows, k: int = 10, *, verbose: bool = False) -> SearchResult:
        """As `Gallery.search`, for queries that fit in memory."""
        if check_count(k, "k") > len(self):
            raise ValueError(f"k={k} is more than the {len(self)} entries there are. Lower it.")
        if _tasks.is_lazy(X):
            X = _tasks.compute(X, self._client, False)
        scorer_of(self._measure).check(X, "X")
        queries, starts = _tasks.shared(X), self._starts.tolist()
        found = [
            _tasks.task(_search, shard, queries, k, start)
            for shard, start, stop in zip(self._shards, starts, starts[1:], strict=False)
            if stop > start
        ]
        job = _tasks.merged(found, _best_of_both, k)
        similarity, index = _tasks.compute(job, self._client, verbose)
        labels = index.copy() if self._labels is None else self._labels[index]
        return SearchResult(similarity, index, labels)


def _header(Y: Rows) -> Rows | None:
    """A frame with the named columns of ``Y`` and no rows; None if it has no such columns."""
    # A Dask frame describes itself by an empty pandas one.
    frame = nw.from_native(getattr(Y, "_meta", Y), eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and all(isinstance(name, str) for name in frame.columns):
        return frame.head(0).to_native()
    return None


def _under(header: Rows | None, rows: Array) -> Rows:
    """A chunk with the column names that it lost in a Dask array, for the measure to check."""
    if header is None:
        return rows
    frame = nw.from_native(header, eager_only=True)
    return nw.from_numpy(rows, frame.columns, backend=frame.implementation).to_native()


def _checked(measure: Measure, header: Rows | None, rows: Array, first_row: int) -> Array:
    scorer_of(measure).check(_under(header, rows), f"Y[{first_row}:]" if first_row else "Y")
    return rows


def _enrolled(
    measure: Measure, header: Rows | None, rows: Array, labels: Indices | None = None
) -> Gallery:
    return Gallery(measure, _under(header, rows), labels)


def _shards_of_sets(
    measure: _tasks.Task,
    header: _tasks.Task,
    blocks: list[_tasks.Task],
    row_starts: Indices,
    codes: Indices,
) -> tuple[Indices, list[_tasks.Task]]:
    """Runs of entries with about a chunk's rows each: where they start, and their galleries."""
    rows_before = np.concatenate([[0], np.cumsum(np.bincount(codes))])
    starts = np.unique(np.searchsorted(rows_before, row_starts))
    pieces: list[list[tuple[_tasks.Task, Indices]]] = [[] for _ in starts[1:]]
    for block, own in zip(blocks, np.split(codes, row_starts[1:-1]), strict=True):
        shard_of = np.searchsorted(starts, own, "right") - 1
        for shard in np.unique(shard_of):
            members = np.flatnonzero(shard_of == shard)
            pieces[shard].append((_tasks.task(np.take, block, members, 0), own[members]))
    shards = []
    for parts in pieces:
        rows = _tasks.task(np.concatenate, [piece for piece, _ in parts])
        labels = np.concatenate([own for _, own in parts])
        shards.append(_tasks.task(_enrolled, measure, header, rows, labels))
    return starts, shards


def _search(shard: Gallery, X: Rows, k: int, first_index: int) -> tuple[Floats, Indices]:
    index = shard.search(X, min(k, len(shard))).index
    # Shards may take different paths through the core. One path makes identical entries tie.
    queries = np.arange(len(index)).repeat(index.shape[1])
    similarity = shard.similarity(X, pairs=np.column_stack([queries, index.ravel()]))
    return best_of(similarity.reshape(index.shape), first_index + index, k)


def _best_of_both(
    first: tuple[Floats, Indices], second: tuple[Floats, Indices], k: int
) -> tuple[Floats, Indices]:
    return best_of(np.hstack([first[0], second[0]]), np.hstack([first[1], second[1]]), k)
