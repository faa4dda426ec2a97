import datetime
import itertools
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from cdm import canonical_distance
from cdm._measures.tasks import expected_loss

from reference import tasks as reference
from support.checks import assert_precise
from support.data import layouts
from support.machine import machines, seeds

shapes = st.tuples(st.sampled_from([0, 1, 2, 3, 7]), st.sampled_from([0, 1, 17, 64, 67]))
dtypes = st.sampled_from([np.float32, np.float64])
# Many share their low or their high bytes, or a float64, with another.
ALPHABETS = [
    np.array([True, False]),
    np.array([0, 255, 128]),
    np.array([-1, 255, 0]),
    np.array([1, 257, 256, 0]),
    np.array([7, 7 + 2**16, 7 + 2**24]),
    np.array([-(2**63), 2**62, 2**62 + 1, 0]),
    np.array([2**64 - 1, 2**64 - 2, 1], np.uint64),
    np.array([0.5, 1.0, 257.0, -0.0]),
    np.array(["a", "1", "ab"]),
    np.array([1, "1", b"1", datetime.date(2000, 9, 1)], object),
]


def certain(table):
    return [[reference.certain(label) for label in row] for row in table.tolist()]


def spread(table):
    return [[dict(enumerate(task)) for task in row] for row in table.tolist()]


def check(machine, P, Q, exact, dtype=np.float64, **arguments):
    """The matrix and listed pairs match, and zero and the sign are not left to rounding."""
    pairs = np.argwhere(np.ones(exact.shape))[::-1]
    with machine.running():
        matrix = canonical_distance(P, Q, **arguments)
        listed = canonical_distance(P, Q, pairs=pairs, **arguments)[::-1].reshape(exact.shape)
    for answer in (matrix, listed):
        assert_precise(answer, exact, dtype)
        if (exact >= 0).all():
            assert not np.signbit(answer).any()
            assert np.array_equal(answer == 0, exact == 0)
    return matrix


def test_the_papers_example_is_not_self_minimal():
    distances = canonical_distance([[[0.8, 0.2]]], [[[0.9, 0.1]], [[0.8, 0.2]]])
    assert distances[0] == pytest.approx([0.26, 0.32], abs=1e-15)


def test_the_neighbour_predicts_and_the_query_is_the_truth():
    loss, query, neighbour = [[0, 10], [1, 0]], [[[0.8, 0.2]]], [[[0.9, 0.1]]]
    assert canonical_distance(query, neighbour, loss=loss).item() == pytest.approx(1.88)
    assert canonical_distance(neighbour, query, loss=loss).item() == pytest.approx(0.98)
    assert canonical_distance([[1], [0]], loss=loss).tolist() == [[0, 10], [1, 0]]


@given(machines, seeds, shapes, st.sampled_from([1, 7, 8, 9, 20]), st.booleans(), st.data())
def test_labels_of_any_type(machine, seed, shape, n_tasks, weighted, data):
    rng, alphabets = np.random.default_rng(seed), st.sampled_from(ALPHABETS)
    first = data.draw(alphabets)
    second = data.draw(st.just(first) | alphabets)
    P, Q = rng.choice(first, (shape[0], n_tasks)), rng.choice(second, (shape[1], n_tasks))
    weights = rng.random(n_tasks) * (np.arange(n_tasks) != 3) if weighted else np.ones(n_tasks)
    exact = reference.distances(certain(P), certain(Q), [reference.zero_one] * n_tasks, weights)
    check(machine, P, Q, exact, weights=weights if weighted else None)


@given(machines, st.sampled_from([49, 255, 256, 600]), st.sampled_from([1, 300]), st.booleans())
def test_counts_beyond_a_byte_and_exact_extremes(machine, n_tasks, step, weighted):
    rng = np.random.default_rng(n_tasks)
    P = step * np.vstack([np.zeros(n_tasks), np.ones(n_tasks), rng.integers(2, size=(5, n_tasks))])
    weights = rng.random(n_tasks) if weighted else None
    matrix = check(machine, P, P, cdist(P, P, "hamming", w=weights), weights=weights)
    assert matrix[0, 1] == 1


