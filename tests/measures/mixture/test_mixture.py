"""MixtureCDM against the joint density, against GaussianCDM, and on priors that it should find."""

import tracemalloc
from functools import cache
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._heldout.sampler import Sampler
from cdm._measures.gaussian.model import model_from_covariances
from cdm._measures.mixture import basis as mixture_basis
from cdm._measures.mixture import em as mixture_em
from cdm._measures.mixture.basis import MixtureBasis
from cdm._measures.mixture.em import Classes, MixtureLikelihood

from reference import gaussian
from reference import mixture as reference
from support.checks import assert_precise, assert_top_k
from support.data import PAPER, classes, draw, random_model
from support.machine import machines, seeds

dtypes = st.sampled_from([np.float32, np.float64])
EYE = np.eye(4)
THREE = (
    np.array([0.5, 0.3, 0.2]),
    np.array([[0, 0, 0, 0], [7, 0, 0, 0], [0, 7, 0, 0]]),
    np.array([np.diag([2, 2, 0.1, 0.1]), np.diag([0.2, 0.2, 3, 3]), 0.5 * EYE]),
    np.array([np.diag([0.1, 0.1, 1, 1]), np.diag([1, 1, 0.3, 0.3]), 0.05 * EYE]),
)


def sample(prior, sizes, seed=0):
    """Classes of these sizes, shared among the components in proportion to their weights."""
    rng, (weights, *models) = np.random.default_rng(seed), prior
    parts = np.split(np.array(sizes), np.round(np.cumsum(weights)[:-1] * len(sizes)).astype(int))
    rows = [draw(rng, model, part)[0] for part, *model in zip(parts, *models, strict=True)]
    return np.vstack(rows), np.repeat(np.arange(len(sizes)), sizes)


@st.composite
def priors(draw):
    rng = np.random.default_rng(draw(seeds))
    depth, count = draw(st.integers(1, 5)), draw(st.integers(1, 4))
    strength = draw(st.sampled_from([0.01, 3, 300]))
    models = [random_model(rng, depth, draw(st.integers(0, depth)), strength) for _ in range(count)]
    means, betweens, withins = map(np.array, zip(*models, strict=True))
    weights = rng.dirichlet(np.ones(count))
    if count > 1 and draw(st.booleans()):
        weights[rng.integers(count)] = 0
    return weights / weights.sum(), means * draw(st.sampled_from([0, 0.2, 50])), betweens, withins


def parameters(measure):
    return measure.weights_, measure.means_, measure.betweens_, measure.withins_


def sets_of(X, y):
    return [X[y == label] for label in np.unique(y)]


@cache
def fitted_to_three():
    return cdm.MixtureCDM().fit(*sample(THREE, [5] * 400))


