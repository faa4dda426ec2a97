"""The 8-bit screen must never lose an answer, however hostile the data."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cdm
from cdm._core import isa
from cdm._engine import screening, sinks
from cdm._engine.bilinear import BilinearScores, Term, plain_entries, with_codes
from cdm._engine.items import Items
from cdm._engine.scores import Diagonal
from cdm._util.progress import silent

from support.checks import assert_above, assert_top_k
from support.data import classes
from support.inside import lazy_scores
from support.machine import Machine, depths, machines, query_counts, seeds


def outliers(rng, rows):
    return rows * np.where(rng.random((len(rows), 1)) < 0.03, 1e4, 1)


def on_rounding_edges(rng, rows):
    """Every element halfway between two codes, erring the same way."""
    return np.where(np.arange(rows.shape[1]) == 0, 127, np.abs(rows * 9).round() + 0.4999) / 64


ATTACKS = {
    "plain": lambda rng, rows: rows,
    "outliers": outliers,
    "near ties": lambda rng, rows: 1 + 1e-6 * rows,
    "duplicates": lambda rng, rows: rows[rng.integers(min(5, len(rows)), size=len(rows))],
    "huge offset": lambda rng, rows: rows + 1e5,
    "one dominant dimension": lambda rng, rows: rows * np.r_[300, np.ones(rows.shape[1] - 1)],
    "fading dimensions": lambda rng, rows: rows * np.geomspace(1, 1e-4, rows.shape[1]),
    "rising dimensions": lambda rng, rows: rows * np.geomspace(1e-9, 1, rows.shape[1]),
    "growing": lambda rng, rows: rows * np.geomspace(1e-3, 1e3, len(rows))[:, None],
    "worst first": lambda rng, rows: np.sort(np.abs(rows), axis=0),
    "tiny": lambda rng, rows: rows * 1e-22,
    "zeros": lambda rng, rows: rows * (rng.random((len(rows), 1)) < 0.5),
    "rounding edges": on_rounding_edges,
}


def always_screened(head_share=1, tail_weight=1.0):
    """Any head and any weight must give a true bound, however poor the choice."""
    return mock.patch.multiple(
        screening.Plan,
        break_even_share=lambda self: 1e3,
        head=lambda self, queries, *rest: (
            max(int(head_share * queries.shape[1]), 1),
            tail_weight,
        ),
    )


def hostile_term(rng, attack, n, m, depth, dtype, bias):
    rows = ATTACKS[attack](rng, rng.normal(size=(n + m, depth)))
    queries = rows[m:]
    entries = with_codes(plain_entries(rows[:m].copy(), bias * rng.normal(size=m), dtype))
    lengths = np.linalg.norm(queries, axis=1)
    return Term(queries, lengths, bias * rng.normal(size=(n, 1)), entries)


@settings(max_examples=4 * settings.default.max_examples)
@given(
    machines,
    seeds,
    st.sampled_from(sorted(ATTACKS)),
    query_counts.filter(bool),
    depths.filter(bool) | st.sampled_from([64, 150]),
    st.sampled_from([np.dtype("f4"), np.dtype("f8")]),
    st.sampled_from([0, 1, 1e6]),
    st.sampled_from([1, 1, 3]),
    st.tuples(st.sampled_from([1, 1, 0.9, 0.5, 0]), st.sampled_from([1e-4, 0.02, 1.0])),
)
def test_the_screen_changes_no_answer(machine, seed, attack, n, depth, dtype, bias, n_terms, head):
    rng, m, k = np.random.default_rng(seed), 333, 4
    with machine.running(), always_screened(*head):
        terms = [hostile_term(rng, attack, n, m, depth, dtype, bias) for _ in range(n_terms)]
        scores = BilinearScores(terms, dtype)
        assert scores.screened(k) is not None
        # The very numbers that rescoring gives, so that even a lost tie shows.
        exact = scores.at(np.argwhere(np.ones((n, m))).copy(), silent).reshape(n, m)
        threshold = float(np.sort(exact, axis=None)[-5])
        best, index = sinks.top_k(scores, k)
        rows, columns, _ = sinks.above(scores, threshold, n * m)
    assert np.array_equal(index, np.argsort(-exact, axis=1, kind="stable")[:, :k])
    assert np.array_equal(best, np.take_along_axis(exact, index, axis=1))
    assert sorted(zip(rows, columns, strict=True)) == list(
        map(tuple, np.argwhere(exact >= threshold))
    )


@given(machines, seeds, st.sampled_from(sorted(ATTACKS)), st.sampled_from([5, 193, 700]))
def test_scoring_each_pair_once_changes_no_answer(machine, seed, attack, m):
    rng, dtype = np.random.default_rng(seed), np.dtype("f8")
    rows, bias = ATTACKS[attack](rng, rng.normal(size=(m, 20))), rng.normal(size=m)
    with machine.running(), always_screened():
        entries = with_codes(plain_entries(rows.copy(), bias, dtype))
        scores = BilinearScores([Term(rows, entries["length"], bias[:, None], entries)], dtype)
        found = sinks.top_k(scores, 3, Diagonal(np.arange(m), mirrored=True))
    exact = rows @ rows.T + bias + bias[:, None]
    np.fill_diagonal(exact, -np.inf)
    assert_top_k(*found, exact)


@pytest.mark.parametrize("name", isa.available())
@pytest.mark.parametrize("depth", [4, 70, 300])
@pytest.mark.parametrize("head_share", [1, 0.5])
@pytest.mark.parametrize("coarse", ["query", "entry"])
def test_the_bound_holds_where_it_is_tightest(name, depth, head_share, coarse):
    """One side is exact in 8 bits; the other's rounding errors all point along it."""
    rng, dtype = np.random.default_rng(0), np.dtype("f8")
    level = np.r_[0, np.ones(depth - 1)] * rng.uniform(1, 2, (60, 1))
    spiked = np.r_[1, np.zeros(depth - 1)] + level * np.geomspace(1e-3, 0.2, 60)[:, None]
    queries, rows = (spiked, level[:1]) if coarse == "query" else (level[:1], spiked)
    with Machine(name).running(), always_screened(head_share, 1e-2):
        entries = with_codes(plain_entries(rows.copy(), np.zeros(len(rows)), dtype))
        lengths = np.linalg.norm(queries, axis=1)
        term = Term(queries, lengths, np.zeros((len(queries), 1)), entries)
        scores, exact = BilinearScores([term], dtype), queries @ rows.T
        for threshold in exact.ravel() * (1 - 1e-9):
            assert len(sinks.above(scores, threshold, 60)[0]) == (exact >= threshold).sum()


