"""Search at a stated recall, against faiss's IVF fast scan, its HNSW and ScaNN.

The job ``peers`` also draws ``recall.png`` into the current folder.
"""

import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

import cdm

from gaussian_data import World, faiss
from harness import THREADS, main, race, report, report_speedup, settled_memory

K, QUERIES = 10, 2000
RECALLS = 0.9, 0.95, 0.99
LISTS = 1024
IVF, HNSW, SCANN = "faiss IVF fast scan", "faiss HNSW", "ScaNN"


@cache
def words(folder: Path) -> tuple[cdm.Measure, np.ndarray, np.ndarray]:
    """The cosine, the entries, and queries that are not among them: centred, at unit length."""
    rows = np.load(folder / "words" / "en.npy")
    rows = rows - rows.mean(axis=0)
    rows = np.random.default_rng(0).permutation(rows / np.linalg.norm(rows, axis=1)[:, None])
    return (
        cdm.CosineCDM(centre=False, calibrate=False).fit(rows[:5000]),
        rows[QUERIES:],
        rows[:QUERIES],
    )


def partitioned(measure: cdm.Measure, Y: np.ndarray) -> cdm.Gallery:
    gallery = cdm.Gallery(measure, Y)
    gallery.partition()
    return gallery


def recall_of(found: np.ndarray, exact: np.ndarray) -> float:
    return float((exact[:, :, None] == found[:, None]).any(axis=2).mean())


def collections(folder: Path) -> Iterator[tuple[str, cdm.Measure, np.ndarray, dict]]:
    measure, Y, X = words(folder)
    yield "words", measure, Y, {"enrolled": Y[:QUERIES], "unseen": X}
    data, rng = np.load(folder / "unseen" / "omniglot.npz"), np.random.default_rng(0)
    X, y, train = data["X"].astype("f4"), data["y"], data["train"]
    unseen, held = (
        np.isin(data["batch"], np.unique(data["batch"][~train])[::4]),
        rng.random(len(y)) < 0.07,
    )
    queries = {"enrolled": X[held & ~unseen], "unseen": X[unseen][:QUERIES]}
    yield "Omniglot", cdm.NetworkCDM().fit(X[train], y[train]), X[~held & ~unseen], queries
    world = World(128)
    classes = world.classes(20_000)
    queries = {"enrolled": world.rows(classes[:QUERIES]), "unseen": world.strangers(QUERIES)}
    yield "Gaussian classes", world.measure, world.rows(classes.repeat(10, axis=0)), queries


def reached(folder: Path) -> None:
    for name, measure, Y, by_kind in collections(folder):
        gallery = partitioned(measure, Y)
        for kind, X in by_kind.items():
            searches = {own: partial(gallery.search, X, recall=own) for own in (None, *RECALLS)}
            seconds, found = race(searches, rounds=2)
            for recall in RECALLS:
                share = recall_of(found[recall].index, found[None].index)
                note = f"{seconds[None] / seconds[recall]:.1f}x the exact search"
                report(f"{name}, {kind}, {recall} asked", share, least=recall - 0.005, note=note)


def fast_scan(Y: np.ndarray):
    index = faiss.index_factory(
        Y.shape[1], f"IVF{LISTS},PQ{Y.shape[1] // 2}x4fs,RFlat", faiss.METRIC_INNER_PRODUCT
    )
    index.train(Y)
    index.add(Y)
    return index


def fast_scan_search(index, probes: int, factor: int) -> Callable:
    lists = faiss.SearchParametersIVF(nprobe=probes)
    options = faiss.IndexRefineSearchParameters(k_factor=factor, base_index_params=lists)
    return lambda X, keep=lists: index.search(X, K, params=options)[1]


def peer_searches(Y: np.ndarray, ivf) -> Iterator[tuple[str, Callable]]:
    """Each peer at each of its settings."""
    import scann

    for probes in (8, 16, 24, 40, 64, 100, 160, 256, 400, 600):
        for factor in (4, 10):
            yield IVF, fast_scan_search(ivf, probes, factor)
    graph = faiss.index_factory(Y.shape[1], "HNSW32", faiss.METRIC_INNER_PRODUCT)
    graph.hnsw.efConstruction = 100
    graph.add(Y)
    for width in (16, 32, 64, 128, 256, 512, 1024, 2048):
        options = faiss.SearchParametersHNSW(efSearch=width)
        yield HNSW, lambda X, options=options: graph.search(X, K, params=options)[1]
    builder = scann.scann_ops_pybind.builder(Y, K, "dot_product").tree(LISTS, 64, 100_000)
    tree = builder.score_ah(2, anisotropic_quantization_threshold=0.2).reorder(100).build()
    tree.set_num_threads(THREADS)
    for leaves in (8, 16, 24, 40, 64, 100, 160, 256, 400, 600):
        for kept in (40, 100):
            options = {"leaves_to_search": leaves, "pre_reorder_num_neighbors": kept}
            yield SCANN, lambda X, options=options: tree.search_batched_parallel(X, **options)[0]


