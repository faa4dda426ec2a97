"""Under ``OMP_PROC_BIND``, each OpenMP runtime pins the thread that loads it to one processor.

Whatever counts processors from that thread afterwards, such as a second runtime, then finds one.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

BINDS = not {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"}.isdisjoint(os.environ)
_process_cpus: set[int] = set()


@contextmanager
def unpinned() -> Iterator[None]:
    """Give this thread the processors that the process had, as loaded runtimes remember them."""
    if sys.platform != "linux" or not BINDS:
        yield
        return
    own = os.sched_getaffinity(0)
    _process_cpus.update(own)
    for runtime in ThreadpoolController().select(user_api="openmp").lib_controllers:
        for place in range(runtime.dynlib.omp_get_num_places()):
            cpus = (ctypes.c_int * runtime.dynlib.omp_get_place_num_procs(place))()
            runtime.dynlib.omp_get_place_proc_ids(place, cpus)
            _process_cpus.update(cpus)
    os.sched_setaffinity(0, _process_cpus)
    try:
        yield
    finally:
        if own != _process_cpus:
            os.sched_setaffinity(0, own)
