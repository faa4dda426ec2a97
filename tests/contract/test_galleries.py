"""Filters, modes and edits, for every measure."""

import numpy as np
import pytest

import cdm
from cdm._base.measure import scorer_of

from cases import every, take
from support.checks import assert_precise, assert_top_k

LABELS = np.array([0, 1, 2, 0, 3, 1, 4, 0, 5, 2, 6, 7])


def pools(case):
    return ["set", "modes"] if scorer_of(case.fitted()).kind == "ratio" else ["set"]


def assert_same(gallery, expected, queries):
    assert sorted(gallery.labels) == sorted(expected.labels)
    found = gallery.similarity(queries)[:, gallery.index(expected.labels)]
    assert_precise(found, expected.similarity(queries))


@every()
def test_among_is_a_search_of_those_entries(case):
    rows, queries = case.rows(0, 12)[0], case.rows(20, 24)[0]
    for pool in pools(case):
        gallery = cdm.Gallery(case.fitted(), rows, LABELS, pool=pool)
        gallery.remove(3)
        mask = np.isin(gallery.labels, [1, 2, 5, 7])
        exact = np.where(mask, gallery.similarity(queries), -np.inf)
        for among in (mask, [7, 2, 5, 1]):
            found = gallery.search(queries, 4, among=among, recall=0.9)
            assert_top_k(found.similarity, found.index, exact)


@every()
def test_each_edit_equals_enrolling_afresh(case):
    rows, queries = case.rows(0, 12)[0], case.rows(20, 24)[0]
    for pool in pools(case):

        def afresh(which, labels=LABELS, pool=pool):
            return cdm.Gallery(case.fitted(), take(rows, which), labels[list(which)], pool=pool)

        gallery = afresh(range(5))
        gallery.extend(afresh(range(5, 12)))
        assert_same(gallery, afresh(range(12)), queries)
        gallery.merge([1, 6], 9)
        merged = np.where(np.isin(LABELS, [1, 6]), 9, LABELS)
        assert_same(gallery, afresh(range(12), merged), queries)
        pooling = scorer_of(case.fitted()).pooling
        if pool == "set" and pooling and pooling.sums is None:
            with pytest.raises(ValueError, match="no longer holds the rows"):
                gallery.discard(take(rows, [3]), 0)
            continue
        gallery.discard(take(rows, [3, 4, 10]), merged[[3, 4, 10]])
        assert_same(gallery, afresh([0, 1, 2, 5, 6, 7, 8, 9, 11], merged), queries)


@every()
def test_nothing_in_gives_nothing_out(case):
    rows, gallery = case.rows(0, 3)[0], cdm.Gallery(case.fitted(), [])
    assert gallery.similarity(rows).shape == case.fitted().similarity(rows, []).shape == (3, 0)
    assert len(gallery.above(rows, threshold=0).label) == 0
    if scorer_of(case.fitted()).kind == "ratio":
        assert gallery.identify(rows, prior_new=0.1).p_new.tolist() == [1, 1, 1]
        assert gallery.posterior(rows, prior_new=0.1).tolist() == [[1]] * 3
    gallery.add(rows)
    assert gallery.search([], k=2).index.shape == (0, 2)
    assert gallery.similarity([]).shape == (0, 3)
    assert len(cdm.Clustering(case.fitted(), n_clusters=None).fit_predict([])) == 0
