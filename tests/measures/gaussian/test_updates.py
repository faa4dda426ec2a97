"""Changing a GaussianCDM after the fact: more chunks, or another domain."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh
from sklearn.utils import estimator_html_repr

import cdm
from cdm._measures.gaussian import summary
from cdm._measures.gaussian.model import GaussianModel

from support.data import PAPER, classes, draw, random_model
from support.machine import seeds


def in_chunks(measure, X, y, n_chunks):
    for rows in np.array_split(np.arange(len(X)), n_chunks):
        measure.partial_fit(X[rows], y[rows])
    return measure


@given(seeds, st.integers(1, 30), st.booleans(), st.sampled_from([0, 0.3]))
def test_chunks_give_the_model_of_all_the_rows(seed, n_chunks, shuffled, shrinkage):
    rng = np.random.default_rng(seed)
    X, y = draw(rng, random_model(rng, 3), rng.integers(1, 8, 25))
    order = rng.permutation(len(X)) if shuffled else np.arange(len(X))
    settings = PAPER | {"shrinkage": shrinkage}
    streamed = in_chunks(
        cdm.GaussianCDM(**settings), X[order] + 1e6, y[order].astype(str), n_chunks
    )
    whole = cdm.GaussianCDM(**settings).fit(X, y)
    np.testing.assert_allclose(streamed.similarity(X + 1e6), whole.similarity(X), atol=1e-5)


def test_the_automatic_settings_are_those_of_fit_while_the_sample_holds_every_row():
    X, y = classes(40, 6)
    streamed, whole = in_chunks(cdm.GaussianCDM(), X, y, 9), cdm.GaussianCDM().fit(X, y)
    assert streamed.shrinkage_ == whole.shrinkage_
    np.testing.assert_allclose(streamed.similarity(X), whole.similarity(X), atol=1e-6)


def test_the_sample_is_bounded_and_does_not_depend_on_the_chunks(monkeypatch):
    monkeypatch.setattr(summary, "_MOST_ROWS", 400)
    X, y = classes(300, 10)
    order, samples = np.random.default_rng(0).permutation(len(X)), []
    for rows, n_chunks in [(np.arange(len(X)), 1), (np.arange(len(X)), 40), (order, 7)]:
        measure = in_chunks(cdm.GaussianCDM(), X[rows], y[rows], n_chunks)
        merged, *others = measure._fit_record.summaries
        for other in others:
            merged = summary.merge(merged, other)
        samples.append(sorted(merged.sample.tolist()))
    assert samples[0] == samples[1] == samples[2]
    assert len(samples[0]) == 400
    report = cdm.evaluate(measure, X, y)
    assert report.cllr < 1.1 * report.min_cllr


def test_training_resumes_after_use_after_saving_and_after_fit(tmp_path):
    X, y = classes()
    expected = cdm.GaussianCDM(**PAPER).fit(X, y).similarity(X)
    started = cdm.GaussianCDM(**PAPER).partial_fit(X[:72], y[:72])
    gallery = cdm.Gallery(started, X)
    before = gallery.similarity(X)
    cdm.save(started, tmp_path / "started", resumable=True)
    fitted = cdm.GaussianCDM(**PAPER).fit(X[:72], y[:72])
    for measure in (started, cdm.load(tmp_path / "started"), fitted):
        np.testing.assert_allclose(
            measure.partial_fit(X[72:], y[72:]).similarity(X), expected, atol=1e-6
        )
    assert np.array_equal(gallery.similarity(X), before)


def test_a_fit_carries_no_training_rows_away_and_is_never_discarded():
    X, y = classes()
    stored = pickle.dumps(cdm.GaussianCDM().fit(X, y))
    assert not any(row.tobytes() in stored for row in X)
    with pytest.raises(ValueError, match="would discard"):
        pickle.loads(stored).partial_fit(X, y)


def test_a_bad_chunk_changes_nothing_and_one_class_is_an_error_only_on_use():
    X, y = classes()
    measure = cdm.GaussianCDM(**PAPER).partial_fit(X[:5], y[:5])
    with pytest.raises(ValueError, match="1 class"):
        measure.similarity(X)
    for rows, message in [(X[5:9] * np.nan, "NaN at row 0"), (X[5:9, :2], "2 features")]:
        with pytest.raises(ValueError, match=message):
            measure.partial_fit(rows, y[5:9])
    measure.partial_fit(X[:0], y[:0]).partial_fit(X[5:], y[5:])
    np.testing.assert_allclose(measure.psi_, cdm.GaussianCDM(**PAPER).fit(X, y).psi_, atol=1e-9)


def domains():
    rng = np.random.default_rng(0)
    return [draw(rng, random_model(rng, 4), np.full(80, 5)) for _ in range(2)]


def test_unlabelled_adaptation_shares_out_the_excess_variance():
    (X, y), (new, _) = domains()
    old = cdm.GaussianCDM(**PAPER).fit(X, y)
    adapted = old.adapt(new, within_share=0.75, between_share=0.25)
    gaps = new - old.mean_
    ratios, vectors = eigh(gaps.T @ gaps / len(new), old.within_ + old.between_)
    back = np.linalg.inv(vectors)
    excess = back.T @ np.diag(np.maximum(ratios - 1, 0)) @ back
    np.testing.assert_allclose(adapted.mean_, new.mean(axis=0))
    np.testing.assert_allclose(adapted.within_, old.within_ + 0.75 * excess, atol=1e-8)
    np.testing.assert_allclose(adapted.between_, old.between_ + 0.25 * excess, atol=1e-8)


def test_labelled_adaptation_averages_the_covariances_before_shrinkage():
    first, second = domains()
    old, new = (cdm.GaussianCDM(**PAPER).fit(*domain) for domain in (first, second))
    adapted = old.adapt(*second, weight=0.4)
    np.testing.assert_allclose(adapted.within_, 0.6 * old.within_ + 0.4 * new.within_, atol=1e-8)
    np.testing.assert_allclose(adapted.between_, 0.6 * old.between_ + 0.4 * new.between_, atol=1e-8)
    shrunk = cdm.GaussianCDM(**PAPER | {"shrinkage": 0.5})
    replaced = shrunk.fit(*first).adapt(*second, weight=1).similarity(second[0])
    np.testing.assert_allclose(replaced, shrunk.fit(*second).similarity(second[0]), atol=1e-7)


@pytest.mark.parametrize("depth", [50, 2500])
@pytest.mark.parametrize("labelled", [False, True])
def test_adapting_wide_data_with_a_constant_column(depth, labelled):
    rng, y = np.random.default_rng(0), np.arange(60) // 4
    X = 2 * rng.normal(size=(15, depth))[y] + rng.normal(size=(60, depth))
    X[:24, 0] = 1
    measure = cdm.GaussianCDM(shrinkage=0.7, length_norm=True, calibrate=False).fit(X[:24], y[:24])
    adapted = measure.adapt(X[24:40] + 30, y[24:40] if labelled else None)
    assert adapted.score(X[40:] + 30, y[40:]) > 0.99


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X, y: m.adapt(X[:1]), "1 sample"),
        (lambda m, X, y: m.adapt(X[:, :2]), "2 features"),
        (lambda m, X, y: m.adapt(X, 0 * y), "1 class"),
        (lambda m, X, y: m.adapt(X, y, weight=2), "weight"),
        (lambda m, X, y: m.adapt(X, within_share=-1), "within_share"),
        (lambda m, X, y: m.adapt(1e200 * X), "Rescale"),
    ],
)
def test_bad_adaptation_is_named(call, message):
    X, y = classes()
    with pytest.raises(ValueError, match=message):
        call(cdm.GaussianCDM(**PAPER).fit(X, y), X, y)


def test_a_notebook_displays_a_measure_without_its_covariances_or_an_error(monkeypatch):
    X, y = classes(10, 5)
    fitted, pending = cdm.GaussianCDM().fit(X, y), cdm.GaussianCDM().partial_fit(X[:5], [0] * 5)
    calls = []
    monkeypatch.setattr(GaussianModel, "within", calls.append)
    monkeypatch.setattr(GaussianModel, "between", calls.append)
    for measure in fitted, pending:
        assert "GaussianCDM" in estimator_html_repr(measure)
        assert "similarity" in dir(measure)
    assert "psi_" in dir(fitted)
    assert not calls


def test_set_output_on_an_adapted_measure_leaves_the_original_alone():
    X, y = classes(10, 5)
    measure = cdm.GaussianCDM(**PAPER).set_output(transform="default").fit(X, y)
    measure.adapt(X).set_output(transform="pandas")
    assert isinstance(measure.transform(X), np.ndarray)


def test_settings_left_to_the_data_only_after_some_chunks_are_warned_of():
    X, y = classes(60)
    measure = cdm.GaussianCDM(shrinkage=0, length_norm=False, calibrate=False)
    measure.partial_fit(X[:100], y[:100]).set_params(shrinkage="auto")
    with pytest.warns(UserWarning, match="only the rows from here"):
        measure.partial_fit(X[100:200], y[100:200])
    assert np.isfinite(measure.partial_fit(X[200:], y[200:]).similarity(X[:3])).all()


def test_recalibrating_shows_progress_on_request(capsys):
    X, y = classes(60)
    measure = cdm.GaussianCDM().fit(X[:150], y[:150])
    quiet = measure.recalibrate(X[150:], y[150:])
    assert capsys.readouterr().err == ""
    shown = measure.recalibrate(X[150:], y[150:], verbose=True)
    assert "calibrating: 1sample" in capsys.readouterr().err
    assert np.array_equal(shown.similarity(X[:4]), quiet.similarity(X[:4]))


@pytest.mark.parametrize("shift", [0, 2], ids=["unlabelled", "a class"])
def test_minus_one_is_read_from_all_the_chunks_together(shift):
    X, y = classes()
    labels = np.where(y == 5, -1, y) - shift * (y == y.max()) * 1000
    measure = cdm.GaussianCDM(**PAPER)
    for chunk in (np.isin(labels, [-1, 1]), ~np.isin(labels, [-1, 1])):
        measure.partial_fit(X[chunk], labels[chunk])
    kept = slice(None) if shift else y != 5
    expected = cdm.GaussianCDM(**PAPER).fit(X[kept], y[kept]).similarity(X)
    np.testing.assert_allclose(measure.similarity(X), expected, atol=1e-6)
