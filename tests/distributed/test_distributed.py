"""Dask: the threaded scheduler, and two worker processes on loopback."""

import os
import signal
import threading
import time
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from dask.distributed import futures_of
from threadpoolctl import threadpool_info, threadpool_limits

import cdm
from cdm.distributed import ShardedGallery, _shards, _tasks

from support.checks import assert_top_k
from support.data import PAPER, classes
from support.records import people

X, Y = classes(120, 5)
SHUFFLED = np.random.default_rng(0).permutation(len(X))
MEASURE = cdm.GaussianCDM(**PAPER).fit(X, Y)


def lazy(array, chunks=(70, 2)):
    return da.from_array(array, chunks[: array.ndim])


@pytest.mark.parametrize("settings", [PAPER, {}])
def test_fit_gives_the_in_memory_model(client, settings):
    labels = lazy(Y[SHUFFLED], (33,)) if settings else Y[SHUFFLED].astype(str)
    fitted = cdm.distributed.fit(
        cdm.GaussianCDM(**settings), lazy(X[SHUFFLED]), labels, client=client
    )
    expected = cdm.GaussianCDM(**settings).fit(X, Y)
    np.testing.assert_allclose(fitted.similarity(X[:50]), expected.similarity(X[:50]), atol=1e-6)


@pytest.mark.parametrize("labels", [None, Y, Y[SHUFFLED].astype(str), Y // 100])
def test_search_gives_the_in_memory_answer(client, labels):
    whole = cdm.Gallery(MEASURE, X, labels)
    sharded = ShardedGallery(MEASURE, lazy(X), labels, client=client)
    assert np.array_equal(sharded.labels, whole.labels)
    for k in (1, min(100, len(whole))):
        found = sharded.search(X[:9], k)
        assert_top_k(found.similarity, found.index, whole.similarity(X[:9]))
        assert np.array_equal(found.label, whole.search(X[:9], k).label)


def test_identical_entries_in_different_shards_go_to_the_lower_index():
    rows = lazy(np.tile(X[:7], (20, 1)).astype("f4"), ((0, 100, 3, 37), 4))
    found = ShardedGallery(MEASURE, rows).search(X[:3], k=20)
    assert (np.diff(found.index) == 7).all()


def test_mistakes_are_named(client):
    broken = X.copy()
    broken[200, 1] = np.nan
    measure = cdm.GaussianCDM()
    for call, message in [
        (lambda: cdm.distributed.fit(measure, lazy(broken), Y, client=client), "row 200, column 1"),
        (lambda: cdm.distributed.fit(measure, lazy(X), lazy(Y[1:]), client=client), "one label"),
        (lambda: cdm.distributed.fit("gaussian", lazy(X), Y), "GaussianCDM"),
        (lambda: ShardedGallery(MEASURE, lazy(broken), client=client), r"Y\[140:\] .* row 60"),
        (lambda: ShardedGallery(MEASURE, lazy(X)[lazy(Y) > 3]), "unknown size"),
        (lambda: ShardedGallery(MEASURE, lazy(X)).search(X, k=601), "k=601"),
        (lambda: ShardedGallery(MEASURE, lazy(X)).search(X[:, :2]), "2 features"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert not hasattr(measure, "n_features_in_")


def test_shards_stay_on_the_workers(cluster):
    gallery = ShardedGallery(MEASURE, lazy(X, (200, 4)), client=cluster)
    held = cluster.who_has()
    assert [bool(held.get(shard.key)) for shard in gallery._shards] == [True] * 3
    assert len(futures_of(gallery._shards)) == 3


def search_while_a_worker_dies(gallery, client, folder, monkeypatch):
    """Each shard's search waits at a gate until a worker that has begun one is killed."""
    search = _shards.search

    def gated(*arguments):
        (folder / f"{os.getpid()}.began").touch()
        for _ in range(6000):
            if (folder / "open").exists():
                break
            time.sleep(0.01)
        return search(*arguments)

    def kill():
        for _ in range(6000):
            if began := list(folder.glob("*.began")):
                os.kill(int(began[0].stem), signal.SIGKILL)
                break
            time.sleep(0.01)
        (folder / "open").touch()

    monkeypatch.setattr(_shards, "search", gated)
    killer = threading.Thread(target=kill)
    killer.start()
    try:
        return gallery.search(X[:9], k=5)
    finally:
        killer.join()
        assert list(folder.glob("*.began"))
        client.wait_for_workers(2, timeout=120)


@pytest.mark.skipif(os.name != "posix", reason="no SIGKILL")
def test_a_killed_workers_shards_are_enrolled_again(cluster, tmp_path, monkeypatch):
    gallery = ShardedGallery(MEASURE, lazy(X), client=cluster)
    found = search_while_a_worker_dies(gallery, cluster, tmp_path, monkeypatch)
    assert np.array_equal(found.index, cdm.Gallery(MEASURE, X).search(X[:9], k=5).index)


@pytest.mark.skipif(os.name != "posix", reason="no SIGKILL")
def test_rows_that_are_lost_for_good_give_an_error_not_a_partial_answer(
    cluster, tmp_path, monkeypatch
):
    parts = [
        cluster.scatter(part, workers=w)
        for part, w in zip(np.split(X, 2), cluster.nthreads(), strict=True)
    ]
    rows = da.concatenate([da.from_delayed(part, (300, 4), X.dtype) for part in parts])
    gallery = ShardedGallery(MEASURE, rows, client=cluster)
    with pytest.raises(RuntimeError, match="lost with a worker"):
        search_while_a_worker_dies(gallery, cluster, tmp_path, monkeypatch)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("labels", [None, Y])
def test_shards_check_the_columns_of_a_frame(library, labels, client):
    frame = library.DataFrame({f"x{j}": column for j, column in enumerate(X.T)})
    measure = cdm.GaussianCDM(**PAPER).fit(frame, Y)
    found = ShardedGallery(measure, frame, labels, client=client).search(frame[:5])
    expected = cdm.Gallery(measure, frame, labels).search(frame[:5])
    np.testing.assert_array_equal(found.label, expected.label)
    with pytest.raises(ValueError, match="Y has other columns"):
        ShardedGallery(measure, frame[list(frame.columns)[::-1]], labels, client=client)


def test_a_dask_frame_keeps_its_names(client):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=Y)
    rows = dd.from_pandas(frame, npartitions=3)
    measure = cdm.distributed.fit(
        cdm.GaussianCDM(**PAPER), rows[list("abcd")], rows.label, client=client
    )
    np.testing.assert_allclose(
        measure.similarity(frame[list("abcd")]), MEASURE.similarity(X), atol=1e-6
    )
    with pytest.raises(ValueError, match="not in the same order"):
        measure.similarity(frame[list("dcba")])
    with pytest.raises(ValueError, match="not in the same order"):
        ShardedGallery(measure, rows[list("dcba")], client=client)


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("as_table", [False, True])
def test_records_and_strings_are_searched_in_shards(as_table, labelled):
    frame, entities = people(60)
    rows = frame if as_table else frame.iloc[:, 0].fillna("")
    measure = (cdm.AutoCDM() if as_table else cdm.CosineCDM()).fit(rows, entities)
    labels = entities if labelled else None
    found = ShardedGallery(measure, dd.from_pandas(rows, npartitions=3), labels).search(rows[:9], 3)
    assert_top_k(
        found.similarity, found.index, cdm.Gallery(measure, rows, labels).similarity(rows[:9])
    )


def test_modes_and_among_in_shards(client):
    labels = Y[SHUFFLED] // 4
    whole = cdm.Gallery(MEASURE, X[SHUFFLED], labels, pool="modes")
    sharded = ShardedGallery(MEASURE, lazy(X[SHUFFLED]), labels, pool="modes", client=client)
    for among in (None, [29, 3, 4, 11], whole.labels % 3 == 0):
        found, expected = (own.search(X[::40], 4, among=among) for own in (sharded, whole))
        np.testing.assert_array_equal(found.label, expected.label)
        np.testing.assert_allclose(found.similarity, expected.similarity)


def test_shards_are_partitioned(client):
    rows, _ = classes(4000, 3, depth=16)
    measure = cdm.GaussianCDM.from_params(rows.mean(axis=0), np.cov(rows.T), np.eye(16))
    sharded = ShardedGallery(measure, lazy(rows, (6000, 16)), client=client)
    sharded.partition()
    exact, rough = (sharded.search(rows[::40], recall=recall).index for recall in (None, 0.5))
    assert 0.5 <= (exact[:, :, None] == rough[:, None]).any(axis=2).mean() < 1


def test_a_memory_map_is_not_copied(client, tmp_path, monkeypatch):
    monkeypatch.setattr("cdm.distributed._chunks._CHUNK_VALUES", 2**16)
    rows, labels = classes(100, 400, depth=64)
    np.save(tmp_path / "rows.npy", rows)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    tracemalloc.start()
    fitted = cdm.distributed.fit(cdm.GaussianCDM(**PAPER), mapped, labels, client=client)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * rows.nbytes
    expected = cdm.GaussianCDM(**PAPER).fit(rows, labels)
    np.testing.assert_allclose(
        fitted.similarity(rows[:9]), expected.similarity(rows[:9]), atol=1e-6
    )


def test_a_task_has_one_blas_thread(monkeypatch):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        assert _tasks.compute(_tasks.task(blas_threads), None, False) == {1}
        assert blas_threads() == before != {1}


def test_progress_is_shown_under_the_current_client(cluster, capsys):
    with dask.config.set(scheduler=cluster):
        gallery = ShardedGallery(MEASURE, lazy(X), verbose=True)
        assert "[" in capsys.readouterr().out
        gallery.search(X[:3], verbose=True)
        assert "[" in capsys.readouterr().out