def screen_finishes(gallery, queries, k=5):
    scores = lazy_scores(gallery, queries)
    sink = sinks.TopK(scores.shape, scores.dtype, 1, 1, k)
    form = scores.screened(k)
    assert form is not None
    return sinks._scan([form], sink, None, silent)


def measure_and_rows(n, depth=96):
    rng = np.random.default_rng(0)
    measure = cdm.GaussianCDM.from_params(np.zeros(depth), 2 * np.eye(depth), np.eye(depth))
    return measure, (np.sqrt(3) * rng.normal(size=(n, depth))).astype("f4")


@pytest.mark.parametrize("name", isa.available())
@pytest.mark.parametrize("mixed_sizes", [False, True])
def test_a_large_gallery_is_screened_also_after_rows_outside_its_scale(name, mixed_sizes):
    measure, rows = measure_and_rows(30_002)
    queries, Y = rows[:2], rows[2:]
    labels = np.arange(len(Y)).clip(max=20_000) + np.arange(len(Y)) % 3000 * (
        np.arange(len(Y)) > 20_000
    )
    with Machine(name).running():
        gallery = cdm.Gallery(measure, Y, labels if mixed_sizes else np.arange(len(Y)))
        gallery.add(np.vstack([1.5 * queries, 1e3 * queries, 1e-3 * queries]), -1 - np.arange(6))
        assert screen_finishes(gallery, queries)
        exact, found = gallery.similarity(queries), gallery.search(queries, k=5)
        listed = gallery.above(queries, threshold=-20)
    assert_top_k(found.similarity, found.index, exact)
    assert_above(listed.query, listed.index, listed.similarity, exact, -20)
    assert found.label[:, 0].tolist() == [-1, -2]


