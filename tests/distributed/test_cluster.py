"""Groups from Dask frames and arrays, on threads and on worker processes."""

import os
import pickle
import signal
from dataclasses import replace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import cdm
from cdm._graph import scope
from cdm._graph.blocking import Blocking
from cdm._measures.records.rarity import Census
from cdm.distributed import _census, _cluster, _exchange, _pilot, _tasks
from cdm.distributed._chunks import Chunks

from support.records import people

FRAME, PEOPLE = people(900, 400)
ORDER = np.random.default_rng(0).permutation(len(FRAME))
FRAME, PEOPLE = FRAME.iloc[ORDER].reset_index(drop=True), PEOPLE[ORDER]


@pytest.fixture(autouse=True)
def a_few_rows_are_many(monkeypatch):
    monkeypatch.setattr(_pilot, "ROWS_AT_HAND", 400)
    monkeypatch.setattr(scope, "SEEDS", 200)


def blobs(size):
    rng = np.random.default_rng(0)
    y = rng.permutation(1200) // size
    return rng.normal(size=(y.max() + 1, 48))[y] + 0.5 * rng.normal(size=(1200, 48)), y


@pytest.mark.parametrize(("n_senders", "n_places"), [(1, 1), (3, 7), (11, 2)])
def test_every_parcel_reaches_its_place_in_any_number_of_stages(n_senders, n_places, monkeypatch):
    monkeypatch.setattr(_exchange, "_FAN", 3)
    sent = [{p: [pickle.dumps((s, p))] for p in range(n_places)} for s in range(n_senders)]
    boxes = dask.compute(*_exchange.exchanged(list(map(_tasks.shared, sent)), n_places))
    for place, mail in enumerate(boxes):
        assert sorted(_exchange.opened(mail)) == [(sender, place) for sender in range(n_senders)]


def test_groups_that_span_partitions_come_out_whole(client):
    found = cdm.distributed.cluster(dd.from_pandas(FRAME, npartitions=4), client=client)
    labels = found.compute()
    assert found.chunks == ((325,) * 4,)
    assert adjusted_rand_score(PEOPLE, labels) > 0.98
    assert np.array_equal(pd.factorize(labels)[0], labels)


def test_a_fitted_measure_gives_the_groups_of_one_process():
    rows = pd.concat([FRAME, FRAME.iloc[[5] * 60]], ignore_index=True)
    measure = cdm.RecordCDM().fit(rows)
    lazy = dd.from_pandas(rows, npartitions=5)
    with_a_gap = dd.concat(
        [lazy.partitions[:2], lazy.partitions[2].head(0, compute=False), lazy.partitions[2:]]
    )
    labels = cdm.distributed.cluster(with_a_gap, measure).compute()
    assert adjusted_rand_score(cdm.Clustering(measure).fit_predict(rows), labels) > 0.998


def test_values_are_counted_over_all_the_chunks():
    scorer, left_out = cdm.RecordCDM().fit(FRAME)._fitted_scorer(), np.r_[:440, 700:1300:3]
    chunks = Chunks.of(dd.from_pandas(FRAME, npartitions=3), "X", None)
    found = _census.counted(scorer, _pilot.Source(chunks, [None] * 3, None, False), left_out)
    cells = scorer.check(rest := FRAME.drop(left_out), "X").cells
    assert any(len(own.of_words.hashes) for own in found)
    for field, rarity in zip(scorer.fields, found, strict=True):
        whole = Census(field.read(cells)).rarity(np.arange(len(rest)))
        for own, expected in zip(vars(rarity).values(), vars(whole).values(), strict=True):
            assert own.n_classes == expected.n_classes
            assert np.array_equal([own.hashes, own.counts], [expected.hashes, expected.counts])
            assert own.others == pytest.approx(expected.others, rel=0.3, abs=0.02)


def test_the_sets_are_grouped_by_how_common_values_are_in_the_whole_table(monkeypatch):
    seen, grouped = [], _cluster.grouped
    monkeypatch.setattr(_pilot, "_OF_A_RECORD", 1)
    monkeypatch.setattr(
        _cluster, "grouped", lambda rows, *rest: seen.append(rows.scorer) or grouped(rows, *rest)
    )
    cdm.distributed.cluster(dd.from_pandas(FRAME, npartitions=3))
    assert seen[0].rarities[0].of_values.n_classes == pytest.approx(900, rel=0.05)


