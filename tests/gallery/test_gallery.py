"""Labels, growth, errors, identification and vectors."""

import enum

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cdm
from cdm._index import grouped, index, scans
from cdm._measures.gaussian.scorer import GaussianScorer

from reference import core as reference
from support.checks import assert_precise, assert_top_k
from support.data import draw, random_model
from support.inside import index_of
from support.machine import entry_counts, machines, query_counts, seeds

MODEL = random_model(np.random.default_rng(0), 5)
MEASURE = cdm.GaussianCDM.from_params(*MODEL)
X = draw(np.random.default_rng(1), MODEL, np.full(100, 3))[0]
dtypes = st.sampled_from([np.float32, np.float64])


@given(machines, seeds, query_counts, entry_counts.filter(bool), dtypes, st.booleans())
def test_search_equals_a_sorted_matrix(machine, seed, n, m, dtype, as_sets):
    rng = np.random.default_rng(seed)
    rows = X[rng.integers(len(X), size=2 * m + n)].astype(dtype)
    with machine.running():
        gallery = cdm.Gallery(MEASURE, rows[n:], rng.integers(m, size=2 * m))
        queries = cdm.Gallery(MEASURE, rows[:n], rng.integers(9, size=n)) if as_sets else rows[:n]
        k = rng.integers(len(gallery)) + 1
        matrix, found = gallery.similarity(queries), gallery.search(queries, k)
    assert found.similarity.dtype == dtype
    assert np.array_equal(found.index, np.argsort(-matrix, axis=1, kind="stable")[:, :k])
    assert np.array_equal(found.label, gallery.labels[found.index])


def test_blocks_and_batches_change_nothing(monkeypatch):
    rows = np.tile(X, (12, 1)) + np.random.default_rng(0).normal(size=(3600, 5))
    labels = np.random.default_rng(1).integers(900, size=3600)
    whole = cdm.Gallery(MEASURE, rows, labels)
    exact, pairs = whole.similarity(whole), whole.above(threshold=3)
    monkeypatch.setattr(index, "_BLOCK_VALUES", 1)
    monkeypatch.setattr(scans, "_BATCH", 50)
    pieces = cdm.Gallery(MEASURE, rows, labels)
    assert_precise(pieces.similarity(pieces), exact)
    assert np.array_equal(pieces.above(threshold=3).index, pairs.index)
    assert_precise(cdm.Gallery(MEASURE, rows).similarity(X), MEASURE.similarity(X, rows))


def test_a_measure_that_cannot_pool_takes_the_best_row(monkeypatch):
    monkeypatch.setattr(GaussianScorer, "pooling", None)
    monkeypatch.setattr(grouped, "_BLOCK_ROWS", 10)
    monkeypatch.setattr(grouped, "_BLOCK_SCORES", 100)
    labels = np.random.default_rng(0).geometric(0.1, 120)
    gallery = cdm.Gallery(MEASURE, X[:120], labels)
    gallery.remove(labels[0])
    sets = [np.flatnonzero(labels == label) for label in gallery.labels]
    exact = np.array(reference.best_of_sets(MEASURE.similarity(X[:120]), sets, sets))
    assert_precise(gallery.similarity(gallery), exact)
    assert_precise(gallery.similarity(gallery, pairs=np.argwhere(exact < np.inf)), exact.ravel())
    np.fill_diagonal(exact, -np.inf)
    found = gallery.search(k=3)
    assert_top_k(found.similarity, found.index, exact)


def test_running_integers_are_never_reused():
    gallery = cdm.Gallery(MEASURE, X[:4])
    gallery.remove([1, 3])
    gallery.add(X[4:6])
    assert gallery.labels.tolist() == [0, 2, 4, 5]
    assert gallery.index([5, 0]).tolist() == [3, 0]
    assert gallery.index(4) == 2
    assert_precise(gallery.similarity(X[:3]), MEASURE.similarity(X[:3], X[[0, 2, 4, 5]]))
    gallery.remove(gallery.labels)
    gallery.add(X[:1])
    assert gallery.labels.tolist() == [6]


def test_labels_keep_their_values_whatever_joins_them():
    gallery = cdm.Gallery(MEASURE, X[:2], ["b", "a"])
    gallery.add(X[:2], ["a much longer name", "a"])
    gallery.add(X[:3], [1, "1", 2**70])
    assert gallery.labels.tolist() == ["b", "a", "a much longer name", 1, "1", 2**70]
    gallery.remove("1")
    assert gallery.index({2**70}).tolist() == [4]
    with pytest.raises(ValueError, match="read-only"):
        gallery.labels[0] = "c"


