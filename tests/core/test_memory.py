"""The core gives back what it takes, and says so when it can get no more."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest
from joblib import Parallel, delayed

import cdm

MEASURE = cdm.GaussianCDM.from_params(np.zeros(4), np.eye(4), np.eye(4))
X = np.random.default_rng(0).normal(size=(200, 4))
linux_without_sanitizer = pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs Linux's own allocator",
)


def test_ten_thousand_calls_leak_nothing():
    gallery = cdm.Gallery(MEASURE, X[:20], np.arange(20) % 7)

    def five_calls():
        MEASURE.similarity(X[:2], pairs=[[0, 1]])
        gallery.p_same(X[:2])
        gallery.search(X[:2], k=2)
        gallery.above(X[:2], threshold=0)
        gallery.identify(X[:2], prior_new=0.5)

    def held_after(rounds):
        for _ in range(rounds):
            five_calls()
        gc.collect()
        return sys.getallocatedblocks()

    settled, references = held_after(200), sys.getrefcount(X)
    # Caches may grow a little; one leaked object a round would be 2,000.
    assert held_after(2000) - settled < 500
    assert sys.getrefcount(X) == references


@linux_without_sanitizer
def test_a_failed_allocation_is_a_memory_error_and_is_freed():
    """The threshold sink is the one place where the core allocates for itself."""
    code = """
import resource, numpy as np, cdm
measure = cdm.GaussianCDM.from_params([0], [[1]], [[1]])
rows = np.zeros((8000, 1))
gallery = cdm.Gallery(measure, rows)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 300 * 2**20,) * 2)
for call in [lambda: gallery.above(rows, threshold=-9), lambda: gallery.similarity(rows)] * 3:
    try:
        call()
    except MemoryError:
        print("refused", end=" ")
    print(len(gallery.above(rows[:200], threshold=-9).index))
"""
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.splitlines() == ["refused 1600000"] * 6


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_galleries_work_under_joblib(backend):
    gallery = cdm.Gallery(MEASURE, X)
    # Every array reaches the workers as a read-only map.
    parallel = Parallel(n_jobs=2, backend=backend, max_nbytes=1)
    found = parallel(delayed(gallery.search)(part) for part in np.split(X, 4))
    assert np.array_equal(np.vstack([part.index for part in found]), gallery.search(X).index)
