"""Awkward inputs, for every measure that they apply to."""

import copy

import dask.dataframe as dd
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.utils import get_tags

import cdm
from cdm._base.measure import scorer_of

from cases import every, take
from support.checks import assert_precise, may_be_unusual
from support.data import layouts

dense = every(lambda case: case.dense)
learning = every(lambda case: get_tags(case.make()).target_tags.required)


@dense
@pytest.mark.filterwarnings("ignore:X has feature names")  # polars always has some
def test_every_layout_gives_the_same_scores(case, tmp_path):
    measure, (X, _) = case.fitted(), case.rows(0, 7)
    exact = measure.similarity(X)
    for name, rows in layouts(X, tmp_path).items():
        assert np.array_equal(measure.similarity(rows, X), exact), name
        assert_precise(cdm.Gallery(measure, rows).similarity(rows), exact, np.float64)


@dense
@pytest.mark.parametrize(
    ("given", "answer"), [("f2", "f4"), (">f4", "f4"), ("u1", "f8"), ("i8", "f8"), ("?", "f8")]
)
def test_every_type_is_scored_as_the_numbers_that_it_holds(case, given, answer):
    measure, (X, _) = case.fitted(), case.rows(0, 7)
    rows = np.abs(X).clip(max=255).astype(given)
    exact = measure.similarity(rows.astype("f8"))
    assert_precise(measure.similarity(rows), exact, answer)
    assert_precise(cdm.Gallery(measure, rows).similarity(rows.astype("f8")), exact, answer)
    assert measure.similarity(rows, X).dtype == np.float64


@dense
def test_a_gallery_does_not_follow_later_changes_to_its_rows(case):
    X, _ = case.rows(0, 7)
    rows = X.copy()
    gallery = cdm.Gallery(case.fitted(), rows)
    before = gallery.similarity(X)
    rows[:] = rows[::-1].copy()
    assert np.array_equal(gallery.similarity(X), before)


@dense
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_located_and_changes_nothing(case, bad):
    X, y = case.data()
    broken = X.copy()
    broken[3, 1] = broken[9, 0] = bad
    measure = copy.deepcopy(case.fitted())
    gallery = cdm.Gallery(measure, X[:4])
    for name, call in [
        ("X", lambda: measure.fit(broken, y)),
        ("Y", lambda: measure.similarity(X, broken)),
        ("X", lambda: gallery.search(broken, k=1)),
        ("Y", lambda: gallery.add(broken)),
    ]:
        with pytest.raises(ValueError, match=f"{name} has .* at row 3, column 1"):
            call()
    assert len(gallery) == 4
    assert np.array_equal(measure.similarity(X[:4]), case.fitted().similarity(X[:4]))


@dense
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # a cohort has none
def test_wrong_shapes_and_columns(case):
    measure, (X, y) = case.fitted(), case.data()
    with pytest.raises(ValueError, match=r"Reshape your data with X.reshape\(1, -1\)"):
        measure.similarity(X[0])
    with pytest.raises(ValueError, match=rf"Y has {X.shape[1] - 1} features.*{X.shape[1]}"):
        measure.similarity(X, X[:, 1:])
    frame = pd.DataFrame(X).add_prefix("x")
    with pytest.raises(ValueError, match="X has other columns"):
        case.make().fit(frame, y).similarity(frame.iloc[:, ::-1])


@dense
@may_be_unusual
def test_a_row_a_million_deviations_away(case):
    measure, (X, _) = case.fitted(), case.rows(0, 6)
    for dtype in ("f4", "f8"):
        rows = np.vstack([X, np.abs(X[:2]) + np.round(1e6 * X.std(axis=0))]).astype(dtype)
        assert np.isfinite(measure.similarity(rows)).all()
        if hasattr(measure, "p_same"):
            assert ((measure.p_same(rows) >= 0) & (measure.p_same(rows) <= 1)).all()
        if getattr(scorer_of(measure).usual, "limits", None) is not None:
            assert (measure.similarity(rows)[-2:] < 0).all()


@every()
def test_nothing_gives_an_empty_answer(case):
    measure, (X, _) = case.fitted(), case.rows(0, 4)
    nothing = take(X, [])
    assert measure.similarity(nothing, X).shape == (0, 4)
    assert measure.distance(X, nothing).shape == (4, 0)
    assert measure.similarity(X, pairs=[]).shape == (0,)
    assert cdm.Gallery(measure, X).search(nothing, k=2).label.shape == (0, 2)
    empty = cdm.Gallery(measure, nothing)
    assert empty.similarity(X).shape == (4, 0)
    assert empty.above(X, threshold=0).index.shape == (0,)
    empty.add(X, ["a", "b", "a", "c"])
    assert empty.similarity(X).shape == (4, 3)


