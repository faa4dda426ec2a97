import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cdm._measures.gaussian import statistics
from cdm._measures.gaussian.statistics import class_statistics, merge_statistics

from reference.likelihood import pooled_scatter


def check(found, X, codes):
    assert_array_equal(found.sizes, np.bincount(codes, minlength=len(found.sizes)))
    for code in np.unique(codes):
        assert_allclose(found.means[code], X[codes == code].mean(axis=0), atol=1e-9)
    assert_allclose(found.square_scatter(), pooled_scatter(X, codes), atol=1e-7, rtol=1e-9)
    assert_allclose(found.variances(), X.var(axis=0), atol=1e-8)
    assert_array_equal(found.varying, np.ptp(X, axis=0) > 0)


@given(
    n_rows=st.integers(1, 40),
    n_columns=st.integers(1, 50),
    cut=st.integers(0, 40),
    offset=st.sampled_from([0, 1e6]),
    max_square=st.sampled_from([0, 2048]),
)
def test_blocks_and_merges_match_the_definition(n_rows, n_columns, cut, offset, max_square):
    random = np.random.default_rng(n_rows)
    X, codes = random.normal(size=(n_rows, n_columns)) + offset, random.integers(6, size=n_rows)
    X[:, -1] = np.arange(n_rows) < cut
    X[:, 0] = 0.1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cdm._engine.blocks._BLOCK_VALUES", 1)
        patch.setattr(statistics, "MAX_SQUARE", max_square)
        check(class_statistics(X, codes, 6), X, codes)
        first = class_statistics(X[:cut], codes[:cut], codes[:cut].max(initial=0) + 1)
        check(merge_statistics(first, class_statistics(X[cut:], codes[cut:], 6)), X, codes)


@pytest.mark.parametrize("dtype", ["u1", "f2", ">f8", "?"])
def test_any_dtype_from_a_read_only_file_in_fortran_order(dtype, tmp_path):
    X = np.random.default_rng(0).integers(0, 4, size=(50, 3)) * 80
    X, codes = X.astype(dtype, order="F"), np.arange(50) % 4
    np.save(tmp_path / "X.npy", X)
    found = class_statistics(np.load(tmp_path / "X.npy", mmap_mode="r"), codes, 4)
    check(found, X.astype(np.float64), codes)