@pytest.mark.parametrize("name", sorted(set(isa.available()) - {"baseline"}))
def test_a_gallery_sorted_by_class_under_a_steep_spectrum_is_screened(name):
    rng, psi = np.random.default_rng(0), np.r_[np.geomspace(6, 0.02, 64), np.full(192, 0.02)]
    measure = cdm.GaussianCDM.from_params(np.zeros(256), np.diag(psi), np.eye(256))
    rows = (np.sqrt(psi) * rng.normal(size=(150, 256))).repeat(100, axis=0)
    rows = (rows + rng.normal(size=rows.shape)).astype("f4")
    with Machine(name).running():
        assert screen_finishes(cdm.Gallery(measure, rows), rows[::75], k=10)


@pytest.mark.parametrize(
    ("spectrum", "n_queries", "heads"),
    [
        (np.r_[np.full(32, 3.0), np.full(96, 1e-3)], 200, [32]),
        (np.r_[np.full(32, 3.0), np.full(96, 1e-3)], 20, [128]),
        (np.full(128, 3.0), 200, [128]),
    ],
)
def test_many_queries_skip_the_dimensions_that_hardly_count(spectrum, n_queries, heads):
    rows = np.random.default_rng(0).normal(size=(20_000, 128)) * np.sqrt(1 + spectrum)
    measure = cdm.GaussianCDM.from_params(np.zeros(128), np.diag(spectrum), np.eye(128))
    gallery = cdm.Gallery(measure, rows)
    with mock.patch.object(screening, "Bounds", wraps=screening.Bounds) as bounds:
        found = gallery.search(rows[:n_queries], k=3)
    assert bounds.call_args.args[4] in heads
    assert_top_k(found.similarity, found.index, gallery.similarity(rows[:n_queries]))


def test_the_screen_steps_aside_when_it_prunes_nothing():
    measure, rows = measure_and_rows(30_000)
    crowd = rows[0] + 1e-3 * rows
    gallery = cdm.Gallery(measure, crowd)
    assert not screen_finishes(gallery, crowd[:2])
    exact, found = gallery.similarity(crowd[:2]), gallery.search(crowd[:2], k=5)
    assert np.array_equal(found.index, np.argsort(-exact, axis=1, kind="stable")[:, :5])


def test_numbers_too_large_for_the_bound_are_not_screened():
    entries = with_codes(plain_entries(np.full((100, 4), 1e20), np.zeros(100), np.dtype("f8")))
    term = Term(np.ones((1, 4)), np.array([2.0]), np.zeros((1, 1)), Items(entries.columns))
    with always_screened():
        assert BilinearScores([term], np.dtype("f8")).screened(1) is None


def test_a_search_under_a_curve_is_screened_and_exact():
    X, y = classes(4000, 5, depth=24)
    measure, rows = cdm.GaussianCDM(calibrate="curve").fit(X[:500], y[:500]), X.astype("f4")
    gallery, exact = cdm.Gallery(measure, rows), measure.similarity(rows[:9].astype("f8"), rows)
    assert screen_finishes(gallery, rows[:9])
    found, listed = gallery.search(rows[:9]), gallery.above(rows[:9], threshold=1)
    assert_top_k(found.similarity, found.index, exact)
    assert_above(listed.query, listed.index, listed.similarity, exact, 1)
    products = gallery.query_vectors(rows[:9]) @ gallery.vectors().T
    straight = cdm.GaussianCDM(calibrate="affine").fit(X[:500], y[:500]).similarity(rows[:9], rows)
    np.testing.assert_allclose(products, straight, rtol=1e-4, atol=1e-2)
    assert np.abs(exact - straight).max() > 0.1