@every()
@pytest.mark.parametrize("pairs", [[[0, 4]], [[-1, 0]], [0, 1], [[0, 1, 2]], [[0.0, 1.0]]])
def test_bad_pairs(case, pairs):
    with pytest.raises((ValueError, TypeError), match="pairs"):
        case.fitted().similarity(case.rows(0, 4)[0], pairs=pairs)


@every()
def test_a_prior_is_a_probability(case):
    measure, (X, _) = case.fitted(), case.rows(0, 2)
    for prior in (0, 1, -0.5, np.nan, "half"):
        with pytest.raises((ValueError, TypeError), match="prior"):
            measure.distance(X, prior=prior)


@learning
def test_neither_the_spelling_of_labels_nor_the_order_of_rows_matters(case):
    (X, y), (rows, _) = case.data(), case.rows(0, 8)
    exact, order = case.fitted().similarity(rows), np.random.default_rng(0).permutation(len(y))
    codes = np.unique(y, return_inverse=True)[1][order]
    for labels in (5 - 7 * codes, pd.Categorical([f"class {code}" for code in codes])):
        refitted = case.make().fit(take(X, order), labels)
        np.testing.assert_allclose(refitted.similarity(rows), exact, rtol=1e-5, atol=1e-5)


@learning
@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_label_is_an_error(case, missing):
    X, y = case.data()
    with pytest.raises(ValueError, match=r"y is missing .* at row 2"):
        case.make().fit(X, [*y[:2].tolist(), missing, *y[3:].tolist()])
    with pytest.raises(ValueError, match="labels for"):
        case.make().fit(X, y[1:])


def test_a_matrix_too_large_for_memory_is_refused_at_once():
    measure, X = cdm.GaussianCDM.from_params([0], [[1]], [[1]]), np.zeros((10**6, 1))
    for call in (measure.similarity, cdm.Gallery(measure, X).similarity):
        with pytest.raises(MemoryError, match=r"search.*above.*pairs"):
            call(X)


@dense
def test_columns_of_vectors_small_floats_and_dask_frames(case):
    measure, X = case.fitted(), case.rows(0, 7)[0].astype(ml_dtypes.bfloat16).astype("f4")
    exact, cells = measure.similarity(X.astype("f8")), X.tolist()
    columns = [
        pd.Series(list(X)),
        pl.Series(cells),
        pl.Series(X),
        pa.chunked_array([cells]),
        list(X),
    ]
    for rows in [*columns, X.astype(ml_dtypes.bfloat16), dd.from_pandas(pd.DataFrame(X), 2)]:
        assert_precise(measure.similarity(rows).astype("f4"), exact)
        assert_precise(cdm.Gallery(measure, rows).similarity(rows).astype("f4"), exact)


@pytest.mark.parametrize("container", [pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("odd", [None, [1.0]])
def test_a_cell_that_is_no_such_vector_is_named(container, odd):
    measure = cdm.GaussianCDM.from_params([0, 0], np.eye(2), np.eye(2))
    with pytest.raises(ValueError, match="Row 2 of X"):
        measure.similarity(container([[1.0, 2.0], [3.0, 4.0], odd, [5.0, 6.0]]))


def test_a_fit_too_large_for_memory_fails_at_once(monkeypatch):
    monkeypatch.setattr("cdm._util.memory._memory_limit", lambda: 3e9)
    X = np.broadcast_to(np.uint8(1), (12_500, 12_000))
    with pytest.raises(MemoryError, match=r"12,500 x 12,000 rows needs over 7.5 GiB.*PCA"):
        cdm.GaussianCDM().fit(X, np.arange(12_500) // 5)


@every(lambda case: get_tags(case.make()).target_tags.required and "own" not in case.name)
def test_rows_labelled_minus_one_are_left_out(case):
    X, y = case.data()
    # They come first, so that every position moves.
    rows, labels = take(X, [*range(0, 90, 3), *range(len(y))]), np.r_[np.full(30, -1, object), y]
    measure, queries = case.make().fit(rows, labels), case.rows(0, 6)[0]
    assert_precise(measure.similarity(queries), case.fitted().similarity(queries))
    assert measure.score(rows, labels) == case.fitted().score(X, y)


@every(lambda case: get_tags(case.make()).target_tags.required and "own" not in case.name)
def test_the_prior_is_the_share_of_matches_in_training(case):
    measure, y, X = case.fitted(), case.data()[1], case.rows(0, 6)[0]
    assert hasattr(measure, "prior_") == (scorer_of(measure).kind == "ratio")
    if hasattr(measure, "prior_"):
        assert measure.prior_ == pytest.approx((y[:, None] == y)[np.triu_indices(len(y), 1)].mean())
        expected = measure.p_same(X, prior=measure.prior_)
        for found in (
            measure.p_same(X),
            1 - measure.distance(X),
            cdm.Gallery(measure, X).p_same(X),
        ):
            assert_precise(found, expected)