@settings(max_examples=5 * settings.default.max_examples // 8)
@given(machines, priors(), dtypes, seeds)
def test_pairs_and_sets_of_any_sizes_are_scored_exactly(machine, prior, dtype, seed):
    X, y = sample(prior, np.random.default_rng(seed).integers(1, 6, 4), seed)
    X, measure = X.astype(dtype), cdm.MixtureCDM.from_params(*prior)
    sets, pairs = sets_of(X, y), [[0, 1], [2, 0], [3, 3]]
    with machine.running():
        gallery = cdm.Gallery(measure, X, y)
        of_sets, of_rows = gallery.similarity(gallery), gallery.similarity(X[:2])
        matrix, listed = measure.similarity(X[:4]), measure.similarity(X, pairs=pairs)
    assert_precise(of_sets, [[reference.set_score(a, b, *prior) for b in sets] for a in sets])
    assert_precise(of_rows, [[reference.set_score([x], b, *prior) for b in sets] for x in X[:2]])
    exact = [reference.set_score(X[[i]], X[[j]], *prior) for i, j in pairs]
    assert_precise(listed, exact, dtype)
    assert_precise(matrix[tuple(np.transpose(pairs))], exact, dtype)


@settings(max_examples=5 * settings.default.max_examples // 8)
@given(priors(), seeds)
def test_the_evidence_is_the_joint_density(prior, seed):
    rows, measure = sample(prior, [2, 1, 2], seed)[0], cdm.MixtureCDM.from_params(*prior)
    assert_precise(np.array(measure.log_evidence(rows)), reference.log_evidence(rows, *prior))
    assert_precise(np.array(measure.log_ratio(rows)), reference.log_ratio(rows, *prior))
    for found, expected in zip(parameters(measure), prior, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_far_rows_are_exact_where_components_compete_for_them(dtype):
    prior = [0.5, 0.5], [[0, -1e-3], [0, 1e-3]], [1e-4 * np.eye(2)] * 2, [np.eye(2)] * 2
    X = np.array([[900.1, 300.3], [1000.7, -200.9], [0, 0], [1e6, 1e6]], dtype)
    exact = [[reference.set_score([x], [z], *prior) for z in X] for x in X[[0, 1, 3]]]
    scores = cdm.MixtureCDM.from_params(*prior).similarity(X[[0, 1, 3]], X)
    np.testing.assert_allclose(scores, exact, rtol=1e-5, atol=1e-3)


def test_a_screened_search_of_a_calibrated_mixture_is_exact():
    measure, X = fitted_to_three(), sample(THREE, [2] * 6000, 1)[0].astype(np.float32)
    found = cdm.Gallery(measure, X).search(X[::1200], k=2)
    assert_top_k(found.similarity, found.index, measure.similarity(X[::1200].astype(float), X))


@pytest.mark.parametrize("head", [2, 64])
@pytest.mark.parametrize("rank", [None, 1, 3])
@pytest.mark.parametrize("marginal", [True, False])
@pytest.mark.parametrize("length_norm", [True, False])
def test_a_fit_scores_by_its_attributes(head, rank, marginal, length_norm, monkeypatch):
    monkeypatch.setattr(mixture_basis, "MAX_HEAD", head)
    X, y = sample(THREE, [1, 2, 4] * 20)
    options = {"shrinkage": 0.1, "length_norm": length_norm, "calibrate": False, "rank": rank}
    measure = cdm.MixtureCDM(2, marginal=marginal, **options).fit(X, y)
    single, prior = cdm.GaussianCDM(**options).fit(X, y), parameters(measure)
    rows = X[:7]
    if length_norm:
        rows = gaussian.length_normalised(rows, single.mean_, single.between_, single.within_)
    sets, gallery = sets_of(np.array(rows), y[:7]), cdm.Gallery(measure, X[:7], y[:7], pool="set")

    def score(a, b):
        if marginal:
            return reference.set_score(a, b, *prior)
        return reference.log_evidence([*a, *b], *prior)

    assert_precise(gallery.similarity(gallery), [[score(a, b) for b in sets] for a in sets])
    assert measure.log_evidence(X[:7]) == pytest.approx(reference.log_evidence(rows, *prior))
    assert np.linalg.matrix_rank(measure.betweens_, tol=1e-9).max() == (rank or 4)


@pytest.mark.parametrize("marginal", [True, False])
def test_held_out_classes_are_scored_as_the_measure_will_score_them(marginal):
    rng, X = np.random.default_rng(0), sample(THREE, [2] * 5)[0]
    single = model_from_covariances(*random_model(rng, 4))
    components = tuple(model_from_covariances(*random_model(rng, 2)) for _ in range(2))
    basis, weights = MixtureBasis(single, False, 2, None), np.array([0.3, 0.7])
    held_out = basis.held_out(mixture_em.Mixture(weights, components), X, np.arange(10), marginal)
    score = held_out.score(np.array([[0, 1]]), np.array([[2, 3, 4]]))
    whole = [basis.widened(component) for component in components]
    prior = weights, *zip(*[(one.mean, one.between(), one.within()) for one in whole], strict=True)
    rows = single.project(X)
    if marginal:
        assert_precise(score, reference.set_score(rows[:2], rows[2:5], *prior))
    else:
        jacobian = 5 * single.log_det_within / 2
        assert_precise(score, reference.log_evidence(rows[:5], *prior) - jacobian)


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (1, PAPER),
        (1, {"shrinkage": (0.3, 0.1), "length_norm": True, "rank": 2, "method": "plug-in"}),
        (1, {"marginal": False}),
        ("auto", {}),
    ],
)
def test_one_component_is_the_single_gaussian(count, options):
    X, y = classes(80, 4)
    mixture = cdm.MixtureCDM(count, **options).fit(X, y)
    single = cdm.GaussianCDM(**options).fit(X, y)
    assert mixture.n_components_ == 1
    ours, theirs = (
        cdm.Gallery(measure, X[:14], y[:14], pool="set") for measure in (mixture, single)
    )
    assert np.array_equal(ours.similarity(X), theirs.similarity(X))
    assert np.array_equal(ours.vectors(), theirs.vectors())
    assert mixture.log_evidence(X[:3]) == single.log_evidence(X[:3])
    np.testing.assert_allclose(mixture.withins_[0], single.within_)


def test_three_components_are_found_and_beat_the_single_gaussian():
    measure, test = fitted_to_three(), sample(THREE, [4] * 400, seed=1)
    assert measure.n_components_ == 3
    np.testing.assert_allclose(measure.weights_, THREE[0], atol=0.02)
    np.testing.assert_allclose(measure.means_, THREE[1], atol=0.5)
    fitted, true = (cdm.evaluate(m, *test) for m in (measure, cdm.MixtureCDM.from_params(*THREE)))
    assert fitted.eer < 1.1 * true.eer
    assert fitted.cllr < 1.1 * true.cllr
    assert (
        fitted.eer < 0.8 * cdm.evaluate(cdm.GaussianCDM().fit(*sample(THREE, [5] * 400)), *test).eer
    )


def test_the_choice_ignores_row_order_labels_units_and_constant_columns():
    X, y = sample(THREE, [5] * 400)
    order = np.random.default_rng(0).permutation(len(y))
    moved = np.column_stack([1e-4 * X + 3, np.ones(len(X))])
    refitted = cdm.MixtureCDM().fit(moved[order], (-7 * y[order]).astype(str))
    moved[:, -1] = np.arange(len(X))
    expected = fitted_to_three().similarity(X[::99])
    np.testing.assert_allclose(refitted.similarity(moved[::99]), expected, rtol=1e-6, atol=1e-6)


def test_em_removes_the_noise_that_the_plug_in_fit_leaves_in_the_class_means():
    prior = [0.6, 0.4], [[-5.0], [5.0]], [[[1.0]], [[0.5]]], [[[1.0]], [[2.0]]]
    X, y = sample(prior, [2] * 3000)
    em, plug_in = (cdm.MixtureCDM(2, method=m, **PAPER).fit(X, y) for m in ("em", "plug-in"))
    np.testing.assert_allclose(em.betweens_.ravel(), [1, 0.5], atol=0.15)
    np.testing.assert_allclose(plug_in.betweens_.ravel(), [1.5, 1.5], atol=0.15)
    for measure in (em, plug_in):
        np.testing.assert_allclose(measure.withins_.ravel(), [1, 2], rtol=0.1)
    shared = cdm.MixtureCDM(2, within="shared", **PAPER).fit(X, y)
    np.testing.assert_allclose(shared.withins_.ravel(), 1.4, rtol=0.1)
    assert np.ptp(shared.withins_) < 1e-12


def test_components_that_differ_only_in_spread_are_found():
    prior = [0.7, 0.3], np.zeros((2, 4)), [EYE, EYE], [0.05 * EYE, EYE]
    measure = cdm.MixtureCDM(2, **PAPER).fit(*sample(prior, [5] * 200))
    np.testing.assert_allclose(np.trace(measure.withins_, axis1=1, axis2=2), [0.2, 4], rtol=0.15)


@settings(max_examples=3 * settings.default.max_examples // 8)
@given(seeds, st.booleans(), st.booleans(), st.sampled_from([0.0, 1.0, 30.0]))
def test_the_likelihood_never_falls(seed, shared, plug_in, n_imagined):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 5, 30)
    X, y = sample(THREE, sizes, seed)
    likelihood = MixtureLikelihood(
        Classes.of(X, sizes), np.ones(4), n_imagined, shared=shared, plug_in=plug_in
    )
    points = list(islice(likelihood.climb(rng.dirichlet([1, 1], 30).T), 12 if n_imagined else 2))
    objectives = [point.objective for point in points]
    assert (np.diff(objectives) > -1e-8).all()
    assert objectives[-1] > objectives[0]
    if not (n_imagined or plug_in):
        mixture = points[-1].mixture
        models = [(one.mean, one.between(), one.within()) for one in mixture.components]
        prior = mixture.weights, *zip(*models, strict=True)
        exact = sum(reference.log_evidence(rows, *prior) for rows in sets_of(X, y))
        assert objectives[-1] == pytest.approx(exact)


def test_running_out_of_steps_warns(monkeypatch):
    monkeypatch.setattr(mixture_em, "MAX_ITERATIONS", 4)
    with pytest.warns(ConvergenceWarning, match="did not converge in 4 steps"):
        cdm.MixtureCDM(4, **PAPER).fit(*classes(100))


@pytest.mark.parametrize("method", ["em", "plug-in"])
def test_no_component_collapses(method):
    X, y = classes(8, 3)
    X[:6] = X[0]  # two identical classes without any spread
    measure = cdm.MixtureCDM(8, method=method, **PAPER).fit(X, y)
    single = cdm.GaussianCDM(method=method, **PAPER).fit(X, y)
    assert measure.weights_.min() > 0.05
    assert np.linalg.eigvals(np.linalg.solve(single.within_, measure.withins_)).real.min() > 0.1


@pytest.mark.parametrize("within", ["own", "shared"])
@pytest.mark.parametrize("method", ["em", "plug-in"])
def test_classes_of_identical_rows_fit_under_the_least_shrinkage(within, method):
    X, y = classes(44, 3)
    X, options = np.repeat(X[::3], 3, axis=0), PAPER | {"shrinkage": 1e-7}
    assert cdm.MixtureCDM(2, within=within, method=method, **options).fit(X, y).score(X, y) == 1


def test_classes_of_one_row_are_no_evidence_for_a_mixture():
    X, y = sample(THREE, [2] * 5 + [1] * 150)
    assert cdm.MixtureCDM().fit(X, y).n_components_ == 1


def test_dropping_the_marginal_favours_typical_classes_and_raises_one_shot_error():
    prior = [0.8, 0.2], [[0, 0, 0, 0], [2, 0, 0, 0]], [EYE, 3 * EYE], [EYE, EYE]
    training, X = sample(prior, [4] * 300), sample(prior, [2] * 2000, seed=1)[0]
    episodes = np.random.default_rng(0).permutation(2000).reshape(100, 20)
    density = np.array([reference.log_evidence([x], *prior) for x in X[::2]])
    errors, typicality = {}, {}
    for marginal in (True, False):
        measure = cdm.MixtureCDM(2, marginal=marginal, **PAPER).fit(*training)
        scores = measure.similarity(X[1::2], X[::2])
        answers = np.array([ways[scores[np.ix_(ways, ways)].argmax(axis=1)] for ways in episodes])
        errors[marginal] = (answers != episodes).mean()
        typicality[marginal] = density[answers].mean()
    assert errors[False] > errors[True] + 0.05
    assert typicality[False] > max(typicality[True], density.mean()) + 0.5


def test_wide_data_needs_no_square_matrix():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(12), 3)
    X = rng.normal(size=(12, 6000))[y] + rng.normal(size=(36, 6000))
    tracemalloc.start()
    try:
        measure = cdm.MixtureCDM(2, shrinkage=0.5, length_norm=False).fit(X[:27], y[:27])
        score = measure.score(X[27:], y[27:])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6000**2 * 8 / 3
    assert score == 1


