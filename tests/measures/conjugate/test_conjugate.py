"""The three conjugate families against their references, and what their fits recover."""

import copy
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._base.measure import scorer_of

from reference import families as reference
from support.checks import assert_precise, assert_top_k, may_find_nothing
from support.families import bits, counts, spreads
from support.machine import machines, seeds

dtypes = st.sampled_from([np.float32, np.float64])
every_family = pytest.mark.parametrize(
    ("family", "data"),
    [(cdm.MultinomialCDM, counts), (cdm.BernoulliCDM, bits), (cdm.NormalGammaCDM, spreads)],
)


def any_multinomial(rng, n_rows):
    depth = rng.integers(1, 9)
    alpha = 10 ** (rng.uniform(-7, 7) + rng.normal(size=depth))
    X = rng.poisson(rng.choice([1, 8, 500, 1e5]), (n_rows, depth)) * rng.choice([1, 1, 0.37])
    X *= rng.random(X.shape) < 0.5
    return cdm.MultinomialCDM.from_params(alpha), partial(reference.multinomial, alpha=alpha), X


def any_bernoulli(rng, n_rows):
    alpha, beta = 10 ** rng.uniform(-5, 5, (2, rng.integers(1, 40)))
    evidence = partial(reference.bernoulli, alpha=alpha, beta=beta)
    return (
        cdm.BernoulliCDM.from_params(alpha, beta),
        evidence,
        rng.random((n_rows, len(beta))) < 0.4,
    )


def any_normal_gamma(rng, n_rows):
    depth = rng.integers(1, 12)
    prior = [50 * rng.normal(size=depth), *10 ** rng.uniform(-3, rng.uniform(0, 4), (3, depth))]
    X = (
        prior[0]
        + rng.choice([0, 1e3])
        + rng.choice([0.01, 1, 100]) * rng.normal(size=(n_rows, depth))
    )
    return cdm.NormalGammaCDM.from_params(*prior), lambda D: reference.normal_gamma(D, *prior), X


any_family = pytest.mark.parametrize("draw", [any_multinomial, any_bernoulli, any_normal_gamma])


