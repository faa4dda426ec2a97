import runpy
import tracemalloc
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import helmert
from scipy.optimize import approx_fprime
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import validate_data

import cdm
from cdm._reconstruction import factorisation as posteriors
from cdm._reconstruction import orientation
from cdm._reconstruction.classifier import ReconstructionClassifier
from cdm._reconstruction.from_matrix import reconstruct_posteriors
from cdm._reconstruction.partial_labels import choose_references

from reference import reconstruction as plain

bench = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "bench/reconstruction.py"))
seeds = st.integers(0, 2**32 - 1)
may_be_undecided = pytest.mark.filterwarnings("ignore:The labels cannot decide")


def exact(X, Y):
    return X @ Y.T


def problem(n_classes=3, n_rows=60):
    """Return posteriors that P(same) determines, since some are pure, and their labels."""
    P, y = bench.draw(np.random.default_rng(0), n_rows, n_classes)
    P[:n_classes], y[:n_classes] = np.eye(n_classes), np.arange(n_classes)
    return P, y


class Logistic(BaseEstimator):
    def fit(self, X, y):
        self.model_ = LogisticRegression().fit(validate_data(self, X), y)
        self.n_rows_ = len(y)
        return self

    def p_same(self, X, Y):
        P, Q = (self.model_.predict_proba(validate_data(self, A, reset=False)) for A in (X, Y))
        return P @ Q.T


class Ratio(BaseEstimator):
    """The exact ratio measure for rows that are posteriors."""

    def __init__(self, true_prior=0.5):
        self.true_prior = true_prior

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def p_same(self, X, Y, *, prior=0.5):
        return expit(logit(X @ Y.T) - logit(self.true_prior) + logit(prior))


def skewed(rng, shares, n_rows):
    y = rng.choice(len(shares), size=n_rows, p=shares)
    means = np.eye(len(shares))
    joint = shares * np.exp(means[y] + rng.standard_normal((n_rows, len(shares))))
    return joint / joint.sum(axis=1, keepdims=True), y


def label_per_class(rng, shares, counts):
    P, y = skewed(rng, shares, 3000)
    rows = np.concatenate([np.flatnonzero(y == k)[:count] for k, count in enumerate(counts)])
    return np.vstack([P[rows], P[-300:]]), np.r_[y[rows], np.full(300, -1)]


class TestAgainstPlainTwins:
    @given(seeds, st.integers(4, 40), st.booleans())
    def test_two_classes_follow_the_paper(self, seed, n_rows, per_class):
        rng = np.random.default_rng(seed)
        first = rng.uniform(0.02, 0.98, n_rows)
        P, y = np.c_[first, 1 - first], np.r_[0, 1, -1, -1, rng.integers(-1, 2, n_rows - 4)]
        expected, log_odds = plain.two_class_posteriors(P @ P.T, y, per_class)
        assume(log_odds > 1e-3)
        found = posteriors.reconstruct(P @ P.T, y, impute=False, per_class=per_class, verbose=False)
        assert_allclose(found.posteriors[:, 0], expected, atol=1e-7)
        assert_allclose(found.log_odds, log_odds, atol=1e-6)

    @given(seeds, st.integers(2, 5), st.integers(40, 70), st.booleans())
    def test_factorisation(self, seed, n_classes, n_rows, impute):
        rng = np.random.default_rng(seed)
        P, _ = bench.draw(rng, n_rows, n_classes)
        S = P @ P.T + 0.05 * rng.standard_normal((n_rows, n_rows))
        centred = (S + S.T) / 2 - 1 / n_classes
        values, vectors = posteriors._leading_eigenpairs(centred, n_classes, impute, False)
        fit = vectors * values @ vectors.T + 1 / n_classes
        assert_allclose(fit, plain.low_rank_fit(S, n_classes, impute), atol=1e-8)
        residuals = ((S + S.T) / 2 - fit)[~np.eye(n_rows, dtype=bool)]
        misfit = posteriors._misfit(centred, vectors * np.sqrt(values))
        assert_allclose(misfit, np.sqrt(np.mean(residuals**2)))

    @given(st.lists(st.floats(-3, 3), min_size=2, max_size=8))
    def test_simplex(self, row):
        found = posteriors.project_on_simplex(np.array([row]))[0]
        assert_allclose(found, plain.nearest_probabilities(row), atol=1e-12)

    @given(seeds, st.integers(2, 5))
    def test_runner_up(self, seed, n_classes):
        scores = np.random.default_rng(seed).normal(np.eye(n_classes))
        assert_allclose(orientation.runner_up(scores)[0], plain.lead_over_other_namings(scores))

    @pytest.mark.parametrize("per_class", [False, True])
    def test_gradient(self, per_class):
        rng = np.random.default_rng(0)
        objective = orientation.Objective(
            rng.normal(0, 0.3, (30, 3)), np.arange(30) % 5 - 1, per_class
        )
        axes = helmert(4)
        numeric = approx_fprime(axes.ravel(), lambda a: objective(a.reshape(3, 4), 0.1)[0])
        assert_allclose(objective(axes, 0.1)[1].ravel(), numeric, atol=1e-3)


