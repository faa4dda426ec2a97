"""Dask: the threaded scheduler, and two worker processes on loopback."""

import os
import signal
import threading
import time

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from dask.distributed import Client, LocalCluster, futures_of

import cdm
from cdm.distributed import ShardedGallery, _gallery

from support.checks import assert_top_k
from support.data import PAPER, classes

X, Y = classes(120, 5)
SHUFFLED = np.random.default_rng(0).permutation(len(X))
MEASURE = cdm.GaussianCDM(**PAPER).fit(X, Y)


def lazy(array, chunks=(70, 2)):
    return da.from_array(array, chunks[: array.ndim])


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", silence_logs=60, **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "cluster"])
def client(request):
    return request.getfixturevalue("cluster") if request.param == "cluster" else None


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
    search = _gallery._search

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

    monkeypatch.setattr(_gallery, "_search", gated)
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