def test_add_copies_what_is_there_only_now_and_then():
    gallery, moves = cdm.Gallery(MEASURE, X[:100], np.arange(100)), 0
    for label in range(100, 300):
        before = index_of(gallery).entries["vector"]
        gallery.add(X[[label, 0]], [label, label // 2])
        moves += not np.shares_memory(before, index_of(gallery).entries["vector"])
    assert moves <= 4


def test_a_float32_gallery_stays_precise_after_a_distant_row():
    rows = np.vstack([X[:20], 300 * X[:3], X[:2]]).astype("f4")
    gallery = cdm.Gallery(MEASURE, rows[:20])
    gallery.add(rows[20:])
    scores = gallery.similarity(rows)
    assert_precise(scores, MEASURE.similarity(rows.astype("f8")), np.float32)
    assert np.array_equal(scores[:, :2], scores[:, -2:])


def test_the_gallery_has_its_own_measure():
    y = np.arange(300) // 3
    measure = cdm.GaussianCDM().fit(X, y)
    gallery = cdm.Gallery(measure, X[:5])
    before = gallery.similarity(X[:5])
    measure.fit(X[:, ::-1], y)
    gallery.measure.fit(X[:, ::-1], y)
    assert np.array_equal(gallery.similarity(X[:5]), before)
    with pytest.raises(ValueError, match="different measure"):
        gallery.similarity(cdm.Gallery(measure, X[:5]))


@pytest.mark.parametrize(
    ("labels", "call", "message"),
    [
        (None, lambda g: g.add(X[:1], ["a"]), "takes no labels"),
        (list("abc"), lambda g: g.add(X[:1]), "needs labels"),
        (list("abc"), lambda g: g.add(X[:2], ["d"]), "1 labels for 2 rows"),
        (list("abc"), lambda g: g.add(X[:2], ["d", None]), "missing"),
        (list("abc"), lambda g: g.add([X[0], 1e200 * X[0]], ["a", "d"]), "overflows"),
        (list("abc"), lambda g: g.remove(["a", "z"]), "'z', which is not enrolled"),
        (None, lambda g: g.remove(-1), "not enrolled"),
        (None, lambda g: g.search(X, k=0), "k must be at least 1"),
        (None, lambda g: g.search(X, k=4), "k=4 is more than the 3"),
        (None, lambda g: g.search(k=3), "k=3 is more than the 2"),
        (None, lambda g: g.search(X, k=1.0), "k must be an integer"),
        (None, lambda g: g.above(X, threshold=np.nan), "threshold"),
        (None, lambda g: g.above(X, threshold=-np.inf, max_pairs=899), "max_pairs=899"),
        (None, lambda g: g.similarity(X, pairs=[[5, 3]]), "out of range for 3 entries"),
        (None, lambda g: g.identify(X, prior_new=1), "prior_new"),
        (None, lambda g: g.identify(X, prior_new=0.1, class_prior=[1, 1, 1]), "sum to one"),
        (None, lambda g: g.posterior(X, prior_new=0.1, class_prior=[2, -1, 0]), "non-negative"),
        (None, lambda g: g.posterior(X, prior_new=0.1, class_prior=[1]), "3 entries"),
        (None, lambda g: cdm.Gallery(X, g.measure), "measure must be"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(labels, call, message):
    gallery = cdm.Gallery(MEASURE, X[:3], labels)
    before = gallery.labels.tolist(), gallery.similarity(X[:3]).tolist()
    with pytest.raises((ValueError, TypeError), match=message):
        call(gallery)
    assert (gallery.labels.tolist(), gallery.similarity(X[:3]).tolist()) == before


@given(machines, seeds, entry_counts.filter(bool), dtypes, st.sampled_from([0, 0.3]), st.booleans())
def test_identify_and_posterior(machine, seed, m, dtype, prior_new, equal):
    rng = np.random.default_rng(seed)
    queries = np.vstack([X[-8:], 1e3 * X[:1]]).astype(dtype)
    gallery = cdm.Gallery(MEASURE, X[:m].astype(dtype), -rng.integers(m, size=m))
    shares = np.r_[1, rng.integers(0, 4, len(gallery) - 1)] if not equal else np.ones(len(gallery))
    shares = shares / shares.sum()
    priors = {"prior_new": prior_new, "class_prior": None if equal else shares}
    with machine.running():
        ratios = gallery.similarity(queries).tolist()
        found, posterior = gallery.identify(queries, **priors), gallery.posterior(queries, **priors)
    exact = np.array([reference.posterior(row, prior_new, shares) for row in ratios])
    assert_precise(posterior, exact, dtype)
    assert_precise(found.p_new, exact[:, -1], dtype)
    assert_precise(found.probability, exact[:, :-1].max(axis=1), dtype)
    assert np.array_equal(found.nearest[:8], gallery.labels[exact[:8, :-1].argmax(axis=1)])
    likeliest = exact[:8].argmax(axis=1)
    assert found.label[:8].tolist() == [[*gallery.labels, None][place] for place in likeliest]
    assert np.array_equal(found.index[:8], np.where(likeliest == len(gallery), -1, likeliest))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("labels", "extra"), [(None, 2), ([0, 1, 1, 2, 2, 2, 3], 4)])
def test_vectors_have_the_similarities_as_inner_products(dtype, labels, extra):
    gallery = cdm.Gallery(MEASURE, X[:7].astype(dtype), labels)
    assert gallery.vectors().shape == (len(gallery), 5 + extra)
    assert_precise(gallery.query_vectors(X) @ gallery.vectors().T, gallery.similarity(X), dtype)


@pytest.mark.parametrize("labels", [None, [0, 1, 2], [0.0, 1.0, 2.0]])
def test_a_mask_is_not_taken_for_the_labels_0_and_1(labels):
    gallery = cdm.Gallery(MEASURE, X[:3], labels)
    with pytest.raises(TypeError, match=r"gallery.labels\[mask\]"):
        gallery.remove(gallery.labels > 1)
    assert len(gallery) == 3
    assert cdm.Gallery(MEASURE, X[:2], [True, False]).index(False) == 1


@pytest.mark.parametrize(
    "labels",
    [
        list(enum.Enum("Person", {"ADA": "a", "BO": "b"}, type=str)),
        [b"digest", b"digest\0"],
        [b"1.5", 1.5],
    ],
)
def test_labels_that_numpy_would_merge_stay_apart(labels):
    gallery = cdm.Gallery(MEASURE, X[:2], labels)
    assert gallery.labels.tolist() == labels
    assert [gallery.index(label) for label in labels] == [0, 1]


def test_ragged_pairs_are_named_in_the_error():
    with pytest.raises(ValueError, match="pairs is ragged"):
        cdm.Gallery(MEASURE, X).similarity(X, pairs=[(0, 1), (2,)])


def test_display_settings_do_not_make_another_measure():
    measure = cdm.GaussianCDM.from_params(*MODEL)
    first = cdm.Gallery(measure, X[:3])
    second = cdm.Gallery(measure.set_params(verbose=True).set_output(transform="pandas"), X[:3])
    np.testing.assert_array_equal(first.similarity(second), first.similarity(first))


@pytest.mark.parametrize("prior_new", [0, 0.2])
@pytest.mark.parametrize("class_prior", [None, [0.5, 0.5, 0]])
def test_scores_beyond_float32_still_give_the_posterior(prior_new, class_prior):
    measure = cdm.GaussianCDM.from_params(np.zeros(2), 2 * np.eye(2), np.eye(2))
    rows = np.array([[1, 0], [0, 2e25], [1e25, 0], [0, -1e25], [1, 1]], np.float32)
    priors = {"prior_new": prior_new, "class_prior": class_prior}
    narrow, wide = (
        cdm.Gallery(measure, own[:3]).posterior(own[2:], **priors)
        for own in (rows, rows.astype(float))
    )
    assert_precise(narrow, wide, np.float32)


@pytest.mark.parametrize(("first", "second", "absent"), [("ada", "bo", "a"), (7, 3, "7")])
def test_one_label_enrols_all_its_rows_and_is_then_in_the_gallery(first, second, absent):
    gallery = cdm.Gallery(MEASURE, X[:2], first)
    assert second not in gallery
    gallery.add(X[2:5], second)
    spelt_out = cdm.Gallery(MEASURE, X[:5], 2 * [first] + 3 * [second])
    assert_precise(gallery.similarity(X[5:8]), spelt_out.similarity(X[5:8]))
    assert (first in gallery, second in gallery, absent in gallery) == (True, True, False)
    assert [number in cdm.Gallery(MEASURE, X[:2]) for number in (-1, 1, 2)] == [False, True, False]