class TestClaims:
    def test_unambiguous_prototypes_make_the_nearest_neighbour_optimal(self):
        bayes, nearest, reconstructed = bench.repeat(bench.prototype_errors, np.eye(3), 2).T
        assert_array_equal(nearest, bayes)
        assert_array_equal(reconstructed, bayes)

    @pytest.mark.parametrize("n_classes", [2, 3, 5, 8])
    def test_exact_similarities_give_exact_posteriors(self, n_classes):
        assert bench.repeat(bench.exact_deviation, n_classes, draws=5).max() < 1e-5

    def test_three_ambiguous_prototypes(self):
        with pytest.warns(UserWarning, match="only 1.6 to 1"):
            results = bench.repeat(bench.prototype_errors, bench.AMBIGUOUS_PROTOTYPES, 4)
        bayes, nearest, reconstructed = results.mean(axis=0)
        assert reconstructed < bayes + 0.5 < 5
        assert nearest > 30

    @pytest.mark.parametrize("n_classes", [2, 3, 5])
    def test_noisy_similarities(self, n_classes):
        bayes, nearest, reconstructed = bench.repeat(bench.noisy_errors, n_classes).mean(axis=0)
        assert reconstructed < bayes + 0.5 < nearest

    @may_be_undecided
    @pytest.mark.parametrize(
        ("shares", "counts"), [([0.9, 0.1], [2, 20]), ([0.8, 0.15, 0.05], [5, 20, 40])]
    )
    def test_labels_drawn_per_class_need_the_correction(self, shares, counts):
        def deviations(rng):
            P, y = label_per_class(rng, shares, counts)
            found = [
                reconstruct_posteriors(P @ P.T, y, labels_per_class=on) for on in (False, True)
            ]
            return np.abs(found - P).mean(axis=(1, 2))

        printed, corrected = np.median(bench.repeat(deviations, draws=9), axis=0)
        assert corrected < 0.02
        assert printed > 0.3