def test_samples_are_bounded_and_ignore_order_and_codes():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(40), rng.integers(1, 12, 40))
    keys, order = rng.normal(size=len(codes)), rng.permutation(len(codes))
    rows, sizes = Sampler(codes, keys).draw(20, 70, np.arange(10))
    again, _ = Sampler(39 - codes[order], keys[order]).draw(20, 70, np.arange(30, 40))
    assert np.array_equal(order[again], rows)
    assert len(sizes) == 20
    assert len(rows) <= 70
    assert codes[rows].min() >= 10
    assert np.array_equal(codes[rows], np.repeat(codes[rows[np.cumsum(sizes) - 1]], sizes))


def test_three_classes_fit_with_a_warning():
    X, y = classes(3)
    with pytest.warns(UserWarning, match="too few classes"):
        assert np.isfinite(cdm.MixtureCDM(2).fit(X, y).similarity(X)).all()


@pytest.mark.parametrize(
    "bad",
    [
        {"n_components": 0},
        {"n_components": 31},
        {"n_components": 2.0},
        {"n_components": "many"},
        {"within": "tied"},
        {"length_norm": "kaldi"},
        {"shrinkage": 2},
        {"calibrate": 1},
        {"rank": 0},
        {"method": "gibbs"},
        {"marginal": None},
        {"random_state": "seed"},
    ],
    ids=str,
)
def test_a_bad_setting_is_named_and_changes_nothing(bad):
    X, y = classes()
    measure = cdm.MixtureCDM(2, **PAPER).fit(X, y)
    before = measure.similarity(X[:4])
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        measure.set_params(**bad).fit(X, y)
    assert np.array_equal(measure.similarity(X[:4]), before)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, [0.5, 0.3, 0.3], "weights must be"),
        (0, [1.5, -0.5, 0], "weights must be"),
        (0, [np.nan, 0, 1], "weights contains NaN"),
        (0, [0.5, 0.5], "means has shape"),
        (1, [[0], [1, 2], [3]], "means must be a regular array"),
        (2, [EYE, EYE], "betweens has shape"),
        (2, [EYE, -EYE, EYE], "component 1: between is not positive"),
        (3, [EYE, EYE, 0 * EYE], "component 2: within is singular"),
    ],
)
def test_bad_parameters(position, value, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cdm.MixtureCDM.from_params(*THREE[:position], value, *THREE[position + 1 :])


def test_singular_components_must_share_their_subspace():
    flat, X = np.diag([1.0, 0]), np.array([[0.5, 9], [2, -9]])
    measure = cdm.MixtureCDM.from_params([0.5, 0.5], [[0, 1], [2, 1]], flat, [flat, 2 * flat])
    narrow = cdm.MixtureCDM.from_params([0.5, 0.5], [[0], [2]], [[1]], [[[1]], [[2]]])
    assert_precise(measure.similarity(X), narrow.similarity(X[:, :1]))
    for means, withins in ([[0, 1], [2, 3]], flat), ([[0, 1], [2, 1]], [flat, np.eye(2)]):
        with pytest.raises(ValueError, match="densities cannot be compared"):
            cdm.MixtureCDM.from_params([0.5, 0.5], means, flat, withins)


@pytest.mark.filterwarnings("ignore:y has too few classes")
@parametrize_with_checks(
    [cdm.MixtureCDM(), cdm.MixtureCDM(2, shrinkage=0.1, length_norm=True, calibrate=False)]
)
def test_scikit_learn(estimator, check):
    check(estimator)