def test_a_row_of_a_large_class_is_not_lost_for_a_slip_that_makes_it_rare():
    rng, y = np.random.default_rng(0), np.arange(20).repeat(100)
    rows = people(20, 0)[0].iloc[y].reset_index(drop=True)
    rows["name"] += ["".join(rng.choice([*"qxzjkwvb"], 2)) * (rng.random() < 0.03) for _ in y]
    scorer = (measure := cdm.RecordCDM().fit(FRAME))._fitted_scorer()
    by_name = Blocking(np.eye(len(scorer.fields), dtype=bool)[:1], np.array([1]), np.ones(1))
    measure._adopt(replace(scorer, blocking=by_name))
    labels = cdm.distributed.cluster(dd.from_pandas(rows, npartitions=2), measure).compute()
    assert adjusted_rand_score(y, labels) > 0.995


def test_strings_need_no_rules():
    texts = dd.from_pandas(FRAME["name"] + " " + FRAME["street"], npartitions=3)
    assert adjusted_rand_score(PEOPLE, cdm.distributed.cluster(texts).compute()) > 0.95


@pytest.mark.parametrize("size", [3, 200])
def test_embeddings(size):
    X, y = blobs(size)
    assert (
        adjusted_rand_score(y, cdm.distributed.cluster(da.from_array(X, (350, 20))).compute())
        > 0.97
    )


@pytest.mark.parametrize("lazy", [False, True])
def test_rows_of_one_source_stay_apart(lazy):
    sources = pd.Series(np.array(["north", "south", None])[np.arange(len(FRAME)) % 3])
    apart = dd.from_pandas(sources, npartitions=2) if lazy else sources.tolist()
    labels = cdm.distributed.cluster(dd.from_pandas(FRAME, npartitions=3), apart=apart).compute()
    assert not pd.DataFrame({"label": labels, "source": sources}).dropna().duplicated().any()
    assert adjusted_rand_score(PEOPLE, labels) > 0.7


@pytest.mark.parametrize("n_rows", [0, 1, 300])
def test_few_rows_are_grouped_as_in_one_process(n_rows):
    labels = cdm.distributed.cluster(dd.from_pandas(FRAME[:n_rows], npartitions=2)).compute()
    assert labels.tolist() == cdm.Clustering().fit_predict(FRAME[:n_rows]).tolist()


def test_bad_arguments_are_explained():
    X, y = blobs(3)
    rows = da.from_array(X, (350, -1))
    with pytest.raises(ValueError, match=r"apart has shape \(2,\) for 1200 rows"):
        cdm.distributed.cluster(rows, apart=[0, 1])
    with pytest.raises(TypeError, match="log ratios"):
        cdm.distributed.cluster(rows, cdm.CohortNormalized(cdm.GaussianCDM().fit(X, y), X[:50]))


def test_progress_names_each_stage(capsys):
    cdm.distributed.cluster(dd.from_pandas(FRAME, npartitions=2), verbose=True)
    shown = capsys.readouterr().err
    assert all(own in shown for own in ("fitting", "encoding", "blocking", "grouping"))


@pytest.mark.skipif(os.name != "posix", reason="no SIGKILL")
def test_a_lost_worker_changes_nothing(cluster, monkeypatch):
    rows, measure = dd.from_pandas(FRAME, npartitions=4), cdm.RecordCDM().fit(FRAME)
    expected, persist = cdm.distributed.cluster(rows, measure).compute(), _tasks.persist
    victims = list(cluster.run(os.getpid).values())[:1]

    def then_one_dies(*arguments):
        cluster.gather(cluster.futures_of(held := persist(*arguments)))
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)
        return held

    monkeypatch.setattr(_tasks, "persist", then_one_dies)
    assert np.array_equal(
        cdm.distributed.cluster(rows, measure, client=cluster).compute(), expected
    )
    assert not victims
