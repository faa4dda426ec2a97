"""What AutoCDM does with tables of records."""

from hashlib import md5

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import cdm
from cdm._clustering import estimator as clustering
from cdm._measures.compose.fused import scores as fused_scores

from support.checks import assert_precise
from support.records import people

FRAME, Y = people(400, 200)
MEASURE = cdm.AutoCDM().fit(FRAME)
SCORES = MEASURE.similarity(FRAME[:20])


def kinds(measure):
    return dict(line.rsplit(maxsplit=2)[:2] for line in measure.summary_.splitlines()[2:])


def fitted_by(way):
    frame, y = people(200, 150, seed=1)
    twins = np.flatnonzero(np.diff(y) == 0)[::3]
    if way == "pairs":
        return cdm.AutoCDM().fit_pairs(frame.iloc[twins], frame.iloc[twins + 1])
    if way == "some labels":
        return cdm.AutoCDM(unlabelled=-1).fit(FRAME, np.where(Y < 40, Y, -1))
    return cdm.AutoCDM().fit(frame, y) if way == "labels" else MEASURE


@pytest.mark.parametrize("way", ["labels", "some labels", "pairs", "none"])
def test_duplicates_are_found(way):
    assert adjusted_rand_score(Y, cdm.Clustering(fitted_by(way)).fit_predict(FRAME)) > 0.97


def test_the_share_of_duplicates_is_estimated_and_none_are_invented():
    count = int(MEASURE.summary_.split("About ")[1].split()[0])
    assert count == pytest.approx(((Y[:, None] == Y).sum() - len(Y)) / 2, rel=0.2)
    distinct = people(400, 0)[0]
    with pytest.warns(UserWarning, match="no clear duplicates"):
        measure = cdm.AutoCDM().fit(distinct)
    assert "no sign of duplicates" in measure.summary_
    assert cdm.Clustering(measure).fit(distinct).n_clusters_ == 400


def test_each_column_gets_its_comparison():
    faces = np.random.default_rng(0).normal(size=(400, 8))[Y]
    extra = {"id": np.arange(600), "same": "x", "blank": None, "face": list(faces)}
    assert kinds(cdm.AutoCDM().fit(FRAME.assign(**extra))) == {
        "whole record": "text",
        "name": "text",
        "street": "text",
        "town": "category",
        "height": "number",
        "born": "date",
        "id": "identifier",
        "same": "constant",
        "blank": "empty",
        "face": "vectors",
    }


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.assign(id=np.arange(600) + 7, same="x", blank=np.nan),
        lambda frame: frame.assign(height=frame["height"].map("{:.2f}".format, "ignore")),
        lambda frame: frame.assign(born=frame["born"].astype(str)),
        lambda frame: frame.astype(object).where(frame.notna(), ""),
        lambda frame: frame.astype({"town": "category"}),
        lambda frame: pl.DataFrame(frame.to_dict("list")),
    ],
)
def test_the_same_table_held_otherwise_scores_the_same(change):
    frame = change(FRAME)
    assert_precise(cdm.AutoCDM().fit(frame).similarity(frame[:20]), SCORES)


def test_rare_values_count_for_more_and_missing_ones_for_nothing():
    rows = FRAME.iloc[[0, 0, 0]].assign(town=["york", "ely", None])
    town = MEASURE.measure_.contributions(rows)["town"]
    assert town[1, 1] > town[0, 0] > town[0, 1]
    assert not town[2].any()


def test_a_very_long_cell_and_an_empty_record():
    frame = FRAME[:3].astype(object)
    frame.loc[0, "name"], frame.loc[1:] = "long " * 200_000, None
    scores = MEASURE.similarity(frame)
    assert np.isfinite(scores).all()
    assert scores[1, 2] <= 0


def test_mistakes_name_the_column():
    with pytest.raises(ValueError, match="not in the same order"):
        MEASURE.similarity(FRAME.iloc[:3, ::-1])
    with pytest.raises(ValueError, match=r"only one side has \['town'\]"):
        MEASURE.similarity(FRAME.drop(columns="town"))
    with pytest.raises(ValueError, match="no column to compare: 'a' is constant"):
        cdm.AutoCDM().fit(pd.DataFrame({"a": ["x"] * 5}))


def test_a_register_identifies_a_new_record():
    first = np.unique(Y, return_index=True)[1][:300]
    found = cdm.Gallery(MEASURE, FRAME.iloc[first], Y[first]).identify(FRAME, prior_new=0.3)
    assert np.array_equal(found.p_new > 0.5, Y >= 300)
    assert np.array_equal(found.label[Y < 300], Y[Y < 300])


def test_large_tables_are_searched_by_candidates(monkeypatch):
    gallery = cdm.Gallery(MEASURE, FRAME)
    best, pairs = gallery.search(FRAME[:50], k=1), gallery.above(threshold=7)
    monkeypatch.setattr(fused_scores, "_MOST_ENTRIES_IN_FULL", 0)
    monkeypatch.setattr(clustering, "_MOST_ROWS_IN_A_MATRIX", 0)
    assert_precise(gallery.search(FRAME[:50], k=1).similarity, best.similarity)
    assert np.array_equal(gallery.above(threshold=7).index, pairs.index)
    assert adjusted_rand_score(Y, cdm.Clustering(MEASURE).fit_predict(FRAME)) > 0.97


def test_a_dask_frame_is_taken_as_a_pandas_one():
    frame, y = people(40, 30)
    lazy = dd.from_pandas(frame, npartitions=2)
    expected = cdm.AutoCDM().fit(frame, y).similarity(frame)
    np.testing.assert_allclose(cdm.AutoCDM().fit(lazy, y).similarity(lazy), expected)


def catalogue(n_products, seed):
    """Two shops' titles. Each word narrows a product down, so relatives share their first ones."""
    rng, titles = np.random.default_rng(seed), []
    for path in rng.integers(4, size=(n_products, 6)):
        words = [md5(path[:depth].tobytes()).hexdigest()[:6] for depth in range(1, 7)]
        titles += [" ".join(np.delete(words, rng.choice(6, 2, replace=False))) for _ in range(2)]
    return np.array(titles, object), np.arange(len(titles)) // 2


def test_a_few_pairs_do_not_make_similar_products_sure_matches():
    measure = cdm.AutoCDM().fit_pairs(*catalogue(50, seed=0)[0].reshape(-1, 2).T)
    titles, y = catalogue(600, seed=1)
    first, second = np.triu_indices(len(y), 1)
    same = y[first] == y[second]
    claims = measure.p_same(titles, prior=same.mean())[first, second]
    assert claims[same].mean() > 100 * claims[~same].mean()
    assert not (claims[~same] > 0.9).any()
