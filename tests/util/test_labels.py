import numpy as np
import pytest

from cdm._util.labels import as_labels, match_share, unlabelled_rows


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, -1, 1, -1], [1, 3]),
        ([2.0, -1.0], [1]),
        (["ada", -1, "bo"], [1]),
        ([-1, -1], [0, 1]),
        ([-1, 1, 1], []),
        ([-2, -1, 0], []),
        (["-1", "0", "1"], []),
        ([True, False], []),
    ],
)
def test_where_minus_one_means_no_label(labels, expected):
    assert np.flatnonzero(unlabelled_rows(as_labels(labels, "y"))).tolist() == expected


def test_the_share_of_matches_counts_every_pair():
    assert match_share(np.array([0, 0, 0, 1, 1])) == 4 / 10
    assert match_share(np.arange(3)) is match_share(np.zeros(3, int)) is None
