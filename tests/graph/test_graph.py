"""Linkage on listed pairs, what the other pairs say of one, and the checks of what is known."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score

import cdm
from cdm._graph.descent import descended
from cdm._graph.doubts import doubtful
from cdm._graph.exclusion import exclusive
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.linkage import average_linkage, mean_links
from cdm._graph.regression import Answers
from cdm._graph.rivals import best_cut, in_context

from support.records import people

FRAME = people(8, 0)[0]


def graph_of(pairs, sources=None):
    sources = np.full(np.max(pairs) + 1, -1) if sources is None else np.array(sources)
    return Graph.of(sources, *np.array(pairs).T)


@given(st.integers(2, 8), st.integers(0, 2**32))
def test_with_every_pair_listed_it_is_plain_average_linkage(n, seed):
    log_odds = np.random.default_rng(seed).uniform(-5, 5, n * (n - 1) // 2)
    labels = average_linkage(graph_of([*combinations(range(n), 2)]), log_odds)
    assert (
        adjusted_rand_score(labels, fcluster(linkage(6 - log_odds, "average"), 6, "distance")) == 1
    )


def test_one_pair_does_not_join_two_clusters():
    pairs = [*combinations(range(4), 2), (3, 4), *combinations(range(4, 8), 2)]
    labels = average_linkage(graph_of(pairs), np.where(np.arange(13) == 6, 5.0, 6.0))
    assert labels.tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize("size", [100, 3000])
def test_a_class_stays_whole_however_thinly_its_pairs_are_spread(size):
    rng, rows = np.random.default_rng(0), np.arange(2 * size)
    others = rng.integers(size, size=(2 * size, 16))
    others[size:] += size
    others[:3, 0] = size + np.arange(3)  # A few pairs wrongly bridge the two classes.
    graph = Graph.of(np.full(2 * size, -1), rows[:, None], others)
    bridges = graph.left // size != graph.right // size
    labels = average_linkage(graph, rng.normal(5.5, 0.2, len(graph)) - 3 * bridges)
    assert adjusted_rand_score(rows // size, labels) > 0.99


def test_a_source_and_a_veto_hold_through_a_third_row():
    assert average_linkage(graph_of([(0, 1), (1, 2)], [0, 1, 0]), np.array([6.0, 5])).tolist() == [
        0,
        0,
        1,
    ]
    triangle = graph_of([(0, 1), (0, 2), (1, 2)])
    assert average_linkage(triangle, np.array([6, -np.inf, 5])).tolist() == [0, 0, 1]


def test_rivals_for_one_row_share_its_chance():
    chances = expit(
        exclusive(graph_of([(0, 1), (0, 2)], [0, 1, 1]), np.array([8.0, 8 - np.log(3)]))
    )
    np.testing.assert_allclose(chances, [0.75, 0.25], atol=0.01)


def test_a_shared_match_supports_a_pair_and_a_better_rival_weakens_it():
    alone = in_context(graph_of([(0, 1)]), np.zeros(1))[0]
    supported = in_context(graph_of([(0, 1), (0, 2), (1, 2)]), np.array([0, 5.0, 5]))[0]
    rivalled = in_context(graph_of([(0, 1), (0, 2), (1, 3)]), np.array([0, 5.0, 5]))[0]
    assert min(supported, alone) > rivalled + 0.5


def test_the_cut_is_lower_where_the_pairs_are_doubtful():
    graph = graph_of(np.arange(200).reshape(-1, 2))
    assert best_cut(graph, np.full(100, -0.5)) < -0.5 < -0.1 < best_cut(graph, np.full(100, 6.0))


def test_verdicts_as_people_write_them():
    sheet = pd.DataFrame({" Same": ["yes", "No ", True, 1, None, 0.0, ""], "left": 0, "note": "x"})
    sheet["right"] = [1, 2, 1, 1, 99, "3", 4]
    assert "5 answers" in cdm.RecordCDM().fit(FRAME, verdicts=sheet).summary_


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"verdicts": [(0, 1, "yes"), (0, 2, "maybe")]}, "Row 1 of verdicts has 'maybe'"),
        ({"verdicts": [(0, 8, 1)]}, "Row 0 of verdicts has '8' in the column 'right'"),
        (
            {"verdicts": [(0, 1, 1), (1, 2, 1), (2, 0, 0)]},
            "Row 2 of verdicts says that rows 2 and 0",
        ),
        ({"verdicts": {"left": [0], "right": [1]}}, r"lacks \['same'\]"),
        ({"verdicts": [(0, 1, 1)], "y": range(8)}, "different labels in y"),
        ({"verdicts": [(0, 1, 1)], "apart": [0] * 8}, "Rows 0 and 1 are matched"),
        ({"y": [0, 0, *range(1, 7)], "apart": [0] * 8}, "Rows 0 and 1 have the same label in y"),
        ({"apart": [0, 1]}, "apart has 2 labels for 8 rows"),
    ],
)
def test_contradictions_name_their_rows(known, message):
    with pytest.raises(ValueError, match=message):
        cdm.RecordCDM().fit(FRAME, **known)


def test_a_pair_is_as_doubtful_as_the_link_of_its_clusters():
    pairs, labels = np.array([[0, 1], [0, 2], [1, 2]]), np.array([0, 0, 1])
    assert mean_links(pairs, np.array([9.0, 1, -3]), labels).tolist() == [9, -1, -1]


def test_a_sheet_asks_about_each_link_of_large_clusters_once():
    labels = np.arange(4).repeat(10)
    pairs = np.array([(a, b) for a in range(40) for b in range(a // 10 * 10 + 10, 40)])
    margins = (
        np.where(labels[pairs[:, 1]] == 1, -0.1, -2.0) - np.random.default_rng(0).random(600) / 9
    )
    asked = pairs[doubtful(pairs, margins, labels, Knowledge(*np.full((2, 40), -1)), pairs[:0], 4)]
    assert len({tuple(own) for own in labels[asked]}) == 4


def test_answers_give_a_logistic_regression_that_a_wrong_one_hardly_moves():
    rng = np.random.default_rng(0)
    design, zeros = rng.normal(size=(300, 2)), np.zeros(300)
    same = (rng.random(300) < expit(design @ [3, -1])).astype(float)
    nothing = Answers(design, zeros, same, zeros, zeros)

    def fitted(design, wrong):
        return Answers(design, zeros, same, zeros + 1, zeros + wrong).fitted(nothing, np.ones(2))[0]

    expected = LogisticRegression(fit_intercept=False).fit(design, same).coef_[0]
    assert fitted(design, 0) == pytest.approx(expected, abs=0.02)
    wild = design.copy()
    wild[same.argmax()] = -30, 10
    assert fitted(wild, 0.01)[0] > 0.9 * expected[0] > fitted(wild, 0)[0]


def test_a_round_of_descent_finds_the_neighbours_that_a_rough_list_lacks():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 30)).repeat(12, axis=0) + 0.3 * rng.normal(size=(480, 30))
    scores = -np.square(X[:, None] - X).sum(axis=2)
    ranked = np.argsort(-scores, axis=1)[:, 1:]
    rough = np.hstack([ranked[:, 0:11:3], ranked[:, 100:107]])
    better = descended(rough, lambda pairs: scores[*pairs.T])
    assert (better == ranked[:, :11]).mean() > 0.9
    assert (np.take_along_axis(scores, better, 1) >= np.take_along_axis(scores, rough, 1)).all()
    assert all(len({row, *own}) == 12 for row, own in enumerate(better.tolist()))
