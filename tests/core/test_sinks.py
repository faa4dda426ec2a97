"""Each sink against its twin, on scores with many ties."""

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from cdm._core.forms.form import Dense
from cdm._engine import sinks
from cdm._engine.scores import Compiled, Diagonal, Tiled
from cdm._util.progress import silent

from reference import core as reference
from support.checks import assert_precise
from support.machine import entry_counts, machines, query_counts, seeds


@st.composite
def matrices(draw, square=False):
    """Scores as a lazy matrix, and the same as the caller would see them."""
    rng = np.random.default_rng(draw(seeds))
    m = draw(entry_counts)
    shape = (m if square else draw(query_counts), m)
    answer, working = draw(st.sampled_from([("f4", "f4"), ("f4", "f8"), ("f8", "f8")]))
    values = rng.normal(size=shape).round(draw(st.sampled_from([0, 1, 9]))).astype(working)
    if draw(st.booleans()):
        values.sort(axis=1)
    if square and draw(st.booleans()):
        values = np.maximum(values, values.T)
    if draw(st.booleans()):
        return Compiled(Dense(values), np.dtype(answer)), values.astype(answer)
    tiled = Tiled.from_pairs(shape, np.dtype(answer), lambda i, j: values[i, j], (11, 50))
    return tiled, values.astype(answer)


@given(machines, matrices())
def test_matrix(machine, case):
    with machine.running():
        assert np.array_equal(sinks.matrix(case[0]), case[1])


@given(machines, matrices(), st.sampled_from([1, 2, 10, 24, 25, 40, 130]), st.booleans())
def test_top_k(machine, case, k, skipping):
    scores, values = case
    n, m = values.shape
    k = min(k, m - skipping)
    assume(k > 0)
    own = np.arange(n) * 7 % m if skipping else [None] * n
    with machine.running():
        best, index = sinks.top_k(scores, k, Diagonal(own) if skipping else None)
    assert index.tolist() == [
        reference.top_k(*pair) for pair in zip(values, [k] * n, own, strict=True)
    ]
    assert np.array_equal(best, np.take_along_axis(values, index, axis=1))


@given(machines, matrices(square=True), st.sampled_from([-np.inf, 0.1, 1, np.inf]), st.booleans())
def test_threshold(machine, case, threshold, later_only):
    scores, values = case
    expected = reference.above(values, threshold, lambda i, j: j > i if later_only else j != i)
    diagonal = Diagonal(np.arange(len(values)), later_only)
    with machine.running():
        rows, columns, found = sinks.above(scores, threshold, len(expected), diagonal)
        if expected:
            assert sinks.above(scores, threshold, len(expected) - 1, diagonal) is None
    assert sorted(zip(rows, columns, strict=True)) == expected
    assert np.array_equal(found, values[rows, columns])


@given(machines, matrices())
def test_softmax(machine, case):
    scores, values = case
    assume(values.shape[1])
    with machine.running():
        best, index, total = sinks.softmax(scores)
    assert index.tolist() == [reference.top_k(row, 1)[0] for row in values]
    assert np.array_equal(best.astype(values.dtype), values.max(axis=1))
    assert_precise(
        total.astype(values.dtype), [reference.logsumexp(row) for row in values.tolist()]
    )


@given(machines, matrices(square=True), st.sampled_from([0.01, 1.0]))
def test_histogram(machine, case, spread):
    scores, values = case
    n, symmetric = len(values), np.array_equal(values, values.T)
    assume(n > 1)
    labels = np.arange(n) % 3
    with machine.running():
        middles, *counts, nearest = sinks.histogram(scores, labels, 0.25, spread, symmetric, silent)
    assert nearest.tolist() == [reference.top_k(row, 1, i)[0] for i, row in enumerate(values)]
    pairs = reference.above(values, -np.inf, lambda i, j: j > i if symmetric else j != i)
    for same, count in zip([True, False], counts, strict=True):
        exact = np.sort([values[i, j] for i, j in pairs if (labels[i] == labels[j]) == same])
        half_a_bin = (spread + np.abs(exact - 0.25)) / 16_000
        assert (np.abs(np.repeat(middles, count) - exact) <= half_a_bin).all()
