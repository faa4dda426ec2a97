"""Running under a chosen instruction set, thread count and slab size."""

import os
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import pytest
from hypothesis import strategies as st
from threadpoolctl import ThreadpoolController

from cdm._core import isa
from cdm._engine import scores, sieving, sinks, threads

_OPENMP = ThreadpoolController().select(user_api="openmp")
needs_openmp = pytest.mark.skipif(not isa.openmp_version(), reason="built without OpenMP")


@dataclass(frozen=True)
class Machine:
    isa: str
    threads: int = 1
    small_slabs: bool = False

    @contextmanager
    def running(self):
        """Threads and slabs that small inputs would otherwise never meet."""
        before = isa.current()
        slab = 20_000 if self.small_slabs else scores.SLAB_WORK
        isa.use(self.isa)
        try:
            with (
                mock.patch.dict(os.environ, OMP_NUM_THREADS=str(self.threads)),
                _OPENMP.limit(limits=self.threads),
                mock.patch.multiple(threads, _LEAST_WORK_A_THREAD=1, _LEAST_QUERIES_A_THREAD=4),
                mock.patch.object(sinks, "SLAB_WORK", slab),
                mock.patch.object(scores, "SLAB_WORK", slab),
                mock.patch.object(sieving, "SLAB_WORK", slab),
            ):
                yield
        finally:
            isa.use(before)


machines = st.builds(Machine, st.sampled_from(isa.available()), st.integers(1, 3), st.booleans())
seeds = st.integers(0, 2**32 - 1)
# On and around the edges of a 6 x 64 tile.
query_counts = st.sampled_from([0, 1, 2, 3, 5, 6, 7, 12, 13, 25])
entry_counts = st.sampled_from([0, 1, 2, 15, 16, 17, 63, 64, 65, 128, 131, 200])
depths = st.sampled_from([0, 1, 3, 4, 7, 8, 9, 16, 31, 32, 33, 70])
