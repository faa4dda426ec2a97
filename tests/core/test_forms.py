"""Each form against its twin, on every instruction set."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cdm._core import isa
from cdm._core.forms.bilinear import Bilinear
from cdm._core.forms.form import Dense
from cdm._core.forms.logsumexp import LogSumExp
from cdm._core.loops import Scan, listed
from cdm._core.rows import rowwise
from cdm._core.sinks.sink import Matrix
from cdm._engine import sinks
from cdm._engine.projection import project, project_into, squares
from cdm._engine.scores import Affine, Bent, Compiled
from cdm._util.progress import silent

from reference import core as reference
from support.checks import assert_precise, assert_top_k
from support.machine import Machine, depths, entry_counts, machines, query_counts, seeds

dtypes = st.sampled_from([np.dtype("f4"), np.dtype("f8")])
every_isa = pytest.mark.parametrize("name", isa.available())


def check_every_route(scores, exact, rng):
    """The matrix, listed pairs and top k each reach a form through a method of their own."""
    exact = np.reshape(exact, scores.shape)
    assert_precise(sinks.matrix(scores), exact, scores.dtype)
    if exact.size:
        pairs = rng.integers(scores.shape, size=(20, 2))
        assert_precise(scores.at(pairs, silent), exact[tuple(pairs.T)], scores.dtype)
        assert_top_k(*sinks.top_k(scores, min(3, scores.shape[1])), exact)


@given(
    machines, seeds, query_counts, entry_counts, depths, st.integers(1, 3), dtypes, dtypes, dtypes
)
def test_bilinear(machine, seed, n, m, depth, n_groups, stored, working, answer):
    rng = np.random.default_rng(seed)
    working = np.promote_types(np.promote_types(stored, working), answer)
    arrays = (
        rng.normal(size=(n, depth)).astype(working),
        rng.normal(size=(m, depth)).astype(stored),
        rng.normal(size=(n, n_groups)),
        rng.normal(size=m),
        rng.normal(size=(n_groups, depth)).astype(working),
        rng.integers(n_groups, size=m, dtype=np.int32),
    )
    with machine.running():
        check_every_route(Compiled(Bilinear(*arrays), answer), reference.bilinear(*arrays), rng)


@given(
    machines,
    seeds,
    query_counts,
    entry_counts,
    st.integers(1, 9),
    dtypes,
    st.sampled_from([1, 30, 1e6]),
)
def test_logsumexp_with_zero_weights_and_distant_terms(machine, seed, n, m, count, dtype, spread):
    rng = np.random.default_rng(seed)
    terms = (spread * rng.normal(size=(count, n, m))).astype(dtype)
    terms[rng.random(terms.shape) < 0.2] = -np.inf
    exact = [reference.logsumexp(values) for values in terms.reshape(count, -1).T.tolist()]
    with machine.running():
        check_every_route(Compiled(LogSumExp([Dense(term) for term in terms]), dtype), exact, rng)


@given(machines, seeds, query_counts, entry_counts, dtypes)
def test_scale_and_offset(machine, seed, n, m, dtype):
    rng = np.random.default_rng(seed)
    inner = (5 * rng.normal(size=(n, m))).astype(dtype)
    rows, columns = (np.column_stack([rng.random(c) + 0.01, rng.normal(size=c)]) for c in (n, m))
    exact = inner * (rows[:, :1] + columns[:, 0]) + rows[:, 1:] + columns[:, 1]
    with machine.running():
        check_every_route(Affine(Compiled(Dense(inner), dtype), rows, columns), exact, rng)


@every_isa
@pytest.mark.parametrize(("dtype", "limit", "precision"), [("f4", 85, 5e-7), ("f8", 700, 2e-15)])
def test_sigmoid_keeps_its_relative_precision_in_the_tails(name, dtype, limit, precision):
    x = np.linspace(-limit, limit, 4003).astype(dtype)
    extremes = np.array([-np.inf, -1e30, 1e30, np.inf], dtype)
    with Machine(name).running():
        exact = [reference.sigmoid(value) for value in x.tolist()]
        np.testing.assert_allclose(sinks.to_probability(x, 1, 0), exact, rtol=precision)
        assert sinks.to_probability(extremes, 1, 0).tolist() == [0, 0, 1, 1]


@given(machines, seeds, st.integers(1, 40), depths, entry_counts)
def test_a_projection_ignores_its_neighbours_and_the_threads(machine, seed, n, depth, width):
    rng = np.random.default_rng(seed)
    rows, directions = rng.normal(size=(n, depth)), rng.normal(size=(width, depth))
    with machine.running():
        together, summed = project(rows, directions), squares(rows, np.ones(depth))
    with Machine(machine.isa).running():
        for i, row in enumerate(rows[:, None]):
            assert np.array_equal(project(row, directions)[0], together[i])
            assert squares(row, np.ones(depth))[0] == summed[i]
    np.testing.assert_allclose(together, rows @ directions.T, atol=1e-12)
    np.testing.assert_allclose(summed, (rows**2).sum(axis=1), atol=1e-12)


@given(
    machines,
    seeds,
    st.sampled_from([0, 1, 5, 49, 100]),
    depths,
    entry_counts,
    dtypes,
    st.booleans(),
)
def test_the_fused_projection(machine, seed, n, depth, width, dtype, normalised):
    rng = np.random.default_rng(seed)
    rows, mean = rng.normal(size=(n, depth)).astype(dtype), rng.normal(size=depth)
    directions = rng.normal(size=(width, depth)) if width != 15 else None
    width = depth if directions is None else width
    precision, weights = rng.random(width) if normalised else None, rng.random((2, width))
    out, alone = np.empty((n, width // 2), dtype), np.empty((min(n, 1), width // 2), dtype)
    with machine.running():
        sums, _ = project_into(out, rows, mean, directions, precision, weights)
        project_into(alone, rows[-1:], mean, directions, precision, weights)
    exact = np.reshape(
        [reference.projected(row, mean, directions, precision) for row in rows], (n, width)
    )
    assert_precise(out, exact[:, : width // 2])
    assert_precise(sums, exact**2 @ weights.T)
    assert np.array_equal(alone, out[-1:])


@given(seeds, dtypes)
def test_block_maxima(seed, dtype):
    rng = np.random.default_rng(seed)
    starts = [np.concatenate([[0], np.cumsum(rng.integers(1, 5, 6))]) for _ in range(2)]
    scores = rng.normal(size=(starts[0][-1], starts[1][-1])).astype(dtype)
    sets = [[range(a, b) for a, b in pairwise(s)] for s in starts]
    assert rowwise.block_maxima(scores, *starts, 2).tolist() == reference.best_of_sets(
        scores, *sets
    )


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Bilinear(np.ones((2, 3)), np.ones((2, 4))),
        lambda: Bilinear(np.ones((2, 3), "f4"), np.ones((2, 3))),
        lambda: Bilinear(np.ones((2, 3), "i8"), np.ones((2, 3), "i8")),
        lambda: Bilinear(np.ones((3, 2)).T, np.ones((2, 3))),
        lambda: Bilinear(np.ones((2, 3)), np.ones((2, 3)), np.ones((2, 1)), np.ones(1)),
        lambda: Matrix(np.zeros(17, "u1")[1:].view("f8").reshape(1, 2), 1, 1),
        lambda: LogSumExp([Dense(np.ones((2, 3))), Dense(np.ones((2, 4)))]),
        lambda: Scan(Dense(np.ones((2, 3)), 1, 0), Matrix(np.ones((2, 3)), 1, 1)),
        lambda: listed(Dense(np.ones((2, 3))), np.array([[0, 3]]), np.ones(1), 1),
    ],
)
def test_a_mistake_in_python_cannot_reach_memory(mistake):
    with pytest.raises(ValueError, match=r"core|contiguous|float64|agree|larger|outside"):
        mistake()


@given(seeds, query_counts, entry_counts, st.integers(1, 7), dtypes, machines)
def test_curved(seed, n, m, n_knots, dtype, machine):
    rng = np.random.default_rng(seed)
    knots, slopes = np.sort(rng.normal(0, 3, n_knots)), rng.uniform(0.02, 3, n_knots + 1)
    values = np.array([reference.curved(knot, knots, 0.5, slopes) for knot in knots])
    inner = rng.choice([*knots, *rng.normal(0, 4, 50), -np.inf, np.inf], (n, m)).astype(dtype)
    exact = [reference.curved(float(score), knots, 0.5, slopes) for score in inner.flat]
    with machine.running():
        check_every_route(Bent(Compiled(Dense(inner), dtype), knots, values, slopes), exact, rng)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_curve_finds_the_piece_of_scores_at_every_edge(dtype):
    knots = np.array([-1e6, -3, -2, -1e-30, 0, 1, 1.01, 1.02, 1.03, 1.5, 2, 1e5])
    slopes = np.r_[1e-9, 1e-6, np.arange(1, 10), 1e-5, 1e-9]
    values = np.array([reference.curved(knot, knots, 0.5, slopes) for knot in knots])
    edges = np.r_[knots, -0.0, 1e30, -1e30].astype(dtype)
    scores = np.sort([*edges, *np.nextafter(edges, -np.inf), *np.nextafter(edges, np.inf)])
    inner = np.r_[-np.inf, scores, np.inf].astype(dtype)[None]
    found = sinks.matrix(Bent(Compiled(Dense(inner), np.dtype(dtype)), knots, values, slopes))[0]
    assert_precise(found, [reference.curved(float(x), knots, 0.5, slopes) for x in inner.flat])
    assert (np.diff(found) >= 0).all()


@pytest.mark.parametrize("threads", [1, 3])
def test_listed_pairs_that_are_sorted_into_patches(threads):
    rng = np.random.default_rng(0)
    # Rows so long that a patch holds only some of them.
    queries, entries = rng.integers(-3, 4, (2, 300, 4096)).astype("f4")
    pairs, out = rng.integers(300, size=(2000, 2)), np.empty(2000, "f4")
    listed(Bilinear(queries, entries), pairs, out, threads)
    assert np.array_equal(out, (queries @ entries.T)[*pairs.T])