@pytest.mark.parametrize("n_labels", [255, 256, 257, 1000])
@pytest.mark.parametrize("kind", [int, str])
def test_many_labels_in_a_task_and_some_that_no_entry_has(n_labels, kind):
    labels = np.arange(n_labels + 5).astype(kind)[:, None]
    assert np.array_equal(
        canonical_distance(labels, labels[:-5]), 1 - np.eye(n_labels + 5, n_labels)
    )


@given(machines, seeds, shapes, dtypes, st.sampled_from([0, 1e6, 1e12]), st.integers(1, 9))
def test_real_values_however_far_out(machine, seed, shape, dtype, offset, n_tasks):
    rng = np.random.default_rng(seed)
    # Two far clusters, so that no choice of centre could avoid cancellation.
    rows = (rng.normal(size=(9, n_tasks)) + offset * rng.choice([-1, 1], (9, 1))).astype(dtype)
    P, Q = (rows[rng.integers(9, size=count)] for count in shape)
    weights = rng.random(n_tasks)
    exact = reference.distances(certain(P), certain(Q), [reference.squared] * n_tasks, weights)
    check(machine, P, Q, exact, dtype, loss="squared", weights=weights)


def draw_loss(rng, kind, n_classes):
    if kind in (None, "squared"):
        return kind, reference.squared if kind else reference.zero_one
    matrix = kind * rng.random((n_classes, n_classes)) * (1 - np.eye(n_classes))
    if kind < 0:
        matrix += rng.random((n_classes, n_classes))
    return matrix, reference.from_matrix(matrix)


loss_kinds = st.lists(st.sampled_from([None, "squared", 1, 1e7, -3]), min_size=1, max_size=3)


@given(machines, seeds, shapes, dtypes, loss_kinds, st.sampled_from([1, 2, 5, 17]), st.booleans())
def test_probabilities(machine, seed, shape, dtype, kinds, n_classes, some_certain):
    rng = np.random.default_rng(seed)
    sizes = [n_classes, *rng.integers(1, n_classes + 1, len(kinds) - 1)]
    rows = np.zeros((6, len(kinds), n_classes), dtype)
    for task, size in enumerate(sizes):
        rows[:, task, :size] = rng.dirichlet(np.ones(size), 6)
        if some_certain:
            rows[:3, task, :size] = np.eye(size)[rng.integers(size, size=3)]
    losses, functions = zip(
        *(draw_loss(rng, kind, size) for kind, size in zip(kinds, sizes, strict=True)), strict=True
    )
    items = [[dict(enumerate(row[t, :n].tolist())) for t, n in enumerate(sizes)] for row in rows]
    weights = rng.random(len(kinds))
    exact = reference.distances(items, items, functions, weights)
    queries, entries = (rng.integers(6, size=count) for count in shape)
    for least_rows in (1, 10**9):
        with mock.patch.object(expected_loss, "_LEAST_ROWS_TO_SHORTEN", least_rows):
            wanted = exact[np.ix_(queries, entries)]
            check(
                machine, rows[queries], rows[entries], wanted, dtype, loss=losses, weights=weights
            )


@given(machines, seeds, shapes, loss_kinds)
def test_hard_labels_with_a_loss_for_each_task(machine, seed, shape, kinds):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, len(kinds))
    losses, functions = zip(
        *(draw_loss(rng, kind, size) for kind, size in zip(kinds, sizes, strict=True)), strict=True
    )
    P, Q = (rng.integers(sizes, size=(count, len(kinds))) for count in shape)
    weights = rng.random(len(kinds))
    exact = reference.distances(certain(P), certain(Q), functions, weights)
    check(machine, P, Q, exact, loss=list(losses), weights=weights)


