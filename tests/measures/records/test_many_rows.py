"""Tables that are learnt from a sample, and whose pairs come from blocking."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import cdm
from cdm._graph import scope
from cdm._graph.blocking import LARGEST_BLOCK, pairs_of_blocks
from cdm._measures.records.candidates import Finder

from support.records import people

FRAME, PEOPLE = people(1800, 700)


@pytest.fixture(autouse=True)
def a_few_rows_are_many(monkeypatch):
    monkeypatch.setattr(scope, "MANY_ROWS", 1000)


@pytest.fixture
def searched(monkeypatch):
    """How many rows each costly search was for."""
    counts, nearest = [], Finder.nearest

    def counted(finder, queries, chosen, *rest):
        counts.append(len(chosen))
        return nearest(finder, queries, chosen, *rest)

    monkeypatch.setattr(Finder, "nearest", counted)
    return counts


@given(st.lists(st.sampled_from([1, 2, 3, LARGEST_BLOCK, LARGEST_BLOCK + 1]), max_size=6))
def test_blocks_give_every_pair_unless_they_are_too_large(sizes):
    rng = np.random.default_rng(0)
    blocks = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    rows, keys = 3 * np.arange(len(blocks)), rng.integers(2**64, size=6, dtype=np.uint64)[blocks]
    first, second, crowded = pairs_of_blocks(rows, keys)
    small = np.array(sizes, int)[blocks] <= LARGEST_BLOCK
    every = combinations(np.flatnonzero(small), 2)
    expected = [(3 * a, 3 * b) for a, b in every if blocks[a] == blocks[b]]
    assert sorted(zip(first, second, strict=True)) == expected
    assert sorted(crowded) == list(rows[~small])


def test_few_rows_are_searched_for_and_the_summary_counts_the_rest(searched):
    found = cdm.Clustering().fit(FRAME)
    assert adjusted_rand_score(PEOPLE, found.labels_) > 0.99
    assert sum(searched) < 0.3 * len(FRAME)
    summary = found.measure_.summary_
    assert float(re.search(r"misses about ([\d.]+)%", summary)[1]) < 2
    assert int(re.search(r"About (\d+) of", summary)[1]) == pytest.approx(700, rel=0.15)


def test_where_matches_are_never_equal_every_row_is_searched_for(searched):
    texts = (FRAME["name"] + " " + FRAME["street"]).tolist()
    assert adjusted_rand_score(PEOPLE, cdm.Clustering().fit_predict(texts)) > 0.97
    assert max(searched) > 0.9 * len(texts)


def test_a_row_with_too_many_gaps_for_the_rules_is_searched_for():
    rows = pd.concat([FRAME, pd.DataFrame({"name": [FRAME.loc[0, "name"] + "y"]})])
    links = cdm.Clustering().fit(rows).links_
    assert len(FRAME) in links.right[links.left == 0]


def test_the_order_of_the_rows_does_not_matter():
    order = np.random.default_rng(0).permutation(len(FRAME))
    first, second = (cdm.Clustering().fit_predict(own) for own in (FRAME, FRAME.iloc[order]))
    assert adjusted_rand_score(first[order], second) == 1


def test_rows_that_break_their_words_differently_are_no_copies():
    rows = ["9 suve lane", "9suve lane", "9  Suve Lane", "12 oak road"]
    scorer = cdm.RecordCDM().fit(rows)._fitted_scorer()
    assert pd.factorize(scorer.keys(scorer.check(rows, "X")))[0].tolist() == [0, 1, 0, 2]


def test_a_large_class_stays_whole_and_out_of_the_file(tmp_path):
    rng, many = np.random.default_rng(0), FRAME.iloc[[0] * 150].reset_index(drop=True)
    many["height"] += rng.normal(size=150).round(1)
    places = rng.integers(10, size=150)
    many["street"] = [
        f"{own[:at]}q{own[at:]}" for own, at in zip(many["street"], places, strict=True)
    ]
    found = cdm.Clustering().fit(pd.concat([FRAME, many]))
    assert np.mean(found.labels_[-150:] == found.labels_[0]) > 0.95
    scorer = found.measure_.measure_._fitted_scorer()
    assert not len(scorer.rarities[0].of_values.hashes)


def test_labels_sources_and_verdicts_hold():
    turns = pd.Series(PEOPLE).groupby(PEOPLE).cumcount().to_numpy()
    known, twin = np.where(PEOPLE < 100, PEOPLE, -1), np.flatnonzero(turns == 1)[-1]
    verdicts = [(twin - 1, twin, "no")]
    labels = cdm.Clustering().fit_predict(FRAME, known=known, apart=turns, verdicts=verdicts)
    assert labels[twin] != labels[twin - 1]
    assert np.array_equal(labels[known >= 0], known[known >= 0])
    assert adjusted_rand_score(PEOPLE, labels) > 0.98


def test_two_tables_are_linked():
    later = np.diff(PEOPLE, prepend=-1) == 0
    links = cdm.link(FRAME[~later], FRAME[later])
    right = PEOPLE[~later][links.left] == PEOPLE[later][links.right]
    assert right.mean() > 0.99
    assert right.sum() > 0.97 * later.sum()


def test_progress_names_each_stage(capsys):
    cdm.Clustering(verbose=True).fit(FRAME)
    shown = capsys.readouterr().err
    assert all(own in shown for own in ("reading", "blocking", "comparing", "weighing", "linking"))
