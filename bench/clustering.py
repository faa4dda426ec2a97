"""Clustering of unseen classes beside HDBSCAN, and its memory beyond what a matrix holds."""

import os
import time

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

import cdm

import harness

TARGETS = {"clinc150": 0.73, "banking77": 0.62, "librispeech_dvectors": 0.97, "glass": 0.75}
# Set CDM_BENCH_ROWS to try the memory job on fewer rows.
N_ROWS = int(os.environ.get("CDM_BENCH_ROWS", "200000"))


def accuracy(folder):
    for name, data in harness.unseen_sets(folder):
        train, test = data["train"], data["test"]
        measure = cdm.GaussianCDM().fit(data["X"][train], data["y"][train])
        X, y = data["X"][test], data["y"][test]
        n_classes = len(np.unique(y))
        for job, labels, least in [
            ("count unknown", cdm.Clustering(measure).fit_predict(X), TARGETS.get(name)),
            ("count known", cdm.Clustering(measure, n_classes).fit_predict(X), None),
            # Its noise label counts as one cluster.
            (
                "HDBSCAN",
                HDBSCAN(algorithm="brute", copy=True).fit_predict(X.astype(np.float64)),
                None,
            ),
        ]:
            note = f"{len(np.unique(labels))} clusters for {n_classes} classes"
            value = adjusted_rand_score(y, labels)
            harness.report(f"{name}, {job}: adjusted Rand", value, least=least, note=note)


def memory(folder):
    rng, depth = np.random.default_rng(0), 128
    measure = cdm.GaussianCDM.from_params(np.zeros(depth), np.eye(depth), np.eye(depth))
    for class_size in (20, N_ROWS // 4):
        y = rng.permutation(N_ROWS) // class_size
        X = rng.standard_normal((y.max() + 1, depth), np.float32)[y]
        X += rng.standard_normal(X.shape, np.float32)
        before, start = harness.settled_memory(), time.perf_counter()
        extra, labels = harness.extra_memory(lambda X=X: cdm.Clustering(measure).fit_predict(X))
        seconds, agreement = time.perf_counter() - start, adjusted_rand_score(y, labels)
        harness.agree(agreement > 0.99, "the clusters are not the classes")
        job = f"{N_ROWS:,} x {depth}, classes of {class_size:,}: whole process"
        note = f"{seconds:.1f} s, adjusted Rand {agreement:.4f}"
        harness.report(job, before + extra, " MB", most=2000, note=note)


if __name__ == "__main__":
    jobs = {"accuracy": accuracy, "memory": memory}
    harness.main(jobs, __doc__, "a folder of .npz files with X, y, train and test")
