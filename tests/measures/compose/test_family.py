"""FamilyCDM against the weighted sum of its parts' evidence, and families of the user's own."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm

from cases.families import OwnSpherical
from reference import families as reference
from reference import gaussian
from support.checks import assert_precise, may_find_suspects
from support.families import bits, counts, labels, spreads
from support.machine import machines, seeds


def frozen_family(parts, X, y):
    return cdm.FamilyCDM([FrozenEstimator(part) for part in parts], calibrate=False).fit(X, y)


def real_parts(rng):
    prior, eye = [rng.normal(size=2), *rng.uniform(0.2, 4, (3, 2))], np.eye(2)
    return rng.normal(size=(12, 2)) * rng.choice([1, 30]), [
        (cdm.NormalGammaCDM.from_params(*prior), lambda D: reference.normal_gamma(D, *prior)),
        (
            cdm.GaussianCDM.from_params([1, 1], np.diag([4, 0]), 2 * eye),
            lambda D: gaussian.log_evidence(np.array(D, float), 1, np.diag([4, 0]), 2 * eye),
        ),
    ]


def with_own_part(rng):
    X, parts = real_parts(rng)
    return X, [*parts, (OwnSpherical(), lambda D: OwnSpherical().log_evidence(np.array(D, float)))]


def count_parts(rng):
    return rng.poisson(2, (12, 3)), [
        (cdm.MultinomialCDM.from_params(alpha), partial(reference.multinomial, alpha=alpha))
        for alpha in rng.uniform(0.1, 5, (2, 3))
    ]


def bit_parts(rng):
    return rng.random((12, 5)) < 0.5, [
        (cdm.BernoulliCDM.from_params(a, b), partial(reference.bernoulli, alpha=a, beta=b))
        for a, b in rng.uniform(0.1, 5, (3, 2, 5))
    ]


@pytest.mark.parametrize("draw", [real_parts, with_own_part, count_parts, bit_parts])
@settings(max_examples=settings.default.max_examples // 4)
@given(seed=seeds, machine=machines, dtype=st.sampled_from([np.float32, np.float64]))
def test_sets_match_the_reference(draw, seed, machine, dtype):
    X, parts = draw(np.random.default_rng(seed))
    X, y = X.astype(dtype), np.repeat([0, 1, 2], [1, 2, 9])
    measures, own = zip(*parts, strict=True)
    measure = frozen_family(measures, X, y)
    evidence = partial(reference.family, weights=measure.weights_, log_evidences=own)
    sets = [X[y == label] for label in range(3)]
    exact = np.array([[reference.log_ratio(evidence, A, B) for B in sets] for A in sets])
    with machine.running():
        gallery = cdm.Gallery(measure, X, y)
        assert_precise(gallery.similarity(gallery), exact, dtype)
        assert_precise(gallery.similarity(X[:1], pairs=[[0, 2]]), exact[0, 2], dtype)
    assert measure.log_evidence(sets[2]) == pytest.approx(evidence(sets[2]))


def test_the_weights_are_the_shares_of_classes_and_the_mixture_beats_its_parts():
    priors = ([0, 0, 0], 0.05, 20, 2), ([0, 0, 0], 1, 2, 30)
    X = np.vstack([spreads(n, 5, *prior)[0] for n, prior in zip((150, 50), priors, strict=True)])
    parts, y = [cdm.NormalGammaCDM.from_params(*prior) for prior in priors], labels(200, 5)
    measure = frozen_family([*parts, cdm.NormalGammaCDM.from_params([99] * 3, 9, 9, 9)], X, y)
    np.testing.assert_allclose(measure.weights_, np.array([151, 51, 1]) / 203, atol=0.005)
    assert cdm.evaluate(measure, X, y).cllr < min(cdm.evaluate(p, X, y).cllr for p in parts)


@pytest.mark.parametrize(
    ("family", "data"),
    [
        (cdm.MultinomialCDM, counts),
        (cdm.BernoulliCDM, bits),
        (cdm.NormalGammaCDM, spreads),
        (partial(cdm.GaussianCDM, shrinkage=0.1, length_norm=False), spreads),
    ],
)
@may_find_suspects
def test_a_parts_calibration_is_dropped_from_a_copy(family, data):
    X, y = data()
    part = family().fit(X, y)
    kept = np.delete(np.arange(len(y)), part.suspects_)
    before, exact = part.similarity(X[:9]), family(calibrate=False).fit(X, y).similarity(X[:9])
    unmapped = family(calibrate=False).fit(X[kept], y[kept]).similarity(X[:9])
    assert not np.allclose(before, exact)
    assert_precise(frozen_family([part], X, y).similarity(X[:9]), unmapped)
    assert np.array_equal(part.similarity(X[:9]), before)
    with pytest.warns(UserWarning, match="FrozenEstimator"):
        assert_precise(cdm.FamilyCDM([part], calibrate=False).fit(X, y).similarity(X[:9]), exact)


def test_it_is_calibrated_as_its_only_part_would_be_and_nests():
    X, y = spreads()
    exact = cdm.NormalGammaCDM().fit(X, y).similarity(X[:9])
    nested = cdm.FamilyCDM([cdm.FamilyCDM([cdm.NormalGammaCDM()])]).fit(X, y)
    assert_precise(nested.similarity(X[:9]), exact)


def test_a_gaussian_part_is_left_unnormalised_and_the_argument_unchanged():
    given_part = cdm.GaussianCDM()
    measure = cdm.FamilyCDM([given_part, cdm.NormalGammaCDM()]).fit(*spreads(12))
    assert measure.measures_[0].length_norm_ is False
    assert given_part.get_params() == cdm.GaussianCDM().get_params()


@pytest.mark.parametrize(
    ("measures", "message"),
    [
        ([], "one or more"),
        (cdm.GaussianCDM(), "list of"),
        ([cdm.GaussianCDM], "evidence measures"),
        ([cdm.GaussianCDM(), cdm.MultinomialCDM()], "same thing"),
        ([cdm.GaussianCDM(shrinkage=0, length_norm=True)], "length_norm=False"),
        ([cdm.GaussianCDM(shrinkage=0, marginal=False)], "marginal=True"),
    ],
)
def test_parts_that_cannot_be_mixed_are_refused(measures, message):
    measure = cdm.FamilyCDM(measures)
    with pytest.raises((ValueError, TypeError), match=message):
        measure.fit(*spreads())
    assert not hasattr(measure, "weights_")


@pytest.mark.filterwarnings("ignore:y has only . classes")
def test_a_users_family_scores_as_the_same_built_in_one():
    X, y = spreads(6, 3)
    own, built_in = OwnSpherical(), cdm.GaussianCDM.from_params([0] * 4, 9 * np.eye(4), np.eye(4))
    ours, theirs = (cdm.Gallery(measure, X[2:], y[2:]) for measure in (own, built_in))
    assert_precise(ours.similarity(ours), theirs.similarity(theirs))
    assert_precise(ours.similarity(cdm.Gallery(own, X)), theirs.similarity(X))
    assert_precise(ours.posterior(X, prior_new=0.3), theirs.posterior(X, prior_new=0.3))
    assert_precise(own.recalibrate(X, y).similarity(X), built_in.recalibrate(X, y).similarity(X))
    assert own.log_ratio(X[:3]) == pytest.approx(built_in.log_ratio(X[:3]))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_users_evidence_must_be_a_log_probability(value):
    class Broken(cdm.EvidenceMeasure):
        def log_evidence(self, D):
            return value

    with pytest.raises(ValueError, match=r"Broken\.log_evidence"):
        Broken().similarity([[1], [2]])


def test_the_example_identifies_its_machines(capsys):
    path = Path(__file__).parents[3] / "examples" / "own_family.py"
    names = runpy.run_path(str(path))
    assert names["accuracy"] > 0.7
    assert names["either"].weights_[0] > 0.8
    assert "identified" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:y has too few classes")
@parametrize_with_checks([cdm.FamilyCDM([cdm.NormalGammaCDM()], calibrate=False)])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("real", [cdm.MixtureCDM(2), cdm.FamilyCDM([cdm.GaussianCDM()])])
def test_mixtures_and_nested_families_are_held_to_one_subject(real):
    with pytest.raises(ValueError, match="describes real vectors"):
        cdm.FamilyCDM([real, cdm.BernoulliCDM()]).fit(np.eye(4), [0, 0, 1, 1])


def test_a_parameter_of_a_family_is_named_by_its_position():
    family = cdm.FamilyCDM([cdm.NormalGammaCDM(), cdm.GaussianCDM()])
    twin = clone(family).set_params(measures__1__shrinkage=0.3, calibrate=False)
    assert (twin.measures[1].shrinkage, twin.calibrate) == (0.3, False)
    assert twin.get_params()["measures__1__shrinkage"] == 0.3
    assert family.get_params()["measures__1__shrinkage"] == "auto"
    for key in ("measures__0__shrinkage", "measures__2__calibrate", "measures__shrinkage"):
        with pytest.raises(ValueError, match="by its position"):
            family.set_params(**{key: 0.3})
