"""Tables and cells as people hold them."""

import decimal
from datetime import UTC, date, datetime, timedelta, timezone

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cdm

from support.checks import assert_precise
from support.records import people

FRAME, Y = people(150, 80)
RNG = np.random.default_rng(0)
WIDE = FRAME.assign(
    phone=RNG.integers(10**8, 10**9, 150)[Y],
    price=RNG.lognormal(7, 1, 150).round(2)[Y],
    blood=RNG.choice(["A+", "A-", "B+", "<1", ">1"], 150)[Y],
    lat=RNG.uniform(40, 60, 150)[Y],
    lon=RNG.uniform(-9, 20, 150)[Y],
    mails=[[f"{name}@a.org", f"{name[:5]}@b.org"] for name in FRAME["street"]],
    face=list(RNG.normal(size=(150, 32))[Y] + 0.3 * RNG.normal(size=(len(Y), 32))),
)
MEASURE, OF_WIDE = cdm.RecordCDM().fit(FRAME), cdm.RecordCDM().fit(WIDE)
SCORES = MEASURE.similarity(FRAME[:20])


def evidence(column, first, *others):
    """Of a cell against itself, and then against each of the others."""
    terms = OF_WIDE.contributions({column: [first]}, {column: [first, *others]})
    return terms[column][0]


def test_each_column_gets_its_comparison():
    extra = {"id": np.arange(len(Y)) + 7, "same": "x", "blank": None, "soc_sec_id": WIDE["phone"]}
    measure = cdm.RecordCDM().fit(
        WIDE.assign(**extra, spot=[*zip(WIDE["lat"], WIDE["lon"], strict=True)])
    )
    assert measure.comparisons_ == {
        **dict.fromkeys(["name", "street"], "text"),
        **dict.fromkeys(["town", "blood"], "category"),
        **dict.fromkeys(["height", "price"], "number"),
        **dict.fromkeys(["phone", "soc_sec_id"], "code"),
        **dict.fromkeys([("lat", "lon"), "spot"], "position"),
        **dict.fromkeys(["id", "same", "blank"]),
        "born": "date",
        "mails": "set",
        "face": "vector",
    }
    assert all(why in measure.summary_ for why in ("row number", "constant", "empty"))


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.assign(id=np.arange(len(frame)) + 7, same="x", blank=np.nan),
        lambda frame: frame.assign(height=frame["height"].map("{:.2f}".format, "ignore")),
        lambda frame: frame.assign(born=frame["born"].astype(str)),
        lambda frame: frame.astype({"height": "f4", "town": "category"}),
        lambda frame: frame.astype(object).where(frame.notna(), ""),
        lambda frame: frame.astype(object).where(frame.notna(), "N/A"),
        lambda frame: frame.astype(object).to_numpy(),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: pl.DataFrame(frame.to_dict("list")),
        lambda frame: pl.DataFrame(frame.to_dict("list")).lazy(),
        lambda frame: pa.table(frame.to_dict("list")),
        lambda frame: dd.from_pandas(frame, npartitions=2),
    ],
)
def test_the_same_table_held_otherwise_scores_the_same(change):
    assert_precise(cdm.AutoCDM().fit(change(FRAME)).similarity(change(FRAME[:20])), SCORES)


def test_lists_and_vectors_in_any_frame():
    columns = WIDE[:9].assign(face=[None, *map(list, WIDE["face"][1:9])]).to_dict("list")
    for frame in (pl.DataFrame(columns), pa.table(columns), pd.DataFrame(columns)):
        assert_precise(OF_WIDE.similarity(frame), OF_WIDE.similarity(columns))


