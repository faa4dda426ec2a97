"""The sparse form and its inverted index against their twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Diagonal
from cdm._engine.sparse import SparseScores
from cdm._util.progress import silent

from reference import features as reference
from support.checks import assert_above, assert_precise, assert_top_k
from support.machine import machines, seeds

counts = st.sampled_from([1, 2, 7, 40])


def rows_of(rng, count, width, density, dtype):
    dense = rng.normal(size=(count, width)) * (rng.random((count, width)) < density)
    dense = dense.astype(dtype)
    listed = [{j: float(value) for j, value in enumerate(row) if value} for row in dense]
    return Items({"vector": sparse.csr_array(dense)}), listed


@given(machines, seeds, counts, counts, counts, st.floats(0, 1), st.sampled_from(["f4", "f8"]))
def test_every_route(machine, seed, n, m, width, density, dtype):
    rng = np.random.default_rng(seed)
    (queries, left), (entries, right) = (rows_of(rng, c, width, density**2, dtype) for c in (n, m))
    exact = 2 * np.array([[reference.sparse_product(a, b) for b in right] for a in left]) - 1
    scores = SparseScores(queries, entries, np.dtype(dtype), 2, -1)
    pairs = np.argwhere(exact < 1e9).copy()
    with machine.running():
        assert_precise(sinks.matrix(scores), exact, dtype)
        assert_precise(scores.at(pairs, silent), exact, dtype)
        assert_top_k(*sinks.top_k(scores, min(5, m)), exact)
        for threshold in (-1.5, -1, -0.5):
            assert_above(*sinks.above(scores, threshold, n * m), exact, threshold)


@given(machines, seeds, st.booleans())
def test_rows_against_themselves(machine, seed, later_only):
    items, listed = rows_of(np.random.default_rng(seed), 30, 20, 0.1, "f8")
    exact = np.array([[reference.sparse_product(a, b) for b in listed] for a in listed])
    scores, own = SparseScores(items, items, np.dtype("f8")), np.arange(30)
    np.fill_diagonal(exact, -np.inf)
    with machine.running():
        assert_top_k(*sinks.top_k(scores, 4, Diagonal(own)), exact)
        if later_only:
            exact[np.tril_indices(30)] = -np.inf
        assert_above(*sinks.above(scores, 0, 900, Diagonal(own, later_only)), exact, 0)
        assert sinks.above(scores, 0, 10, Diagonal(own, later_only)) is None


def test_a_budget_skips_the_longest_lists():
    items = Items({"vector": sparse.csr_array(np.c_[np.ones(64), np.arange(64) // 2 == 4])})
    scores = SparseScores(items.take(slice(9, 10)), items, np.dtype("f8"), budget=8)
    similarity, index = sinks.top_k(scores, 3)
    assert (index.tolist(), similarity.tolist()) == ([[8, 9, 0]], [[1, 1, 0]])


@pytest.mark.parametrize("density", [0.001, 0.3])
def test_more_entries_than_are_summed_at_once(density):
    rng = np.random.default_rng(0)
    entries = rng.normal(size=(140_000, 6)) * (rng.random((140_000, 6)) < density)
    queries = np.vstack([rng.normal(size=(3, 6)), np.zeros(6)])
    scores = SparseScores(
        *(Items({"vector": sparse.csr_array(rows)}) for rows in (queries, entries)), np.dtype("f8")
    )
    exact = queries @ entries.T
    assert_top_k(*sinks.top_k(scores, 1000), exact)
    for threshold in (0, 1):
        assert_above(*sinks.above(scores, threshold, exact.size), exact, threshold)
