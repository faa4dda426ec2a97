"""Preprocessed against transforming by hand, and CohortNormalized against its definition."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdm
from cdm._index import index as entries
from cdm.kaldi import VectorTransformer

from reference import neighbours as reference
from support.checks import assert_precise, assert_top_k, may_find_nothing
from support.data import PAPER, classes
from support.inside import lazy_scores
from support.machine import machines, seeds
from support.toy_measures import Lopsided

X, y = classes()
GAUSSIAN, LOPSIDED = cdm.GaussianCDM(**PAPER).fit(X, y), Lopsided().fit(X)
COHORT = classes(40)[0][-50:]


def test_fitted_parts_need_no_fit_and_score_as_transformed_rows():
    scaler = StandardScaler().fit(X)
    rows = scaler.transform(X)
    inner = cdm.GaussianCDM().fit(rows, y)
    measure = cdm.Preprocessed(scaler, inner)
    assert np.array_equal(measure.p_same(X, prior=0.1), inner.p_same(rows, prior=0.1))
    ours, by_hand = cdm.Gallery(measure, X, y, pool="set"), cdm.Gallery(inner, rows, y, pool="set")
    assert np.array_equal(ours.vectors(), by_hand.vectors())
    assert np.array_equal(ours.posterior(X, prior_new=0.1), by_hand.posterior(rows, prior_new=0.1))
    assert_precise(
        measure.recalibrate(X, y).similarity(X), inner.recalibrate(rows, y).similarity(rows)
    )


def test_a_fit_is_kept_only_if_frozen():
    scaler = StandardScaler().fit(X[:9])
    frozen = cdm.Preprocessed(FrozenEstimator(scaler), FrozenEstimator(GAUSSIAN)).fit(X, y)
    assert np.array_equal(frozen.similarity(X), GAUSSIAN.similarity(scaler.transform(X)))
    for name, measure in [
        ("transformer", cdm.Preprocessed(scaler, Lopsided())),
        ("measure", cdm.Preprocessed(StandardScaler(), GAUSSIAN)),
        ("measure", cdm.CohortNormalized(GAUSSIAN, COHORT)),
    ]:
        with pytest.warns(UserWarning, match=f"{name} is a fitted") as caught:
            measure.fit(X, y)
        assert caught[0].filename == __file__
    with pytest.raises(NotFittedError):
        cdm.Preprocessed(StandardScaler(), GAUSSIAN).similarity(X)


def test_the_transformer_may_take_text_frames_and_missing_values():
    texts = ["red apple", "green apple", "red car", "fast car", "apple pie", "car park"]
    frame = pd.DataFrame({"kind": list("aabbab"), "size": [1, 2, np.nan, 4, 5, 6]}, index=texts)
    dense = FunctionTransformer(lambda counts: counts.toarray(), accept_sparse=True)
    for rows, transformer in [
        (texts, make_pipeline(CountVectorizer(), dense)),
        (frame, make_column_transformer((OneHotEncoder(), ["kind"]), (SimpleImputer(), ["size"]))),
        (frame[["size"]].to_numpy(), make_pipeline(SimpleImputer())),
    ]:
        measure = cdm.Preprocessed(transformer, Lopsided()).fit(rows)
        exact = measure.measure_.similarity(measure.transformer_.transform(rows))
        assert np.array_equal(cdm.Gallery(measure, rows).similarity(rows[1:4]), exact[1:4])
        assert measure.similarity(rows[:0], rows).shape == (0, 6)


def test_a_gallery_transforms_a_block_at_a_time(monkeypatch):
    monkeypatch.setattr(entries, "_BLOCK_VALUES", 1)
    heights, rows = [], np.tile(X, (10, 1))
    noting = FunctionTransformer(lambda block: heights.append(len(block)) or block)
    gallery = cdm.Gallery(cdm.Preprocessed(noting, GAUSSIAN), rows)
    assert heights == [32, 1024, 476]  # first the sample that is checked for its scale
    assert_precise(gallery.similarity(X[:3]), GAUSSIAN.similarity(X[:3], rows))


@settings(max_examples=settings.default.max_examples // 4)
@given(seeds, machines)
def test_a_kaldi_transform_of_a_row_ignores_the_rows_beside_it(seed, machine):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(27, 70))
    transformer = VectorTransformer(rows[0], rng.normal(size=(33, 71)), length_norm=True)
    with machine.running():
        together = transformer.transform(np.asfortranarray(rows))
        for part in (slice(5, 6), slice(1, 4), slice(7, 27)):
            assert np.array_equal(transformer.transform(rows[part]), together[part])


def test_probabilities_are_present_exactly_when_they_have_a_meaning():
    same = VectorTransformer()
    normalised = cdm.CohortNormalized(GAUSSIAN, COHORT)
    for measure, has_p_same, ratios, recalibrates in [
        (cdm.Preprocessed(same, GAUSSIAN), True, True, True),
        (cdm.Preprocessed(same, LOPSIDED), True, False, False),
        (normalised, False, False, True),
        (normalised.recalibrate(X, y), True, True, True),
        (cdm.Preprocessed(same, normalised), False, False, True),
        (cdm.Preprocessed(same, normalised).recalibrate(X, y), True, True, True),
        (cdm.CohortNormalized(LOPSIDED, COHORT).recalibrate(X, y), True, True, True),
    ]:
        assert hasattr(measure, "p_same") == has_p_same
        assert hasattr(measure, "recalibrate") == recalibrates
        for method in [measure.distance, *([measure.p_same] if has_p_same else [])]:
            assert ("prior" in inspect.signature(method).parameters) == ratios
        gallery = cdm.Gallery(measure, X, y, pool="modes" if ratios else "set")
        if ratios:
            assert gallery.identify(X, prior_new=0.1).p_new.shape == y.shape
        else:
            with pytest.raises(TypeError, match="needs evidence ratios"):
                gallery.identify(X, prior_new=0.1)


@settings(max_examples=settings.default.max_examples // 2)
@given(
    seeds, st.sampled_from([GAUSSIAN, LOPSIDED]), st.integers(2, 14), st.integers(1, 2), machines
)
def test_normalised_scores_follow_the_definition(seed, inner, top, depth, machine):
    queries, rows, cohort = np.split(np.random.default_rng(seed).permutation(X)[:24], [4, 12])
    if depth == 2:
        inner = cdm.CohortNormalized(inner, COHORT, top=5)
    parts = [(queries, rows), (queries, cohort), (cohort, rows)]
    exact = reference.normalised(*(inner.similarity(*part) for part in parts), top)
    measure = cdm.CohortNormalized(inner, cohort, top=top)
    with machine.running():
        assert_precise(measure.similarity(queries, rows), exact)
        assert_precise(cdm.Gallery(measure, rows).similarity(queries), exact)


def test_a_set_is_normalised_by_its_own_scores_against_the_cohort():
    labels = [0, 0, 0, 1, 2, 2, 3, 3]
    first, second = (cdm.Gallery(GAUSSIAN, rows, labels, pool="set") for rows in (X[:8], X[8:16]))
    exact = reference.normalised(
        second.similarity(first), first.similarity(COHORT).T, second.similarity(COHORT), 7
    )
    measure = cdm.CohortNormalized(GAUSSIAN, COHORT, top=7)
    first, second = (cdm.Gallery(measure, rows, labels) for rows in (X[:8], X[8:16]))
    assert_precise(second.similarity(first), exact)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_search_is_still_screened_and_exact(dtype, tmp_path):
    rows, labels = classes(4000, 5, 64)
    inner = cdm.GaussianCDM(**PAPER).fit(rows, labels)
    normalised = cdm.CohortNormalized(inner, rows[::200], top=20)
    measure = cdm.Preprocessed(VectorTransformer(), normalised.recalibrate(rows[:99], labels[:99]))
    rows = rows.astype(dtype)
    gallery = cdm.Gallery(measure, rows)
    assert lazy_scores(gallery, rows[:2]).screened(1) is not None
    cdm.save(gallery, tmp_path / "gallery")
    found = cdm.load(tmp_path / "gallery").search(rows[:2], k=1)
    assert found.similarity.dtype == dtype
    assert_top_k(found.similarity, found.index, measure.similarity(rows[:2].astype("f8"), rows))


def test_a_row_enrolled_later_ties_with_its_twin():
    gallery = cdm.Gallery(cdm.CohortNormalized(GAUSSIAN, COHORT, top=9), X[:20])
    for row in X[:20]:
        gallery.add([row])
    scores = gallery.similarity(X)
    assert np.array_equal(scores[:, :20], scores[:, 20:])


def test_a_cohort_without_spread_only_shifts_the_scores():
    shift = GAUSSIAN.similarity(X[:5], X[9:10])
    measure = cdm.CohortNormalized(GAUSSIAN, X[[9] * 7])
    assert_precise(measure.similarity(X[:5]), GAUSSIAN.similarity(X[:5]) - (shift + shift.T) / 2)


def test_the_encoded_cohort_follows_its_sources_and_a_fit_drops_the_calibration():
    inner = cdm.GaussianCDM(**PAPER).fit(X[:50], y[:50])
    measure = cdm.CohortNormalized(inner, COHORT)
    measure.similarity(X)
    inner.fit(X, y)
    assert_precise(measure.similarity(X), cdm.CohortNormalized(GAUSSIAN, COHORT).similarity(X))
    measure.set_params(cohort=X[:9])
    assert_precise(measure.similarity(X), cdm.CohortNormalized(GAUSSIAN, X[:9]).similarity(X))
    calibrated = cdm.CohortNormalized(FrozenEstimator(GAUSSIAN), COHORT).recalibrate(X, y)
    assert not hasattr(calibrated.fit(X, y), "p_same")


def test_galleries_of_a_cohort_in_a_frame_compare():
    frame = pd.DataFrame(X).add_prefix("x")
    measure = cdm.CohortNormalized(cdm.GaussianCDM(**PAPER), frame[50:]).fit(frame, y)
    first, second = cdm.Gallery(measure, frame[:3]), cdm.Gallery(measure, frame[3:5])
    assert_precise(second.similarity(first), measure.similarity(frame[:3], frame[3:5]))


FRAME = pd.DataFrame(X).add_prefix("x")
MIXED = FRAME.assign(
    word=[None if i % 7 == 0 else f"w{label % 4}" for i, label in enumerate(y)],
    code=pd.Categorical(y % 3),
    day=pd.Timestamp("2020") + pd.to_timedelta(y, "D"),
    flag=y % 2 == 0,
)


@pytest.mark.parametrize(
    ("inner", "rows"),
    [
        (cdm.GaussianCDM(**PAPER), FRAME),
        (cdm.GaussianCDM(**PAPER), FRAME.astype({"x0": int, "x1": "f4"})),
        (cdm.Preprocessed(VectorTransformer(), cdm.GaussianCDM(**PAPER)), pl.DataFrame(X)),
        (cdm.FeatureCDM(p=1), MIXED),
        (cdm.MultinomialCDM(calibrate=False), sparse.csc_matrix(np.abs(X).round())),
        (cdm.CompressionCDM(), pd.Series([str(row) for row in X])),
    ],
)
def test_a_cohort_of_any_type_is_saved_and_pickled(inner, rows, tmp_path):
    measure, some = cdm.CohortNormalized(inner, rows[::5], top=9).fit(rows, y), rows[:6]
    gallery = cdm.Gallery(measure, some)
    cdm.save(gallery, tmp_path / "gallery")
    loaded = cdm.load(tmp_path / "gallery")
    assert_precise(loaded.similarity(some), measure.similarity(some))
    assert_precise(loaded.similarity(gallery), measure.similarity(some))
    assert type(pickle.loads(pickle.dumps(measure)).cohort) is type(rows)


def test_saving_does_not_hide_a_cohort_with_reordered_columns(tmp_path):
    measure = cdm.CohortNormalized(cdm.GaussianCDM(**PAPER).fit(FRAME, y), FRAME.iloc[:, ::-1])
    with pytest.raises(ValueError, match="same order"):
        cdm.save(measure, tmp_path / "measure")


@pytest.mark.parametrize(
    "inner", [cdm.TaskCDM([lambda rows: rows["x0"] > 0]), cdm.PosteriorCDM(LogisticRegression())]
)
@may_find_nothing
def test_a_normalised_measure_that_reads_frames_is_recalibrated(inner):
    measure = cdm.CohortNormalized(inner, FRAME[::5]).fit(FRAME, y % 2)
    assert measure.recalibrate(FRAME, y).p_same(FRAME[:2]).shape == (2, 2)


def test_the_transformer_may_take_images():
    images, flatten = X.reshape(-1, 2, 2), FunctionTransformer(lambda rows: rows.reshape(-1, 4))
    measure = cdm.Preprocessed(flatten, cdm.GaussianCDM(**PAPER)).fit(images, y)
    assert_precise(measure.similarity(images), GAUSSIAN.similarity(X))


def test_a_loss_with_rewards_keeps_its_negative_distances():
    inner = cdm.PosteriorCDM(loss=-np.eye(2)).fit(X, y % 2)
    assert_precise(cdm.Preprocessed(VectorTransformer(), inner).distance(X), inner.distance(X))


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        (cdm.Preprocessed(np.log, GAUSSIAN), "transformer must be"),
        (cdm.Preprocessed(VectorTransformer(), "cosine"), "measure must be"),
        (cdm.Preprocessed(FunctionTransformer(lambda rows: rows[1:]), GAUSSIAN), "into 149"),
        (cdm.Preprocessed(VectorTransformer(None, np.eye(3, 4)), GAUSSIAN), "transformed X has 3"),
        (cdm.CohortNormalized(GAUSSIAN, COHORT, top=1), "top must be at least 2"),
        (cdm.CohortNormalized(GAUSSIAN, COHORT[:1]), "cohort has 1 row"),
        (cdm.CohortNormalized(GAUSSIAN, COHORT[:, :3]), "cohort has 3 features"),
        (cdm.CohortNormalized(GAUSSIAN, COHORT * np.nan), "cohort has NaN at row 0"),
    ],
)
def test_a_bad_part_is_named(measure, message):
    with pytest.raises((ValueError, TypeError), match=message):
        measure.similarity(X)


FIXED = cdm.GaussianCDM(shrinkage=0.1, calibrate=False, length_norm=False)


class CohortOfAnyWidth(cdm.CohortNormalized):
    """The checks choose the number of columns, which a cohort given beforehand cannot follow."""

    def _scorer_around(self, inner):
        rows = np.random.default_rng(0).normal(size=(9, inner.columns.count))
        return cdm.CohortNormalized(inner, rows)._scorer_around(inner)


@parametrize_with_checks(
    [cdm.Preprocessed(StandardScaler(), FIXED), CohortOfAnyWidth(FIXED, None)],
)
def test_scikit_learn(estimator, check):
    check(estimator)
