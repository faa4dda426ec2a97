"""Re-ranking by a pool."""

import numpy as np
import pytest

import cdm

from reference import features as reference
from support.checks import assert_precise

PLAIN = cdm.GaussianCDM.from_params(np.zeros(24), np.eye(24), np.eye(24))


def drawn(n_classes, size, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n_classes).repeat(size)
    return rng.normal(size=(n_classes, 24))[y] + rng.normal(size=(len(y), 24)), y


def test_rows_of_the_pool_and_new_rows_against_the_twin():
    pool, new = np.split(drawn(5, 7)[0], [33])
    measure = cdm.Smoothed(PLAIN, pool)
    count, pull = measure.n_neighbors_, measure.strength_
    values = np.array(reference.smoothed(pool, PLAIN.similarity(pool), count, pull))
    scores, exact = measure.similarity(pool[::-1]), PLAIN.similarity(values[::-1])
    line = np.polyfit(exact.ravel(), scores.ravel(), 1)
    assert_precise(scores, np.polyval(line, exact))
    nearest, weights = np.argsort(-PLAIN.similarity(new, pool))[:, :count], 1 / np.r_[1 : count + 1]
    pulled = (1 - pull) * new + pull * weights / weights.sum() @ values[nearest]
    assert_precise(
        measure.similarity(new, pool), np.polyval(line, PLAIN.similarity(pulled, values))
    )


def test_the_strength_follows_the_sizes_of_the_classes():
    strengths = [cdm.Smoothed(PLAIN, drawn(120 // n, n)[0]).strength_ for n in (1, 3, 12)]
    assert strengths[0] < 0.2 < strengths[2]
    assert strengths == sorted(strengths)


def test_probabilities_improve_with_a_fit_or_without():
    (X, y), (pool, labels) = drawn(80, 8), drawn(40, 8, seed=1)
    inner = cdm.GaussianCDM(shrinkage=0.5).fit(X, y)
    measures = inner, cdm.Smoothed(inner, pool), cdm.Smoothed(cdm.GaussianCDM(shrinkage=0.5), pool)
    measures[2].fit(X, y)
    plain, unfitted, fitted = (cdm.evaluate(measure, pool, labels) for measure in measures)
    assert unfitted.eer < plain.eer
    assert unfitted.cllr < plain.cllr
    assert fitted.cllr < plain.cllr


def test_what_cannot_be_smoothed():
    X, y = drawn(30, 5)
    for measure, pool, message in [
        (PLAIN, X[:1], "pool has 1 row"),
        (PLAIN, X[:, :3], "pool has 3 features"),
        (cdm.PosteriorCDM().fit(X, y), X, "must give log ratios"),
        (cdm.CosineCDM().fit(["ab", "cd"]), ["ab", "cd"], "pool must be a table of real numbers"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            cdm.Smoothed(measure, pool).similarity(X[:2])
