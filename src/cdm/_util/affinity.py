"""Under ``OMP_PROC_BIND``, each OpenMP runtime pins the thread that loads it to one processor.

Whatever counts processors from that thread afterwards, such as a second runtime, then finds one.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

BINDS = not {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"}.isdisjoint(os.environ)
_process_cpus: set[int] = set()


@contextmanager
def unpinned() -> Iterator[None]:
    """Give this thread the processors that the process had, as its other threads still show."""
    if sys.platform != "linux" or not BINDS:
        yield
        return
    own = os.sched_getaffinity(0)
    _process_cpus.update(own)
    with suppress(OSError):  # A thread may end meanwhile.
        for thread in os.listdir("/proc/self/task"):
            _process_cpus.update(os.sched_getaffinity(int(thread)))
    os.sched_setaffinity(0, _process_cpus)
    try:
        yield
    finally:
        if own != _process_cpus:
            os.sched_setaffinity(0, own)
