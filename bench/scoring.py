"""Matrices, listed pairs and evaluation under GaussianCDM, against NumPy and scikit-learn."""

import time

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

import cdm
from cdm._calibration.roc import Costs, ScoreCounts
from cdm._core import isa

from gaussian_data import World
from harness import THREADS, agree, extra_memory, main, race, report, report_speedup, unscreened

DEPTH = 128


def fma_peak() -> float:
    """float32 multiply-adds a second, from registers."""
    seconds, outputs = race({"spin": lambda: isa.spin(10**7, THREADS)})
    return outputs["spin"] / seconds["spin"]


def numpy_features(world: World, dtype: type):
    """Rows to the vectors and biases of the pair score, in plain NumPy."""
    psi = world.psi
    projection = (np.linalg.inv(world.mixing) * np.sqrt(psi / (1 + 2 * psi))).astype(dtype)
    mean, decay = world.mean.astype(dtype), (psi / (2 + 2 * psi)).astype(dtype)
    half_constant = dtype(np.log((1 + psi) ** 2 / (1 + 2 * psi)).sum() / 4)

    def features(X):
        vectors = (X - mean) @ projection
        return vectors, half_constant - np.square(vectors) @ decay

    return features


def matrix_of(dtype: type, peak: float) -> None:
    world = World(DEPTH)
    X, Y = (world.strangers(8000).astype(dtype) for _ in range(2))
    features = numpy_features(world, dtype)

    def with_numpy():
        (u, a), (v, b) = features(X), features(Y)
        scores = u @ v.T
        scores += a[:, None]
        scores += b
        return scores

    contenders = {"cdm": lambda: world.measure.similarity(X, Y), "NumPy": with_numpy}
    seconds, outputs = race({**contenders, "bare product": lambda: X @ Y.T}, rounds=9)
    agree(np.allclose(outputs["cdm"], outputs["NumPy"], rtol=1e-4, atol=1e-2), "matrix")
    name = f"8,000 x 8,000 {dtype.__name__}"
    report_speedup(f"{name} against NumPy", seconds, "NumPy", least=1)
    report(
        f"{name} over the bare product", seconds["cdm"] / seconds["bare product"], "x", most=1.15
    )
    work = 8000**2 * DEPTH * np.dtype(dtype).itemsize / 4
    report(f"{name}, share of the FMA peak", 100 * work / seconds["cdm"] / peak, "%")


def matrix() -> None:
    peak = fma_peak()
    report("FMA peak, float32", 2 * peak / 1e9, note="GFLOP/s")
    for dtype in (np.float32, np.float64):
        matrix_of(dtype, peak)


def pairs() -> None:
    world = World(DEPTH)
    X, listed = world.strangers(20_000), world.rng.integers(20_000, size=(2_000_000, 2))
    features = numpy_features(world, np.float32)

    def with_numpy(chunk):
        vectors, bias = features(X)
        scores = np.empty(len(listed), np.float32)
        for start in range(0, len(listed), chunk):
            i, j = listed[start : start + chunk].T
            products = np.einsum("ij,ij->i", vectors.take(i, axis=0), vectors.take(j, axis=0))
            scores[start : start + chunk] = products + bias[i] + bias[j]
        return scores

    peers = {f"einsum by {size}": lambda size=size: with_numpy(size) for size in (512, 2048, 16384)}
    seconds, outputs = race({"cdm": lambda: world.measure.similarity(X, pairs=listed), **peers})
    agree(np.allclose(outputs["cdm"], outputs["einsum by 512"], rtol=1e-4, atol=1e-2), "pairs")
    report_speedup("2,000,000 listed pairs of 20,000 rows", seconds, *peers, least=5)


def one_pair() -> None:
    world, seconds = World(DEPTH), {}
    x, y = world.strangers(1), world.strangers(1)
    for name, score in {
        "cdm": world.measure.similarity,
        "scikit-learn": euclidean_distances,
    }.items():
        times = []
        for _ in range(3000):
            start = time.perf_counter()
            score(x, y)
            times.append(time.perf_counter() - start)
        seconds[name] = float(np.median(times))
    report_speedup("one pair, median call", seconds, "scikit-learn", least=1)
    report("one pair, median call", 1e6 * seconds["cdm"], " us", most=17)


def exact_counts(measure: cdm.GaussianCDM, X: np.ndarray, size: int) -> ScoreCounts:
    """Exact ROC corners: different pairs are counted between neighbouring same-class scores."""
    blocks = X.reshape(-1, size, X.shape[1])
    upper = np.triu_indices(size, 1)
    same, counts = np.unique([measure.similarity(b)[upper] for b in blocks], return_counts=True)
    reaching = np.zeros(len(same), np.int64)
    for start in range(0, len(X), 500):
        scores = measure.similarity(X[start : start + 500], X[start:])
        later = np.arange(scores.shape[1]) // size > np.arange(len(scores))[:, None] // size
        ordered = np.sort(scores[later])
        reaching += len(ordered) - np.searchsorted(ordered, same)
    total = len(X) * (len(X) - size) // 2
    different = -np.diff(np.r_[total, reaching, 0])
    return ScoreCounts(np.r_[-np.inf, same], np.r_[0, counts], different)


def evaluation() -> None:
    world, size = World(DEPTH), 10
    # Weak classes, so that there are errors to count.
    X, y = world.rows(0.45 * world.classes(5000).repeat(size, axis=0)), np.arange(50_000) // size
    measure, gallery = world.measure, cdm.Gallery(world.measure, X)
    seconds, outputs = race(
        {
            "evaluate": lambda: cdm.evaluate(measure, X, y),
            "search": lambda: gallery.search(X[:25_000]),
            "unscreened search": unscreened(lambda: gallery.search(X[:25_000])),
        },
        rounds=3,
    )
    for peer in ("unscreened search", "search"):
        note = f"{seconds['evaluate']:.2f} s against {seconds[peer]:.2f} s"
        report(
            f"1.25e9 pairs, over {peer}",
            seconds["evaluate"] / seconds[peer],
            "x",
            most=3,
            note=note,
        )
    report("its memory", extra_memory(lambda: cdm.evaluate(measure, X, y))[0], " MB", most=200)
    exact, binned = exact_counts(measure, X, size), outputs["evaluate"]
    nn_error = np.mean(y[gallery.search(k=1).index[:, 0]] != y)
    for name, value in [
        ("eer", exact.eer()),
        ("min_dcf", exact.min_dcf(Costs(0.01))),
        ("nn_error", nn_error),
    ]:
        report(
            f"error of {name}",
            abs(getattr(binned, name) - value),
            most=1e-4,
            note=f"of {value:.4f}",
        )


if __name__ == "__main__":
    main({job.__name__: job for job in (matrix, pairs, one_pair, evaluation)}, __doc__)
