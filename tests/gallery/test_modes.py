"""Labels with copies and with several modes."""

import warnings

import numpy as np
import pytest
from hypothesis import given

import cdm
from cdm._gallery import modes as modes_module

from reference import core, gaussian, modes
from support.checks import assert_above, assert_precise, assert_top_k, may_pool_strangers
from support.data import draw, random_model
from support.machine import machines, seeds
from support.records import names

MODEL = random_model(np.random.default_rng(0), 12)
MEASURE = cdm.GaussianCDM.from_params(*MODEL)
X, Y = draw(np.random.default_rng(1), MODEL, np.full(1000, 4))


def ratio(first, second):
    return gaussian.set_score(first, second, *MODEL)


def by_modes(rows, labels):
    return cdm.Gallery(MEASURE, rows, labels, pool="modes")


@given(machines, seeds)
def test_every_answer_follows_the_definition(machine, seed):
    rng = np.random.default_rng(seed)
    rows, labels, queries = X[rng.integers(20, size=14)], rng.integers(3, size=14), X[20:22]
    with machine.running():
        gallery = by_modes(rows, labels)
        found, listed = gallery.search(queries, 1), gallery.above(queries, threshold=-20)
        posterior, of_sets = gallery.posterior(queries, prior_new=0.3), gallery.similarity(gallery)
        p_new = gallery.identify(queries, prior_new=0.3).p_new
    entries = [modes.modes(rows[labels == label], ratio) for label in gallery.labels]
    exact = [[modes.score([[x]], own, ratio) for own in entries] for x in queries]
    assert_top_k(found.similarity, found.index, exact)
    assert_above(listed.query, listed.index, listed.similarity, exact, -20)
    shares = np.full(len(entries), 1 / len(entries))
    assert_precise(posterior, [core.posterior(row, 0.3, shares) for row in exact])
    assert_precise(p_new, posterior[:, -1])
    assert_precise(of_sets, [[modes.score(a, b, ratio) for b in entries] for a in entries])


@pytest.mark.parametrize("noise", [0, 0.01])
def test_ten_copies_count_as_one_row(noise):
    copies = X[:1] + noise * np.random.default_rng(0).normal(size=(10, 12))
    once = [MEASURE.similarity(X[:9], [row]) for row in copies]
    assert min(np.abs(by_modes(copies, "a").similarity(X[:9]) - own).max() for own in once) < 1e-9


@pytest.mark.parametrize("most_linked", [1000, 7])
def test_the_order_and_the_split_of_the_rows_change_nothing(monkeypatch, most_linked):
    monkeypatch.setattr(modes_module, "MOST_LINKED", most_linked)
    rng = np.random.default_rng(0)
    rows, labels = np.vstack([X[:80], X[:80:3] + 1e-3]), np.r_[Y[:80], Y[:80:3]] % 2
    whole, pieces = by_modes(rows, labels), by_modes([], [])
    for some in np.array_split(rng.permutation(len(rows)), 9):
        pieces.add(rows[some], labels[some])
    assert_precise(pieces.similarity(X[:99])[:, pieces.index([0, 1])], whole.similarity(X[:99]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_large_search_through_the_best_modes_is_exact(dtype):
    gallery, queries = by_modes(X.astype(dtype), Y // 3), (X[::97] + 0.5).astype(dtype)
    exact = gallery.similarity(queries)
    found, listed = gallery.search(queries, k=3), gallery.above(queries, threshold=-5)
    assert_top_k(found.similarity, found.index, exact)
    assert_above(listed.query, listed.index, listed.similarity, exact, -5)


@may_pool_strangers
def test_a_broad_label_accepts_its_own():
    model = random_model(np.random.default_rng(0), 40)
    measure = cdm.GaussianCDM.from_params(*model)
    X, Y = draw(np.random.default_rng(1), model, np.full(50, 4))
    enrolled, queries = np.flatnonzero(np.arange(200) % 4), np.arange(0, 200, 4)

    def accepted(labels, pool):
        gallery = cdm.Gallery(measure, X[enrolled], labels[enrolled], pool=pool)
        found = gallery.identify(X[queries], prior_new=0.2)
        return np.mean((found.label == labels[queries]) & (found.p_new < 0.5))

    assert accepted(Y // 10, "modes") >= accepted(Y, "set") - 0.03
    assert accepted(Y // 10, "set") < accepted(Y, "set") - 0.3


@pytest.mark.parametrize(
    ("rows", "labels", "cause"),
    [(X[:1].repeat(10, 0), "a", "copies"), (X[:200], Y[:200] // 10, "not of one class")],
)
def test_sets_warn_once_when_they_are_the_wrong_choice(rows, labels, cause):
    with pytest.warns(UserWarning, match=f"{cause}.*pool='modes'") as caught:
        gallery = cdm.Gallery(MEASURE, rows, labels)
    assert [own.filename for own in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        gallery.add(rows, labels)
        cdm.Gallery(MEASURE, X, Y)


def test_copies_that_come_one_at_a_time_are_noticed():
    gallery = cdm.Gallery(MEASURE, X[:1], "a")
    gallery.add(X[:1], "a")
    gallery.add(X[:1], "a")
    with pytest.warns(UserWarning, match="copies"):
        gallery.add(X[:1], "a")


def test_modes_need_ratios():
    with pytest.raises(TypeError, match="needs evidence ratios"):
        cdm.Gallery(cdm.PosteriorCDM().fit(X[:40], Y[:40] % 2), X[:3], pool="modes")
    with pytest.raises(ValueError, match="pool must be one of"):
        cdm.Gallery(MEASURE, X[:3], pool="mean")


def test_identifying_by_the_best_of_many_rows_is_warned_of():
    texts, people = names()
    measure = cdm.CosineCDM().fit(texts, people)
    with pytest.warns(UserWarning, match="p_new is too low"):
        by_best = cdm.Gallery(measure, texts, people // 10).identify(texts[:3], prior_new=0.2)
    gallery = cdm.Gallery(measure, texts, people // 10, pool="modes")
    assert (by_best.p_new < gallery.identify(texts[:3], prior_new=0.2).p_new).all()