def test_a_query_may_have_other_columns():
    assert_precise(MEASURE.similarity(FRAME.iloc[:20, ::-1].assign(seen="today")), SCORES)
    fewer = MEASURE.similarity(FRAME[:20].drop(columns="street"), FRAME[:20])
    assert_precise(fewer, MEASURE.similarity(FRAME[:20].assign(street=None), FRAME[:20]))


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("name", ["IŞIK YILDIZ", "ışık yıldız", "Isik\u00a0Yildiz", "İşik Yildiz"]),
        ("name", ["Søren Łukasz Đuro", "soren lukasz duro", "\ufeffSo\u200bren Lukasz Duro"]),
        ("name", ["مُحَمَّد عَلِي", "محمد علي"]),
        ("name", ["שָׁלוֹם לֵוִי", "שלום לוי"]),
        ("name", ["O\u2019Neil Straße", "oneil strasse"]),
        ("phone", ["02134", 2134.0, "2134.0", 2134, "٢١٣٤", decimal.Decimal("2134.00")]),
        ("phone", ["020 7946 0123", "(020) 7946-0123", "020.7946.0123", 2079460123]),
        ("phone", [123456789012345678, "123456789012345678"]),
        ("price", [1200.5, "1,200.50", "1.200,50", "$1200.5", "1 200,50 €", "1.2005e3"]),
        ("born", ["1981-03-24", "3/24/81", "24.03.1981", "24 March 1981", "Mar 24, 1981"]),
        (
            "born",
            [date(1981, 3, 24), 19810324, "1981-03-24T00:00:00Z", np.datetime64("1981-03-24")],
        ),
        (
            "born",
            [
                datetime(1981, 3, 24, 9, tzinfo=UTC),
                datetime(1981, 3, 24, 11, tzinfo=timezone(timedelta(hours=2))),
                "1981-03-24 04:00-05:00",
            ],
        ),
        ("mails", [["a@x.org", "b@y.org"], ("B@y.org", "a@x.org"), "b@y.org; a@x.org"]),
    ],
)
def test_spellings_of_one_value(column, cells):
    with decimal.localcontext(prec=3):
        found = evidence(column, *cells)
    assert found[0] > 1
    np.testing.assert_allclose(found, found[0], atol=1e-6)


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [
        ("phone", "12E3", "12000"),
        ("phone", "1.10", "1.1"),
        ("phone", 123456789012345678, 123456789012345679),
        ("blood", "A+", "A-"),
        ("blood", "<1", ">1"),
        ("name", "C++", "C#"),
        ("name", "-1", "1"),
        ("name", "かき", "がき"),
        ("price", -1, 1),
    ],
)
def test_different_values_stay_different(column, first, second):
    itself, other = evidence(column, first, second)
    assert abs(itself - other) > 1e-3
    assert OF_WIDE.similarity({column: [first]}, {column: [first, second]}).argmax() == 0


FACE = WIDE["face"][0]


@pytest.mark.parametrize(
    ("column", "cell", "near", "far"),
    [
        ("name", "katherine moss", "catherine moss", "zebulon hix"),
        ("name", "acme limited", "acme ltd", "bolt inc"),
        ("phone", "020 7946 0123", "+44 20 7946 0123", "0131 555 8890"),
        ("price", 1999.97, 2001.12, 52.3),
        ("born", "1979-12-31", "1980-01-01", "1951-06-17"),
        ("born", "1979-04-11", "1979-11-04", "1951-06-17"),
        ("mails", ["a@x.org", "b@y.org"], ["b@y.org"], ["c@z.org"]),
        ("face", FACE, FACE + 0.3 * RNG.normal(size=32), WIDE["face"].iloc[-1]),
    ],
)
def test_a_close_value_speaks_for_a_match_and_a_far_one_against(column, cell, near, far):
    _, close, distant = evidence(column, cell, near, far)
    assert close > 0 > distant


def test_positions_are_close_on_the_globe():
    places = {"lat": [51.5, 51.5003, 41.9], "lon": [179.9999, -179.9999, 12.5]}
    _, close, distant = OF_WIDE.contributions(places)["lat, lon"][0]
    assert close > 0 > distant


def test_a_date_in_three_columns_is_one_date():
    born = FRAME["born"].dt
    frame = FRAME.drop(columns="born").assign(d=born.day, m=born.month, y=born.year)
    measure = cdm.RecordCDM().fit(frame)
    assert measure.comparisons_["y", "m", "d"] == "date"
    assert_precise(measure.similarity(frame[:20]), SCORES)


def test_a_column_decides_whether_the_day_comes_first():
    frame = FRAME.assign(born=FRAME["born"].dt.strftime("%d/%m/%Y"))
    terms = cdm.RecordCDM().fit(frame).contributions({"born": ["04/11/1979", "1979-11-04"]})["born"]
    assert terms[0, 0] == terms[0, 1]


def test_a_name_in_the_wrong_column_counts_and_a_repeated_one_counts_once():
    first, last = FRAME["name"].str.split(expand=True).to_numpy().T
    frame = FRAME.assign(first=first, last=last)
    measure = cdm.RecordCDM().fit(frame)
    terms = measure.contributions(frame[:1], frame[:1].assign(first=last[0], last=first[0]))
    assert min(terms["first"], terms["last"]) > 0
    assert not terms["name"]


@pytest.mark.parametrize(
    ("columns", "cell"),
    [
        (["street"], "unknown"),
        (["born"], "1900-01-01"),
        (["phone"], "0000000000"),
        (["phone"], "020 7946 0999"),
        (["name", "street", "town", "born", "phone"], "test"),
        (["name", "street", "phone"], "keine angabe"),
    ],
)
def test_placeholders_are_missing_and_listed(columns, cell):
    frame = WIDE[[*FRAME, "phone"]].astype(str).astype(object)
    gaps = frame.copy()
    frame.loc[::4, columns], gaps.loc[::4, columns] = cell, None
    measure = cdm.RecordCDM().fit(frame)
    assert repr(cell) in measure.summary_
    assert_precise(measure.similarity(frame[:20]), cdm.RecordCDM().fit(gaps).similarity(gaps[:20]))


