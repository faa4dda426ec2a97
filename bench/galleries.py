"""Enrolment as it really is: copies, broad labels, filters, removals, and odd rows."""

import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import cdm
from cdm._base.measure import scorer_of

from gaussian_data import FlatIndexes, World, check_neighbours, faiss
from harness import agree, main, race, report, report_speedup, unseen_sets

INTENT_SETS = "clinc150", "banking77"
DRAWS = 10


def routed(measure, X, y, rows: int, copies: int, intents: int, pool: str) -> np.ndarray:
    """The % of queries whose best label is right; and the % that are right and accepted."""
    shares = []
    for seed in range(DRAWS):
        rng = np.random.default_rng(seed)
        classes = rng.permutation(np.unique(y))
        members = [rng.permutation(np.flatnonzero(y == own)) for own in classes]
        label = np.empty(y.max() + 1, int)
        label[classes] = np.arange(len(classes)) // intents
        enrolled = np.concatenate([own[:rows] for own in members]).repeat(copies)
        queries = np.concatenate([own[20:] for own in members])
        gallery = cdm.Gallery(measure, X[enrolled], label[y[enrolled]], pool=pool)
        found = gallery.identify(X[queries], prior_new=0.2)
        right = found.nearest == label[y[queries]]
        shares.append([right.mean(), (right & (found.p_new < 0.5)).mean()])
    return 100 * np.mean(shares, axis=0)


def labels(folder: Path) -> None:
    for name in INTENT_SETS:
        data = np.load(folder / f"{name}.npz")
        X, y = data["X"].astype("f4"), data["y"]
        test = (
            cdm.GaussianCDM().fit(X[data["train"]], y[data["train"]]),
            X[data["test"]],
            y[data["test"]],
        )
        plain = {rows: routed(*test, rows, 1, 1, "modes") for rows in (1, 5, 20)}
        cases = [("ten copies", (1, 10, 1), plain[1], 0)]
        cases += [(f"{n} intents a label", (5, 1, n), plain[5], 3) for n in (5, 10)]
        cases += [(f"{n} rows", (n, 1, 1), routed(*test, n, 1, 1, "set"), 1) for n in plain]
        for case, shape, expected, allowance in cases:
            ours, as_sets = (routed(*test, *shape, pool) for pool in ("modes", "set"))
            for i, what in enumerate(["right", "accepted"]):
                least, note = expected[i] - allowance, f"as sets {as_sets[i]:.1f}%"
                report(f"{name}, {case}: {what}", ours[i], "%", least=least, note=note)


def modes_speed(folder: Path) -> None:
    world = World(128)
    classes = world.classes(200_000)
    Y, X = world.rows(classes), world.rows(classes[:2000])
    plain = cdm.Gallery(world.measure, Y)
    for size in (1, 5):
        modes = cdm.Gallery(world.measure, Y, np.arange(len(Y)) // size, pool="modes")
        seconds, found = race(
            {"modes": lambda g=modes: g.search(X), "plain": lambda: plain.search(X)}
        )
        best = found["modes"].label[:, 0] == found["plain"].label[:, 0] // size
        agree(best.mean() > 0.99, "the best labels")
        ratio = seconds["modes"] / seconds["plain"]
        report(f"200,000 modes, {size} a label, over plain entries", ratio, "x", most=1.3)


def among(folder: Path) -> None:
    world = World(128)
    gallery, X = cdm.Gallery(world.measure, world.strangers(10**6)), world.strangers(500)
    flat = FlatIndexes(gallery)
    ready = flat.queries(X)[0]
    for share in (0.01, 0.5):
        mask = world.rng.random(len(gallery)) < share
        bits = np.packbits(mask, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(mask), faiss.swig_ptr(bits))
        options = faiss.SearchParameters(sel=selector)
        contenders = {
            "cdm": lambda mask=mask: gallery.search(X, among=mask).index,
            "faiss": lambda options=options: flat.inner.search(ready, 10, params=options)[1],
        }
        seconds, found = race(contenders | {"all": lambda: gallery.search(X)}, rounds=2)
        check_neighbours(gallery, X, {name: found[name] for name in contenders})
        report_speedup(f"among {share:.0%} of 1,000,000", seconds, "faiss", least=3)
        most = 0.1 if share < 0.1 else None
        report("its time over a search of all", seconds["cdm"] / seconds["all"], "x", most=most)


def removal(folder: Path) -> None:
    """Enough removals to pay for looking the labels up, and for closing the gaps once."""
    world = World(128)
    names = np.array([f"person {i}" for i in range(200_000)])
    gallery = cdm.Gallery(world.measure, world.strangers(len(names)), names)
    start = time.perf_counter()
    for name in (leaving := world.rng.permutation(names)[:60_000].tolist()):
        gallery.remove(name)
    each = (time.perf_counter() - start) / len(leaving)
    agree(set(gallery.labels) == set(names) - set(leaving), "the labels that are left")
    report("one removal from 200,000", 1e3 * each, " ms", most=88 / 50)


def default_pool(folder: Path) -> None:
    """The default gallery against sets under a line, where each label has one row or one mode."""
    rng, y = np.random.default_rng(0), np.arange(200_000) // 4
    X = (1.5 * rng.normal(size=(50_000, 128))[y] + rng.normal(size=(len(y), 128))).astype("f4")
    measure, straight = (
        cdm.GaussianCDM(calibrate=kind).fit(X[:4000], y[:4000]) for kind in ("auto", "affine")
    )
    for name, labels in {"one row": np.arange(len(y)), "one mode": y}.items():
        searches = {
            "default": partial(cdm.Gallery(measure, X, labels).search, X[::100]),
            "sets": partial(cdm.Gallery(straight, X, labels, pool="set").search, X[::100]),
        }
        seconds = race(searches, rounds=11)[0]
        ratio = seconds["default"] / seconds["sets"]
        report(f"{name} a label: the default over sets", ratio, "x", most=1.1)


def plausibility(folder: Path) -> None:
    for name, data in unseen_sets(folder):
        X, y, train, test = (data[key] for key in ("X", "y", "train", "test"))
        with warnings.catch_warnings(action="ignore"):
            measure = cdm.GaussianCDM().fit(X[train], y[train])
        with warnings.catch_warnings(record=True, action="always") as caught:
            gallery = cdm.Gallery(measure, rows := X[test].astype("f4"), y[test])
            for size in (1, 20, len(rows)):
                for start in range(0, min(len(rows), 2000), size):
                    gallery.search(rows[start : start + size], 1)
        report(f"{name}: warnings on test rows", len(caught), most=0)
        scorer = scorer_of(measure)
        contenders = {
            "check": lambda s=scorer, rows=rows: [s.warn_if_unusual(rows, "X") for _ in range(20)],
            "matrix": lambda measure=measure, rows=rows: measure.similarity(rows),
        }
        seconds = race(contenders)[0]
        share = 100 * seconds["check"] / 20 / seconds["matrix"]
        report(f"{name}: the check, of a matrix of {len(rows):,} rows", share, "%", most=2)


if __name__ == "__main__":
    jobs = [labels, modes_speed, default_pool, among, removal, plausibility]
    main(
        {job.__name__: job for job in jobs},
        __doc__,
        folder="a folder of .npz files: X, y, train, test",
    )
