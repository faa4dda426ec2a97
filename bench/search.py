"""Exact search against faiss and scikit-learn, with and without the 8-bit screen."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

import cdm

from gaussian_data import FlatIndexes, World, check_neighbours, faiss
from harness import (
    agree,
    extra_memory,
    laps,
    main,
    race,
    report,
    report_speedup,
    settled_memory,
    unscreened,
)
from scoring import fma_peak

FLAT = "IndexFlatIP", "IndexFlatL2"
QUERIES = 2000


def searcher(gallery: cdm.Gallery, X: np.ndarray, k: int = 10):
    return lambda: gallery.search(X, k).index


def raced(gallery: cdm.Gallery, X: np.ndarray, contenders: dict, rounds: int = 3) -> dict:
    seconds, found = race(contenders, rounds)
    check_neighbours(gallery, X, found)
    return seconds


def float_scan() -> None:
    """The float32 path alone, which is what data that cannot be screened gets."""
    peak = fma_peak()
    for depth, least in [(128, 1.25), (32, 1.8)]:
        world = World(depth)
        gallery, X = cdm.Gallery(world.measure, world.strangers(200_000)), world.strangers(QUERIES)
        flat = FlatIndexes(gallery)
        brute = NearestNeighbors(n_neighbors=10, algorithm="brute").fit(flat.entries)
        ready = flat.queries(X)[1]
        contenders = {
            "cdm": unscreened(searcher(gallery, X)),
            "scikit-learn": lambda brute=brute, ready=ready: brute.kneighbors(ready)[1],
        }
        seconds = raced(gallery, X, contenders | flat.contenders(X, 10))
        name = f"top 10 of 200,000 x {depth}, unscreened"
        report_speedup(name, seconds, *FLAT, least=least)
        report_speedup(name, seconds, "scikit-learn", least=3)
        report(
            "its share of the FMA peak",
            100 * 200_000 * QUERIES * depth / seconds["cdm"] / peak,
            "%",
        )


def memory() -> None:
    world = World(128)
    Y, X = world.strangers(200_000), world.strangers(QUERIES)
    before = settled_memory()
    gallery = cdm.Gallery(world.measure, Y)
    report(
        "gallery over its float32 vectors",
        (settled_memory() - before) / (Y.nbytes / 1e6),
        "x",
        most=1.4,
    )
    report("memory of a search", extra_memory(searcher(gallery, X))[0], " MB", most=64)


def two_threads() -> None:
    """On a shared host one core is quiet more often than both, so best times understate the gain.

    The medians are given too, and BLAS shows what the machine allows.
    """
    world = World(128)
    gallery, X = cdm.Gallery(world.measure, world.strangers(200_000)), world.strangers(QUERIES)
    square = world.rng.random((3000, 3000), np.float32)
    for name, run, least in [
        ("search", searcher(gallery, X), 1.8),
        ("unscreened search", unscreened(searcher(gallery, X)), 1.8),
        ("NumPy's product", lambda: square @ square, None),
    ]:

        def alone(run=run):
            with threadpool_limits(1):
                return run()

        seconds, outputs = laps({"two": run, "one": alone}, rounds=15)
        agree(np.allclose(outputs["two"], outputs["one"], rtol=1e-5 if least is None else 0), name)
        for kind, pick in ("best", min), ("median", np.median):
            gain = pick(seconds["one"]) / pick(seconds["two"])
            report(f"{name}, two threads against one, {kind}", gain, "x", least=least)


def many_queries() -> None:
    shapes = [(200_000, 32), (200_000, 128), (200_000, 256), (100_000, 768), (1_000_000, 128)]
    for size, depth in shapes:
        world = World(depth)
        classes = world.classes(size)
        gallery = cdm.Gallery(world.measure, world.rows(classes))
        flat = FlatIndexes(gallery)
        enrolled = world.rows(classes[world.rng.choice(size, QUERIES)])
        for kind, X in [("enrolled", enrolled), ("unseen", world.strangers(QUERIES))]:
            contenders = {"cdm": searcher(gallery, X)} | flat.contenders(X, 10)
            seconds, found = race(contenders, rounds=2 if size < 10**6 else 1)
            check_neighbours(gallery, X, found)
            plain = unscreened(searcher(gallery, X[:200]))()
            check_neighbours(gallery, X[:200], {"cdm": found["cdm"][:200], "unscreened": plain})
            name = f"top 10 of {size:,} x {depth}, {kind}"
            report_speedup(name, seconds, *FLAT, least=4 if depth <= 256 else 3)


def with_itself() -> None:
    world = World(128)
    gallery = cdm.Gallery(world.measure, Y := world.strangers(60_000))
    contenders = {"cdm": lambda: gallery.search().index, "as queries": searcher(gallery, Y, 11)}
    seconds, found = race(contenders, rounds=3)
    agree((found["as queries"][:, 0] == np.arange(len(Y))).all(), "each row's first neighbour")
    check_neighbours(gallery, Y, found | {"as queries": found["as queries"][:, 1:]})
    report_speedup("60,000 entries against each other", seconds, "as queries", least=1.5)


def one_query() -> None:
    world = World(128)
    classes = world.classes(1_000_000)
    gallery = cdm.Gallery(world.measure, world.rows(classes))
    flat = FlatIndexes(gallery)
    # Panorama prunes level by level, and the dimensions already come strongest first.
    panoramas = {}
    for levels in (8, 16):
        index = faiss.IndexFlatL2Panorama(world.depth, levels, 512)
        index.add(flat.entries)
        panoramas[f"Panorama, {levels} levels"] = index
    for kind, X in [("enrolled", world.rows(classes[:10])), ("unseen", world.strangers(10))]:
        inner, euclidean = flat.queries(X)

        def singly(search, rows):
            return lambda: np.vstack([search(row[None]) for row in rows])

        contenders = {
            "cdm": singly(lambda x: gallery.search(x).index, X),
            "IndexFlatIP": singly(lambda x: flat.inner.search(x, 10)[1], inner),
            "IndexFlatL2": singly(lambda x: flat.euclidean.search(x, 10)[1], euclidean),
        }
        for name, index in panoramas.items():
            contenders[name] = singly(lambda x, i=index: i.search(x, 10)[1], euclidean)
        seconds = {name: total / len(X) for name, total in raced(gallery, X, contenders).items()}
        report_speedup(f"one {kind} query, 1,000,000 x 128", seconds, *FLAT, least=4)
        report_speedup(f"one {kind} query, 1,000,000 x 128", seconds, *panoramas, least=1)


def one_query_among_few() -> None:
    Y, X = np.split(np.random.default_rng(0).standard_normal((3000, 300), np.float32), [1000])
    Y, X = (rows / np.linalg.norm(rows, axis=1)[:, None] for rows in (Y, X))
    gallery = cdm.Gallery(cdm.CosineCDM(centre=False, calibrate=False).fit(Y), Y)
    flat = faiss.IndexFlatIP(Y.shape[1])
    flat.add(Y)

    def with_faiss(threshold: int) -> np.ndarray:
        usual = faiss.cvar.distance_compute_blas_threshold
        faiss.cvar.distance_compute_blas_threshold = threshold
        found = np.vstack([flat.search(row[None], 10)[1] for row in X])
        faiss.cvar.distance_compute_blas_threshold = usual
        return found

    peers = {"faiss by BLAS": lambda: with_faiss(0), "faiss": lambda: with_faiss(2**30)}
    ours = {"cdm": lambda: np.vstack([gallery.search(row[None]).index for row in X])}
    seconds = {name: total / len(X) for name, total in raced(gallery, X, ours | peers).items()}
    report_speedup("one query, 1,000 x 300", seconds, *peers, least=1)


def large_k() -> None:
    world = World(128)
    gallery, X = cdm.Gallery(world.measure, world.strangers(200_000)), world.strangers(QUERIES)
    contenders = {"cdm": searcher(gallery, X, 1000)} | FlatIndexes(gallery).contenders(X, 1000)
    report_speedup("top 1,000 of 200,000 x 128", raced(gallery, X, contenders), *FLAT, least=1)


def nothing_pruned() -> None:
    """Entries closer together than the codes can tell."""
    world = World(128)
    centre = world.strangers(1)
    gallery = cdm.Gallery(world.measure, centre + 0.003 * world.strangers(200_000))
    for count in (QUERIES, 50, 1):
        X = world.strangers(count)
        search = searcher(gallery, X)
        seconds = raced(gallery, X, {"cdm": search, "plain": unscreened(search)}, rounds=9)
        report(
            f"{count:,} queries, time over the unscreened",
            seconds["cdm"] / seconds["plain"],
            "x",
            most=1.15,
        )


def scaling() -> None:
    world = World(128)
    Y, X = world.strangers(2_000_000), world.strangers(QUERIES)
    searches = {
        size: searcher(cdm.Gallery(world.measure, Y[:size]), X) for size in (200_000, len(Y))
    }
    seconds = race(searches, rounds=3)[0]
    report("2,000,000 entries over 200,000", seconds[len(Y)] / seconds[200_000], "x", most=11)


def memory_mapped() -> None:
    world = World(128)
    X = world.strangers(QUERIES)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gallery.cdm")
        gallery = cdm.Gallery(world.measure, X[:0])
        for _ in range(13):
            gallery.add(world.strangers(500_000))
        expected = gallery.search(X).index
        cdm.save(gallery, path)
        del gallery
        used, found = extra_memory(lambda: cdm.load(path, mmap=True, verify=False).search(X).index)
        check_neighbours(cdm.load(path, mmap=True), X, {"cdm": found, "in memory": expected})
        report(f"loading and searching {path.stat().st_size / 1e9:.1f} GB", used, " MB", most=300)


if __name__ == "__main__":
    jobs = [float_scan, memory, two_threads, many_queries, with_itself, one_query, large_k]
    jobs += [one_query_among_few, nothing_pruned, scaling, memory_mapped]
    main({job.__name__: job for job in jobs}, __doc__)
