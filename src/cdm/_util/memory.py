"""Knowing at once that memory will not suffice. An optimistic allocator fails much later."""

import os
import sys
from contextlib import suppress
from pathlib import Path

_ALWAYS_AFFORDABLE = 2**30
_QUOTAS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def exceeds_memory(size: float) -> bool:
    return size >= _ALWAYS_AFFORDABLE and size >= _memory_limit()


def _memory_limit() -> float:
    """The least of the machine's memory, the container's and the process's."""
    limits = [float("inf")]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        limits += [resource.getrlimit(own)[0] for own in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for quota in _QUOTAS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(quota).read_text()))
    return min(limit for limit in limits if limit > 0)
