"""The loops behind modes, against plain ones."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cdm._core.rows.linkage import linked
from cdm._core.rows.rowwise import mixed_runs

from reference import modes
from support.checks import assert_precise
from support.machine import seeds


@given(seeds, st.lists(st.integers(0, 12), max_size=4), st.integers(1, 3), st.floats(-1, 1))
def test_average_linkage(seed, sizes, threads, shift):
    rng = np.random.default_rng(seed)
    matrices = [(own := rng.normal(shift, size=(n, n))) + own.T for n in sizes]
    flat = np.concatenate([np.empty(0), *(own.ravel() for own in matrices)])
    leaders, start = linked(flat, np.array(sizes, np.int64), threads), 0
    for matrix in matrices:
        for cluster in modes.average_linkage(matrix):
            assert (leaders[start + np.array(cluster)] == start + cluster[0]).all()
        start += len(matrix)


@given(seeds, st.lists(st.integers(1, 5), min_size=1), st.sampled_from(["f4", "f8"]))
def test_the_log_of_a_mean_ratio(seed, sizes, dtype):
    rng, starts = np.random.default_rng(seed), np.cumsum([0, *sizes])
    scores = (rng.normal(size=(3, starts[-1])) * [[1], [30], [1e4]]).astype(dtype)
    shares = np.concatenate([rng.dirichlet(np.ones(size)) for size in sizes])
    runs = [slice(start, start + size) for start, size in zip(starts, sizes, strict=False)]
    exact = [[modes.log_mean(row[run].tolist(), shares[run]) for run in runs] for row in scores]
    assert_precise(mixed_runs(scores, np.log(shares), starts, 2), exact, dtype)
