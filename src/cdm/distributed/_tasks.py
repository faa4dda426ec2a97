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

from cdm._util.thread_pools import one_blas_thread

Task: TypeAlias = Any


def _dask(submodule: str = "") -> Any:
    try:
        return importlib.import_module(f"dask{submodule}")
    except ImportError as error:
        raise ImportError(
            "cdm.distributed needs Dask. Install the 'dask' extra of canonical-distance."
        ) from error


def task(function: Callable[..., Any], *arguments: Any) -> Task:
    return _dask().delayed(_on_one_thread)(function, *arguments)


def shared(value: Any) -> Task:
    """A value that many tasks use, held once in the graph."""
    return _dask().delayed(value, traverse=False)


def array(parts: list[Any], sizes: tuple[int, ...]) -> Any:
    """A Dask array of integers, from tasks or arrays."""
    dask, arrays = _dask(), _dask(".array")
    chunks = zip(parts or [np.empty(0, np.int64)], sizes or (0,), strict=True)
    return arrays.concatenate(
        [arrays.from_delayed(dask.delayed(own), (size,), np.int64) for own, size in chunks]
    )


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


def cluster_client(client: Any) -> Any:
    """The ``Client`` that work would run on, given or current; None under another scheduler."""
    owner = getattr(_dask(".base").get_scheduler(scheduler=client), "__self__", None)
    return owner if hasattr(owner, "cluster") else None


def persist(tasks: list[Task], client: Any, verbose: bool) -> list[Task]:
    """Compute tasks and leave their results where they are."""
    with _running(verbose):
        # Unless a client is the default one, older Dask's own persist brings the results home.
        if not (cluster := cluster_client(client)):
            return list(_dask().persist(*tasks, scheduler=client))
        held = list(cluster.persist(tasks))
        if verbose:
            _dask(".distributed").progress(
                held, notebook=False, scheduler=cluster.scheduler.address
            )
        return held


def compute(job: Task, client: Any, verbose: bool) -> Any:
    """Of a task, or of a list of them."""
    if verbose:
        job = (
            persist(job, client, True) if isinstance(job, list) else persist([job], client, True)[0]
        )
    with _running(False):
        return _dask().compute(job, scheduler=client)[0]


@contextmanager
def _running(verbose: bool) -> Iterator[None]:
    try:
        bar = _dask(".diagnostics").ProgressBar() if verbose else nullcontext()
        with bar, nullcontext() if os.environ.get("OMP_NUM_THREADS") else one_blas_thread():
            yield
    except CancelledError as error:
        raise RuntimeError(
            "Part of the data was lost with a worker and Dask cannot compute it again, so there "
            "is no answer. Build the Dask array from files or other tasks that can be rerun."
        ) from error
