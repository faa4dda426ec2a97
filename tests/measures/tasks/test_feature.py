"""FeatureCDM against plain counting, and on tables as people hold them."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._core.forms.lookup import Lookup
from cdm._engine.scores import Tiled
from cdm._heldout.leave_one_out import neighbour_losses

from cases.tables import mixed, numbers
from reference import tables as reference
from support.checks import assert_precise, assert_top_k
from support.data import layouts
from support.machine import machines, seeds

KINDS = {
    "few words": lambda rng: f"word {rng.integers(4)}",
    "many words": lambda rng: f"word {rng.integers(45)}",
    "ids": lambda rng: f"id {rng.integers(2**60)}",
    "reals": lambda rng: rng.normal(),
    "few numbers": lambda rng: float(rng.integers(5)),
    "mostly zero": lambda rng: max(rng.normal() - 0.5, 0.0),
}


@given(
    seeds,
    machines,
    st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=4).filter(
        lambda kinds: set(kinds) != {"ids"}
    ),
    st.sampled_from(["difference", "expected_loss"]),
    st.sampled_from([1, 2]),
    st.integers(2, 4),
    st.booleans(),
    st.sampled_from([0, 1, 2.5]),
    st.sampled_from([(1, 131), (7, 65), (13, 3)]),
)
def test_distances_are_those_of_counting(
    seed, machine, kinds, form, p, n_classes, costly, smoothing, shape
):
    rng = np.random.default_rng(seed)
    gaps = rng.choice([0, 0.2], len(kinds))
    X, queries, entries = (
        [
            [
                None if rng.random() < gap else KINDS[k](rng)
                for k, gap in zip(kinds, gaps, strict=True)
            ]
            for _ in range(count)
        ]
        for count in (150, *shape)
    )
    queries[0][0] = None
    y = rng.permutation(150) % n_classes
    loss = rng.uniform(0, 5, (n_classes, n_classes)) if costly else 1 - np.eye(n_classes)
    categorical = [kind in ("few words", "many words", "ids") for kind in kinds]
    exact = reference.feature_distances(
        X, y, queries, entries, categorical, form, p, loss, smoothing
    )
    measure = cdm.FeatureCDM(form=form, p=p, loss=loss if costly else None, smoothing=smoothing)
    pairs = rng.integers(shape, size=(20, 2))
    with machine.running():
        measure.fit(X, y)
        assert_precise(measure.distance(queries, entries), exact)
        assert_precise(measure.distance(queries, entries, pairs=pairs), exact[tuple(pairs.T)])
        found = cdm.Gallery(measure, entries).search(queries, k=3)
    assert_top_k(found.similarity, found.index, -exact)


def test_the_papers_numbers_and_the_orientation_of_the_loss():
    X, y = [["query"]] * 10 + [["neighbour"]] * 10, [0] * 8 + [1] * 2 + [0] * 9 + [1]
    for loss, expected in [(None, [0.26, 0.32]), ([[0, 10], [1, 0]], [1.88, 1.76])]:
        measure = cdm.FeatureCDM(form="expected_loss", loss=loss, smoothing=0).fit(X, y)
        assert_precise(measure.distance([["query"]], [["neighbour"], ["query"]]), expected)


def test_frames_arrays_and_lists_give_the_same_scores():
    frame, y = mixed()
    exact = cdm.FeatureCDM().fit(frame, y).similarity(frame)
    cells = frame.astype(object).where(frame.notna(), None)
    polars = pl.DataFrame(cells.to_dict("list")).with_columns(pl.col("grade").cast(pl.String))
    tables = [
        frame.convert_dtypes(),
        frame.astype({"colour": "category", "town": object}),
        frame.set_axis(range(6), axis=1).set_axis(frame.index[::-1]),
        polars,
        polars.with_columns(
            pl.col("colour").cast(pl.Categorical), pl.col("size").fill_null(np.nan)
        ),
    ]
    for X in tables:
        assert_precise(cdm.FeatureCDM().fit(X, y).similarity(X), exact)
    for X in (cells, frame.to_numpy(), cells.to_numpy().tolist()):
        assert_precise(cdm.FeatureCDM(categorical=[3]).fit(X, y).similarity(X), exact)


@pytest.mark.filterwarnings("ignore:X has feature names")  # polars always has some
def test_layouts_and_types_of_numbers(tmp_path):
    X, y = numbers()
    measure = cdm.FeatureCDM().fit(X, y)
    exact = measure.similarity(X)
    for name, rows in layouts(X, tmp_path).items():
        assert np.array_equal(measure.similarity(rows, X), exact), name
    narrow = X.astype("f4")
    for rows in (narrow, pd.DataFrame(narrow), pl.DataFrame(narrow)):
        assert_precise(measure.similarity(rows), measure.similarity(narrow.astype("f8")), "f4")
    masked = np.ma.masked_greater(X, X.mean(axis=0))
    assert np.array_equal(measure.similarity(masked), measure.similarity(masked.filled(np.nan)))
    for changed in (X * 1e-4, X * [1, 1e6, 1, 1], X + 1e6):
        assert_precise(cdm.FeatureCDM().fit(changed, y).similarity(changed), exact)


def test_times_decimals_and_booleans(tmp_path):
    days = np.random.default_rng(0).integers(40, size=90).tolist()
    y = np.array(days) > 15
    plain = [[day, day, day, day, day > 20] for day in days]
    start = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    steps = [datetime.timedelta(day) for day in days]
    columns = {
        "time": [start + step for step in steps],
        "date": [start.date() + step for step in steps],
        "wait": steps,
        "price": [Decimal(day) for day in days],
        "late": [day > 20 for day in days],
    }
    exact = cdm.FeatureCDM(p=1).fit(plain, y).similarity(plain)
    for X in (pd.DataFrame(columns), pl.DataFrame(columns)):
        cdm.save(cdm.FeatureCDM(p=1).fit(X, y), tmp_path / "measure")
        assert_precise(cdm.load(tmp_path / "measure").similarity(X), exact)


@pytest.mark.parametrize("form", ["difference", "expected_loss"])
def test_ids_and_constant_columns_change_nothing(form):
    frame, y = mixed()
    frame = frame.drop(columns="id")
    rows = np.arange(len(y))
    wider = frame.assign(id=rows.astype(str), number=1000 + 2 * y.argsort().argsort())
    wider = wider.assign(one=1.5, word="same", empty=None)
    measure = cdm.FeatureCDM(form=form).fit(wider, y)
    assert measure.is_ignored_.tolist() == [False] * 5 + [True] * 5
    exact = cdm.FeatureCDM(form=form).fit(frame, y).similarity(frame)
    assert np.array_equal(measure.similarity(wider.assign(one=rows, empty="new")), exact)
    assert not cdm.FeatureCDM(categorical=[]).fit(wider, y).is_ignored_[6]
    with pytest.warns(UserWarning, match="all distances are 0"):
        measure.fit(wider[["id", "one"]], y)
    assert not measure.distance(wider[["id", "one"]]).any()


def test_intervals_are_categories_that_can_be_saved(tmp_path):
    X, y = pd.DataFrame({"age": pd.cut(np.arange(20), 2)}), np.arange(20) // 10
    cdm.save(cdm.FeatureCDM(smoothing=0).fit(X, y), tmp_path / "measure")
    assert_precise(cdm.load(tmp_path / "measure").distance(X), y[:, None] != y)


def test_the_prior_stands_in_for_what_was_not_seen():
    measure = cdm.FeatureCDM(smoothing=0).fit([["a"]] * 3 + [["b"]] * 2, [0, 0, 0, 1, 1])
    assert_precise(measure.distance([["new"], [None]], [["a"], ["b"]]), [[0.4, 0.6]] * 2)


def test_codes_can_be_named_numbered_or_masked():
    frame = pd.DataFrame({"size": np.arange(60) / 7, "code": np.arange(60) % 20})
    y = np.arange(60) % 2
    words = frame.astype({"code": str})
    exact = cdm.FeatureCDM().fit(words, y).similarity(words)
    for categorical in (["code"], np.array([1]), [False, True]):
        measure = cdm.FeatureCDM(categorical=categorical).fit(frame, y)
        assert np.array_equal(measure.similarity(frame.astype(float)), exact)


def test_smoothing_quietens_noise_but_not_signal():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    for column, strength in [(rng.integers(100, size=600), 64), (np.arange(600) % 100, 1)]:
        X = column.astype(str)[:, None]
        exact = cdm.FeatureCDM(smoothing=strength).fit(X, y).distance(X[:20])
        assert_precise(cdm.FeatureCDM().fit(X, y).distance(X[:20]), exact)


def test_p_is_the_one_with_better_neighbours():
    def neighbour_error(p):
        found = cdm.Gallery(cdm.FeatureCDM(p=p).fit(X, y), X).search(k=5)
        return np.mean(y[found.index] != y[:, None])

    X, y = load_digits(return_X_y=True)
    assert neighbour_error(2) < neighbour_error(1)
    assert cdm.FeatureCDM().fit(X, y).p_ == 2
    # Gross errors in single cells are what the 1-norm forgives.
    rng = np.random.default_rng(0)
    y = np.arange(2500) % 10
    X = np.where(rng.random((2500, 20)) < 0.5, rng.integers(10, size=(2500, 20)), y[:, None])
    assert cdm.FeatureCDM().fit(X, y).p_ == 1


def test_tied_neighbours_share_the_last_place():
    similarity = -np.array([0.0, 1, 1, 1, 2, 2, 2, 2]) * np.ones((8, 1))
    scores = Tiled(similarity.shape, similarity.dtype, lambda *at: similarity[at], None, (8, 8))
    labels, loss = np.array([0, 1, 0, 0, 1, 0, 0, 0]), np.array([[0, 10], [3.0, 0]])
    assert neighbour_losses(scores, labels, loss)[0] == pytest.approx(3 * (1 + 2 / 4) / 5)


def test_rewards_give_negative_distances_and_need_p_1():
    settings = {"form": "expected_loss", "loss": -np.eye(4)}
    X, y = numbers()
    assert (cdm.FeatureCDM(**settings).fit(X, y).distance(X) < 0).all()
    with pytest.raises(ValueError, match="Use p=1"):
        cdm.FeatureCDM(**settings, p=2).fit(X, y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(weight=f.weight.mask(f.index == 3, np.inf)), "Row 3.*'weight'.*inf"),
        (lambda f: f.assign(size="big"), "Row 0, column 'size' of X is 'big'"),
        (lambda f: f.assign(grade=f.grade.astype(str)), "'grade'.*one type"),
        (lambda f: f.assign(colour=[[1]] * len(f)), "'colour'.*string, a number"),
        (lambda f: f.assign(weight=1j), "Complex"),
        (lambda f: f.iloc[:, ::-1], "other columns"),
        (lambda f: f.rename(columns={"id": "size"}), "two columns of one name"),
        (lambda f: f.iloc[0].tolist(), "Reshape"),
        (lambda f: pl.LazyFrame({"size": [1]}), "other columns"),
        (lambda f: pl.from_pandas(f).with_columns(size=pl.struct("size")), "own column"),
        (lambda f: sparse.eye_array(6), "toarray"),
    ],
)
def test_bad_rows_are_explained(change, message):
    frame, y = mixed()
    with pytest.raises((ValueError, TypeError), match=message):
        cdm.FeatureCDM(p=1).fit(frame, y).similarity(change(frame))


@pytest.mark.parametrize(
    "setting",
    [
        {"form": "sum"},
        *({"p": p} for p in (3, True, "2", [1], None)),
        *({"categorical": c} for c in ("size", 3, ["nowhere"], [6], [-1], [0.5], [True])),
        *({"smoothing": s} for s in (-1, np.inf, "some", None)),
        {"loss": np.eye(3)},
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(setting):
    frame, y = mixed()
    measure = cdm.FeatureCDM().fit(frame, y)
    before = measure.similarity(frame)
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(setting))}"):
        measure.set_params(**setting).fit(frame.iloc[:, ::-1], y)
    assert np.array_equal(measure.similarity(frame), before)


@pytest.mark.parametrize("measure", [cdm.FeatureCDM(), cdm.LocalCDM()])
def test_labels_must_be_classes(measure):
    X, _ = numbers()
    for y, message in [(np.zeros(len(X)), "one class"), (X[:, 0].round(2), "continuous")]:
        with pytest.raises(ValueError, match=message):
            measure.fit(X, y)


def test_the_core_refuses_a_code_outside_its_table():
    codes, vectors = np.array([[2]], np.uint8), np.zeros((1, 0, 1))
    with pytest.raises(ValueError, match="outside its table"):
        Lookup(np.zeros((1, 2, 2)), codes * 0, codes, vectors, vectors, False, False)


@parametrize_with_checks([cdm.FeatureCDM(), cdm.FeatureCDM(form="expected_loss", p=2)])
def test_scikit_learn(estimator, check):
    check(estimator)
