"""Search at a stated recall."""

import copy
import mmap
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings

import cdm
from cdm._engine.partitions import partitions

from support.checks import assert_precise, assert_top_k
from support.data import draw, random_model
from support.inside import index_of
from support.machine import machines

MODEL = random_model(np.random.default_rng(0), 24)
MEASURE = cdm.GaussianCDM.from_params(*MODEL)
ROWS, CLASSES = draw(np.random.default_rng(1), MODEL, np.full(4000, 6))
KNOWN = (CLASSES < 3200) & (np.arange(len(ROWS)) % 6 > 0)
X, Y = ROWS[KNOWN].astype("f4"), CLASSES[KNOWN]
QUERIES = {"enrolled": ROWS[:4800:6].astype("f4"), "unseen": ROWS[-4800::6].astype("f4")}


@cache
def partitioned():
    gallery = cdm.Gallery(MEASURE, X)
    gallery.partition()
    return gallery


def reached(gallery, queries, recall, k=10, **options):
    exact, found = (gallery.search(queries, k, recall=own, **options) for own in (None, recall))
    pairs = np.column_stack([np.arange(len(found.index)).repeat(k), found.index.ravel()])
    expected = gallery.similarity(gallery if queries is None else queries, pairs=pairs)
    assert_precise(found.similarity, expected)
    return (exact.index[:, :, None] == found.index[:, None]).any(axis=2).mean()


@pytest.mark.parametrize("queries", QUERIES)
@pytest.mark.parametrize(("k", "recall"), [(1, 0.9), (10, 0.7), (10, 0.95), (50, 0.9)])
def test_the_recall_is_reached(queries, k, recall):
    assert reached(partitioned(), QUERIES[queries], recall, k) >= recall - 0.005


@pytest.mark.parametrize("factor", [0, 0.2, 0.6])
def test_the_recall_is_kept_near_the_mean(factor):
    queries = (MODEL[0] + factor * (QUERIES["unseen"][:300] - MODEL[0])).astype("f4")
    assert reached(partitioned(), queries, 0.9) >= 0.89


def test_a_low_recall_does_skip_entries():
    assert reached(partitioned(), QUERIES["unseen"], 0.5) < 0.9
    assert reached(partitioned(), QUERIES["unseen"], 1) == 1


@settings(max_examples=10)
@given(machines)
def test_an_answer_does_not_depend_on_threads_or_on_the_other_queries(machine):
    queries = QUERIES["unseen"][:200]
    with type(machine)(machine.isa).running():
        expected = partitioned().search(queries, recall=0.7).index
    with machine.running():
        assert np.array_equal(partitioned().search(queries, recall=0.7).index, expected)
        for row in range(5):
            alone = partitioned().search(queries[[row]], recall=0.7).index
            assert np.array_equal(alone[0], expected[row])


def test_entries_against_each_other():
    assert reached(partitioned(), None, 0.8, k=3) >= 0.8


@pytest.mark.parametrize("threshold", [-5, 10])
def test_above_at_a_recall(threshold):
    exact, found = (
        partitioned().above(QUERIES["enrolled"], threshold=threshold, recall=own)
        for own in (None, 0.9)
    )
    assert (found.similarity >= threshold).all()
    keys = [own.query * len(X) + own.index for own in (exact, found)]
    assert np.isin(*keys).mean() >= 0.895


@pytest.mark.parametrize("share", [0.01, 0.4])
def test_among_at_a_recall(share):
    mask = np.random.default_rng(0).random(len(X)) < share
    assert reached(partitioned(), QUERIES["unseen"], 0.8, among=mask) >= 0.8
    assert mask[partitioned().search(QUERIES["unseen"], among=mask, recall=0.8).index].all()


@pytest.mark.parametrize("pool", ["set", "modes"])
def test_labelled_entries_at_a_recall(pool):
    labels = np.arange(len(X)) // 5 * 3 + np.arange(len(X)) % 5 // 2
    gallery = cdm.Gallery(MEASURE, X, labels % 6000 if pool == "modes" else labels, pool=pool)
    gallery.partition()
    assert 0.7 <= reached(gallery, QUERIES["unseen"], 0.7) < 1


def test_partitions_follow_changes_and_are_searched_in_their_file(tmp_path):
    gallery, new = copy.copy(partitioned()), QUERIES["unseen"]
    gallery.add(new[:3])
    assert gallery.search(new[:3], 1, recall=0.5).label[:, 0].tolist() == [16000, 16001, 16002]
    gallery.add(ROWS[-4799::2].astype("f4"))
    gallery.remove(np.arange(0, 9000, 3))
    assert 0.8 <= reached(gallery, new, 0.8) < 1
    expected = gallery.search(new, recall=0.8)
    cdm.save(gallery, tmp_path / "gallery")
    mapped = cdm.load(tmp_path / "gallery", mmap=True)
    assert np.array_equal(mapped.search(new, recall=0.8).label, expected.label)
    assert isinstance(index_of(mapped).table.items["codes"].base, mmap.mmap)
    assert isinstance(index_of(mapped).partitions.blocks.sketches.base, mmap.mmap)
    assert np.count_nonzero(index_of(mapped).partitions.blocks.rows >= 0) == len(gallery)


