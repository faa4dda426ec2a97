import numpy as np
import pytest

from support.checks import assert_above, assert_precise, assert_top_k

EXACT = np.array([[3.0, 1.0, 2.0, 2.0 + 1e-9, 0.0]])


def top_k(index):
    index = np.array([index])
    assert_top_k(np.take_along_axis(EXACT.round(6), index, axis=1), index, EXACT)


def test_top_k_allows_a_swap_within_precision():
    top_k([0, 2])
    top_k([0, 3])


@pytest.mark.parametrize("index", [[0, 1], [2, 0], [0, 0], [0, 3, 2]])
def test_top_k_refuses_a_wrong_entry_order_repeat_or_tie(index):
    with pytest.raises(AssertionError):
        top_k(index)


@pytest.mark.parametrize("wrong", [1 + 1e-6, np.nan, np.inf])
def test_precision_is_checked(wrong):
    with pytest.raises(AssertionError):
        assert_precise(np.array([wrong]), [1.0])


def test_above_notices_a_missing_pair():
    with pytest.raises(AssertionError):
        assert_above(np.array([0]), np.array([0]), np.array([3.0]), EXACT, 1.5)
