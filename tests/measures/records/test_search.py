"""Searches of records are exact, unless a recall is given."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import cdm
from cdm._index import candidates

from support.records import people

FRAME, Y = people(900, 300)
MEASURE = cdm.AutoCDM().fit(FRAME)
GALLERY = cdm.Gallery(MEASURE, pd.concat([FRAME, FRAME.iloc[[0] * 199]]))
QUERIES = FRAME[:200].assign(town=None)


@pytest.fixture
def proposed(monkeypatch):
    """The numbers of queries that were answered from candidates."""
    counts, scored = [], candidates.Proposed._scored

    def counted(self, rows, *more):
        counts.append(len(rows))
        return scored(self, rows, *more)

    monkeypatch.setattr(candidates.Proposed, "_scored", counted)
    return counts


@pytest.mark.parametrize("recall", [None, 0.95])
def test_every_copy_is_above_a_threshold(recall, proposed):
    exact, found = GALLERY.similarity(QUERIES), GALLERY.above(QUERIES, threshold=5, recall=recall)
    assert (found.query == 0).sum() >= 200
    assert np.array_equal(found.similarity, exact[found.query, found.index])
    assert len(found.index) >= (recall or 1) * (exact >= 5).sum()
    assert (200 in proposed) == bool(recall)


@pytest.mark.parametrize("k", [1, 10])
def test_a_recall_is_kept_by_candidates_or_by_a_scan(k, proposed):
    exact, found = GALLERY.search(QUERIES, k=k), GALLERY.search(QUERIES, k=k, recall=0.95)
    assert (found.similarity >= exact.similarity[:, -1:]).mean() >= 0.95
    assert (200 in proposed) == (k == 1)


def test_entries_against_each_other_at_a_recall():
    gallery = cdm.Gallery(MEASURE, FRAME)
    gallery.remove(3)
    exact, found = (gallery.above(threshold=7, recall=own) for own in (None, 0.95))
    assert set(zip(found.query, found.index, strict=True)) <= set(
        zip(exact.query, exact.index, strict=True)
    )
    assert len(found.index) >= 0.95 * len(exact.index) > 200


@pytest.mark.parametrize("labelled", [False, True])
def test_a_column_of_vectors_proposes_candidates(labelled):
    rng, y = np.random.default_rng(0), np.arange(300).repeat(4)
    vectors = rng.normal(size=(300, 64))[y] + 0.6 * rng.normal(size=(1200, 64))
    frame = pd.DataFrame({"channel": rng.choice(["web", "app"], 1200), "vector": list(vectors)})
    measure = cdm.AutoCDM().fit(frame, y if labelled else None)
    assert adjusted_rand_score(y, cdm.Clustering(measure).fit_predict(frame)) > 0.95
