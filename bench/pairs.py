"""Print how PairCDM does on batches, on listed pairs and on real data, and what a step costs."""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

import cdm
from cdm._measures.pairs.pair_loss import AllPairs
from cdm._measures.pairs.quadratic import Objective, Start

import harness

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support.batches import batches, prototype_error
from support.pairs import PSI, gaussian_pairs, paired


def batched(folder):
    X, y, batch = batches(np.random.default_rng(0), 500, 8)
    warnings.filterwarnings("ignore", "There are too few classes")
    for name, classifier in [("quadratic", None), ("trees", HistGradientBoostingClassifier())]:
        for pairs, given, target in [
            ("within batches", batch, {"most": 17.5}),
            ("pooled", None, {"least": 45}),
        ]:
            measure = cdm.PairCDM(classifier).fit(X, y, batch=given)
            error = prototype_error(measure, np.random.default_rng(1), 20_000)
            harness.report(f"1-NN error, {name}, pairs {pairs}", 100 * error, "%", **target)


def listed(folder):
    rng = np.random.default_rng(0)
    measure = cdm.PairCDM().fit_pairs(*gaussian_pairs(rng, 5000, 0.5))
    true = cdm.GaussianCDM.from_params(0 * PSI, np.diag(PSI), np.eye(len(PSI)))
    pairs = paired(400_000)
    A, B, same = gaussian_pairs(rng, len(pairs), 0.5)
    found, best = (cdm.metrics.eer(same, m.similarity(A, B, pairs=pairs)) for m in (measure, true))
    harness.report("equal error rate over the true ratio's", found / best, "x", most=1.03)
    A, B, same = gaussian_pairs(rng, len(pairs), 0.01)
    error = abs(measure.p_same(A, B, pairs=pairs, prior=0.01).mean() / same.mean() - 1)
    harness.report("relative error of the mean p_same at prior 0.01", 100 * error, "%", most=10)


def unseen(folder):
    for name, data in harness.unseen_sets(folder):
        train, test = ((data["X"][data[part]], data["y"][data[part]]) for part in ("train", "test"))
        began = time.perf_counter()
        measure = cdm.PairCDM().fit(*train)
        note = f"penalty {measure.penalty_:g}, fitted in {time.perf_counter() - began:.1f} s"
        ours, gaussian = (cdm.evaluate(m, *test) for m in (measure, cdm.GaussianCDM().fit(*train)))
        for metric in ("eer", "cllr"):
            value = getattr(ours, metric)
            job, ratio = f"{name}: {metric} over GaussianCDM's", value / getattr(gaussian, metric)
            harness.report(job, ratio, "x", most=1.05, note=f"{value:.4f}, {note}")


def gradient(folder):
    rng = np.random.default_rng(0)
    codes, psi = np.repeat(np.arange(1000), 10), np.geomspace(1, 0.01, 128)
    rows = (np.sqrt(psi) * rng.normal(size=(1000, 128)))[codes] + rng.normal(size=(10_000, 128))
    gradients = []
    for X in (rows, rows.astype(np.float32)):

        def ours(X=X):
            objective = Objective(Start.of_gaussian(psi), X)
            return objective.loss_and_gradient(np.zeros(objective.size), AllPairs(codes))[1]

        def bare(triangle, X=X):
            buffer = np.empty(256 * len(X), X.dtype)
            for top in range(0, len(X), 256):
                block, columns = X[top : top + 256], X[top * triangle :]
                out = buffer[: len(block) * len(columns)].reshape(len(block), -1)
                np.matmul(block, columns.T, out=out) @ columns

        seconds, outputs = harness.race(
            {"cdm": ours, "square": lambda: bare(False), "triangle": lambda: bare(True)}, rounds=3
        )
        gradients.append(outputs["cdm"])
        for peer in ("square", "triangle"):
            job = f"{X.dtype}: time over the bare products of the {peer}"
            note = f"{seconds['cdm'] * 1e3:.0f} ms"
            harness.report(job, seconds["cdm"] / seconds[peer], "x", most=2, note=note)
        harness.report(f"{X.dtype}: memory", harness.extra_memory(ours)[0], " MB", most=300)
    harness.agree(np.allclose(*gradients, atol=1e-4), "the float32 and float64 gradients")


if __name__ == "__main__":
    jobs = {"batched": batched, "listed": listed, "unseen": unseen, "gradient": gradient}
    harness.main(jobs, __doc__, "holds .npz files with X, y and the row masks train and test")
