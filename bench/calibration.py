"""Probabilities after dirty data, in the tail, from few classes, for sets, and after fusion."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import cdm

from harness import main, race, report, unseen_sets

# Cllr with 5% wrong labels, then the equal error rate in %.
NOISY = {"glass": (0.08, 0.9), "librispeech_mfcc": (0.14, 2.9)}
FEW_CLASSES = [("segment", 4), ("vowel", 4), ("vowel", 6)]
TAIL = {"clinc150": 0.46, "banking77": 0.57, "glass": 0.2, "chicago_sites": 0.28, "abt_buy": 0.32}


def splits(folder: Path):
    for name, data in unseen_sets(folder):
        if "train" in data and name != "omniglot":
            X, y = data["X"].astype(np.result_type(data["X"], "f4")), data["y"]
            yield name, (X[data["train"]], y[data["train"]], X[data["test"]], y[data["test"]])


def trials(measure, X, y) -> tuple[np.ndarray, np.ndarray]:
    upper = np.triu_indices(len(y), 1)
    return (y[:, None] == y)[upper], measure.similarity(X)[upper]


def quiet_fit(X, y):
    with warnings.catch_warnings(action="ignore"):
        return cdm.GaussianCDM().fit(X, y)


def dirty(folder: Path) -> None:
    for name, (X, y, *test) in splits(folder):
        clean = cdm.evaluate(measure := cdm.GaussianCDM().fit(X, y), *test)
        note = f"EER {clean.eer:.2%}, {len(measure.suspects_)} suspects"
        report(f"{name}: Cllr on clean data", clean.cllr, note=note)
        rng, spoilt = np.random.default_rng(0), X.copy()
        spoilt[rng.integers(len(X)), rng.integers(X.shape[1])] = -99
        ratio = cdm.evaluate(quiet_fit(spoilt, y), *test).cllr / clean.cllr
        report("  after one cell at -99, over that", ratio, "x", most=1.25)
        wrong = rng.random(len(y)) < 0.05
        measure = quiet_fit(X, np.where(wrong, rng.choice(y, len(y)), y))
        noisy, targets = cdm.evaluate(measure, *test), NOISY.get(name, (None, None))
        found = wrong[measure.suspects_]
        note = f"{found.sum()} of {wrong.sum()} found, with {(~found).sum()} others"
        report("  with 5% wrong labels", noisy.cllr, most=targets[0], note=note)
        report("  equal error rate there", 100 * noisy.eer, "%", most=targets[1])


def tail(folder: Path) -> None:
    for name, (X, y, *test) in splits(folder):
        same, scores = trials(cdm.GaussianCDM().fit(X, y), *test)
        cost = cdm.metrics.cross_entropy(same, scores, prior=0.001)
        report(f"{name}: cross-entropy at 0.001", cost, most=TAIL.get(name))
        claims = expit(scores + logit(same.mean()))
        if (sure := claims > 0.9).sum() >= 50:
            excess = claims[sure].mean() - same[sure].mean()
            report("  claimed minus right, over 0.9", excess, most=0.05, note=f"{sure.sum()} pairs")


def few_classes(folder: Path) -> None:
    """Forty random choices of the training classes; the other classes are the test."""
    for name, n_classes in FEW_CLASSES:
        table = pd.read_csv(folder.parent / "tables" / f"{name}.csv")
        y = pd.factorize(table.pop("label"))[0]
        X = table.drop(columns=["speaker", "train"], errors="ignore").to_numpy(float)
        for kind in (cdm.GaussianCDM, cdm.AutoCDM):
            costs = []
            for seed in range(40):
                train = np.isin(y, np.random.default_rng(seed).permutation(y.max() + 1)[:n_classes])
                with warnings.catch_warnings(action="ignore"):
                    measure = kind().fit(X[train], y[train])
                    costs.append(cdm.evaluate(measure, X[~train], y[~train]).cllr)
            title = f"{name}, {n_classes} classes, {kind.__name__}: worst Cllr"
            report(title, max(costs), most=1, note=f"mean {np.mean(costs):.3f}")


def near_misses(folder: Path) -> None:
    data = np.load(folder.parent / "mrpc_pairs.npz")
    A, B, same, train, test = (data[key] for key in ("A", "B", "same", "train", "test"))
    measure = cdm.AutoCDM().fit_pairs(A[train], B[train], same[train])
    scores = measure.similarity(A, B, pairs=np.flatnonzero(test).repeat(2).reshape(-1, 2))
    report("MRPC paraphrases: Cllr", cdm.metrics.cllr(same[test], scores), most=0.87)


def sets(folder: Path) -> None:
    X, y, rows, labels = dict(splits(folder))["glass"]
    measure, order = cdm.GaussianCDM().fit(X, y), np.argsort(labels, kind="stable")
    turn = np.empty(len(labels), int)
    turn[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    for few, more in (1, 1), (1, 2), (2, 2), (2, 3):
        sides = turn < few, (turn >= few) & (turn < few + more)
        queries, entries = (
            cdm.Gallery(measure, rows[side], labels[side], pool="set") for side in sides
        )
        same, scores = queries.labels[:, None] == entries.labels, entries.similarity(queries)
        note = f"median log10 ratio of a match {np.median(scores[same]) / np.log(10):.2f}"
        cost = cdm.metrics.cllr(same.ravel(), scores.ravel())
        report(
            f"glass, {few} against {more}: Cllr", cost, most=0.012 if more == 3 else None, note=note
        )


def fusion(folder: Path) -> None:
    """Half of the test speakers fit the calibrator, and the others judge it; then they swap."""
    data = dict(splits(folder))
    systems = [data[f"librispeech_{name}"] for name in ("dvectors", "mfcc")]
    measures = [cdm.GaussianCDM().fit(X, y) for X, y, _, _ in systems]
    y, halves = systems[0][3], []
    for half in (0, 1):
        own = np.unique(y, return_inverse=True)[1] % 2 == half
        both = [
            trials(m, system[2][own], y[own]) for m, system in zip(measures, systems, strict=True)
        ]
        halves.append((np.column_stack([scores for _, scores in both]), both[0][0]))
    fused = [cdm.Calibrator().fit(*halves[1 - i]).transform(halves[i][0]) for i in (0, 1)]
    same = np.concatenate([half[1] for half in halves])
    scores = np.vstack([half[0] for half in halves])
    note = f"d-vectors alone {cdm.metrics.eer(same, scores[:, 0]):.2%}"
    error = 100 * cdm.metrics.eer(same, np.concatenate(fused))
    report("d-vectors with cepstra: equal error rate", error, "%", most=0.7, note=note)


def bounds(folder: Path) -> None:
    from lir.algorithms.bayeserror import elub

    for name, (X, y, rows, labels) in splits(folder):
        same, scores = trials(cdm.GaussianCDM().fit(X, y), rows[:200], labels[:200])
        ours = cdm.metrics.elub(same, scores)
        theirs = elub(
            scores.astype(float) / np.log(10), same.astype(int), step_size=0.001 / np.log(10)
        )
        gap, note = np.abs(ours / np.log(10) - theirs).max(), f"lir has {np.round(theirs, 2)}"
        report(f"{name}: ELUB's distance from lir's, log10", gap, most=0.001, note=note)


def speed(folder: Path) -> None:
    X, y, rows, _ = dict(splits(folder))["librispeech_dvectors"]
    rng = np.random.default_rng(0)
    entries = rows[rng.integers(len(rows), size=200_000)]
    entries += rng.normal(size=entries.shape).astype("f4") * rows.std(axis=0)
    searches = {
        kind: partial(cdm.Gallery(cdm.GaussianCDM(calibrate=kind).fit(X, y), entries).search, X)
        for kind in ("affine", "curve")
    }
    seconds = race(searches, rounds=11)[0]
    report(
        "search under the curve, over the line",
        seconds["curve"] / seconds["affine"],
        "x",
        most=1.05,
    )


if __name__ == "__main__":
    jobs = {
        job.__name__: job
        for job in (dirty, tail, few_classes, near_misses, sets, fusion, bounds, speed)
    }
    main(jobs, __doc__, folder="the folder of the unseen-class sets")
