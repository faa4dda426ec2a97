"""A file of each format version, for each class that can be saved, still opens and scores alike.

The files are a promise and are never rewritten. Run this module to add those that are missing.
"""

import dataclasses
import json
import mmap
import re
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.frozen import FrozenEstimator

import cdm
from cdm._base.scorer import Scorer
from cdm._measures.network.estimator import GaussianOnFeatures
from cdm._storage.container import VERSION
from cdm._storage.tags import TAGS

from support.checks import assert_precise
from support.inside import index_of
from support.records import people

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
    special = {"feature": frame(ROWS), "table": frame(ROWS), "wide": wide(ROWS)}
    special |= dict.fromkeys(["records", "clustering"], people(4, 1)[0])
    return (special | dict.fromkeys(["compression", "text"], TEXTS)).get(name, ROWS)


@mock.patch("cdm._measures.gaussian.statistics.MAX_SQUARE", 0)
@mock.patch("cdm._measures.gaussian.shrinkage.MAX_SQUARE", 0)
def factored(measure, X, y):
    """Fit as if there were thousands of columns, so that the file holds factors and stays small."""
    return measure.fit(X, y)


@mock.patch("cdm._engine.partitions.partitions.LEAST_ENTRIES", 0)
@mock.patch("cdm._engine.partitions.partitions._QUERIES", 100)
def partitioned(measure):
    gallery = cdm.Gallery(measure, np.random.default_rng(0).gamma(2, 1.5, (300, 3)).astype("f4"))
    gallery.partition()
    return gallery