def frontier(points: list[tuple[float, float]]) -> np.ndarray:
    """Of recalls and seconds, those that no other beats in both, by rising recall."""
    kept = [a for a in points if not any(b[0] >= a[0] and b[1] < a[1] for b in points)]
    return np.array(sorted(kept))


def seconds_at(curve: np.ndarray, recall: float) -> float:
    misses = -np.log(1.0001 - np.append(curve[:, 0], recall))
    return float(np.exp(np.interp(misses[-1], misses[:-1], np.log(curve[:, 1]), right=np.inf)))


def peers(folder: Path) -> None:
    measure, Y, X = words(folder)
    gallery = partitioned(measure, Y)
    exact, points = gallery.search(X).index, {}

    def measured(search: Callable) -> tuple[float, float]:
        seconds, found = race({"": partial(search, X)}, rounds=3)
        return recall_of(found[""], exact), seconds[""]

    for name, search in peer_searches(Y, fast_scan(Y)):
        points.setdefault(name, []).append(measured(search))
    curves = {name: frontier(own) for name, own in points.items()}
    ours = {
        recall: measured(lambda X, recall=recall: gallery.search(X, recall=recall).index)
        for recall in (0.8, 0.9, 0.95, 0.97, 0.99, 0.995)
    }
    for recall, least in zip(RECALLS, (None, 1.5, 2), strict=True):
        share, own = ours[recall]
        for name, level in [("asked", recall), (f"asked, {share:.3f} reached", share)]:
            seconds = {peer: seconds_at(curve, level) for peer, curve in curves.items()}
            report_speedup(
                f"peers at {recall} {name}", seconds | {"cdm": own}, *curves, least=least
            )
    draw(
        {"cdm": np.array(list(ours.values()))} | curves,
        measured(lambda X: gallery.search(X).index)[1],
    )


def draw(curves: dict[str, np.ndarray], exact_seconds: float) -> None:
    import matplotlib.pyplot as plt

    axes = plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
    for name, curve in curves.items():
        axes.plot(curve[:, 0].clip(max=0.999), QUERIES / curve[:, 1], "o-", label=name, ms=4)
    axes.axhline(QUERIES / exact_seconds, color="C0", ls=":", label="cdm, exact")
    axes.set(xscale="logit", yscale="log", xlim=(0.8, 0.998))
    axes.set_xticks(ticks := [0.8, 0.9, 0.95, 0.98, 0.99, 0.995], map(str, ticks))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="share of the 10 nearest words found", ylabel="queries a second")
    axes.legend()
    plt.savefig("recall.png", dpi=110)


def building_and_one_query(folder: Path) -> None:
    measure, Y, X = words(folder)
    before = settled_memory()
    gallery = cdm.Gallery(measure, Y)
    size, exact = settled_memory() - before, gallery.search(X := X[:500]).index
    start = time.perf_counter()
    gallery.partition()
    seconds = {"cdm": time.perf_counter() - start}
    share = recall_of(gallery.search(X, recall=0.95).index, exact)
    report("memory of the partitions", 100 * ((settled_memory() - before) / size - 1), "%", most=15)
    start = time.perf_counter()
    ivf = fast_scan(Y)
    report_speedup("building", seconds | {IVF: time.perf_counter() - start}, IVF, least=1)

    def singly(search: Callable) -> Callable:
        return lambda: np.vstack([search(row[None]) for row in X])

    searches = (fast_scan_search(ivf, probes, 4) for probes in range(16, LISTS, 4))
    theirs = next(own for own in searches if recall_of(own(X), exact) >= min(share, 0.95))
    contenders = {
        "cdm": singly(lambda x: gallery.search(x, recall=0.95).index),
        IVF: singly(theirs),
    }
    seconds = {name: total / len(X) for name, total in race(contenders)[0].items()}
    report_speedup("one query at 0.95", seconds, IVF, least=1)


def growth(folder: Path) -> None:
    measure, Y, X = words(folder)
    sizes = {"all": len(Y), "a tenth": len(Y) // 10}
    galleries = {name: partitioned(measure, Y[:size]) for name, size in sizes.items()}
    seconds = race({name: partial(own.search, X, recall=0.95) for name, own in galleries.items()})[
        0
    ]
    report("all the words over a tenth, at 0.95", seconds["all"] / seconds["a tenth"], "x", most=5)


if __name__ == "__main__":
    jobs = [reached, peers, building_and_one_query, growth]
    main(
        {job.__name__: job for job in jobs},
        __doc__,
        folder="the data folder, with words/ and unseen/",
    )
