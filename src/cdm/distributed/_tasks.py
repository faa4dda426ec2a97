"""All that this package asks of Dask, which is imported only when it is needed."""

import importlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import ThreadpoolController

from cdm._util.types import Indices, Rows
from cdm._util.validation import check_matrix

Task: TypeAlias = Any


def _dask(submodule: str = "") -> Any:
    try:
        return importlib.import_module(f"dask{submodule}")
    except ImportError as error:
        raise ImportError(
            "cdm.distributed needs Dask. Install the 'dask' extra of canonical-distance."
        ) from error


def is_lazy(value: Any) -> bool:
    return bool(_dask().is_dask_collection(value))


def row_chunks(X: Rows, name: str) -> tuple[Any, Indices]:
    """A Dask array in chunks of whole rows, and the row at which each starts, then the total."""
    if hasattr(X, "to_dask_array"):
        X = X.to_dask_array(lengths=True)
    if not is_lazy(X):
        X = _dask(".array").from_array(check_matrix(X, name), ("auto", -1), name=False)
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, one row an item, but has shape {X.shape}. Reshape it."
        )
    if np.isnan(X.shape).any():
        raise ValueError(f"{name} has chunks of unknown size. Call {name}.compute_chunk_sizes().")
    X = X.rechunk({1: -1})
    return X, np.concatenate([[0], np.cumsum(X.chunks[0])])


def blocks_of(array: Any) -> list[Task]:
    return list(array.to_delayed().ravel())


def task(function: Callable[..., Any], *arguments: Any) -> Task:
    return _dask().delayed(_on_one_thread)(function, *arguments)


def shared(value: Any) -> Task:
    """A value that many tasks use, held once in the graph."""
    return _dask().delayed(value, traverse=False)


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    # Dask already runs a task on every core. The limit holds for the calling thread alone.
    with nullcontext() if os.environ.get("OMP_NUM_THREADS") else _openmp().limit(limits=1):
        return function(*arguments)


def merged(tasks: list[Task], merge: Callable[..., Any], *arguments: Any) -> Task:
    """Merge neighbours in a tree, so that no worker or client holds every part."""
    while len(tasks) > 1:
        pairs = zip(tasks[::2], tasks[1::2], strict=False)
        tasks = [task(merge, *pair, *arguments) for pair in pairs] + tasks[len(tasks) // 2 * 2 :]
    return tasks[0]


def persist(tasks: list[Task], client: Any, verbose: bool) -> list[Task]:
    """Compute tasks and leave their results where they are."""
    with _running(verbose):
        # Unless a client is the default one, older Dask's own persist brings the results home.
        if hasattr(client, "cluster"):
            return list(client.persist(tasks))
        return list(_dask().persist(*tasks, scheduler=client))


def compute(job: Task, client: Any, verbose: bool) -> Any:
    with _running(verbose):
        if verbose and hasattr(client, "cluster"):
            job = client.persist(job)
            _dask(".distributed").progress(job)
        return _dask().compute(job, scheduler=client)[0]


@contextmanager
def _running(verbose: bool) -> Iterator[None]:
    try:
        with _dask(".diagnostics").ProgressBar() if verbose else nullcontext():
            yield
    except CancelledError as error:
        raise RuntimeError(
            "Part of the data was lost with a worker and Dask cannot compute it again, so there "
            "is no answer. Build the Dask array from files or other tasks that can be rerun."
        ) from error
