"""Grouping real vectors and recordings with no argument set, beside other methods; and its cost.

The peers get centred unit rows and their default settings. Those that are not installed are left
out. Sets that were set aside while the method was designed are marked with *.
"""

import os
import tempfile
import time
import warnings
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn import datasets
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

import cdm
from cdm import kaldi

import harness
from harness import report

# Without labels these are grouped whole, and the others by their test rows.
WHOLE = ("hwu64", "tweets", "lfw_dlib", "fsdd_campp")
SET_ASIDE = ("abt_buy", "banking77", "fsdd_campp", "librispeech_dvectors", "segment")
# Set CDM_BENCH_ROWS to try the scale job on fewer rows.
N_ROWS = int(os.environ.get("CDM_BENCH_ROWS", "200000"))


def vector_sets(folder):
    """Each name, with the rows and classes to group without labels, and the file's arrays."""
    for path in sorted((folder / "unseen").glob("*.npz")):
        data = dict(np.load(path))
        data["X"] = data["X"].astype("f4")
        rows = slice(None) if path.stem in WHOLE else data["test"]
        yield path.stem + "*" * (path.stem in SET_ASIDE), data["X"][rows], data["y"][rows], data
    table = pd.read_csv(folder / "tables/segment.csv")
    y = pd.factorize(table.pop("label"))[0]
    yield "segment*", table.to_numpy(float), y, None


def grouped(X):
    return cdm.Clustering(cdm.AutoCDM().fit(X)).fit(X)


def rightly_placed(y, labels):
    """Whether a row's cluster stands for its class, when the two are paired off at their best."""
    counts = sparse.coo_array((np.ones(len(y)), (y, labels))).toarray()
    classes, clusters = linear_sum_assignment(-counts)
    stands_for = np.full(counts.shape[1], -1)
    stands_for[clusters] = classes
    return stands_for[labels] == y


def shown(rows):
    frame = pd.DataFrame(rows).T
    print(pd.concat([frame, frame.agg(["mean"])]).round(3).to_string(), flush=True)
    return frame


