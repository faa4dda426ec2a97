"""GaussianCDM against the joint density, and the paper's properties."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._base.measure import scorer_of

from reference import gaussian as reference
from support.checks import assert_precise
from support.data import PAPER, classes, draw, random_model
from support.inside import works_in_float64
from support.machine import machines, seeds

dtypes = st.sampled_from([np.float32, np.float64])


@st.composite
def models(draw):
    rng = np.random.default_rng(draw(seeds))
    depth = draw(st.integers(1, 6))
    rank, strength = draw(st.integers(0, depth)), draw(st.sampled_from([0.01, 3, 300, 1e5]))
    return rng, random_model(rng, depth, rank, strength)


def parameters(measure):
    return measure.mean_, measure.between_, measure.within_


def pair_scores(X, Y, model):
    return [[reference.set_score([x], [y], *model) for y in Y] for x in X]


@given(machines, models(), dtypes, st.sampled_from([0, 1, 2, 7]))
def test_similarity_is_the_evidence_ratio(machine, case, dtype, n):
    rng, model = case
    rows = draw(rng, model, [3, 3, 3])[0].astype(dtype)
    measure = cdm.GaussianCDM.from_params(*model)
    exact = np.reshape(pair_scores(rows[:n], rows, model), (n, 9))
    pairs = np.argwhere(np.ones((n, 9)))[::-1]
    with machine.running():
        assert_precise(measure.similarity(rows[:n], rows), exact, dtype)
        assert_precise(measure.similarity(rows[:n], rows, pairs=pairs), exact.ravel()[::-1], dtype)


@given(machines, models(), dtypes)
def test_sets_of_any_sizes_are_scored_exactly(machine, case, dtype):
    rng, model = case
    X, y = draw(rng, model, rng.integers(2, 8, 4))
    X, first = X.astype(dtype), np.r_[True, y[1:] != y[:-1]] | (rng.random(len(y)) < 0.3)
    sides = [(X[side], y[side]) for side in (first, ~first | (rng.random(len(y)) < 0.2))]
    queries, entries = ([rows[own == c] for c in np.unique(own)] for rows, own in sides)
    measure = cdm.GaussianCDM.from_params(*model)
    with machine.running():
        probes, gallery = (cdm.Gallery(measure, *side) for side in sides)
        of_sets, of_rows = gallery.similarity(probes), gallery.similarity(X[:3])
    assert_precise(of_sets, [[reference.set_score(a, b, *model) for b in entries] for a in queries])
    assert_precise(of_rows, [[reference.set_score([x], b, *model) for b in entries] for x in X[:3]])


@given(models(), st.integers(1, 6))
def test_log_evidence_and_log_ratio(case, n):
    rng, model = case
    D, measure = draw(rng, model, [n])[0], cdm.GaussianCDM.from_params(*model)
    assert_precise(np.array(measure.log_evidence(D)), reference.log_evidence(D, *model))
    assert_precise(np.array(measure.log_ratio(D)), reference.log_ratio(D, *model))


@pytest.mark.parametrize("prior", [0.01, 0.5, 0.9])
def test_p_same_and_distance(prior):
    rng = np.random.default_rng(0)
    model = random_model(rng, 3)
    X, measure = draw(rng, model, [2, 2])[0], cdm.GaussianCDM.from_params(*model)
    exact = np.array([[reference.p_same(x, y, prior, *model) for y in X] for x in X])
    np.testing.assert_allclose(measure.p_same(X, prior=prior), exact, rtol=1e-10)
    np.testing.assert_allclose(measure.distance(X, prior=prior), 1 - exact, rtol=1e-10)


def test_distance_does_not_cancel():
    measure = cdm.GaussianCDM.from_params(np.zeros(20), 1e4 * np.eye(20), np.eye(20))
    x = np.zeros((1, 20))
    assert measure.p_same(x).item() == 1
    np.testing.assert_allclose(measure.distance(x), np.exp(-measure.similarity(x)), rtol=1e-12)


@pytest.mark.parametrize("depth", [8, 128, 700])
def test_float32_keeps_its_promise_on_both_sides_of_the_switch_to_float64(depth):
    rng, widths = np.random.default_rng(0), set()
    for total in np.geomspace(100, 30_000, 12):
        psi = total / depth * np.geomspace(3, 0.1, depth)
        measure = cdm.GaussianCDM.from_params(np.full(depth, 7), np.diag(psi), np.eye(depth))
        centres = np.sqrt(psi) * rng.normal(size=(4, depth))
        X = (7 + centres.repeat(40, axis=0) + rng.normal(size=(160, depth))).astype("f4")
        assert_precise(measure.similarity(X), measure.similarity(X.astype("f8")), np.float32)
        widths.add(works_in_float64(measure, X))
    assert widths == {False, True}


@pytest.mark.parametrize("depth", [128, 700])
def test_float32_keeps_its_promise_when_every_term_rounds_alike(depth):
    measure = cdm.GaussianCDM.from_params(np.zeros(depth), 4 * np.eye(depth), np.eye(depth))
    for squared_length in np.geomspace(300, 4000, 8):
        levels = np.sqrt(squared_length / depth) * np.linspace(0.9, 1, 60)
        X = np.outer(levels, np.ones(depth)).astype("f4")
        assert_precise(measure.similarity(X), measure.similarity(X.astype("f8")), np.float32)


@given(machines, seeds, dtypes, st.booleans())
def test_the_matrix_is_symmetric_and_identical_rows_tie(machine, seed, dtype, length_norm):
    X, y = classes(seed=seed % 5)
    measure = cdm.GaussianCDM(shrinkage=0.2, length_norm=length_norm, calibrate=False).fit(X, y)
    picks = np.random.default_rng(seed).integers(20, size=90)
    with machine.running():
        scores, small = (measure.similarity(rows.astype(dtype)) for rows in (X[picks], X[:20]))
    assert np.array_equal(scores, scores.T)
    assert np.array_equal(scores, small[np.ix_(picks, picks)])


@given(seeds, st.sampled_from(["em", "plug-in"]))
def test_scores_are_invariant_under_affine_maps(seed, method):
    rng = np.random.default_rng(seed)
    X, y = draw(rng, random_model(rng, 3), rng.integers(1, 7, 40))
    mixed = X @ (np.linalg.qr(rng.normal(size=(3, 3)))[0] * [0.01, 1, 50]) + rng.normal(size=3)
    plain, mapped = (
        cdm.GaussianCDM(**PAPER, method=method).fit(rows, y).similarity(rows[:20])
        for rows in (X, mixed)
    )
    np.testing.assert_allclose(mapped, plain, rtol=1e-6, atol=1e-6)


def test_the_fisher_limit_of_appendix_a():
    """With every psi zero or huge, the ratio is the scatter along the spanned directions."""
    rng, huge, n, spanned = np.random.default_rng(0), 1e8, 4, 2
    root = rng.normal(size=(5, 5))
    between = huge * root[:, :spanned] @ root[:, :spanned].T
    measure = cdm.GaussianCDM.from_params(np.zeros(5), between, root @ root.T)
    D = rng.normal(size=(n, 5))
    fisher = np.linalg.solve(root, D.T).T[:, :spanned]
    scatter = ((fisher - fisher.mean(axis=0)) ** 2).sum()
    limit = spanned * ((n - 1) * np.log(huge) - np.log(n)) / 2 - scatter / 2
    assert measure.log_ratio(D) == pytest.approx(limit, abs=1e-5)


def test_transform_gives_fisher_features():
    X, y = classes()
    measure = cdm.GaussianCDM(**PAPER).fit(X, y)
    directions = measure.transform(measure.mean_ + np.eye(4))
    np.testing.assert_allclose(directions.T @ measure.within_ @ directions, np.eye(4), atol=1e-9)
    between = directions.T @ measure.between_ @ directions
    np.testing.assert_allclose(between, np.diag(measure.psi_), atol=1e-9)
    spectrum = eigh(measure.between_, measure.within_)[0][::-1]
    np.testing.assert_allclose(measure.psi_, spectrum, atol=1e-12)


def test_the_plug_in_estimate_takes_class_means_to_be_exact():
    X, y = classes()
    means = X.reshape(30, 5, 4).mean(axis=1)
    measure = cdm.GaussianCDM(**PAPER, method="plug-in").fit(X, y)
    np.testing.assert_allclose(measure.between_, np.cov(means.T, bias=True), atol=1e-10)
    np.testing.assert_allclose(measure.within_, np.cov((X - means[y]).T, ddof=30), atol=1e-10)


@pytest.mark.parametrize("settings", [{"rank": 2}, {"shrinkage": 0.3}, {"shrinkage": (0.1, 0.6)}])
def test_a_restricted_model_scores_by_its_own_covariances(settings):
    X, y = classes()
    measure = cdm.GaussianCDM(**PAPER | settings).fit(X, y)
    assert_precise(measure.similarity(X[:7]), pair_scores(X[:7], X[:7], parameters(measure)))
    rank = settings.get("rank", 4)
    assert measure.transform(X).shape[1] == np.linalg.matrix_rank(measure.between_) == rank


@pytest.mark.parametrize("rank", [None, 2])
def test_without_the_marginal_the_score_is_the_joint_density(rank):
    X, y = classes()
    measure = cdm.GaussianCDM(**PAPER, marginal=False, rank=rank).fit(X, y)
    model, labels = parameters(measure), np.array([0, 0, 0, 1, 2, 2])
    sets = [X[:6][labels == label] for label in range(3)]
    exact = [[reference.log_evidence([x, z], *model) for z in X[:6]] for x in X[:6]]
    assert_precise(measure.similarity(X[:6]), exact)
    gallery = cdm.Gallery(measure, X[:6], labels)
    exact = [[reference.log_evidence([*a, *b], *model) for b in sets] for a in sets]
    assert_precise(gallery.similarity(gallery), exact)


@pytest.mark.parametrize("rank", [None, 2])
def test_length_norm_normalises_each_row(rank):
    X, y = classes()
    measure = cdm.GaussianCDM(**PAPER | {"length_norm": True, "rank": rank}).fit(X, y)
    model = parameters(measure)
    rows = reference.length_normalised(X[:6], *model)
    exact = [reference.set_score([rows[5]], rows[:5], *model)]
    assert_precise(cdm.Gallery(measure, X[:5], y[:5], pool="set").similarity(X[5:6]), exact)
    assert measure.log_ratio(X[:6]) == pytest.approx(reference.log_ratio(rows, *model))
    assert np.isfinite(measure.similarity([measure.mean_], X)).all()


def test_kaldi_length_norm_normalises_the_average_also_when_enrolled_in_steps():
    X, y = classes()
    measure = cdm.GaussianCDM(**PAPER | {"length_norm": "kaldi"}).fit(X, y)
    model = parameters(measure)
    average = reference.length_normalised([X[:5].mean(axis=0)], *model, size=5)
    query = reference.length_normalised(X[5:6], *model)
    gallery = cdm.Gallery(measure, X[:2], y[:2])
    gallery.add(X[2:5], y[2:5])
    assert_precise(gallery.similarity(X[5:6]), [reference.set_score(query, 5 * average, *model)])


def test_calibration_is_affine_for_each_pair_of_sizes_and_leaves_the_evidence_alone():
    X, y = classes(60, 12)
    settings = {"shrinkage": 0.5, "length_norm": False}
    raw, calibrated = (
        cdm.GaussianCDM(**settings, calibrate=c).fit(X, y) for c in (False, "affine")
    )
    labels = np.repeat(np.arange(4), [1, 3, 3, 9])
    scores = []
    for measure in (raw, calibrated):
        gallery = cdm.Gallery(measure, X[:16], labels, pool="set")
        scores.append(gallery.similarity(gallery))
    maps = [
        scorer_of(calibrated).calibration.affine(n, np.bincount(labels))
        for n in np.bincount(labels)
    ]
    scale, offset = np.transpose(maps, (1, 0, 2))
    assert not np.allclose(scale, 1)
    assert_precise(scores[1], scores[0] * scale + offset)
    assert calibrated.log_ratio(X[:3]) == pytest.approx(raw.log_ratio(X[:3]), abs=1e-10)


def test_recalibrate_mends_overconfidence_in_a_copy():
    rng = np.random.default_rng(0)
    mean, between, within = random_model(rng, 6)
    X, y = draw(rng, (mean, between, within), np.full(200, 6))
    wrong = cdm.GaussianCDM.from_params(mean, between, within / 5)
    before = cdm.evaluate(wrong, X[600:], y[600:])
    after = cdm.evaluate(wrong.recalibrate(X[:600], y[:600]), X[600:], y[600:])
    assert after.cllr < 1.15 * after.min_cllr < before.cllr / 2
    assert after.eer == pytest.approx(before.eer)
    assert cdm.evaluate(wrong, X[600:], y[600:]) == before


@pytest.mark.parametrize(("n", "depth"), [(24, 40), (60, 3000)])
def test_more_columns_than_rows(n, depth):
    rng = np.random.default_rng(0)
    y = np.arange(2 * n) // 4
    X = 1.5 * rng.normal(size=(n // 2, depth))[y] + rng.normal(size=(2 * n, depth))
    measure = cdm.GaussianCDM().fit(X[:n], y[:n])
    assert measure.score(X[n:], y[n:]) > 0.99
    if not measure.length_norm_:
        np.testing.assert_allclose(
            measure.transform(X), scorer_of(measure).space.model.project(X), atol=1e-8
        )
    with pytest.raises(ValueError, match="positive shrinkage"):
        cdm.GaussianCDM(**PAPER).fit(X[:n], y[:n])


@pytest.mark.parametrize(
    "setting",
    [
        {"shrinkage": 1.5},
        {"shrinkage": "some"},
        {"shrinkage": (0.1, 0.2, 0.3)},
        {"shrinkage": None},
        {"shrinkage": np.nan},
        {"length_norm": "yes"},
        {"length_norm": "kaldi", "marginal": False},
        {"calibrate": 2},
        {"rank": 0},
        {"rank": 1.5},
        {"method": "newton"},
        {"marginal": "no"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises((ValueError, TypeError), match=next(iter(setting))):
        cdm.GaussianCDM(**setting).fit(*classes())


@pytest.mark.parametrize("bad", [[[1, 2], [0, 1]], [[1, 2], [2, 1]], [[1]], [[np.nan, 0], [0, 1]]])
def test_from_params_refuses_what_is_no_covariance(bad):
    with pytest.raises(ValueError, match="between"):
        cdm.GaussianCDM.from_params([0, 0], bad, np.eye(2))


@pytest.mark.filterwarnings("ignore:y has too few classes")
@parametrize_with_checks(
    [cdm.GaussianCDM(), cdm.GaussianCDM(shrinkage=0.1, calibrate=False, length_norm=True)]
)
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("n_classes", "size", "n_columns"), [(5, 3, 200), (8, 2, 300)])
def test_few_classes_in_many_columns_are_calibrated(n_classes, size, n_columns):
    gaps = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        y = np.arange(n_classes + 30).repeat(size)
        X = 0.45 * rng.normal(size=(y[-1] + 1, n_columns))[y] + rng.normal(size=(len(y), n_columns))
        seen = y < n_classes
        report = cdm.evaluate(cdm.GaussianCDM().fit(X[seen], y[seen]), X[~seen], y[~seen])
        gaps.append(report.cllr - report.min_cllr)
    assert np.mean(gaps) < 0.15
