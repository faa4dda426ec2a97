"""Rows of any kind as chunks, each in the container that a measure would take."""

import mmap
import os
import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from cdm._util.types import Array, Indices, Labels, Rows
from cdm._util.validation import count_rows, is_instance, is_lazy, is_sparse, take_rows
from cdm.distributed import _tasks

_CHUNK_VALUES, _MOST_CHUNK_ROWS = 2**24, 2**18


@dataclass(frozen=True)
class Chunks:
    tasks: list[_tasks.Task]
    starts: Indices
    """The row at which each starts, and then the total."""

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def spans(self) -> list[tuple[int, int]]:
        return list(pairwise(self.starts.tolist()))

    @classmethod
    def of(cls, X: Rows, name: str, client: Any) -> Self:
        if not is_lazy(X):
            return cls._of_held(X, client)
        if not hasattr(X, "chunks"):
            tasks = X.to_delayed()
            sizes = _tasks.compute([_tasks.task(len, own) for own in tasks], client, False)
            return cls(tasks, np.cumsum([0, *sizes]))
        if X.ndim != 2 and (X.ndim != 1 or X.dtype.kind in "biuf"):
            raise ValueError(
                f"{name} must be 2-D, one row an item, but has shape {X.shape}. Reshape it."
            )
        if np.isnan(X.shape).any():
            raise ValueError(
                f"{name} has chunks of unknown size. Call {name}.compute_chunk_sizes()."
            )
        X = X.rechunk({1: -1}) if X.ndim == 2 else X
        return cls(list(X.to_delayed().ravel()), np.cumsum([0, *X.chunks[0]]))

    def labels(self, y: Labels, name: str, client: Any) -> list[Any]:
        """One a row, cut as the rows are."""
        if not is_lazy(y):
            y = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
        elif hasattr(y, "to_dask_array"):
            lengths = np.diff(Chunks.of(y, name, client).starts).tolist()
            # Dask warns that it turns strings into objects, which is just what is wanted.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                y = y if isinstance(y.dtype, np.dtype) else y.astype(object)
                y = y.to_dask_array(lengths=lengths)
        if y.shape != (len(self),):
            raise ValueError(
                f"{name} has shape {y.shape} for {len(self)} rows. Pass one label a row."
            )
        if not is_lazy(y):
            return [y[start:stop] for start, stop in self.spans]
        return list(y.rechunk((tuple(np.diff(self.starts).tolist()),)).to_delayed())

    @classmethod
    def _of_held(cls, X: Rows, client: Any) -> Self:
        """Slices, which copy nothing."""
        X = X.tocsr() if is_sparse(X) else X
        width = X.shape[1] if isinstance(X, np.ndarray) and X.ndim == 2 else 1
        n_rows, step = count_rows(X), min(max(_CHUNK_VALUES // max(width, 1), 1), _MOST_CHUNK_ROWS)
        starts = np.append(np.arange(0, n_rows, step), n_rows)
        spans = [slice(*span) for span in pairwise(starts.tolist())]
        if _workers_can_map(X, client):
            layout = X.filename, X.dtype, X.offset, X.shape
            return cls([_tasks.task(_mapped, layout, span) for span in spans], starts)
        return cls([_tasks.shared(take_rows(X, span)) for span in spans], starts)


def _workers_can_map(X: Rows, client: Any) -> bool:
    """A slice that is sent to another process would be copied."""
    if not (isinstance(X, np.memmap) and isinstance(X.base, mmap.mmap) and X.flags.c_contiguous):
        return False
    cluster = getattr(_tasks.cluster_client(client), "cluster", None)
    is_local = is_instance(cluster, "distributed", "LocalCluster")
    return is_local and X.mode != "c" and os.path.exists(X.filename or "")


def _mapped(layout: tuple[Any, ...], rows: slice) -> Array:
    path, dtype, offset, shape = layout
    return np.asarray(np.memmap(path, dtype, "r", offset, shape)[rows])
