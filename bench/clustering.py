"""Clustering of unseen classes and of a real meeting, and its cost beyond what a matrix holds."""

import os
import tempfile
import time
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

import cdm
from cdm import kaldi

import harness
from harness import report

TARGETS = {
    "clinc150": 0.77,
    "banking77": 0.70,
    "librispeech_dvectors": 0.98,
    "librispeech_mfcc": 0.91,
    "glass": 0.86,
    "chicago_sites": 0.73,
}
# Set CDM_BENCH_ROWS to try the memory job on fewer rows.
N_ROWS = int(os.environ.get("CDM_BENCH_ROWS", "200000"))


def accuracy(folder):
    for name, data in harness.unseen_sets(folder / "unseen"):
        if name not in TARGETS:
            continue
        measure = cdm.GaussianCDM().fit(data["X"][data["train"]], data["y"][data["train"]])
        X, y = data["X"][data["test"]], data["y"][data["test"]]
        n_classes = len(np.unique(y))
        for job, labels, least in [
            ("count unknown", cdm.Clustering(measure).fit_predict(X), TARGETS[name]),
            ("count known", cdm.Clustering(measure, n_classes).fit_predict(X), None),
            # Its noise label counts as one cluster.
            ("HDBSCAN", HDBSCAN(algorithm="brute", copy=True).fit_predict(X.astype(float)), None),
        ]:
            note = f"{len(np.unique(labels))} clusters for {n_classes} classes"
            report(
                f"{name}, {job}: adjusted Rand",
                adjusted_rand_score(y, labels),
                least=least,
                note=note,
            )
        if name == "chicago_sites":
            alone = X[np.unique(y, return_index=True)[1]]
            share = cdm.Clustering(measure).fit(alone).n_clusters_ / len(alone)
            report("  one row of each: clusters over rows", share, least=0.9)
        if name == "banking77":
            skewed(measure, data["X"], data["y"], np.unique(y))


def skewed(measure, X, y, unseen):
    rng, large, scores = np.random.default_rng(0), unseen[np.bincount(y)[unseen] >= 100], []
    for _ in range(10):
        drawn = zip(rng.permutation(large), [100] * 2 + [3] * 20, strict=False)
        rows = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:n] for c, n in drawn])
        scores.append(adjusted_rand_score(y[rows], cdm.Clustering(measure).fit_predict(X[rows])))
    report("  two classes of 100 and twenty of 3", np.mean(scores), least=0.75)


def meeting(folder):
    from pyannote.core import Segment
    from pyannote.database.util import load_rttm
    from pyannote.metrics.diarization import DiarizationErrorRate

    warnings.filterwarnings("ignore", ".*(not calibrated|'uem' was approximated)")
    folder = folder / "kaldi"
    measure = kaldi.read_plda(folder / "resnet101" / "plda")
    keys, X = kaldi.read_vectors(folder / "ES2005a" / "projected.ark")
    segments = kaldi.read_segments(folder / "ES2005a" / "segments", keys)
    reference = load_rttm(folder / "ES2005a" / "reference.rttm")["ES2005a"]
    # pyannote's collar is the whole width, where NIST's 0.25 s is on each side.
    error_rate = DiarizationErrorRate(collar=0.5, skip_overlap=True)
    for job, settings, most in [
        ("unordered", {}, 7),
        ("four given", {"n_clusters": 4}, 5),
        ("in order", {"ordered": True}, 4),
    ]:
        found = cdm.Clustering(measure, **settings).fit(X)
        with tempfile.TemporaryDirectory() as name:
            kaldi.write_rttm(Path(name, "rttm"), segments, found.labels_)
            error = 100 * error_rate(reference, load_rttm(Path(name, "rttm"))["ES2005a"])
        report(
            f"ES2005a, {job}: error", error, "%", most=most, note=f"{found.n_clusters_} speakers"
        )
    times = zip(segments.starts, segments.ends, strict=True)
    speakers = np.array([reference.argmax(Segment(*span)) or "" for span in times])
    counts = [
        cdm.Clustering(measure).fit(X[np.isin(speakers, pair)]).n_clusters_
        for pair in combinations(reference.labels(), 2)
    ]
    report("its six pairs of speakers: counted as two", counts.count(2), least=5, note=str(counts))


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
        harness.report(job, before + extra, " MB", most=1500, note=note)


if __name__ == "__main__":
    jobs = {"accuracy": accuracy, "meeting": meeting, "memory": memory}
    harness.main(jobs, __doc__, "the data folder, with unseen/ and kaldi/")