def test_an_entry_that_grows_is_found_where_it_now_lies():
    gallery, new = cdm.Gallery(MEASURE, X[:4200], range(4200), pool="set"), QUERIES["unseen"]
    gallery.partition()
    # First so few that they stay outside the lists, and then enough to be listed again.
    for labels in (np.arange(5), np.arange(5, 200)):
        gallery.add(new[labels].repeat(30, axis=0), labels.repeat(30))
        found = gallery.search(new[labels], 2, recall=0.9).label
        assert (found[:, 0] == labels).mean() > 0.95
        assert (found[:, 0] != found[:, 1]).all()


def topics(rng, count, rows_each):
    """Unit rows in topics of ten domains, and the topic of each. A few rows stray far."""
    owners, basis = (
        np.arange(count).repeat(rows_each),
        np.random.default_rng(0).normal(size=(10, 48)),
    )
    noise = rng.normal(size=(len(owners), 48)) * rng.lognormal(-0.3, 0.4, (len(owners), 1))
    rows = basis[owners % 10] + rng.normal(size=(count, 48))[owners] + noise
    return (rows / np.linalg.norm(rows, axis=1)[:, None]).astype("f4"), owners


TOPICAL, TOPIC = topics(np.random.default_rng(3), 150, 70)
AT_HOME = TOPIC % 10 < 7


@cache
def of_seven_domains():
    gallery = cdm.Gallery(
        cdm.CosineCDM(centre=False, calibrate=False).fit(TOPICAL), TOPICAL[AT_HOME]
    )
    gallery.partition()
    return gallery


@pytest.mark.parametrize("recall", [0.8, 0.95, 0.99])
def test_the_recall_is_kept_for_queries_of_other_domains(recall):
    assert reached(of_seven_domains(), TOPICAL[~AT_HOME][::4], recall) >= recall - 0.01


@pytest.mark.parametrize("batches", [1, 7])
def test_the_recall_is_kept_for_new_topics(batches):
    gallery, rng = copy.copy(of_seven_domains()), np.random.default_rng(4)
    new = rng.permutation(TOPICAL[~AT_HOME][:350])
    for rows in np.array_split(new[:180], batches):
        gallery.add(rows)
    assert len(index_of(gallery).partitions.centres) > len(
        index_of(of_seven_domains()).partitions.centres
    )
    assert reached(gallery, new[180:], 0.99) >= 0.98


@pytest.mark.parametrize("way", ["among", "remove"])
def test_the_recall_of_above_is_kept_without_the_own_domain(way):
    gallery, is_own = copy.copy(of_seven_domains()), TOPIC[AT_HOME] % 10 == 0
    queries, among = TOPICAL[AT_HOME][is_own], ~is_own if way == "among" else None
    if way == "remove":
        gallery.remove(np.flatnonzero(is_own))
    threshold = float(np.median(gallery.search(queries, 1, among=among).similarity))
    exact, found = (
        gallery.above(queries, threshold=threshold, among=among, recall=own) for own in (None, 0.9)
    )
    assert 0.89 <= len(found.index) / len(exact.index) < 1


def test_a_gallery_of_format_2_is_partitioned_when_a_search_needs_it():
    gallery = cdm.load(Path(__file__).parents[1] / "storage" / "version2" / "partitioned.cdm")
    with mock.patch.multiple(partitions, LEAST_ENTRIES=0, _QUERIES=100):
        exact = gallery.search(k=1)
        assert index_of(gallery).partitions is None
        assert (gallery.search(k=1, recall=0.9).index == exact.index).mean() >= 0.89
    assert index_of(gallery).partitions


def test_a_small_gallery_is_exact_until_it_has_grown():
    gallery = cdm.Gallery(MEASURE, X[:500])
    gallery.partition()
    assert reached(gallery, QUERIES["unseen"], 0.5) == 1
    gallery.add(X[500:9000])
    assert 0.5 <= reached(gallery, QUERIES["unseen"], 0.5) < 1


def test_a_measure_that_is_not_bilinear_is_searched_exactly():
    gallery = cdm.Gallery(cdm.NormalGammaCDM(calibrate=False).fit(X[:500], Y[:500]), X[:5000])
    gallery.partition()
    found = gallery.search(X[:9], recall=0.5)
    assert_top_k(found.similarity, found.index, gallery.similarity(X[:9]))


def test_identical_entries_do_no_harm():
    gallery = cdm.Gallery(MEASURE, X[:2].repeat(2500, axis=0))
    gallery.partition()
    assert gallery.search(X[:2], 3, recall=0.9).index.tolist() == [[0, 1, 2], [2500, 2501, 2502]]