def measures():
    rng = np.random.default_rng(0)
    y = np.arange(12).repeat(5)
    X = rng.poisson(rng.gamma(2, 1.5, (12, 3))[y]).astype(float)
    gaussian = cdm.GaussianCDM().fit(X, y)
    fixed = {"shrinkage": 0.5, "length_norm": False, "calibrate": False}
    table = people(30, 10)[0]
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
        "network": cdm.NetworkCDM(calibrate=False),
        "ranks": GaussianOnFeatures("ranks", calibrate=False),
        "fused": cdm.FusedCDM([("a", cdm.GaussianCDM(**fixed)), ("b", cdm.CosineCDM(), [0, 2])]),
        "smoothed": cdm.Smoothed(cdm.GaussianCDM(**fixed), X[:15]),
    }
    return {name: measure.fit(X, y) for name, measure in fitted.items()} | {
        "gaussian": gaussian,
        "kernel": GaussianOnFeatures("kernel", calibrate=False).fit(X[:15], y[:15]),
        "sparse": cdm.CosineCDM().fit(csr_array(X), y),
        "text": cdm.CosineCDM().fit(TEXTS, LABELS),
        "table": cdm.AutoCDM().fit(frame(X)),
        "records": cdm.RecordCDM().fit(table),
        "clustering": cdm.Clustering().fit(table, verdicts=[(0, 1, "no")]),
        "self-taught": cdm.AutoCDM().fit(0.3 * X + 3 * np.eye(3)[y % 3]),
        "wide": factored(cdm.GaussianCDM(**fixed), wide(X[4:7]), y[4:7]),
        "chunks": cdm.GaussianCDM().partial_fit(X, y),
        "feature": cdm.FeatureCDM().fit(frame(X), y % 3),
        "compression": cdm.CompressionCDM(),
        "preprocessed": cdm.Preprocessed(cdm.kaldi.VectorTransformer([1, 0, 1]), gaussian),
        "fisher": cdm.Preprocessed(
            cdm.GaussianCDM(shrinkage=gaussian.shrinkage_), cdm.PairCDM()
        ).fit(X, y),
        "frozen": cdm.Preprocessed(cdm.kaldi.VectorTransformer(), FrozenEstimator(gaussian)),
        "neighbours": cdm.NeighborsClassifier(cdm.GaussianCDM(**fixed)).fit(X, y % 3, batch=y // 3),
        "reconstruction": cdm.ReconstructionClassifier(cdm.PosteriorCDM()).fit(X, y % 3),
        "curve": gaussian.recalibrate(X, y, method="curve"),
        "calibrator": cdm.Calibrator(bound=True).fit(X, y < 4),
        "modes": cdm.Gallery(gaussian, ROWS, LABELS, pool="modes"),
        "partitioned": partitioned(gaussian),
        "batches": cdm.BatchClassifier().fit(X, y % 3, batch=y // 3),
        "cohort": cdm.CohortNormalized(gaussian, X, top=20).recalibrate(X, y),
    }


def answers(obj, X):
    methods = ["similarity", "predict_proba", "transform", "predict"]
    return next(getattr(obj, name) for name in methods if hasattr(obj, name))(X)


def named(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("path", sorted(HERE.glob("version*/*.cdm")), ids=named)
def test_a_released_file_gives_its_scores(path, mapped, tmp_path):
    loaded, X = cdm.load(path, mmap=mapped, verify=True), queries_for(path.stem)
    expected = json.loads(path.with_suffix(".json").read_text())
    assert_precise(answers(loaded, X), expected)
    cdm.save(loaded, tmp_path / "again")
    assert_precise(answers(cdm.load(tmp_path / "again"), X), expected)
    if path.stem == "partitioned":
        assert_precise(loaded.search(X, 1, recall=0.9).similarity, np.max(expected, axis=1))
    elif path.stem == "clustering":
        earlier = loaded.labels_.tolist()
        assert loaded.partial_fit(X).labels_.tolist()[: len(earlier)] == earlier
        assert len(loaded.doubts(1)) == 1
    elif isinstance(loaded, cdm.Gallery):
        assert loaded.labels.tolist() == ["a", "b", "c"]
        # What is encoded today must mix with what was encoded then.
        pool = "modes" if path.stem == "modes" else "set"
        fresh = cdm.Gallery(loaded.measure, X, LABELS, pool=pool)
        for gallery in (loaded, fresh):
            gallery.add(X, LABELS[::-1])
        assert_precise(loaded.similarity(X), fresh.similarity(X))


@pytest.mark.parametrize("folder", sorted(HERE.glob("version*")), ids=lambda path: path.name)
def test_training_resumes_from_a_released_file(folder):
    rng, y = np.random.default_rng(0), np.arange(12).repeat(5)
    X = rng.poisson(rng.gamma(2, 1.5, (12, 3))[y]).astype(float)
    resumed = cdm.load(folder / "chunks.cdm").partial_fit(ROWS, [0, 1, 0, 12, 12])
    whole = cdm.GaussianCDM().partial_fit(X, y).partial_fit(ROWS, [0, 1, 0, 12, 12])
    assert_precise(resumed.similarity(X), whole.similarity(X))


@pytest.mark.parametrize("name", ["gaussian", "mixture", "bernoulli", "pair", "preprocessed"])
def test_the_vectors_of_format_1_are_searched_in_place(name):
    gallery = cdm.load(HERE / "version1" / f"{name}.cdm", mmap=True)
    columns = index_of(gallery).table.items.columns
    large = [columns[key] for key in columns if key.endswith(("vector", "codes"))]
    assert large
    assert all(isinstance(column.base, mmap.mmap) for column in large)


def test_every_tag_is_in_some_file(tmp_path):
    for name in ("text", "table"):  # No fit makes their tags any more.
        cdm.save(cdm.load(HERE / "version2" / f"{name}.cdm"), tmp_path / f"{name}.cdm")
    paths = [*HERE.glob(f"version{VERSION}/*.cdm"), *tmp_path.iterdir()]
    contents = b"".join(path.read_bytes() for path in paths)
    assert {tag.decode() for tag in re.findall(rb'\["record","([^"]+)",\d', contents)} == set(TAGS)
    assert not re.search(rb'"_[a-z]\w*"', contents)


def test_the_manual_lists_the_fields_of_every_tag():
    page = (HERE.parents[1] / "docs" / "format.md").read_text(encoding="utf-8")
    rows = dict(re.findall(r'^\| "([^"]+)" \|(.*)', page, re.MULTILINE))
    assert rows.keys() == TAGS.keys()
    for tag, (_, path) in TAGS.items():
        module, _, name = path.rpartition(".")
        record = getattr(import_module(f"cdm.{module}"), name)
        fields = {field.name for field in dataclasses.fields(record) if field.init}
        shared = {own.name for own in dataclasses.fields(Scorer) if issubclass(record, Scorer)}
        assert set(re.findall(r"`(\w+)`", rows[tag])) == fields - shared, tag


if __name__ == "__main__":
    (HERE / f"version{VERSION}").mkdir(exist_ok=True)
    for name, made in measures().items():
        path, X = HERE / f"version{VERSION}" / f"{name}.cdm", queries_for(name)
        if not path.exists():
            enrols = isinstance(made, cdm.Measure) and name != "chunks"
            saved = cdm.Gallery(made, X, LABELS, pool="set") if enrols else made
            # Scoring comes first, so that the file holds the model of a partial fit.
            path.with_suffix(".json").write_text(json.dumps(answers(saved, X).tolist()) + "\n")
            cdm.save(saved, path, resumable=name == "chunks")
