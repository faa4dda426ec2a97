"""A gallery in shards that stay on the workers."""

from itertools import pairwise
from typing import Any, Literal

from cdm._base.measure import Measure, checked_measure, scorer_of, scoring_copy
from cdm._gallery.gallery import Gallery
from cdm._gallery.labels import EntryLabels
from cdm._gallery.results import SearchResult
from cdm._util.labels import by_first_appearance, check_labels
from cdm._util.types import Array, Labels, Rows
from cdm._util.validation import check_count, is_lazy, is_nothing
from cdm._util.warn import warn
from cdm.distributed import _shards, _tasks
from cdm.distributed._chunks import Chunks


class ShardedGallery:
    """A `Gallery` for rows in a Dask collection, with about one shard for each chunk.

    A search sends the queries to every shard and merges the best of each. If a worker dies, Dask
    enrols its shards again elsewhere; if it cannot, the search raises an error. It never answers
    from the surviving shards alone.

    Parameters
    ----------
    measure : a fitted measure
    Y : Dask array, frame or series of m rows
        Whatever the measure takes, such as strings or records. Rows in memory are cut into chunks.
    labels : Dask array or array-like of shape (m,), optional
        Rows that share a label are one entry, and are moved to one shard. Labels are held on
        the client. Without them, entries are the rows, numbered from 0, and the client holds
        nothing for each.
    pool : "auto", "modes" or "set"
        As for `Gallery`.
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
        pool: Literal["auto", "modes", "set"] = "auto",
        client: Any = None,
        verbose: bool = False,
    ) -> None:
        self._measure, self._client = scoring_copy(checked_measure(measure)), client
        empty = _tasks.shared(Gallery(self._measure, [], pool=pool))
        chunks = Chunks.of(Y, "Y", client)
        if labels is None:
            self._labels, self._starts = EntryLabels().extended(len(chunks)), chunks.starts
            shards = _shards.of_rows(empty, chunks)
        else:
            if is_lazy(labels):
                labels = _tasks.compute(labels, client, False)
            names, codes = by_first_appearance(
                check_labels(labels, len(chunks), "labels"), "labels"
            )
            self._labels = EntryLabels().extended(names)
            self._starts, shards = _shards.of_sets(empty, chunks, codes)
        if warnings := self._keep(shards, verbose):
            warn(warnings[0])

    def _keep(self, shards: list[_tasks.Task], verbose: bool) -> list[str]:
        """Return what they warn of. A cluster works in the background, so this also waits."""
        held = _tasks.persist(shards, self._client, verbose)
        warnings = _tasks.compute([shard.warnings for shard in held], self._client, False)
        self._shards = held
        return [message for own in warnings for message in own]

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def labels(self) -> Array:
        """The label of each entry, in order of first appearance. Read-only."""
        labels = self._labels.listed()
        labels.flags.writeable = False
        return labels

    def partition(self, *, verbose: bool = False) -> None:
        """As `Gallery.partition`, for each shard on its worker."""
        self._keep([_tasks.task(_shards.partitioned, shard) for shard in self._shards], verbose)

    def search(
        self,
        X: Rows,
        k: int = 10,
        *,
        among: Labels | None = None,
        recall: float | None = None,
        verbose: bool = False,
    ) -> SearchResult:
        """As `Gallery.search`, for queries that fit in memory."""
        chosen = self._labels.chosen(among)
        if check_count(k, "k") > (most := len(self if chosen is None else chosen)):
            raise ValueError(f"k={k} is more than the {most} entries there are to find. Lower it.")
        if is_lazy(X):
            X = _tasks.compute(X, self._client, False)
        if not is_nothing(X):
            scorer_of(self._measure).checked(X, "X")
        queries, found = _tasks.shared(X), []
        for shard, (start, stop) in zip(self._shards, pairwise(self._starts.tolist()), strict=True):
            own = None if chosen is None else chosen[slice(*chosen.searchsorted([start, stop]))]
            if stop > start and (own is None or len(own)):
                found.append(_tasks.task(_shards.search, shard, queries, k, start, own, recall))
        job = _tasks.merged(found, _shards.best_of_both, k)
        similarity, index = _tasks.compute(job, self._client, verbose)
        return SearchResult(similarity, index, self._labels.at(index))
