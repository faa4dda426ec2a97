"""The steps from rows to features, against plain ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cdm._core.desk.picking import best_of_rows, softmax_of_rows
from cdm._core.rows.steps import Chain, Interpolated, Joined, Radial, Scaled, Taken, UnitLength
from cdm._engine.steps import features_of, projected, summed_squares

from reference import core, steps
from support.checks import assert_precise
from support.machine import machines, seeds

widths, dtypes = st.sampled_from([1, 3, 8, 33, 70]), st.sampled_from(["f4", "f8"])


@given(machines, seeds, st.sampled_from([0, 1, 2, 7, 50]), widths, dtypes)
def test_steps_in_a_chain_and_side_by_side(machine, seed, n, depth, dtype):
    rng = np.random.default_rng(seed)
    rows, (mean, factors) = rng.normal(size=(n, depth)).astype(dtype), rng.normal(size=(2, depth))
    landmarks, weights = rng.normal(size=(2, 3, depth))
    knots = np.sort(rng.normal(size=(depth, 9)).round(1))
    bends = knots, np.sin(knots), *rng.random((2, depth))
    with machine.running():
        products = Joined(summed_squares(np.ones(depth)), projected(landmarks))
        ends = (
            Chain(products, Radial(np.square(landmarks).sum(axis=1), 0.1)),
            summed_squares(weights, np.arange(3)),
            Chain(UnitLength(depth, 0.5), Taken(np.arange(depth)[::-1])),
            Interpolated(*bends),
        )
        found = features_of(Chain(Scaled(mean, factors, -1, 2), Joined(*ends)), rows)

    def plain(row):
        row = steps.scaled(row, mean, factors, -1, 2)
        return [
            *steps.radial(row, landmarks, 0.1),
            *steps.squares(row, weights, range(3)),
            *steps.unit_length(row, 0.5)[::-1],
            *map(steps.interpolated, row, *bends),
        ]

    assert_precise(found, [plain(row) for row in rows.tolist()], np.float64)


@pytest.mark.parametrize("size", [0, 1e-200, 1, 1e200])
def test_unit_length_where_the_squares_do_not_fit(size):
    row = [3 * size, -4 * size]
    assert_precise(features_of(UnitLength(2, 0), np.array([row])), steps.unit_length(row, 0))


def test_a_step_refuses_too_few_columns():
    with pytest.raises(ValueError, match="more columns"):
        Chain(UnitLength(2, 0), UnitLength(3, 0))
    with pytest.raises(ValueError, match="expected"):
        features_of(UnitLength(3, 0), np.ones((1, 2)))


@given(machines, seeds, st.sampled_from([1, 5, 64, 65, 131]), st.integers(1, 9), dtypes)
def test_picking_from_a_few_rows(machine, seed, m, k, dtype):
    scores, k = np.random.default_rng(seed).normal(0, 5, (3, m)).round().astype(dtype), min(k, m)
    with machine.running():
        (best, columns), (top, column, total) = best_of_rows(scores, k), softmax_of_rows(scores)
    assert columns.tolist() == [core.top_k(row, k) for row in scores.tolist()]
    assert np.array_equal(best, np.take_along_axis(scores, columns, 1))
    assert np.array_equal([top, column], [best[:, 0], columns[:, 0]])
    assert_precise(total.astype(dtype), [core.logsumexp(row) for row in scores.tolist()])