@pytest.mark.parametrize(
    ("dtype", "scale", "drift", "working", "depth"),
    [
        ("f4", 10, 0, "f4", 900),
        ("f8", 10, 0, "f8", 900),
        ("f4", 1e6, 0, "f8", 1000),
        ("f8", 10, 1e-6, "f8", 1000),
    ],
)
def test_deep_products_are_narrowed_and_shortened_only_if_safe(dtype, scale, drift, working, depth):
    rng = np.random.default_rng(0)
    P = (rng.dirichlet(np.ones(10), (512, 100)) * (1 + drift)).astype(dtype)
    loss = scale * rng.random((10, 10))
    with mock.patch.object(expected_loss, "Bilinear", wraps=expected_loss.Bilinear) as made:
        distances = canonical_distance(P, loss=loss)
    costs = made.call_args.args[0]
    assert (costs.dtype, costs.shape[1]) == (working, depth)
    exact = np.einsum("ab,itb,jta->ij", loss, P[:9].astype("f8"), P.astype("f8"), optimize=True)
    assert_precise(distances[:9], exact / 100, dtype)


def test_a_tiny_distance_keeps_its_digits():
    P = np.tile([[[1, 1e-30]], [[1, 1e-40]]], (300, 1, 1))
    np.testing.assert_allclose(canonical_distance(P)[1, :2], [1e-30, 2e-40], rtol=1e-9)


@given(seeds, st.integers(1, 3), st.sampled_from([None, 1, -3]))
def test_no_other_neighbour_has_lower_expected_loss(seed, n_tasks, kind):
    """Go through every task and every way in which it could label the query and the neighbours."""
    rng = np.random.default_rng(seed)
    items, weights = rng.dirichlet(np.full(3, 0.5), (4, n_tasks)), rng.dirichlet(np.ones(n_tasks))
    loss, cost = draw_loss(rng, kind, 3)
    risks = np.zeros(3)
    for task, labels in itertools.product(range(n_tasks), itertools.product(range(3), repeat=4)):
        chance = weights[task] * items[range(4), task, labels].prod()
        risks += [chance * cost(label, labels[0]) for label in labels[1:]]
    distances = canonical_distance(items[:1], items[1:], loss=loss, weights=weights)[0]
    assert risks[distances.argmin()] <= risks.min() + 1e-12
    assert distances == pytest.approx(risks)


@pytest.mark.parametrize("loss", [None, "squared", 1 - np.tri(3)], ids=["0/1", "squared", "matrix"])
def test_every_layout(loss, tmp_path):
    P = np.random.default_rng(0).integers(3, size=(5, 4)).astype(float)
    for name, rows in layouts(P, tmp_path).items():
        assert np.array_equal(
            canonical_distance(rows, P, loss=loss), canonical_distance(P, loss=loss)
        ), name


def test_layouts_of_probabilities():
    P = np.random.default_rng(0).dirichlet(np.ones(3), (5, 2))
    exact = reference.distances(spread(P), spread(P), [reference.zero_one] * 2, [1, 1])
    for rows in (P.tolist(), np.asfortranarray(P), P.astype(">f8"), P.astype(object)):
        assert_precise(canonical_distance(rows), exact, np.float64)
    assert_precise(canonical_distance(P.astype("f2")), exact, np.float32)
    assert_precise(canonical_distance(P.astype("f4"), P.astype("f4").tolist()).astype("f4"), exact)
    assert canonical_distance(np.eye(2, dtype=bool)[:, None]).tolist() == [[0, 1], [1, 0]]


