"""Linking two tables, lists of strings or arrays."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import cdm

from support.data import classes
from support.records import people

FRAME, Y = people(300, 260)
FIRST = np.diff(Y, prepend=-1) > 0
CUSTOMERS, ORDERS = (FRAME[own].reset_index(drop=True) for own in (FIRST, ~FIRST))
TRUTH = set(zip(Y[~FIRST].tolist(), range(260), strict=True))
LINKS = cdm.link(CUSTOMERS, ORDERS)


def pairs_of(links):
    return set(zip(links.left.tolist(), links.right.tolist(), strict=True))


def test_a_customer_keeps_all_of_their_orders():
    assert pairs_of(LINKS) == TRUTH
    assert LINKS.probability.min() > 0.5
    pairs = np.c_[LINKS.left, LINKS.right]
    np.testing.assert_allclose(
        LINKS.measure.similarity(CUSTOMERS, ORDERS, pairs=pairs), LINKS.similarity
    )


def test_so_does_the_only_customer_who_has_several():
    once = np.unique(Y[~FIRST], return_index=True)[1]
    many = CUSTOMERS.iloc[[7] * 20].assign(
        street=[f"{CUSTOMERS['street'][7]}{c}" for c in "abcdefghijklmnopqrst"]
    )
    links = cdm.link(CUSTOMERS, pd.concat([ORDERS.iloc[once], many]))
    assert (links.left[links.right >= len(once)] == 7).sum() == 20


@pytest.mark.parametrize("relation", ["1:1", "1:m", "m:1", "m:m"])
def test_a_relation_holds(relation):
    left = pd.concat([CUSTOMERS, CUSTOMERS[:40].assign(height=np.nan), CUSTOMERS[40:60]])
    links = cdm.link(left, ORDERS, relation=relation)
    assert (np.bincount(links.right).max() > 1) == (relation[0] == "m")
    assert (np.bincount(links.left).max() > 1) == (relation[2] == "m")
    assert (links.left % 300 == Y[~FIRST][links.right])[links.left < 340].all()


@pytest.mark.parametrize(
    ("relation", "count"), [("auto", 40), ("1:1", 30), ("m:1", 40), ("m:m", 1200)]
)
def test_equal_rows_pair_off(relation, count):
    left, right = (pd.concat([CUSTOMERS[1:], CUSTOMERS.iloc[[0] * n]]) for n in (40, 30))
    links = cdm.link(left, right, relation=relation)
    equal = links.left >= 299
    assert (equal.sum(), len(set(links.right[equal]))) == (count, 30)
    assert len(pairs_of(links)) == len(links) == 299 + count


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.iloc[:, ::-1].rename(columns=str.upper),
        lambda frame: (
            frame.iloc[:, ::-1].set_axis(list("abcde"), axis=1).assign(f="x", g=range(260))
        ),
        lambda frame: frame.assign(born=frame["born"].dt.strftime("%d %b %Y")).add_prefix("my "),
        lambda frame: pl.DataFrame(frame.to_dict("list")).cast({"height": pl.String}),
    ],
)
def test_columns_may_differ_in_name_order_and_type(change):
    links = cdm.link(CUSTOMERS, change(ORDERS))
    assert pairs_of(links) == TRUTH
    assert list(links.measure.feature_names_in_) == list(CUSTOMERS)


@pytest.mark.parametrize("columns", [None, {"given": "name", "family": "name"}])
def test_a_name_in_two_columns_meets_one_in_one(columns):
    given, family = ORDERS["name"].str.split(expand=True).to_numpy().T
    right = ORDERS.drop(columns="name").assign(given=given, family=family)
    np.testing.assert_allclose(
        cdm.link(CUSTOMERS, right, columns=columns).similarity, LINKS.similarity
    )


def test_strings():
    left, right = ((own["name"] + " " + own["street"]) for own in (CUSTOMERS, ORDERS))
    assert len(pairs_of(cdm.link(left.tolist(), right)) ^ TRUTH) < 10


@pytest.mark.parametrize("kind", [np.array, np.float32, sparse.csr_array])
def test_vectors_under_a_fitted_measure(kind):
    X, y = classes(400, 2, depth=48)
    model = cdm.CosineCDM() if kind is sparse.csr_array else cdm.GaussianCDM()
    X -= X.mean(axis=0)
    measure = model.fit(kind(X[:500]), y[:500])
    links = cdm.link(kind(X[500::2]), kind(X[501::2]), measure=measure, relation="1:1")
    assert links.measure is measure
    assert (links.left == links.right).sum() > 0.9 * max(150, len(links))
    assert links.probability.dtype == (np.float32 if kind is np.float32 else np.float64)


def test_answers_hold_and_are_not_asked_again():
    asked = LINKS.doubts(8)
    sheet = asked.to_frame(CUSTOMERS, ORDERS)
    sheet["same"] = [
        "No" if pair in TRUTH else "yes" for pair in zip(asked.left, asked.right, strict=True)
    ]
    sheet.loc[7, "same"] = None
    links = cdm.link(CUSTOMERS, ORDERS, verdicts=sheet)
    for left, right, same in sheet[["left", "right", "same"]][:7].to_numpy():
        assert ((left, right) in pairs_of(links)) == (same == "yes")
    assert not pairs_of(links.doubts(200)) & pairs_of(asked)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_sheet_is_in_the_library_of_the_rows(kind):
    left, right = (kind(own.to_dict("list")) for own in (CUSTOMERS, ORDERS))
    sheet = LINKS.to_frame(left, right)
    assert type(sheet) is type(left) is type(cdm.link(left, right).to_frame())
    names = sheet.column_names if kind is pa.table else list(sheet.columns)
    assert names[:7] == [
        "left",
        "right",
        "similarity",
        "probability",
        "same",
        "name_left",
        "name_right",
    ]
    assert np.array_equal(sheet["street_right"], ORDERS["street"][LINKS.right])
    assert pairs_of(cdm.link(left, right, verdicts=sheet)) == TRUTH


def test_no_rows_and_one_row():
    assert len(cdm.link([], ["acme"])) == len(cdm.link(CUSTOMERS, ORDERS[:0]).to_frame()) == 0
    assert pairs_of(cdm.link(CUSTOMERS, ORDERS[:1])) == {(Y[~FIRST][0], 0)}


@pytest.mark.parametrize(
    ("right", "settings", "message"),
    [
        (ORDERS, {"relation": "many"}, "relation must be one of"),
        (ORDERS, {"columns": {"name": "nme"}}, "'nme', which is no column of left"),
        ({"x": ["qqq www", "zzz"], "y": ["jjj", "xxx"]}, {}, "No column of left"),
        (ORDERS, {"verdicts": [(0, 260, 1)]}, "position from 0 to 259"),
        (ORDERS, {"verdicts": [(0, 1, 1), (0, 1, 0)]}, "Row 1 of verdicts says that rows 0 and 1"),
        (
            ORDERS,
            {"verdicts": [(0, 1, 1), (0, 2, 1)], "relation": "1:1"},
            "Rows 0 and 1 of verdicts",
        ),
        (ORDERS, {"measure": cdm.GaussianCDM()}, "cannot be without labels"),
    ],
)
def test_mistakes_are_named(right, settings, message):
    with pytest.raises(ValueError, match=message):
        cdm.link(CUSTOMERS, right, **settings)


def test_a_sheet_needs_the_rows_that_were_linked():
    with pytest.raises(TypeError, match="needs both"):
        LINKS.to_frame(CUSTOMERS)
    with pytest.raises(ValueError, match="Y has 5 rows"):
        LINKS.to_frame(CUSTOMERS, ORDERS[:5])


def split_customers():
    given, family = zip(*CUSTOMERS["name"].str.split(), strict=True)
    return CUSTOMERS.drop(columns="name").assign(given=given, family=family)


@pytest.mark.parametrize("columns", [None, {"c2": "town"}, {"c0": ("given", "family")}])
def test_the_measure_takes_either_table_and_named_columns_add_to_the_guesses(columns, tmp_path):
    left, right = split_customers(), ORDERS.set_axis([f"c{i}" for i in range(5)], axis=1)
    links = cdm.link(left, right, columns=columns)
    assert np.array_equal([links.left, links.right], [LINKS.left, LINKS.right])
    assert len(links.measure.measure_.comparisons_) == 5
    assert re.search(r"given \+ family +c0", links.measure.summary_)
    cdm.save(links.measure, tmp_path / "measure")
    pairs = np.column_stack([links.left, links.right])
    scores = cdm.load(tmp_path / "measure").similarity(left, right, pairs=pairs)
    np.testing.assert_allclose(scores, links.similarity)


def test_a_column_can_be_left_out():
    links = cdm.link(CUSTOMERS, ORDERS, columns={"street": None})
    assert "street" not in links.measure.measure_.comparisons_


def test_a_sheet_for_another_order_of_the_rows_is_refused():
    sheets = [LINKS.doubts(6).to_frame(CUSTOMERS, ORDERS).assign(same="no")]
    assert len(cdm.link(CUSTOMERS, ORDERS, verdicts=sheets)) >= len(LINKS) - 6
    with pytest.raises(ValueError, match="shows other cells"):
        cdm.link(CUSTOMERS, ORDERS[::-1], verdicts=sheets)
