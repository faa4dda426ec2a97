import dataclasses

import numpy as np
import pytest

import cdm
from cdm._evaluation import ranking, resampling
from cdm._heldout import all_pairs

from reference import metrics as reference
from support.data import draw, random_model
from support.toy_measures import Lopsided

MODEL = random_model(np.random.default_rng(0), 4)
MEASURE = cdm.GaussianCDM.from_params(*MODEL)


def sample(n_classes, seed=0):
    rng = np.random.default_rng(seed)
    return draw(rng, MODEL, rng.integers(1, 8, n_classes))


@pytest.mark.parametrize("measure", [MEASURE, Lopsided().fit(sample(3)[0])])
def test_the_figures_follow_their_definitions(measure):
    X, y = sample(25)
    X[5] = X[40]
    report, others = cdm.evaluate(measure, X, y, prior=0.02), ~np.eye(len(y), dtype=bool)
    same, scores = (y[:, None] == y)[others], measure.similarity(X)[others]
    queries = zip(scores.reshape(len(y), -1), same.reshape(len(y), -1), strict=True)
    precision, first = np.transpose(
        [reference.average_precision(*q) for q in queries if q[1].any()]
    )
    assert report.mean_average_precision == pytest.approx(precision.mean())
    assert report.top5_error == pytest.approx(np.mean(first > 5))
    assert report.cross_entropy == pytest.approx(
        cdm.metrics.cross_entropy(same, scores, prior=0.02)
    )
    assert report.min_cross_entropy < report.cross_entropy
    assert not report.intervals


@pytest.mark.parametrize("sampled", [False, True])
def test_intervals_are_as_wide_as_other_test_sets_vary(sampled, monkeypatch):
    others = [cdm.evaluate(MEASURE, *sample(80, seed)) for seed in range(1, 40)]
    if sampled:
        monkeypatch.setattr(resampling, "_MOST_PAIRS", 3000)
        monkeypatch.setattr(ranking, "_MOST_SCORES", 0)
        monkeypatch.setattr(ranking, "_LEAST_QUERIES", 250)
    report = cdm.evaluate(MEASURE, *sample(80), bootstrap=200)
    figures = {field.name for field in dataclasses.fields(report)}
    assert figures - set(report.intervals) == {"prior", "n_same", "n_different", "intervals"}
    for name, (low, high) in report.intervals.items():
        assert low < getattr(report, name) < high
        assert 0.5 < (high - low) / (4 * np.std([getattr(r, name) for r in others])) < 2, name
    assert f"{report.intervals['eer'][1]:.2%})" in str(report)


def test_two_classes_can_be_resampled():
    report = cdm.evaluate(MEASURE, sample(9)[0][:4], [0, 0, 1, 1], bootstrap=5)
    assert np.isfinite(list(report.intervals.values())).all()
    with pytest.raises(ValueError, match="bootstrap must be at least 0"):
        cdm.evaluate(MEASURE, *sample(9), bootstrap=-1)


@pytest.mark.parametrize("distance", [1e6, 1e12])
def test_a_distant_row_gives_the_exact_cost_in_a_histogram(distance, monkeypatch):
    X, y = sample(60)
    X[np.flatnonzero(np.bincount(y)[y] > 1)[0]] += distance
    exact = cdm.evaluate(MEASURE, X, y)
    monkeypatch.setattr(all_pairs, "_MOST_ROWS_SORTED", 0)
    binned = cdm.evaluate(MEASURE, X, y)
    assert binned.cllr == pytest.approx(exact.cllr, rel=2e-4)
    assert (binned.n_same, binned.n_different) == (exact.n_same, exact.n_different)
