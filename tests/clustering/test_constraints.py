from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import cdm
from cdm._base.measure import scorer_of
from cdm._clustering import grouping
from cdm._clustering.bounds import check_bounds
from cdm._graph import comparisons
from cdm._graph.knowledge import Knowledge
from cdm._index.index import Index

from support.machine import seeds
from support.records import people

MEASURE = cdm.GaussianCDM.from_params([0, 0], 9 * np.eye(2), np.eye(2))


@settings(max_examples=2 * settings.default.max_examples)
@given(
    seeds,
    st.integers(2, 60),
    st.sampled_from([0, 2, 3, 9]),
    st.booleans(),
    st.data(),
)
def test_constraints_hold_exactly_whatever_the_scores_say(seed, n, n_groups, ordered, data):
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
    found = cdm.Clustering(MEASURE, count, ordered=ordered).fit(X, known=known, apart=apart)
    together = found.labels_[:, None] == found.labels_
    assert count in (None, found.n_clusters_)
    assert np.array_equal(
        together[known >= 0][:, known >= 0], known[known >= 0, None] == known[known >= 0]
    )
    assert (together & (apart[:, None] == apart))[apart >= 0].sum() == (apart >= 0).sum()
    assert ((found.probabilities_ >= 0) & (found.probabilities_ <= 1 + 1e-9)).all()


def grouped(measure, X, knowledge, count=None, threshold=None, ordered=False):
    rows = Index.of(scorer := scorer_of(measure), scorer.check(X, "X"))
    chosen = grouping.Settings(count or 1, count or len(X), None, threshold, ordered, False)
    return grouping.grouped(rows, knowledge, chosen)


@settings(max_examples=2 * settings.default.max_examples)
@given(
    seeds,
    st.integers(8, 50),
    st.sampled_from([None, 0.0]),
    st.sampled_from([0, 2, 12]),
    st.sampled_from([0, 6000]),
    st.booleans(),
    st.booleans(),
)
def test_verdicts_hold_with_everything_else(seed, n, threshold, n_sources, most, ordered, counted):
    # The truth has nothing to do with the rows, and all that is known follows from it.
    rng = np.random.default_rng(seed)
    X, y = 3 * rng.normal(size=(n, 2)), rng.permutation(n) % (n // 2 if n_sources == 2 else 5)
    turns = np.array([np.sum(y[:row] == y[row]) for row in range(n)])
    sources, pairs = np.where(turns < n_sources, turns, -1), rng.permutation(n)[:8].reshape(-1, 2)
    pairs = np.vstack([pairs, np.flatnonzero(y == 0)[:2]])
    known = Knowledge(np.where(rng.random(n) < 0.2, y, -1), sources, pairs, np.equal(*y[pairs].T))
    count = min(y.max() + 4, known.units.max() + 1) if counted else None
    with mock.patch.object(grouping, "_MOST_ROWS_IN_A_MATRIX", most):
        labels = grouped(MEASURE, X, known, count, threshold, ordered).labels
    assert count in (None, len(set(labels)))
    assert np.array_equal(np.equal(*labels[pairs].T), known.same)
    given = known.labels >= 0
    assert np.array_equal(labels[given, None] == labels[given], y[given, None] == y[given])
    assert len({*zip(labels[sources >= 0], sources[sources >= 0], strict=True)}) == sum(
        sources >= 0
    )


def test_answers_choose_between_two_good_cuts():
    rng, kinds = np.random.default_rng(0), np.arange(16).repeat(12)
    X = rng.normal(size=(8, 32))[kinds // 2] + 0.58 * rng.normal(size=(16, 32))[kinds]
    X += 0.45 * rng.normal(size=X.shape)
    measure = cdm.GaussianCDM.from_params(np.zeros(32), np.eye(32), 0.25 * np.eye(32))
    # Only the first three of the eight families are asked about.
    pairs = np.array([(24 * f + i, 24 * f + 12 + i) for f in range(3) for i in range(12)])
    refused, confirmed = (
        grouped(measure, X, Knowledge(*np.full((2, 192), -1), pairs, np.full(36, same))).labels[72:]
        for same in (False, True)
    )
    assert adjusted_rand_score(kinds[72:] // 2, confirmed) > 0.85
    assert len(set(refused)) >= len(set(confirmed)) + 3


def test_one_refused_pair_does_not_split_a_class():
    rng, y = np.random.default_rng(0), np.arange(4).repeat(40)
    X = 3 * rng.normal(size=(4, 16))[y] + rng.normal(size=(160, 16))
    measure = cdm.GaussianCDM.from_params(np.zeros(16), 9 * np.eye(16), np.eye(16))
    known = Knowledge(*np.full((2, 160), -1), np.array([[0, 1]]), np.array([False]))
    assert sorted(np.bincount(grouped(measure, X, known).labels)) == [1, 39, 40, 40, 40]


def test_verdicts_that_leave_no_room_for_a_count_are_named():
    known = Knowledge(*np.full((2, 3), -1), np.array([[0, 1], [1, 2], [0, 2]]), np.zeros(3, bool))
    with pytest.raises(ValueError, match="rows 0, 1 differ by a verdict"):
        check_bounds(known, 1, 1, ("n_clusters",) * 2)
    with pytest.raises(ValueError, match=r"in 2 clusters.*Allow more"):
        grouped(MEASURE, np.eye(3, 2), known, 2)


def test_records_meet_a_count_without_a_search():
    frame, y = people()
    measure = cdm.AutoCDM().fit(frame)
    free = cdm.Clustering(measure).fit(frame)
    with mock.patch.multiple(comparisons.OfItems, nearest=None, between=None, matrix=None):
        for count in (2, free.n_clusters_ - 2, free.n_clusters_ + 2):
            found = cdm.Clustering(measure, count).fit(frame)
            assert found.n_clusters_ == count
            assert count == 2 or adjusted_rand_score(y, found.labels_) > 0.9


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
    a, b, c, d = cdm.Clustering(MEASURE, threshold=-1e3).fit_predict(X, known=known)
    assert a == b == d != c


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