def test_frames_and_lists_of_mixed_labels():
    columns = {"job": ["nurse", "pilot"], "tall": [True, True], "floor": [1, 2], "pay": [0.5, 0.5]}
    for frame in (pd.DataFrame(columns).astype({"job": "category"}), pl.DataFrame(columns)):
        assert canonical_distance(frame).tolist() == [[0, 0.5], [0.5, 0]]
    assert canonical_distance([[1], ["1"], [1.0]])[0].tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="Q has other columns"):
        canonical_distance(pd.DataFrame(columns), pd.DataFrame(columns).iloc[:, ::-1])


def test_large_integers_beside_floats_stay_distinct():
    rows = [[2**60, 0.5], [2**60 + 1, 0.5]]
    for table in (rows, pd.DataFrame(rows), pl.DataFrame(rows, orient="row")):
        assert canonical_distance(table)[0].tolist() == [0, 0.5]


def test_probabilities_without_their_task_axis_are_noticed():
    with pytest.warns(UserWarning, match=r"pass P\[:, None\]"):
        canonical_distance([[0.8, 0.2], [0.9, 0.1]])


HALVES = [[[0.5, 0.5]]]


@pytest.mark.parametrize(
    ("P", "arguments", "message"),
    [
        ([1, 2], {}, r"P must have shape.*P\[:, None\]"),
        (np.zeros((2, 0)), {}, "at least one task"),
        (np.zeros((2, 1, 0)), {}, "at least one class"),
        ([[[1.0], [0.5, 0.5]]], {}, "P is ragged.*zeros"),
        ([[1]], {"Q": [[1, 2]]}, "same tasks"),
        ([[1]], {"Q": HALVES}, "labels for both"),
        ([[1, 2], [3, None]], {}, "P has None at row 1, column 1"),
        ([["a"]], {"Q": [["a"], [np.nan]]}, "Q has nan at row 1, column 0"),
        ([[np.inf]], {}, "P has inf at row 0"),
        ([[{1}]], {}, "P holds a set"),
        ([[1, np.nan]], {"loss": "squared"}, r"P\[:, 1\] has nan at row 0"),
        ([[1e200]], {"loss": "squared"}, "not finite in float64"),
        ([["a"]], {"loss": "squared"}, "real numbers"),
        ([[0], [2]], {"loss": np.eye(2)}, r"P\[:, 0\] has 2 at row 1"),
        ([[-1]], {"loss": np.eye(2)}, "Number the labels"),
        ([[[1, 0], [0.5, 0.4]]], {}, "sum to 0.9 at row 0, task 1"),
        (HALVES, {"Q": [*HALVES, [[1.5, -0.5]]]}, "Q has .* include -0.5 at row 1, task 0"),
        ([[[np.nan, 1]]], {}, "include nan"),
        ([[[np.inf, 1]]], {}, "include inf"),
        (HALVES, {"loss": np.eye(3)}, r"loss has shape \(3, 3\), but P has 2 classes"),
        (HALVES, {"loss": [[0]]}, r"loss has shape \(1, 1\)"),
        (HALVES, {"loss": [[0, 1]]}, "square matrix"),
        (HALVES, {"loss": [[0, 1], [1]]}, "rows differ"),
        (HALVES, {"loss": [[0, np.nan], [1, 0]]}, r"loss\[0, 1\] is nan"),
        (HALVES, {"loss": "hinge"}, "loss must be"),
        (HALVES, {"loss": abs}, "loss must be"),
        (HALVES, {"loss": [None, None]}, "2 losses for 1 tasks"),
        (HALVES, {"weights": [1, 1]}, "weights has shape"),
        (HALVES, {"weights": [0]}, "not all zero"),
        ([[1, 1]], {"weights": [2, -1]}, "not negative"),
        (HALVES, {"weights": ["heavy"]}, "weights must be numbers"),
        (HALVES, {"pairs": [[0, 1]]}, "out of range"),
    ],
)
def test_bad_arguments(P, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        canonical_distance(P, **arguments)


def test_a_matrix_too_large_for_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match="pairs"):
        canonical_distance(np.zeros((10**6, 1), np.uint8))
