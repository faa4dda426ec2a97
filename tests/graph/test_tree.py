"""The tree of a neighbour graph, against its plain twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cdm._core.rows.agglomeration import agglomerate, row_products
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.tree import Tree, compressed

from reference import trees as reference
from support.machine import seeds


def weights_of(rng, n, density):
    upper = np.triu(rng.random((n, n)) * (rng.random((n, n)) < density), 1)
    return upper + upper.T


@given(seeds, st.integers(1, 14), st.floats(0, 1), st.integers(0, 3))
def test_the_kernel_is_average_linkage(seed, n, density, n_marks):
    rng = np.random.default_rng(seed)
    weights, sizes = weights_of(rng, n, density), rng.integers(1, 4, n).astype(float)
    marks = rng.random((n, n_marks)) < 0.3
    links, held = (compressed(sparse.csr_array(own)) for own in (weights, marks))
    children, heights = agglomerate(*links, sizes, *held[:2])
    nodes = [frozenset([row]) for row in range(n)]
    for first, second in children:
        nodes.append(nodes[first] | nodes[second])
    expected = reference.merges(weights, sizes, [set(np.flatnonzero(own)) for own in marks])
    assert dict(zip(nodes[n:], heights, strict=True)) == pytest.approx(expected)


@given(seeds, st.integers(1, 12), st.floats(0, 1))
def test_products_of_listed_rows(seed, n, density):
    rng = np.random.default_rng(seed)
    matrix, pairs = (
        rng.normal(size=(n, n)) * (rng.random((n, n)) < density),
        rng.integers(n, size=(2, 20)),
    )
    found = row_products(*compressed(sparse.csr_array(matrix)), *pairs)
    assert found == pytest.approx(reference.row_products(matrix, pairs.T))


def test_the_kernels_refuse_what_is_no_matrix():
    starts, columns, one = np.array([0, 1]), np.array([1]), np.ones(1)
    with pytest.raises(ValueError, match="not those of a sparse matrix"):
        agglomerate(starts, columns, one, one, 0 * starts, columns[:0])
    with pytest.raises(ValueError, match="not those of a sparse matrix"):
        row_products(starts, 0 * columns, one, columns, columns)


@given(seeds, st.integers(2, 20), st.floats(0, 1), st.booleans())
def test_cuts_are_nested_and_know_when_a_pair_joins(seed, n, density, tied):
    rng, every = np.random.default_rng(seed), np.column_stack(np.triu_indices(n, 1))
    weights = weights_of(rng, n, density)
    graph = Graph.of(np.full(n, -1), *weights.nonzero())
    values = np.ones(len(graph)) if tied else weights[graph.left, graph.right]
    tree = Tree.of(graph, values, Knowledge(rng.integers(-6, 2, n).clip(-1), graph.sources))
    for n_merges in range(n):
        together = np.equal(*tree.cut(n_merges)[every].T)
        assert np.array_equal(together, tree.joined_at(every) < n_merges)
        assert together.sum() == tree.crossing[:n_merges].sum()
    assert np.array_equal(tree.joined_at(tree.sample[0]), tree.sample[1])