def unlabelled(folder):
    rows = {}
    for name, X, y, _ in vector_sets(folder):
        y, found = np.unique(y, return_inverse=True)[1], grouped(X)
        right, sure = rightly_placed(y, found.labels_), found.probabilities_
        counted = cdm.Clustering(found.measure, y.max() + 1).fit_predict(X)
        linked = cdm.Clustering(found.measure, y.max() + 1, threshold=-1e30).fit_predict(X)
        cosine = cdm.CosineCDM(centre=True, calibrate=False).fit(X)
        errors = [1 - own.score(X, y) + 1e-6 for own in (found.measure, cosine)]
        rows[name] = {
            "Rand": adjusted_rand_score(y, found.labels_),
            "count given": adjusted_rand_score(y, counted),
            "by linkage": adjusted_rand_score(y, linked),
            "error ratio": errors[0] / errors[1],
            "overconfidence": sure.mean() - right.mean(),
            "wrong in tenth": (~right)[sure.argsort()[: len(y) // 10]].sum()
            / max((~right).sum(), 1),
        }
        if len(single := X[np.unique(y, return_index=True)[1]]) >= 30:
            rows[name]["alone"] = np.sum(np.bincount(grouped(single).labels_) == 1) / len(single)
    frame = shown(rows)
    report("no labels: mean adjusted Rand", frame["Rand"].mean(), least=0.71)
    report("one row a class: mean share left alone", frame["alone"].mean(), least=0.9)
    report("equal error rate over centred cosine's: mean", frame["error ratio"].mean(), most=0.85)
    report("  worst", frame["error ratio"].max(), most=1.1)
    report("probability minus share rightly placed", frame["overconfidence"].mean(), most=0.15)


def labelled(folder):
    rows, kept = {}, {}
    for name, _, _, data in vector_sets(folder):
        if data and data["train"].any():
            X, y, train, test = (data[own] for own in ("X", "y", "train", "test"))
            kept[name] = measure, X, y = cdm.AutoCDM().fit(X[train], y[train]), X[test], y[test]
            rows[name] = {"Rand": adjusted_rand_score(y, cdm.Clustering(measure).fit_predict(X))}
    frame = shown(rows)
    report("with labels: mean adjusted Rand", frame["Rand"].mean(), least=0.76)
    report("  worst", frame["Rand"].min(), least=0.15)
    foreign, (_, X, y) = kept["hwu64"][0], kept["banking77*"]
    for job, measure in [("as it is", foreign), ("adapted", foreign.adapt(X))]:
        agreement = adjusted_rand_score(y, cdm.Clustering(measure).fit_predict(X))
        note = f"equal error rate {1 - measure.score(X, y):.1%}"
        report(f"HWU64's measure on BANKING77, {job}", agreement, least=0.5, note=note)


def peer_methods():
    def edges(rows):
        graph = kneighbors_graph(rows, 10)
        return np.column_stack(sparse.triu(graph + graph.T).nonzero()).tolist()

    def by_infomap(rows):
        import infomap

        network = infomap.Infomap(silent=True, two_level=True)
        network.add_links(edges(rows))
        return pd.Series(network.run().modules()).sort_index().to_numpy()

    def by_leiden(rows):
        import igraph
        import leidenalg

        graph, kind = igraph.Graph(len(rows), edges(rows)), leidenalg.ModularityVertexPartition
        return np.array(leidenalg.find_partition(graph, kind, seed=0).membership)

    def by_evoc(rows):
        import evoc

        wide = np.pad(rows, [(0, 0), (0, max(4 - rows.shape[1], 0))])  # It needs four columns.
        return evoc.EVoC(random_state=0).fit_predict(wide.astype("f4"))

    optional = [("Infomap", "infomap", by_infomap), ("Leiden", "leidenalg", by_leiden)]
    optional.append(("EVoC", "evoc", by_evoc))
    methods = {"HDBSCAN": HDBSCAN(algorithm="brute", copy=True).fit_predict}
    return methods | {name: method for name, module, method in optional if find_spec(module)}


def of_peers(X, y):
    """A row that a peer calls noise is a cluster of its own."""
    rows = normalize(X - X.mean(axis=0, dtype=float))
    found = {name: method(rows) for name, method in peer_methods().items()}
    alone = -1 - np.arange(len(y))
    return {
        name: adjusted_rand_score(y, np.where(own < 0, alone, own)) for name, own in found.items()
    }


def peers(folder):
    shown({name: of_peers(X, y) for name, X, y, _ in vector_sets(folder)})


def raw(folder):
    """Measurements and pixels, whose classes are long or curved."""
    names = ("digits", "iris", "wine*", "breast_cancer*")
    sets = {own: getattr(datasets, f"load_{own.strip('*')}")(return_X_y=True) for own in names}
    sets["moons"] = datasets.make_moons(600, noise=0.07, random_state=0)
    rows = {}
    for name, (X, y) in sets.items():
        rows[name] = {"cdm": adjusted_rand_score(y, grouped(X).labels_)} | of_peers(X, y)
    shown(rows)


def clips(folder):
    """Windows 0.75 s apart; a collar of 0.25 s; overlapping speech is left out."""
    data = dict(np.load(folder / "ami_clips_campp.npz"))
    voices = dict(np.load(folder / "unseen/libri_campp.npz"))
    train, vectors = voices["train"], voices["X"].astype("f4")
    trained, right = cdm.AutoCDM().fit(vectors[train], voices["y"][train]), ([], [])
    for recording in np.unique(data["recording"]):
        own = np.flatnonzero(data["recording"] == recording)[::3]
        if len(own) < 8:
            continue
        X, turns = data["X"][own].astype("f4"), data["ref_recording"] == recording
        edges, speakers = data["ref_times"][turns], pd.factorize(data["ref_speaker"][turns])[0]
        moments = np.arange(0, edges.max(), 0.01)[:, None]
        speaking = (moments >= edges[:, 0]) & (moments < edges[:, 1])
        scored = (speaking.sum(axis=1) == 1) & (abs(moments - edges.ravel()) > 0.25).all(axis=1)
        windows = abs(moments[scored] - data["times"][own].mean(axis=1)).argmin(axis=1)
        for kept, measure in zip(right, (cdm.AutoCDM().fit(X), trained), strict=True):
            labels = cdm.Clustering(measure, ordered=True).fit_predict(X)
            kept.extend(rightly_placed(speakers[speaking[scored].argmax(axis=1)], labels[windows]))
    report("AMI clips, no labels: error", 100 * (1 - np.mean(right[0])), "%", most=8)
    report("AMI clips, trained: error", 100 * (1 - np.mean(right[1])), "%", most=6.5)
    alone = [vectors[voices["y"] == own] for own in np.unique(voices["y"][voices["test"]])]
    counts = [cdm.Clustering(cdm.AutoCDM().fit(X), ordered=True).fit(X).n_clusters_ for X in alone]
    report("lone speakers that come back whole, of 10", counts.count(1), least=9, note=str(counts))


def meeting(folder):
    from pyannote.core import Segment
    from pyannote.database.util import load_rttm
    from pyannote.metrics.diarization import DiarizationErrorRate

    warnings.filterwarnings("ignore", ".*(not calibrated|'uem' was approximated)")
    folder = folder / "kaldi"
    measure = kaldi.read_plda(folder / "resnet101" / "plda")
    keys, X = kaldi.read_vectors(folder / "ES2005a" / "projected.ark")
    segments = kaldi.read_segments(folder / "ES2005a" / "segments", keys)
    reference = load_rttm(truth := folder / "ES2005a" / "reference.rttm")["ES2005a"]
    # pyannote's collar is the whole width, where NIST's 0.25 s is on each side.
    error_rate = DiarizationErrorRate(collar=0.5, skip_overlap=True)
    for job, settings in [
        ("unordered", {}),
        ("four given", {"n_clusters": 4}),
        ("in order", {"ordered": True}),
    ]:
        found = cdm.Clustering(measure, **settings).fit(X)
        with tempfile.TemporaryDirectory() as name:
            kaldi.write_rttm(Path(name, "rttm"), segments, found.labels_)
            error = 100 * error_rate(reference, load_rttm(Path(name, "rttm"))["ES2005a"])
            turns = (kaldi.read_rttm(own) for own in (truth, Path(name, "rttm")))
            ours = 100 * cdm.metrics.der(*turns, collar=0.25, skip_overlap=True)
        harness.agree(abs(ours - error) < 1e-6, "our error rate is not pyannote's")
        report(f"ES2005a, {job}: error", error, "%", most=3, note=f"{found.n_clusters_} speakers")
    times = zip(segments.starts, segments.ends, strict=True)
    speakers = np.array([reference.argmax(Segment(*span)) or "" for span in times])
    counts = [
        cdm.Clustering(measure).fit(X[np.isin(speakers, pair)]).n_clusters_
        for pair in combinations(reference.labels(), 2)
    ]
    report("its six pairs of speakers: counted as two", counts.count(2), least=5, note=str(counts))


def scale(folder):
    rng, seconds = np.random.default_rng(0), []
    for n_rows in (N_ROWS // 10, N_ROWS):
        y = rng.permutation(n_rows) // 20
        X = rng.standard_normal((y.max() + 1, 128), np.float32)[y]
        X += 0.7 * rng.standard_normal(X.shape, np.float32)
        before, start = harness.settled_memory(), time.perf_counter()
        extra, found = harness.extra_memory(lambda X=X: grouped(X))
        seconds.append(time.perf_counter() - start)
        agreement = adjusted_rand_score(y, found.labels_)
        harness.agree(agreement > 0.99, "the clusters are not the classes")
        note = f"{seconds[-1]:.1f} s, adjusted Rand {agreement:.4f}"
        report(f"fit and group {n_rows:,} x 128", before + extra, " MB", most=2000, note=note)
    report("time for ten times the rows", seconds[1] / seconds[0], most=15)
    if by_evoc := peer_methods().get("EVoC"):
        by_evoc(normalize(X[:2000]))  # It compiles on first use.
        start = time.perf_counter()
        labels = by_evoc(normalize(X))
        theirs = time.perf_counter() - start
        note = f"{theirs:.1f} s, adjusted Rand {adjusted_rand_score(y, labels):.4f}"
        report("time over EVoC's", seconds[1] / theirs, most=1, note=note)


if __name__ == "__main__":
    jobs = [unlabelled, labelled, peers, raw, clips, meeting, scale]
    about = "the data folder, with unseen/, tables/ and kaldi/"
    harness.main({job.__name__: job for job in jobs}, __doc__, about)
