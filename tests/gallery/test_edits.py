"""Filters, removals and labels as people hold them."""

import datetime
import uuid
from pathlib import Path, PurePosixPath

import numpy as np
import pytest

import cdm
from cdm._storage import container

from support.checks import assert_above, assert_precise, assert_top_k
from support.data import draw, random_model
from support.inside import index_of

MODEL = random_model(np.random.default_rng(0), 16)
MEASURE = cdm.GaussianCDM.from_params(*MODEL)
X, Y = draw(np.random.default_rng(1), MODEL, np.full(3000, 3))


@pytest.mark.parametrize("share", [0.002, 0.5])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_among_in_a_large_gallery(share, dtype):
    gallery, mask = (
        cdm.Gallery(MEASURE, X.astype(dtype)),
        np.random.default_rng(0).random(len(X)) < share,
    )
    exact = np.where(mask, gallery.similarity(X[:20]), -np.inf)
    found, listed = (
        gallery.search(X[:20], among=mask),
        gallery.above(X[:20], threshold=-30, among=mask),
    )
    assert_top_k(found.similarity, found.index, exact)
    assert_above(listed.query, listed.index, listed.similarity, exact, -30)
    assert np.array_equal(listed.label, gallery.labels[listed.index])
    alone = cdm.Gallery(MEASURE, X[mask].astype(dtype), np.flatnonzero(mask))
    posterior = gallery.posterior(X[:20], prior_new=0.1, among=mask)
    assert_precise(posterior[:, np.append(mask, True)], alone.posterior(X[:20], prior_new=0.1))
    assert not posterior[:, :-1][:, ~mask].any()
    expected = alone.identify(X[:20], prior_new=0.1)
    assert np.array_equal(gallery.identify(X[:20], prior_new=0.1, among=mask).label, expected.label)


def test_entries_among_themselves_skip_their_own():
    gallery = cdm.Gallery(MEASURE, X[:9])
    exact = np.where(np.arange(9) % 2 == 0, gallery.similarity(X[:9]), -np.inf)
    np.fill_diagonal(exact, -np.inf)
    found = gallery.search(k=4, among=[0, 2, 4, 6, 8])
    assert_top_k(found.similarity, found.index, exact)


def test_a_removal_copies_nothing():
    gallery = cdm.Gallery(MEASURE, X[:100], [f"n{i}" for i in range(100)])
    before = index_of(gallery).table.items["vector"]
    for i in range(10):
        gallery.remove(f"n{3 * i}")
    assert np.shares_memory(before, index_of(gallery).table.items["vector"])
    assert gallery.search(X[31:32], k=1).label.tolist() == [["n31"]]


@pytest.mark.parametrize("pool", ["set", "modes"])
def test_a_removed_entry_is_in_no_later_file(pool, tmp_path):
    labels = [f"person {i}" for i in Y[:300]]
    gallery = cdm.Gallery(MEASURE, X[:300], labels, pool=pool)
    gallery.remove("person 77")
    kept = Y[:300] != 77
    cdm.save(gallery, tmp_path / "edited")
    cdm.save(
        cdm.Gallery(MEASURE, X[:300][kept], np.array(labels)[kept], pool=pool), tmp_path / "fresh"
    )
    assert (tmp_path / "edited").read_bytes() == (tmp_path / "fresh").read_bytes()


@pytest.mark.parametrize(
    "labels",
    [
        [uuid.UUID(int=1), uuid.UUID(int=2**100)],
        [Path("a/b.wav"), PurePosixPath("c")],
        [datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC)],
        list(np.array(["2020-01-02", "2021-03-04"], "datetime64[D]")),
        [b"\xff\0", b"a"],
    ],
)
def test_labels_of_any_usual_type_save_and_load(labels, tmp_path):
    cdm.save(cdm.Gallery(MEASURE, X[:2], labels), tmp_path / "gallery")
    loaded = cdm.load(tmp_path / "gallery")
    assert list(loaded.labels) == labels
    loaded.remove(labels[0])
    assert loaded.index(labels[1]) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g.search(X[:1], 1, among=["z"]), "among holds 'z'"),
        (lambda g: g.search(X[:1], 1, among=[True, False, True]), "mask of length 3"),
        (lambda g: g.search(X[:1], 2, among="a"), "k=2 is more than the 1"),
        (lambda g: g.search(X[:1], 1, recall=95), "recall must be a share"),
        (lambda g: g.discard(X[[0, 4]], "a"), "Row 1 of Y is not enrolled"),
        (lambda g: g.discard(X[[0, 0]], "a"), "not as often"),
        (lambda g: g.merge(["a", "z"], "b"), "not enrolled"),
        (lambda g: g.merge("a", ["b"]), "one label"),
        (lambda g: g.extend(X), "must be a Gallery"),
        (lambda g: g.extend(cdm.Gallery(MEASURE, X[:1])), "needs labels"),
        (lambda g: g.extend(cdm.Gallery(MEASURE, X[:1].astype("f4"), "a")), "no longer holds"),
        (lambda g: cdm.Gallery(MEASURE, [], pool="modes").extend(g), "no longer holds"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(call, message):
    gallery = cdm.Gallery(MEASURE, X[:6], list("aaabbb"))
    before = gallery.similarity(X[:3])
    with pytest.raises((ValueError, TypeError), match=message):
        call(gallery)
    assert np.array_equal(gallery.similarity(X[:3]), before)


def test_a_file_of_format_1_does_not_know_its_pooled_rows():
    gallery = cdm.load(Path(__file__).parents[1] / "storage" / "version1" / "gaussian.cdm")
    with pytest.raises(ValueError, match="no longer holds which rows"):
        gallery.discard([[1, 0, 2]], "a")
    gallery.discard([[0, 3, 1]], "b")
    assert gallery.labels.tolist() == ["a", "c"]


def numbered_people():
    measure = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    return cdm.Gallery(measure, np.arange(20.0)[:, None], [f"p{i}" for i in range(20)])


def test_a_label_stays_enrolled_through_later_merges():
    gallery = numbered_people()
    gallery.merge("p0", into="p1")
    gallery.merge("p2", into="p3")
    assert gallery.index(gallery.labels).tolist() == list(range(18))
    gallery.add([[0.5]], ["p1"])
    assert gallery.labels.tolist()[:3] == ["p1", "p3", "p4"]
    assert len(gallery) == 18


def test_twins_in_an_old_file_can_be_joined_or_removed(tmp_path):
    cdm.save(numbered_people(), tmp_path / "file")
    _, root, arrays = container.read(tmp_path / "file", False, True)
    next(array for array in arrays if array.dtype.kind == "U")[19] = "p1"
    container.write(tmp_path / "file", root, arrays)
    joined, removed, expected = *(cdm.load(tmp_path / "file") for _ in "ab"), numbered_people()
    assert np.array_equal(joined.similarity([[1]]), expected.similarity([[1]]))
    joined.merge("p1", into="p1")
    expected.merge("p19", into="p1")
    assert joined.labels.tolist() == expected.labels.tolist()
    assert np.array_equal(joined.similarity([[1]]), expected.similarity([[1]]))
    removed.remove("p1")
    assert "p1" not in removed.labels
