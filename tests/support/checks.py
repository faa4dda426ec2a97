"""The promises that answers are held to."""

import inspect
import re

import numpy as np
import pytest

# For tests on noise or on heavy tails, where these warnings are right.
may_find_nothing = pytest.mark.filterwarnings("ignore:The calibration failed")
may_be_unusual = pytest.mark.filterwarnings("ignore:.* is unlike the rows that the measure")
may_find_suspects = pytest.mark.filterwarnings("ignore:Some of the .* rows are suspect")


def tolerance(exact, dtype):
    absolute, relative = (1e-3, 1e-5) if dtype == np.float32 else (1e-7, 1e-9)
    return absolute + relative * np.abs(np.where(np.isfinite(exact), exact, 0))


def assert_precise(actual, exact, dtype=None):
    """Scores are within the precision promised for their type."""
    exact = np.asarray(exact, float).reshape(actual.shape)
    assert dtype is None or actual.dtype == dtype
    with np.errstate(invalid="ignore"):
        error = np.where(actual == exact, 0, np.abs(actual - exact))
    assert (error <= tolerance(exact, actual.dtype)).all(), f"largest error {error.max()}"


def assert_top_k(similarity, index, exact):
    """These are the best entries of ``exact``, up to swaps within the promised precision."""
    exact = np.asarray(exact, float)
    assert all(len(set(row)) == len(row) for row in index.tolist())
    assert_precise(similarity, np.take_along_axis(exact, index, axis=1))
    assert_precise(similarity, -np.sort(-exact, axis=1)[:, : index.shape[1]])
    later, earlier = similarity[:, 1:], similarity[:, :-1]
    assert ((later < earlier) | ((later == earlier) & (np.diff(index, axis=1) > 0))).all()


def assert_above(query, index, similarity, exact, threshold):
    """Only a pair within the promised precision of the threshold may fall on either side."""
    exact = np.asarray(exact, float)
    listed = np.zeros(exact.shape, bool)
    listed[query, index] = True
    assert listed.sum() == len(query)
    # A Python number is compared in the scores' own type, as `above` compares it.
    assert (similarity >= float(threshold)).all()
    assert_precise(similarity, exact[query, index])
    assert listed[exact >= threshold + tolerance(exact, similarity.dtype)].all()


def documented_attributes(cls):
    """The fitted attributes that a class's docstring lists."""
    listed = re.findall(r"^((?:\w+_, )*\w+_)(?: :|$)", inspect.getdoc(cls), re.MULTILINE)
    return {name for line in listed for name in line.split(", ")}
