from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cdm
from cdm._clustering import grouping

from support.machine import seeds

MEASURE = cdm.GaussianCDM.from_params([0, 0], 9 * np.eye(2), np.eye(2))


@settings(max_examples=3 * settings.default.max_examples)
@given(
    seeds,
    st.integers(2, 60),
    st.sampled_from([0, 2, 3, 9]),
    st.booleans(),
    st.booleans(),
    st.data(),
)
def test_constraints_hold_exactly_whatever_the_scores_say(
    seed, n, n_groups, in_a_matrix, ordered, data
):
    rng = np.random.default_rng(seed)
    X = 3 * rng.normal(size=(3, 2))[rng.integers(3, size=n)] + rng.normal(size=(n, 2))
    apart = rng.integers(-(n_groups != 2), n_groups, n)
    known = np.where(
        rng.random(n) < data.draw(st.sampled_from([0, 0.3])), rng.integers(4, size=n), -1
    )
    first = np.unique(known * 10 + apart, return_index=True)[1]
    known[(apart >= 0) & ~np.isin(np.arange(n), first)] = -1
    n_known = len(set(known) - {-1})
    least = max(n_known, np.bincount(apart + 1)[1:].max(initial=1))
    count = data.draw(st.none() | st.just(least) | st.integers(least, n_known + (known < 0).sum()))
    with mock.patch.object(grouping, "_MOST_ROWS_IN_A_MATRIX", 6000 * in_a_matrix):
        found = cdm.Clustering(MEASURE, count, ordered=ordered).fit(X, known=known, apart=apart)
    together = found.labels_[:, None] == found.labels_
    assert count in (None, found.n_clusters_)
    assert np.array_equal(
        together[known >= 0][:, known >= 0], known[known >= 0, None] == known[known >= 0]
    )
    assert (together & (apart[:, None] == apart))[apart >= 0].sum() == (apart >= 0).sum()
    assert ((found.probabilities_ >= 0) & (found.probabilities_ <= 1 + 1e-9)).all()


def test_a_link_competes_with_its_rivals():
    scores = np.full((4, 4), -20.0)
    scores[:2, 2:] = [[10, 9], [9, -20]]
    found = cdm.Clustering("precomputed").fit(np.maximum(scores, scores.T), apart=[0, 0, 1, 1])
    assert found.labels_.tolist() == [0, 1, 1, 0]
    assert found.probabilities_.min() > 0.99
    scores[:2, 2:] = [[10, 10], [-20, -20]]
    found.fit(np.maximum(scores, scores.T), apart=[0, 0, 1, 1])
    assert found.probabilities_ == pytest.approx([0.5, 1, 0.5, 0.5], abs=0.01)


@pytest.mark.parametrize("overlap", [0, 100, 300])
def test_the_more_rows_have_a_partner_the_less_evidence_a_link_needs(overlap):
    rng = np.random.default_rng(0)
    measure = cdm.GaussianCDM.from_params([0] * 12, 6 * np.eye(12), np.eye(12))
    y = np.r_[np.arange(300), np.arange(300) + 300 - overlap]
    X = np.sqrt(6) * rng.normal(size=(600, 12))[y] + rng.normal(size=(600, 12))
    found = cdm.Clustering(measure).fit(X, apart=np.arange(600) < 300)
    linked = found.labels_[:300, None] == found.labels_[300:]
    assert (linked & (y[:300, None] == y[300:])).sum() >= (0.9 if overlap == 300 else 0.5) * overlap
    assert linked.sum() <= overlap + 10
    assert found.prior_ * 300**2 == pytest.approx(overlap, abs=25)


@pytest.mark.parametrize(
    "known",
    [
        ["a", None, "b", "a"],
        ["a", -1, "b", "a"],
        np.array(["a", -1, "b", "a"]),
        [7, np.nan, 0, 7],
        pd.Series(["a", pd.NA, "b", "a"], dtype="string"),
        pd.Categorical(["a", None, "b", "a"]),
    ],
)
def test_unknown_labels_may_be_written_in_any_usual_way(known):
    X = [[0, 0], [9, 9], [0, 0], [9, 9]]
    assert cdm.Clustering(MEASURE, threshold=-1e3).fit_predict(X, known=known).tolist() == [
        0,
        0,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("count", "constraints", "message"),
    [
        (None, {"known": [5, 1, -1, 1], "apart": [0, 2, 2, 2]}, "Rows 1 and 3 have the same label"),
        (2, {"known": [5, 1, -1, 2]}, "n_clusters=2 is too few: the 3 rows 0, 1, 3 have different"),
        (2, {"apart": [0, 2, 2, 2]}, "rows 1, 2, 3 share a group"),
        (4, {"known": [5, 5, -1, -1]}, "too many: known ties the rows 0, 1"),
        (None, {"apart": [0, 1]}, "apart has 2 labels for 4 rows"),
    ],
)
def test_a_contradiction_names_its_rows(count, constraints, message):
    with pytest.raises(ValueError, match=message):
        cdm.Clustering(MEASURE, count).fit(np.eye(4, 2), **constraints)
