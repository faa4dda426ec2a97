"""Search at a stated recall, against the approximate indexes of ``peers.py``.

The jobs ``words`` and ``sentences`` keep those indexes in the data folder's ``peers/``, and draw
``recall_words.png`` and ``recall_sentences.png`` into the current folder.
"""

import copy
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from peers import PEERS, SYMPHONY, K, Search

import cdm

from gaussian_data import World
from harness import agree, main, race, report, report_speedup, settled_memory

QUERIES, SINGLE_QUERIES = 2000, 500
RECALLS = 0.9, 0.95, 0.99
WAYS = "2,000 queries", "one query"
# A peer's settings are timed from the first of these recalls, and until they reach the second.
LOWEST, HIGHEST = 0.88, 0.99


def plain_cosine(rows: np.ndarray) -> cdm.Measure:
    return cdm.CosineCDM(centre=False, calibrate=False).fit(rows[:: len(rows) // 5000 + 1])


def split(rows: np.ndarray) -> tuple[cdm.Measure, np.ndarray, np.ndarray]:
    """The cosine, the entries, and queries that are not among them, all at unit length."""
    rows = np.random.default_rng(0).permutation(rows / np.linalg.norm(rows, axis=1)[:, None])
    return plain_cosine(rows), rows[QUERIES:], rows[:QUERIES]


@cache
def word_vectors(folder: Path) -> tuple[cdm.Measure, np.ndarray, np.ndarray]:
    rows = np.load(folder / "words" / "en.npy")
    return split(rows - rows.mean(axis=0))


def sentence_vectors(folder: Path) -> tuple[cdm.Measure, np.ndarray, np.ndarray]:
    sets = [np.load(folder / "unseen" / f"{name}.npz")["X"] for name in ("clinc150", "banking77")]
    return split(np.vstack(sets).astype("f4"))


def partitioned(measure: cdm.Measure, Y: np.ndarray) -> cdm.Gallery:
    gallery = cdm.Gallery(measure, Y)
    gallery.partition()
    return gallery


def recall_of(found: np.ndarray, exact: np.ndarray) -> float:
    return float((exact[:, :, None] == found[:, None]).any(axis=2).mean())


def collections(folder: Path) -> Iterator[tuple[str, cdm.Measure, np.ndarray, dict]]:
    measure, Y, X = word_vectors(folder)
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
                report(f"{name}, {kind}, {recall} asked", share, least=recall - 0.01, note=note)


def kept(folder: Path) -> None:
    """Where the queries or the entries are no longer like those that were partitioned."""
    data, rng = np.load(folder / "unseen" / "clinc150.npz"), np.random.default_rng(0)
    X, intents = data["X"].astype("f4"), data["y"]
    at_home = np.unique(data["batch"], return_inverse=True)[1] < 7
    new = rng.permutation(X[np.isin(intents, np.unique(intents[~at_home])[::5])])
    hidden = np.isin(intents[at_home], np.unique(intents[at_home])[::4])
    gaussian = cdm.GaussianCDM().fit(X[data["train"]], intents[data["train"]])

    def of_search(title: str, gallery: cdm.Gallery, queries: np.ndarray) -> None:
        exact = gallery.search(queries).index
        for recall in RECALLS:
            share = recall_of(gallery.search(queries, recall=recall).index, exact)
            report(f"{title}, {recall} asked", share, least=recall - 0.01)

    def of_above(title: str, gallery: cdm.Gallery, among: np.ndarray | None) -> None:
        queries = X[at_home][hidden]
        threshold = float(np.quantile(gallery.search(queries, 1, among=among).similarity, 0.9))
        above = partial(gallery.above, queries, threshold=threshold, among=among)
        report(f"{title}, 0.9 asked", len(above(recall=0.9).index) / len(above().index), least=0.89)

    for name, measure in [("cosine", plain_cosine(X)), ("Gaussian", gaussian)]:
        gallery, count = partitioned(measure, X[at_home]), int(0.025 * at_home.sum())
        of_search(f"{name}, other domains", gallery, X[~at_home])
        of_above(f"{name}, above, own topic not among", gallery, ~hidden)
        grown = copy.copy(gallery)
        for rows in np.array_split(new[:count], 10):
            grown.add(rows)
        of_search(f"{name}, 2.5% of new topics", grown, new[count:])
        gallery.remove(np.flatnonzero(hidden))
        of_above(f"{name}, above, own topic removed", gallery, None)


def frontier(points: list[tuple[float, float]]) -> np.ndarray:
    """Of recalls and seconds, those that no other beats in both, by rising recall."""
    kept = [a for a in points if not any(b[0] >= a[0] and b[1] < a[1] for b in points)]
    return np.array(sorted(kept))


def seconds_at(curve: np.ndarray, recall: float) -> float:
    misses = -np.log(1.0001 - np.append(curve[:, 0], recall))
    return float(np.exp(np.interp(misses[-1], misses[:-1], np.log(curve[:, 1]), right=np.inf)))


def singly(search: Search, X: np.ndarray) -> list[np.ndarray]:
    return [search(row[None]) for row in X]


def worth_timing(ladder: Iterable[Search], X: np.ndarray, exact: np.ndarray) -> Iterator[Search]:
    earlier = 0.0
    for search in ladder:
        share = recall_of(search(X[:SINGLE_QUERIES]), exact[:SINGLE_QUERIES])
        if share >= LOWEST:
            yield search
        # Some settings level off below the highest recall.
        if share > HIGHEST + 0.001 or LOWEST < share < earlier + 0.002:
            return
        earlier = share


def against_peers(
    title: str, folder: Path, measure: cdm.Measure, Y: np.ndarray, X: np.ndarray, targets: dict
) -> None:
    before, gallery = settled_memory(), cdm.Gallery(measure, Y)
    exact, start = gallery.search(X).index, time.process_time()
    gallery.partition()
    builds = {"cdm": time.process_time() - start}
    memory = (settled_memory() - before) * 1e6 / Y.nbytes
    report("memory of the gallery over its vectors", memory, "x", most=1.5)

    def ours(recall: float | None) -> Search:
        return lambda rows: gallery.search(rows, recall=recall).index

    asked = (0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)
    searches = {("cdm", recall): ours(recall) for recall in asked}
    for peer in PEERS:
        index, builds[peer.name] = peer.index(Y, folder / "peers")
        settings = (own for ladder in peer.ladders(index) for own in worth_timing(ladder, X, exact))
        searches |= {(peer.name, place): search for place, search in enumerate(settings)}
    report_speedup("building, in processor time", builds, SYMPHONY, least=targets.get("building"))

    batch, found = race({key: partial(own, X) for key, own in searches.items()}, rounds=2)
    some = X[:SINGLE_QUERIES]
    single = race({key: partial(singly, own, some) for key, own in searches.items()}, rounds=2)[0]
    agree(np.array_equal(np.vstack(singly(ours(0.9), some)), found["cdm", 0.9][: len(some)]), title)
    shares, curves = {key: recall_of(own, exact) for key, own in found.items()}, {}
    for way, times, count in zip(WAYS, (batch, single), (len(X), len(some)), strict=True):
        curves[way] = {
            name: frontier([(shares[key], times[key] / count) for key in times if key[0] == name])
            for name in builds
            if any(key[0] == name for key in times)
        }
        for recall in RECALLS[1:]:
            seconds = {name: seconds_at(curve, recall) for name, curve in curves[way].items()}
            others, least = [*seconds][1:], targets.get((way, recall))
            report_speedup(f"{way} at {recall}, fastest peer", seconds, *others, least=least)
            if way == WAYS[0]:
                least = targets.get((SYMPHONY, recall))
                report_speedup(f"{way} at {recall}, {SYMPHONY}", seconds, SYMPHONY, least=least)
            seconds["cdm"] = times["cdm", recall] / count
            job = f"    the same when asked for it: {shares['cdm', recall]:.3f} reached"
            report_speedup(job, seconds, *others)
    draw(title, curves)


def words(folder: Path) -> None:
    targets = {(WAYS[1], 0.95): 1, (WAYS[1], 0.99): 1, (WAYS[0], 0.95): 1.5, "building": 5}
    targets |= {(SYMPHONY, 0.95): 2.5, (SYMPHONY, 0.99): 5}
    against_peers("words", folder, *word_vectors(folder), targets)


def sentences(folder: Path) -> None:
    against_peers("sentences", folder, *sentence_vectors(folder), {})


def draw(title: str, curves: dict[str, dict[str, np.ndarray]]) -> None:
    import matplotlib.pyplot as plt

    figure, grid = plt.subplots(1, 2, figsize=(9, 4.2), sharey=True, layout="constrained")
    for axes, (way, by_name) in zip(grid, curves.items(), strict=True):
        for name, curve in by_name.items():
            axes.plot(curve[:, 0].clip(max=0.999), 1 / curve[:, 1], "o-", label=name, ms=4)
        axes.set(xscale="logit", yscale="log", xlim=(0.89, 0.997), title=f"{way} at a time")
        axes.set_xticks(ticks := [0.9, 0.95, 0.98, 0.99, 0.995], map(str, ticks))
        axes.set_xticks([], minor=True)
    figure.supxlabel(f"share of the {K} nearest {title} found", fontsize=10)
    grid[0].set(ylabel="queries a second")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    figure.savefig(f"recall_{title}.png", dpi=110)


def threads_and_growth(folder: Path) -> None:
    measure, Y, X = word_vectors(folder)
    whole, tenth = (
        partial(partitioned(measure, Y[:size]).search, recall=0.95)
        for size in (len(Y), len(Y) // 10)
    )
    with ThreadPoolExecutor(2) as pool:
        contenders: dict[str, Callable] = {
            "one thread": partial(singly, whole, X),
            "cdm": lambda: list(pool.map(partial(singly, whole), np.split(X, 2))),
            "all": partial(whole, X),
            "a tenth": partial(tenth, X),
        }
        seconds = race(contenders)[0]
    report_speedup("single queries from two Python threads", seconds, "one thread", least=1.7)
    report("all the words over a tenth, at 0.95", seconds["all"] / seconds["a tenth"], "x", most=5)


if __name__ == "__main__":
    jobs = [reached, kept, words, sentences, threads_and_growth]
    main(
        {job.__name__: job for job in jobs},
        __doc__,
        folder="the data folder, with words/ and unseen/",
    )
