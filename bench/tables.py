"""FeatureCDM and LocalCDM: speed against their peers, and the error of five nearest neighbours."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.metrics.pairwise import ValueDifferenceMetric
from scipy.linalg.lapack import dposv
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import cdm

from harness import agree, main, race, report, report_speedup

MOST_FEATURE_ERROR = {"house_votes": 5.1, "tic_tac_toe": 9.0, "credit": 15.0, "segment": 4.0}
LEAST_LOCAL_GAIN = {
    "moons": 2.0,
    "digits": 0.7,
    "segment": 1.5,
    "iris": -0.5,
    "wine": -0.5,
    "breast_cancer": -0.5,
}


def feature_speed(folder: Path) -> None:
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=3000)
    X, Y = ((rng.integers(4, size=(3000, 60)) + y[:, None] * (np.arange(60) % 2)) for _ in "XY")
    ours = cdm.FeatureCDM(p=1, categorical=range(60), smoothing=0).fit(X, y)
    theirs = ValueDifferenceMetric(k=1, r=1).fit(X, y)
    contenders = {"cdm": lambda: ours.distance(X, Y), "imblearn": lambda: theirs.pairwise(X, Y)}
    seconds, outputs = race(contenders, rounds=2)
    agree(np.allclose(2 * outputs["cdm"], outputs["imblearn"]), "value differences")
    report_speedup("3,000 x 3,000, 60 categorical columns", seconds, "imblearn", least=20)


def numpy_loop(X, y, queries, n_local, k):
    """The k least expected losses of each query."""
    lengths, eye, one_hot = np.square(X).sum(axis=1), np.eye(X.shape[1]), np.eye(y.max() + 1)
    best = np.empty((len(queries), k))
    for row, query in enumerate(queries):
        squared = lengths - 2 * (X @ query)
        near = np.argpartition(squared, n_local)[:n_local]
        offsets, distances = X[near] - query, np.sqrt(squared[near] + query @ query)
        weights = (1 - (distances / (distances.max() * (1 + 1e-6))) ** 3) ** 3
        weights /= weights.sum()
        members = one_hot[y[near]]
        members = members[:, members.any(axis=0)]
        priors = weights @ members
        means = (members.T * weights) @ offsets / priors[:, None]
        residuals = offsets - members @ means
        within = (residuals.T * weights) @ residuals
        directions = dposv((within + within.trace() / len(eye) * eye) / 2, means.T)[1]
        at_query = np.log(priors) - (means.T * directions).sum(axis=0) / 2
        logits = np.vstack([offsets @ directions + at_query, at_query])
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        posteriors = odds / odds.sum(axis=1, keepdims=True)
        best[row] = np.sort(1 - posteriors[:-1] @ posteriors[-1])[:k]
    return best


def local_speed(folder: Path) -> None:
    X, y = datasets.make_classification(6000, 20, n_informative=8, n_classes=3, random_state=0)
    X, y, queries = X[:5000], y[:5000], X[5000:]
    gallery = cdm.Gallery(cdm.LocalCDM(100, standardize=False).fit(X, y), X)
    seconds, outputs = race(
        {
            "cdm": lambda: -gallery.search(queries, k=5).similarity,
            "NumPy": lambda: numpy_loop(X, y, queries, 100, 5),
        }
    )
    agree(np.allclose(outputs["cdm"], outputs["NumPy"], atol=1e-6), "local distances")
    report_speedup("1,000 queries, 5,000 x 20, 100 local rows", seconds, "NumPy", least=5)


def read(folder: Path, name: str):
    path = folder / f"{name}.csv"
    if not path.exists():
        sys.exit(f"{path} is missing.")
    frame = pd.read_csv(path)
    return frame.drop(columns="label"), frame["label"]


def error(classifier, X, y, shuffles=1) -> float:
    """In per cent, over five stratified folds."""
    folds = [StratifiedKFold(5, shuffle=True, random_state=seed) for seed in range(shuffles)]
    scores = [cross_val_score(classifier, X, y, cv=cv, error_score="raise") for cv in folds]
    return 100 * (1 - np.mean(scores))


def feature_accuracy(folder: Path) -> None:
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    for name, most in MOST_FEATURE_ERROR.items():
        X, y = read(folder, name)
        plain = error(make_pipeline(encoder, KNeighborsClassifier(5)), X, y)
        ours = error(cdm.NeighborsClassifier(cdm.FeatureCDM(), 5), X, y)
        report(f"{name}, error", ours, "%", most=most, note=f"one-hot Euclidean {plain:.2f}%")


def numeric_table(folder: Path, name: str):
    if name == "segment":
        return read(folder, name)
    if name != "moons":
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    X, y = datasets.make_moons(500, noise=0.2, random_state=0)
    return np.c_[X, np.random.default_rng(0).normal(size=(500, 20))], y


def local_accuracy(folder: Path) -> None:
    for name, least in LEAST_LOCAL_GAIN.items():
        X, y = numeric_table(folder, name)
        plain, ours = (
            error(make_pipeline(StandardScaler(), classifier), X, y, shuffles=10)
            for classifier in (KNeighborsClassifier(5), cdm.NeighborsClassifier(cdm.LocalCDM(), 5))
        )
        note = f"cdm {ours:.2f}%, Euclidean {plain:.2f}%"
        report(f"{name}, points of error saved", plain - ours, least=least, note=note)


if __name__ == "__main__":
    jobs = [feature_speed, local_speed, feature_accuracy, local_accuracy]
    main({job.__name__: job for job in jobs}, __doc__, "CSV tables with a column named label")