@any_family
@settings(max_examples=settings.default.max_examples // 2)
@given(seed=seeds, machine=machines, dtype=dtypes, n_entries=st.sampled_from([1, 63, 65, 131]))
def test_pairs_match_the_reference(draw, seed, machine, dtype, n_entries):
    rng = np.random.default_rng(seed)
    measure, evidence, X = draw(rng, 7)
    X = X.astype(dtype)
    exact = np.array([[reference.log_ratio(evidence, [x], [y]) for y in X[:2]] for x in X])
    picks = rng.integers(2, size=n_entries)
    pairs = rng.integers((7, n_entries), size=(9, 2))
    with machine.running():
        assert_precise(measure.similarity(X, X[picks]), exact[:, picks], dtype)
        listed = measure.similarity(X, X[picks], pairs=pairs)
        found = cdm.Gallery(measure, X[picks]).search(X, k=1)
    assert_precise(listed, exact[:, picks][tuple(pairs.T)], dtype)
    assert_top_k(found.similarity, found.index, exact[:, picks])


@any_family
@settings(max_examples=settings.default.max_examples // 2)
@given(seed=seeds, machine=machines, dtype=dtypes)
def test_sets_match_the_reference(draw, seed, machine, dtype):
    rng = np.random.default_rng(seed)
    measure, evidence, X = draw(rng, 20)
    X, y = X.astype(dtype), np.repeat([0, 1, 2], [1, 3, 16])
    sets = [X[y == label] for label in range(3)]
    exact = np.array([[reference.log_ratio(evidence, A, B) for B in sets] for A in sets])
    with machine.running():
        gallery = cdm.Gallery(measure, X, y)
        assert_precise(gallery.similarity(gallery), exact, dtype)
        assert_precise(gallery.similarity(X[:1]), exact[0], dtype)
        # Many queries of one size take another path.
        many = cdm.Gallery(measure, np.tile(sets[1], (8, 1)), np.repeat(np.arange(8), 3))
        assert_precise(gallery.similarity(many), np.tile(exact[1], (8, 1)), dtype)
        assert_precise(gallery.similarity(many, pairs=[[7, 2]] * 8), [exact[1, 2]] * 8, dtype)
    together, apart = evidence(sets[1]), sum(evidence([row]) for row in sets[1])
    assert measure.log_evidence(sets[1]) == pytest.approx(float(together), rel=1e-8, abs=1e-6)
    assert measure.log_ratio(sets[1]) == pytest.approx(float(together - apart), rel=1e-8, abs=1e-5)


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("depth", [10, 500, 3000])
@pytest.mark.parametrize("strength", [0.05, 15, 2000])
def test_float32_keeps_its_promise_over_many_features(depth, strength, repeated):
    rng, ones = np.random.default_rng(0), np.ones(depth)
    X = rng.normal(size=(40, depth)).astype(np.float32)
    X[20:] = X[:20] + 0.01 * X[20:]
    if repeated:
        X[:] = X[:, :1]
    for measure in (
        cdm.BernoulliCDM.from_params(strength * ones, strength),
        cdm.NormalGammaCDM.from_params(0 * ones, 0.1, strength, strength),
    ):
        assert_precise(measure.similarity(X), measure.similarity(X.astype(float)), np.float32)


def test_the_fits_recover_the_priors_that_drew_the_data():
    alpha = np.array([0.2, 0.5, 1, 3, 8])
    fitted = cdm.MultinomialCDM(calibrate=False).fit(*counts(3000, 3, alpha))
    np.testing.assert_allclose(fitted.alpha_, alpha, rtol=0.1)

    fitted = cdm.BernoulliCDM(calibrate=False).fit(*bits(4000, 10, alpha[:4], 1.5))
    np.testing.assert_allclose([fitted.alpha_, fitted.beta_], [alpha[:4], [1.5] * 4], rtol=0.2)

    prior = [3, -40], [0.05, 2], [1.5, 6], [0.01, 500]
    fitted = cdm.NormalGammaCDM(calibrate=False).fit(*spreads(4000, 6, *prior))
    found = fitted.mean_, fitted.kappa_, fitted.shape_, fitted.rate_
    np.testing.assert_allclose(found, prior, rtol=0.15)


def test_no_nearby_dirichlet_has_more_evidence():
    X, y = counts()
    alpha, pooled = cdm.MultinomialCDM().fit(X, y).alpha_, X.reshape(30, 5, -1).sum(axis=1)

    def evidence(alpha):
        measure = cdm.MultinomialCDM.from_params(alpha)
        return sum(measure.log_evidence([row]) for row in pooled)

    changes = np.exp(0.01 * np.vstack([np.eye(12)[:3], np.ones(12)]))
    assert all(evidence(alpha * change) < evidence(alpha) for change in [*changes, *1 / changes])


@every_family
def test_calibration_repairs_a_wrong_model(family, data):
    X, y = data(160)
    X = np.tile(X, 6)  # The model takes each copy for new evidence.
    raw, calibrated = (
        cdm.evaluate(family(calibrate=setting).fit(X[:500], y[:500]), X[500:], y[500:])
        for setting in (False, "auto")
    )
    assert calibrated.cllr < min(0.8 * raw.cllr, 1.15 * raw.min_cllr)


@every_family
def test_calibration_is_one_affine_map_for_each_pair_of_sizes(family, data):
    X, y = data(40, 8)
    measures = [family(calibrate=setting).fit(X, y) for setting in (False, "affine")]
    assert measures[0].log_ratio(X[:3]) == measures[1].log_ratio(X[:3])
    for size in (1, 2):
        raw, calibrated = (
            cdm.Gallery(m, X[:30], np.arange(30) // 5, pool="set").similarity(
                cdm.Gallery(m, X[30:50], np.arange(20) // size, pool="set")
            )
            for m in measures
        )
        scale, offset = scorer_of(measures[1]).calibration.affine(size, np.array(5))
        assert_precise(calibrated, scale * raw + offset)


@every_family
def test_too_little_to_learn_from_changes_nothing(family, data):
    X, y = data()
    measure = family(calibrate=True).fit(X, y)
    before = measure.similarity(X[:5])
    for rows, labels, message in [
        (X, 0 * y, "only 1 class"),
        (X, np.arange(len(y)), "has one row"),
        (X[:, :3], y % 3, "calibrate=True is impossible"),
    ]:
        with pytest.raises(ValueError, match=message):
            measure.fit(rows, labels)
    with pytest.raises(ValueError, match="calibrate must be"):
        copy.copy(measure).set_params(calibrate="yes").fit(X, y)
    assert np.array_equal(measure.similarity(X[:5]), before)
    with pytest.warns(UserWarning, match="stay cautious") as caught:
        family().fit(X, y % 3)
    assert caught[0].filename == __file__


@may_find_nothing
def test_rows_that_are_all_alike_are_reported():
    X, y = np.zeros((20, 3)), np.arange(20) // 2
    for family, message in [(cdm.MultinomialCDM, "is zero"), (cdm.NormalGammaCDM, "is the same")]:
        with pytest.raises(ValueError, match=message):
            family().fit(X, y)
    with pytest.warns(UserWarning, match="binarize=0.0"):
        assert not cdm.BernoulliCDM().fit(X, y).similarity(np.eye(3)).any()


@every_family
@may_find_nothing
def test_awkward_classes_give_finite_scores(family, data):
    X, y = data()
    lone_feature = np.eye(len(y))[:, :1]
    for rows, labels in [
        (X[::5].repeat(5, axis=0), y),
        (np.column_stack([X, y % 2]), y),
        (X, np.where(y < 20, -np.arange(len(y)), y)),
        (np.tile(X[:24], 20), y[:24]),
        (lone_feature, y),
    ]:
        assert np.isfinite(family().fit(rows, labels).similarity(rows[:9])).all()


@pytest.mark.parametrize(
    ("family", "data"), [(cdm.BernoulliCDM, bits), (cdm.NormalGammaCDM, spreads)]
)
def test_a_column_that_is_constant_in_training_is_ignored(family, data):
    X, y = data()
    measure = family().fit(np.insert(X, 1, 0.7, axis=1), y)
    assert 1 not in measure.columns_
    varying = np.insert(X[:8], 1, np.arange(8), axis=1)
    assert_precise(measure.similarity(varying), family().fit(X, y).similarity(X[:8]))


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-4, 0), (1e6, 0), (1, 1e6), ([1, 1e5, 1e-5, 3], 0)]
)
def test_normal_gamma_ignores_units(scale, shift):
    X, y = spreads()
    exact, moved = cdm.NormalGammaCDM().fit(X, y).similarity(X[:9]), X * scale + shift
    np.testing.assert_allclose(
        cdm.NormalGammaCDM().fit(moved, y).similarity(moved[:9]), exact, 1e-5
    )


