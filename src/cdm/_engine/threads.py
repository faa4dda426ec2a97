"""The thread policy, all of it."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from cdm._core import isa
from cdm._util.affinity import BINDS, unpinned

_A = TypeVar("_A")
_B = TypeVar("_B")
# Below this many multiply-adds, waking a second thread costs more than it saves.
_LEAST_WORK_A_THREAD = 1e6
# With fewer queries a thread, each reading the whole gallery for itself would dominate.
_LEAST_QUERIES_A_THREAD = 192


@cache
def _allowed_cpus() -> int:
    """Counts the cgroup quota, which OpenMP runtimes ignore. Too slow to ask on every call."""
    from joblib import cpu_count  # slow to import

    with unpinned():
        return int(cpu_count())


def thread_limit() -> int:
    """The most threads that the core may use now."""
    requested = isa.requested_threads()
    if os.environ.get("OMP_NUM_THREADS"):
        return requested
    if hasattr(os, "sched_getaffinity") and not BINDS:
        requested = min(requested, len(os.sched_getaffinity(0)))
    return min(requested, _allowed_cpus())


def threads_for(work: float) -> int:
    """The threads worth using for this many multiply-adds."""
    worthwhile = int(work // _LEAST_WORK_A_THREAD)
    return min(thread_limit(), worthwhile) if worthwhile > 1 else 1


def split(shape: tuple[int, int], cost: float) -> tuple[int, int]:
    """The threads for a matrix of scores, and the parts that they cut its entries into.

    One part means that they share out the queries instead.
    """
    n_queries, n_entries = shape
    # Loading an entry costs about as much as scoring it against a few queries.
    threads = threads_for((n_queries + 4) * n_entries * cost)
    few_queries = n_queries < min(n_entries, _LEAST_QUERIES_A_THREAD * threads)
    return threads, threads if few_queries else 1


def in_threads(function: Callable[[_A], _B], arguments: Iterable[_A], length: int) -> Iterator[_B]:
    """`map`, for NumPy's and SciPy's work on arrays of this length, which frees the GIL."""
    if (threads := threads_for(100 * length)) == 1:
        yield from map(function, arguments)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(function, arguments)
    finally:
        pool.shutdown(cancel_futures=True)