def test_a_name_that_looks_like_a_placeholder_is_kept():
    assert evidence("name", "Na")[0] > 0


def test_whole_numbers_are_records_and_measurements_are_not():
    codes = pd.DataFrame({"account": WIDE["phone"], "zip": 10000 + 499 * Y, "year": 1950 + Y % 50})
    as_text = cdm.AutoCDM().fit(codes.astype(str)).similarity(codes[:9].astype(str))
    assert_precise(cdm.AutoCDM().fit(codes).similarity(codes[:9]), as_text)
    pixels = pd.DataFrame(RNG.integers(256, size=(150, 6))[Y] + RNG.integers(9, size=(len(Y), 6)))
    assert not isinstance(cdm.AutoCDM().fit(pixels).measure_, cdm.RecordCDM)


def test_pairs_from_tables_whose_columns_differ_in_type():
    twins = np.flatnonzero(np.diff(Y) == 0)
    frame = FRAME.assign(account=10**17 + 7919 * Y)
    left, right = frame.iloc[twins], frame.iloc[twins + 1]
    typed = cdm.AutoCDM().fit_pairs(left, right).similarity(frame[:9])
    other = right.iloc[:, ::-1].astype({"account": str, "born": str})
    assert_precise(cdm.AutoCDM().fit_pairs(left, other).similarity(frame[:9]), typed)


def test_keys_that_plainly_differ_never_match_even_through_a_third_row():
    frame = pd.concat([FRAME, FRAME.iloc[[0] * 30]], ignore_index=True)
    frame["ssn"] = ["123456789", *[None] * (len(frame) - 3), "987601234", "123456780"]
    frame.loc[len(FRAME) :, "height"] = FRAME["height"][0] + np.arange(30) / 1000
    measure = cdm.RecordCDM({"ssn": "key"}).fit(frame)
    found = cdm.Clustering(measure).fit_predict(frame)
    assert found[0] == found[-1] != found[-2]
    assert measure.contributions(frame[:1], frame[-2:-1])["ssn"] < -90
    assert len(set(cdm.Clustering(cdm.RecordCDM().fit(frame)).fit_predict(frame)[[0, -2]])) == 1


def test_a_column_that_is_set_aside_changes_nothing():
    measure = cdm.RecordCDM({"phone": None}).fit(WIDE[[*FRAME, "phone"]])
    assert_precise(measure.similarity(FRAME[:20]), SCORES)


@pytest.mark.parametrize(
    ("X", "comparisons", "message"),
    [
        (FRAME, {"nme": "text"}, "'nme', which is no column of X. Its columns are 'name'"),
        (FRAME, {"name": "fuzzy"}, "must be None or one of 'text'"),
        (FRAME, {"name": "text", ("name", "town"): "text"}, "'name' twice"),
        (FRAME, {("name", "town"): "number"}, "gives a number 2 columns"),
        (FRAME, ["name"], "must be 'auto' or a dict"),
        (FRAME, {"name": "vector"}, "where a vector of"),
        (FRAME[:1], "auto", "1 sample"),
        ({"a": [None, ""]}, "auto", r"no column to compare: 'a' \(empty\)"),
        ({"a": ["x"], "b": ["y", "z"]}, "auto", "from 1 to 2 cells"),
        ({"a": "x"}, "auto", r"For one record, pass \[X\]"),
        ([{"a": {"b": 1}}] * 2, "auto", "not a dict"),
        ("acme", "auto", r"For one string, pass \[X\]"),
        ([b"jos\xe9", b"ada"], "auto", "not UTF-8"),
        (["a", "b" * (2**20 + 1)], "auto", "the limit is 1,048,576"),
        (np.full((2, 2001), "a"), "auto", "the limit for records is 2,000"),
        ({"v": [np.ones(3) / 3, np.ones(4)]}, "auto", "Row 1, column 'v' of X has length 4"),
        (dd.from_pandas(WIDE[["name", "face"]], 2), "auto", "vectors printed as text"),
    ],
)
def test_mistakes_are_named_and_change_nothing(X, comparisons, message):
    measure = cdm.RecordCDM().fit(FRAME[:9])
    before = measure.similarity(FRAME[:3])
    with pytest.raises((ValueError, TypeError), match=message):
        measure.set_params(comparisons=comparisons).fit(X)
    assert np.array_equal(measure.similarity(FRAME[:3]), before)


def test_a_query_with_none_of_the_columns_is_an_error():
    with pytest.raises(ValueError, match="none of the columns"):
        MEASURE.similarity({"title": ["ada"]})
    with pytest.raises(ValueError, match="has 1 features, but RecordCDM is expecting 5"):
        MEASURE.similarity(["ada"])


def test_a_very_long_cell():
    long = " ".join(map(str, range(150_000)))
    scores = evidence("name", long, long + " more", "short")
    assert scores[1] > 0 > scores[2]