class TestMatrix:
    @pytest.mark.parametrize("false_value", [1, np.nan])
    def test_a_false_diagonal_is_ignored(self, false_value):
        P, y = problem()
        S = P @ P.T
        np.fill_diagonal(S, false_value)
        S.flags.writeable = False
        assert_allclose(reconstruct_posteriors(S, y), P, atol=1e-5)

    def test_a_trusted_diagonal_is_used(self):
        P, y = problem()
        S = P @ P.T
        assert_allclose(reconstruct_posteriors(S, y, diagonal="trust"), P, atol=1e-5)
        np.fill_diagonal(S, 1)
        assert np.abs(reconstruct_posteriors(S, y, diagonal="trust") - P).max() > 0.01

    def test_repeated_eigenvalues_and_boolean_input(self):
        y = np.arange(240) % 12
        assert_allclose(reconstruct_posteriors(y[:, None] == y, y), np.eye(12)[y], atol=1e-5)

    def test_float32_stays_float32(self):
        P, y = problem()
        found = reconstruct_posteriors((P @ P.T).astype(np.float32), y)
        assert found.dtype == np.float32
        assert_allclose(found, P, atol=1e-5)

    @pytest.mark.parametrize(
        ("container", "names", "marker"),
        [
            (list, ["a", "b", "c"], -1),
            (np.array, ["a", "b", "c"], -1),
            (pl.Series, ["a", "b", "c"], "?"),
            (pd.Categorical, ["a", "b", "c"], np.nan),
            (partial(pd.Series, dtype="string"), ["a", "b", "c"], pd.NA),
            (np.array, [-7, -1, 30], 0),
            (np.array, [1.0, 2.0, 3.0], np.nan),
        ],
    )
    def test_kinds_of_label(self, container, names, marker):
        P, y = problem()
        labels = container([names[2 - k] for k in y[:30]] + [marker] * 30)
        found = reconstruct_posteriors(P @ P.T, labels, unlabelled=marker)
        assert_allclose(found, P[:, ::-1], atol=1e-5)

    def test_the_warning_names_the_classes_in_doubt(self):
        P, _ = problem()
        P[3] = P[4] = [0, 0.5, 0.5]
        y = ["a", -1, -1, "b", "c"] + [-1] * 55
        with pytest.warns(UserWarning, match=r"among \['b', 'c'\]") as caught:
            reconstruct_posteriors(P @ P.T, y)
        assert caught[0].filename == __file__

    def test_an_uninformative_matrix_gives_even_posteriors(self):
        with pytest.warns(UserWarning, match="cannot decide"):
            found = reconstruct_posteriors(np.full((30, 30), 1 / 3), np.arange(30) % 3)
        assert_allclose(found, 1 / 3)

    @pytest.mark.parametrize(
        ("module", "limit"), [(posteriors, "MAX_ROUNDS"), (orientation, "MAX_STEPS")]
    )
    def test_reaching_a_limit_warns(self, monkeypatch, module, limit):
        monkeypatch.setattr(module, limit, 1)
        P, y = problem(5)
        with pytest.warns(ConvergenceWarning, match="after 1 "):
            reconstruct_posteriors(P @ P.T, y)

    @pytest.mark.parametrize(
        ("change", "error", "message"),
        [
            ({"S": np.ones((4, 3))}, ValueError, "square"),
            ({"S": [[1, 0], [1]]}, ValueError, "equal length"),
            ({"S": sparse.eye(4)}, TypeError, "dense"),
            ({"S": np.full((4, 4), np.nan)}, ValueError, "nan in row 0, column 1"),
            ({"S": np.full((4, 4), -9)}, ValueError, "not NaN, a similarity"),
            ({"y": [0, 1]}, ValueError, "2 labels for 4 rows"),
            ({"y": [0, 0, -1, -1]}, ValueError, "1 class"),
            ({"y": [-1] * 4}, ValueError, "0 class"),
            ({"y": [0, 1, None, 1]}, ValueError, "missing label .* row 2"),
            ({"y": [0, 1, "a", 1]}, TypeError, "mixes"),
            ({"y": [0, 0.5, 0, 0]}, ValueError, "continuous"),
            ({"y": [0, 1, 2, 2]}, ValueError, "needs 5 rows"),
            ({"diagonal": "keep"}, ValueError, "diagonal must"),
            ({"labels_per_class": True}, ValueError, "unlabelled rows"),
            ({"labels_per_class": 20}, TypeError, "True or False"),
            ({"unlabelled": [0, 1]}, TypeError, "one value"),
        ],
    )
    def test_bad_input(self, change, error, message):
        with pytest.raises(error, match=message):
            reconstruct_posteriors(**{"S": np.eye(4), "y": [0, 1, 0, 1]} | change)


