"""Print what classifying a batch together gains, on made-up styles and on spoken vowels."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import cdm

import harness

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from reference import batches as reference
from support.batches import MEANS, NOISE, STYLE, batches


def enumeration(folder):
    classifier = cdm.BatchClassifier.from_params(MEANS, STYLE, NOISE)
    for size, most in [(5, 1e-9), (8, None)]:
        X, _, batch = batches(np.random.default_rng(0), 50, size)
        seconds, found = harness.race(
            {
                "cdm": lambda X=X, batch=batch: classifier.predict_proba(X, batch),
                "enumeration": lambda X=X: np.vstack(
                    [
                        reference.posteriors(rows, MEANS, STYLE, NOISE, [1 / 3] * 3)
                        for rows in np.split(X, 50)
                    ]
                ),
            },
            rounds=2,
        )
        error = np.abs(found["cdm"] - found["enumeration"]).max()
        harness.report(f"largest error of a posterior, batches of {size}", error, most=most)
        harness.report_speedup(f"speed, batches of {size}", seconds, "enumeration")


def sizes(folder):
    rng = np.random.default_rng(0)
    X, y, batch = batches(rng, 500, 8)
    classifier = cdm.BatchClassifier().fit(X, y, batch=batch)
    for size in (1, 2, 4, 8, 40):
        X, y, batch = batches(rng, 40_000 // size, size)
        error = 100 * (1 - classifier.score(X, y, batch=batch))
        harness.report(f"error, batches of {size}", error, "%", most=17.5 if size == 8 else None)


def vowel(folder):
    table = pd.read_csv(folder / "vowel.csv")
    X, y, speaker = table.filter(regex=r"x\d+"), table["label"], table["speaker"]
    train, test = table["train"] == 1, table["train"] == 0
    classifier = cdm.BatchClassifier().fit(X[train], y[train], batch=speaker[train])
    peer = LinearDiscriminantAnalysis().fit(X[train], y[train])
    centred = X - X.groupby(speaker).transform("mean")
    centred_peer = LinearDiscriminantAnalysis().fit(centred[train], y[train])
    for name, accuracy, most in [
        ("LDA", peer.score(X[test], y[test]), None),
        ("LDA, each speaker centred", centred_peer.score(centred[test], y[test]), None),
        ("each row alone", classifier.score(X[test], y[test]), None),
        ("speakers as batches", classifier.score(X[test], y[test], batch=speaker[test]), 48),
    ]:
        harness.report(f"error, {name}", 100 * (1 - accuracy), "%", most=most)
    print(f"  shrinkage {classifier.shrinkage_}")


if __name__ == "__main__":
    jobs = {"enumeration": enumeration, "sizes": sizes, "vowel": vowel}
    harness.main(jobs, __doc__, "holds vowel.csv: columns x1 to x10, speaker, train and label")
