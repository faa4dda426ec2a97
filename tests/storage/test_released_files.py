"""A file of each format version, for each class that can be saved, still opens and scores alike.

The files are a promise and are never rewritten. Run this module to add those that are missing.
"""

import json
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import cdm
from cdm._storage.container import VERSION
from cdm._util.saveable import CLASSES

from support.checks import assert_precise

HERE = Path(__file__).parent
ROWS = np.array([[1, 0, 2], [0, 3, 1], [4, 1, 0], [2, 2, 2], [1, 1, 5]], np.float32)
LABELS = ["a", "b", "a", "c", "a"]
TEXTS = ["abab", "cdcd", "abba", "acbd", "baba"]


def frame(rows):
    columns = {"number": rows[:, 0], "word": [f"w{int(value) % 3}" for value in rows[:, 1]]}
    return pd.DataFrame(columns)


def wide(rows):
    return np.hstack([rows, np.cos(rows[:, :1] * np.arange(12))])


def queries_for(name):
    return {"feature": frame(ROWS), "compression": TEXTS, "wide": wide(ROWS)}.get(name, ROWS)


@mock.patch("cdm._measures.gaussian.statistics.MAX_SQUARE", 0)
@mock.patch("cdm._measures.gaussian.shrinkage.MAX_SQUARE", 0)
def factored(measure, X, y):
    """Fit as if there were thousands of columns, so that the file holds factors and stays small."""
    return measure.fit(X, y)


def measures():
    rng = np.random.default_rng(0)
    y = np.arange(12).repeat(5)
    X = rng.poisson(rng.gamma(2, 1.5, (12, 3))[y]).astype(float)
    gaussian = cdm.GaussianCDM().fit(X, y)
    fixed = {"shrinkage": 0.5, "length_norm": False, "calibrate": False}
    fitted = {
        "kaldi": cdm.GaussianCDM(shrinkage=0.1, length_norm="kaldi"),
        "yianilos": cdm.GaussianCDM(marginal=False, rank=2),
        "mixture": cdm.MixtureCDM(2),
        "multinomial": cdm.MultinomialCDM(),
        "bernoulli": cdm.BernoulliCDM(binarize=2),
        "normal-gamma": cdm.NormalGammaCDM(),
        "family": cdm.FamilyCDM([cdm.GaussianCDM(**fixed), cdm.NormalGammaCDM()]),
        "pair": cdm.PairCDM(),
        "posterior": cdm.PosteriorCDM(),
        "local": cdm.LocalCDM(20),
    }
    return {name: measure.fit(X, y) for name, measure in fitted.items()} | {
        "gaussian": gaussian,
        "wide": factored(cdm.GaussianCDM(**fixed), wide(X[4:7]), y[4:7]),
        "chunks": cdm.GaussianCDM().partial_fit(X, y),
        "feature": cdm.FeatureCDM().fit(frame(X), y % 3),
        "compression": cdm.CompressionCDM(),
        "preprocessed": cdm.Preprocessed(cdm.kaldi.VectorTransformer([1, 0, 1]), gaussian),
        "cohort": cdm.CohortNormalized(gaussian, X, top=20).recalibrate(X, y),
    }


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("path", sorted(HERE.glob("version*/*.cdm")), ids=lambda path: path.stem)
def test_a_released_file_gives_its_scores(path, mmap):
    loaded, X = cdm.load(path, mmap=mmap, verify=True), queries_for(path.stem)
    expected = json.loads(path.with_suffix(".json").read_text())
    assert_precise(loaded.similarity(X), expected)
    if isinstance(loaded, cdm.Gallery):
        assert loaded.labels.tolist() == ["a", "b", "c"]
        # What is encoded today must mix with what was encoded then.
        fresh = cdm.Gallery(loaded.measure, X, LABELS)
        for gallery in (loaded, fresh):
            gallery.add(X, LABELS[::-1])
        assert_precise(loaded.similarity(X), fresh.similarity(X))


def test_every_class_that_can_be_saved_is_in_some_file():
    contents = b"".join(path.read_bytes() for path in HERE.glob(f"version{VERSION}/*.cdm"))
    found = {name.decode() for name in re.findall(rb'\["object","([^"]+)"', contents)}
    assert found == set(CLASSES)


if __name__ == "__main__":
    for name, measure in measures().items():
        path, X = HERE / f"version{VERSION}" / f"{name}.cdm", queries_for(name)
        if not path.exists():
            saved = measure if name == "chunks" else cdm.Gallery(measure, X, LABELS)
            # Scoring comes first, so that the file holds the model of a partial fit.
            path.with_suffix(".json").write_text(json.dumps(saved.similarity(X).tolist()) + "\n")
            cdm.save(saved, path)