def test_sets_of_equal_spread_are_more_alike():
    narrow, measure = np.linspace(-1, 1, 9)[:, None], cdm.NormalGammaCDM.from_params([0], 1, 1, 1)
    gallery = cdm.Gallery(measure, np.vstack([narrow, 20 * narrow]), [0] * 9 + [1] * 9)
    scores = gallery.similarity(gallery)
    assert scores[0, 1] < 0 < scores.diagonal().min()
    with pytest.raises(ValueError, match="overflows"):
        measure.similarity([[1e300]])


def test_bernoulli_thresholds_and_gives_vectors():
    X, y = bits()
    exact = cdm.BernoulliCDM(calibrate="affine").fit(X, y).similarity(X[:9])
    measure, grey = cdm.BernoulliCDM(binarize=100, calibrate="affine").fit(100 + X, y), 100 + X[:9]
    assert_precise(measure.similarity(grey), exact)
    gallery = cdm.Gallery(measure, grey, y[:9], pool="set")
    assert_precise(gallery.query_vectors(grey) @ gallery.vectors().T, gallery.similarity(grey))
    with pytest.raises(TypeError, match="binarize"):
        cdm.BernoulliCDM(binarize=None).fit(X, y)


def test_a_word_unseen_in_training_is_strong_finite_evidence():
    X, y = counts()
    measure = cdm.MultinomialCDM().fit(np.pad(X, [(0, 0), (0, 3)]), y)
    by_word = measure.similarity(np.eye(15)).diagonal()
    assert by_word[:12].max() < by_word[12] == by_word[14] < 20