class TestClassifier:
    @may_be_undecided
    @parametrize_with_checks([ReconstructionClassifier(Logistic())])
    def test_estimator_checks(self, estimator, check):
        check(estimator)

    @pytest.mark.parametrize(
        ("wrap", "unwrap"),
        [
            (np.asarray, np.asarray),
            (lambda P: pd.DataFrame(P, index=np.arange(len(P))[::-1]), np.asarray),
            (pl.DataFrame, np.asarray),
            (sparse.coo_array, lambda X: X.toarray()),
            (lambda P: [" ".join(map(str, row)) for row in P], partial(np.loadtxt, ndmin=2)),
        ],
    )
    def test_new_rows_of_any_kind(self, wrap, unwrap):
        P, y = problem(n_rows=100)
        classifier = ReconstructionClassifier(lambda X, Y: unwrap(X) @ unwrap(Y).T)
        classifier.fit(wrap(P[:60]), np.array(["a", "b", "c"])[y[:60]])
        assert_allclose(classifier.predict_proba(wrap(P[60:])), P[60:], atol=1e-5)
        assert classifier.predict(wrap(P[:3])).tolist() == ["a", "b", "c"]
        assert classifier.predict_proba(wrap(P[:0])).shape == (0, 3)

    def test_the_measure_sees_labelled_rows_only(self):
        P, y = problem()
        y[40:] = -1
        classifier = ReconstructionClassifier(Logistic(), unlabelled=-1).fit(P, y)
        assert (classifier.measure_.n_rows_, len(classifier.references_)) == (40, 60)

    def test_minus_one_is_a_class_only_among_other_negative_labels(self):
        P, y = problem()
        assert ReconstructionClassifier(exact).fit(P, y - 2).predict(P[:3]).tolist() == [-2, -1, 0]
        partly = np.where(np.arange(len(y)) % 5 == 4, -1, y)
        assert ReconstructionClassifier(exact).fit(P, partly).classes_.tolist() == [0, 1, 2]

    def test_columns_are_checked_by_the_measure(self):
        P, y = problem()
        frame = pd.DataFrame(P, columns=["a", "b", "c"])
        classifier = ReconstructionClassifier(Logistic()).fit(frame, y)
        assert classifier.feature_names_in_.tolist() == ["a", "b", "c"]
        with pytest.raises(ValueError, match="same order"):
            classifier.predict(frame[["c", "b", "a"]])

    def test_a_fitted_measure_warns_unless_frozen(self):
        P, y = problem()
        measure = Logistic().fit(P[:40], y[:40])
        assert ReconstructionClassifier(FrozenEstimator(measure)).fit(P, y).measure_.n_rows_ == 40
        with pytest.warns(UserWarning, match="FrozenEstimator") as caught:
            assert ReconstructionClassifier(measure).fit(P, y).measure_.n_rows_ == 60
        assert caught[0].filename == __file__

    @pytest.mark.parametrize("form", [lambda m: m, lambda m: FrozenEstimator(m.fit(0, 0))])
    def test_a_ratio_measure_is_asked_at_the_chance_of_a_match(self, form):
        P, y = problem()
        chance = np.sum((np.bincount(y) / len(y)) ** 2)
        classifier = ReconstructionClassifier(form(Ratio(chance))).fit(P, y)
        assert_allclose(classifier.prior_, chance)
        assert_allclose(classifier.predict_proba(P), P, atol=1e-5)
        classifier.set_params(prior=0.5).fit(P, y)
        assert np.abs(classifier.predict_proba(P) - P).max() > 0.05

    def test_a_prior_bound_to_a_callable_is_kept(self):
        P, y = problem()
        classifier = ReconstructionClassifier(partial(Ratio(0.1).p_same, prior=0.1)).fit(P, y)
        assert_allclose(classifier.predict_proba(P), P, atol=1e-5)

    def test_chosen_label_counts_do_not_set_the_prior(self):
        P, y = label_per_class(np.random.default_rng(0), [0.9, 0.1], [20, 20])
        classifier = ReconstructionClassifier(Ratio(0.82), labels_per_class=True, unlabelled=-1)
        assert classifier.fit(P, y).prior_ == pytest.approx(0.82, abs=0.1)

    @pytest.mark.parametrize(
        ("counts", "expected"),
        [
            ([0, 900, 99, 1], [0, 89, 10, 1]),
            ([990, 5, 4, 1], [90, 5, 4, 1]),
            ([500, 400, 99, 1], [50, 39, 10, 1]),
            ([10, 890, 99, 1], [10, 80, 9, 1]),
        ],
    )
    def test_references_keep_every_class_and_its_share(self, counts, expected):
        codes = np.random.default_rng(1).permutation(np.repeat([-1, 0, 1, 2], counts))
        chosen = choose_references(codes, 100)
        assert len(set(chosen)) == len(chosen) == 100
        assert set(codes[chosen]) == set(codes)
        assert_allclose(np.bincount(codes[chosen] + 1), expected, atol=1)
        assert_array_equal(chosen, choose_references(codes, 100))

    def test_memory_is_bounded(self):
        P, y = problem(2, 40_000)
        tracemalloc.start()
        try:
            classifier = ReconstructionClassifier(exact, max_references=500).fit(P, y)
            found = classifier.predict_proba(P)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert peak < 40_000 * 500 * 8 / 4
        assert_allclose(found, P, atol=1e-5)
        P[-1] = np.nan
        with pytest.raises(ValueError, match="counted from row"):
            classifier.predict(P)

    def test_progress_is_shown_on_request(self, capsys):
        P, y = problem()
        ReconstructionClassifier(exact).fit(P, y).predict(P)
        assert capsys.readouterr().err == ""
        ReconstructionClassifier(exact, verbose=True).fit(P, y).predict(P)
        shown = capsys.readouterr().err
        assert all(step in shown for step in ("factorising", "orienting", "classifying"))

    @pytest.mark.parametrize(
        ("change", "error", "message"),
        [
            ({"measure": "gaussian"}, TypeError, "p_same method"),
            ({"measure": LogisticRegression()}, TypeError, "p_same method"),
            ({"measure": Logistic}, TypeError, "estimator instance"),
            ({"measure": lambda X, Y: X}, ValueError, r"must be \(60, 60\)"),
            ({"measure": lambda X, Y: 10 * X @ Y.T}, ValueError, "a similarity"),
            ({"prior": 1}, ValueError, "between 0 and 1"),
            ({"prior": 0.3}, ValueError, "takes none"),
            ({"max_references": 5}, ValueError, "at least 6"),
        ],
    )
    def test_a_failed_fit_changes_nothing(self, change, error, message):
        P, y = problem()
        classifier = ReconstructionClassifier(exact).fit(P, y).set_params(**change)
        with pytest.raises(error, match=message):
            classifier.fit(P, y + 1)
        assert classifier.predict(P[:3]).tolist() == [0, 1, 2]


