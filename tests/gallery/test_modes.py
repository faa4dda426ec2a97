"""Labels with copies and with several modes."""

import numpy as np
import pytest
from hypothesis import given

import cdm
from cdm._calibration.calibration import Calibration
from cdm._calibration.caution import STRAIGHT, cautious
from cdm._gallery import modes as modes_module

from reference import core, gaussian, modes
from support.checks import assert_above, assert_precise, assert_top_k
from support.data import classes, draw, random_model
from support.inside import index_of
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


def test_modes_need_ratios():
    with pytest.raises(TypeError, match="needs evidence ratios"):
        cdm.Gallery(cdm.PosteriorCDM().fit(X[:40], Y[:40] % 2), X[:3], pool="modes")
    with pytest.raises(ValueError, match="pool must be one of"):
        cdm.Gallery(MEASURE, X[:3], pool="mean")


def test_by_default_copies_count_once_however_they_arrive():
    rows, y = classes(120, 5)
    measure = cdm.GaussianCDM().fit(rows[:500], y[:500])
    once, labels, queries = rows[500::5], y[500::5], rows[501::5]
    gallery = cdm.Gallery(measure, once, labels)
    expected = gallery.similarity(queries)
    for _ in range(3):
        gallery.add(once, labels)
    assert_precise(gallery.similarity(queries), expected)
    copies = cdm.Gallery(measure, once.repeat(10, axis=0), labels.repeat(10))
    assert_precise(copies.similarity(queries), expected)


def test_clear_matches_are_no_copies_where_the_curve_is_level():
    rng, y = np.random.default_rng(0), np.arange(60).repeat(4)
    rows = 2 * rng.normal(size=(60, 40))[y] + rng.normal(size=(240, 40))
    measure = cdm.GaussianCDM.from_params(np.zeros(40), 4 * np.eye(40), np.eye(40))
    line = np.ones(1, np.int64), np.full((1, 1), 4.0), np.zeros((1, 1))
    level = Calibration(*line, cautious(STRAIGHT, 1e4, 1e4))
    measure._use_record(measure._fitted_scorer().calibrated(level))
    gallery = cdm.Gallery(measure, rows[200:], y[200:], pool="modes")
    assert index_of(gallery).table.items.sizes.tolist() == [4] * 10


def test_by_default_the_best_of_many_rows_does_not_stand_for_them_all():
    texts, people = names()
    measure = cdm.CosineCDM().fit(texts, people)
    by_best, default = (
        cdm.Gallery(measure, texts, people // 10, pool=pool).identify(texts[:3], prior_new=0.2)
        for pool in ("set", "auto")
    )
    assert (by_best.p_new < default.p_new).all()


@pytest.mark.parametrize(
    "measure",
    [
        cdm.GaussianCDM.from_params([0, 0], 9 * np.eye(2), np.eye(2)),
        cdm.MixtureCDM.from_params([0.5, 0.5], [[-1, 0], [1, 0]], 9 * np.eye(2), np.eye(2)),
        cdm.BernoulliCDM.from_params([1, 1], [1, 1]),
    ],
    ids=lambda measure: type(measure).__name__,
)
def test_a_given_model_takes_sets_by_default(measure):
    rows = [[1, 0], [1, 0], [0, 1]]
    auto, sets, modes = (
        cdm.Gallery(measure, rows, "a", pool=pool).similarity(rows)
        for pool in ("auto", "set", "modes")
    )
    assert np.array_equal(auto, sets)
    assert not np.allclose(auto, modes)


def test_entries_of_one_row_are_kept_once(tmp_path):
    for pool in ("set", "modes"):
        cdm.save(cdm.Gallery(MEASURE, X, pool=pool), tmp_path / pool)
    assert (tmp_path / "modes").stat().st_size <= (tmp_path / "set").stat().st_size + 64