@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_array", "lil_array", "dok_array"])
def test_sparse_rows_score_as_dense_ones(kind):
    X, y = counts()
    rows, dense = getattr(sparse, kind)(X.astype(np.float32)), cdm.MultinomialCDM().fit(X, y)
    assert_precise(cdm.MultinomialCDM().fit(rows, y).similarity(rows), dense.similarity(X), "f4")


def test_unsorted_repeated_and_zero_counts_are_tidied_in_a_copy():
    measure, data = cdm.MultinomialCDM.from_params([1, 2, 3]), np.array([200, 1, 200, 0, 5], "u1")
    exact = measure.similarity([[1, 0, 400], [0, 5, 0]])
    untidy = sparse.csr_array((data, [2, 0, 2, 0, 1], [0, 3, 5]))
    for rows in (untidy, sparse.coo_array((data, ([0, 0, 0, 1, 1], [2, 0, 2, 0, 1])))):
        assert_precise(measure.similarity(rows), exact)
        assert rows.data.tolist() == [200, 1, 200, 0, 5]
    assert untidy.indices.tolist() == [2, 0, 2, 0, 1]


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("bad", "cause"), [(-1, "Negative"), (np.nan, "NaN"), (1e200, "above")])
def test_a_value_that_is_no_count_is_located(store, bad, cause):
    with pytest.raises(ValueError, match=f"{cause}.* at row 1, column 0"):
        cdm.MultinomialCDM.from_params([1, 1]).similarity(store([[0.0, 1], [bad, 2]]))


def test_a_million_columns_stay_sparse(tmp_path):
    X, y = counts(400)
    narrow = sparse.csr_array(X)
    wide = sparse.csr_array((narrow.data, narrow.indices * 80_000, narrow.indptr), (len(y), 10**6))
    measure = cdm.MultinomialCDM().fit(wide, y)
    tracemalloc.start()
    gallery = cdm.Gallery(measure, wide[:1500], y[:1500] % 50)
    gallery.add(wide[1500:], y[1500:] % 70)
    found = gallery.search(wide[:100], k=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * measure.alpha_.nbytes  # The gallery has its own copy of alpha.
    cdm.save(gallery, tmp_path / "wide")
    exact = cdm.load(tmp_path / "wide", mmap=True).similarity(wide[:100])
    assert_top_k(found.similarity, found.index, exact)


@pytest.mark.parametrize("bad", [[1, 0], [1, -1], [1, np.nan], [np.inf], [], [[1]], 1, ["a"], None])
def test_from_params_refuses_what_is_no_prior(bad):
    for build in (cdm.MultinomialCDM.from_params, lambda a: cdm.BernoulliCDM.from_params(a, 1)):
        with pytest.raises((ValueError, TypeError), match="alpha"):
            build(bad)
    with pytest.raises((ValueError, TypeError), match="rate"):
        cdm.NormalGammaCDM.from_params(0, 1, 1, bad)


@pytest.mark.filterwarnings("ignore:y has too few classes", "ignore:Every row of X is the same")
@parametrize_with_checks([cdm.MultinomialCDM(), cdm.BernoulliCDM(), cdm.NormalGammaCDM()])
@may_find_nothing
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("gaps", [0, 1])
def test_counts_may_be_a_sparse_frame(gaps):
    X = np.random.default_rng(0).poisson(1.0, (8, 5))
    frame = pd.DataFrame(X).astype(pd.SparseDtype(int, gaps))
    measure = cdm.MultinomialCDM.from_params(np.full(5, 0.3))
    assert np.array_equal(measure.similarity(frame), measure.similarity(X))