def test_a_measure_shows_its_progress_and_checks_even_no_rows(capsys):
    measure = FrozenEstimator(cdm.GaussianCDM.from_params([0], [[25]], [[1]]))
    X, y = np.array([[-5], [-4], [4], [5]], "f4"), [0, 0, 1, 1]
    classifier = cdm.ReconstructionClassifier(measure, verbose=True).fit(X, y)
    assert "scoring" in capsys.readouterr().err
    assert classifier.predict_proba(X[:0]).dtype == "f4"
    with pytest.raises(ValueError, match="has 2 features"):
        classifier.predict(np.empty((0, 2)))
    with pytest.raises(ValueError, match="prior must be"):
        classifier.set_params(prior=np.array([0.5, 0.5])).fit(X, y)


def test_a_p_same_that_is_no_product_of_posteriors_is_warned_of():
    X, y = load_digits(return_X_y=True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        ReconstructionClassifier(cdm.GaussianCDM(), max_references=500).fit(X[:900], y[:900])
    assert any("Use cdm.NeighborsClassifier" in str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore:y has too few classes")
def test_a_measure_of_few_classes_is_not_cautious_about_its_own():
    X, y = load_iris(return_X_y=True)
    fitted = ReconstructionClassifier(given := cdm.GaussianCDM()).fit(X[::2], y[::2])
    assert fitted.score(X[1::2], y[1::2]) > 0.92
    assert given.calibrate == "auto"
