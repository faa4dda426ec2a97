"""Training rows can be people's voices. Only a measure that is to resume training keeps any."""

import pickle

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator

import cdm
from cdm._measures.network.maps import Kernel, Ranks

from support.data import classes

X, y = classes(40, 5)
TRAINING, OTHERS, LABELS = X[:150], X[150:], y[150:]
HOLDERS = {
    "cohort": lambda measure: cdm.CohortNormalized(measure, OTHERS),
    "preprocessed": lambda measure: cdm.Preprocessed(cdm.kaldi.VectorTransformer(), measure),
    "transformer": lambda measure: cdm.Preprocessed(measure, measure),
    "nested": lambda measure: cdm.CohortNormalized(
        cdm.Preprocessed(cdm.kaldi.VectorTransformer(), FrozenEstimator(measure)), OTHERS
    ),
    "refitted": lambda measure: cdm.CohortNormalized(FrozenEstimator(measure), OTHERS).fit(
        OTHERS, LABELS
    ),
}


def holds_training_rows(contents):
    return any(row.tobytes() in contents for row in TRAINING)


def saved(obj, folder):
    cdm.save(obj, folder / "file")
    return (folder / "file").read_bytes()


@pytest.fixture(params=["fit", "partial_fit"])
def measure(request):
    return getattr(cdm.GaussianCDM(), request.param)(TRAINING, y[:150])


@pytest.mark.parametrize("holder", HOLDERS)
def test_no_wrapper_and_no_gallery_carries_them(measure, holder, tmp_path):
    wrapper = HOLDERS[holder](measure)
    assert not holds_training_rows(saved(wrapper, tmp_path))
    for gallery in (cdm.Gallery(wrapper, OTHERS), cdm.Gallery(measure, OTHERS)):
        assert not holds_training_rows(saved(gallery, tmp_path))
        assert not holds_training_rows(pickle.dumps(gallery))
        assert not holds_training_rows(pickle.dumps(gallery.measure))


@pytest.mark.parametrize("task", [cdm.NeighborsClassifier, cdm.Clustering])
def test_no_saved_classifier_carries_them(measure, task, tmp_path):
    fitted = task(FrozenEstimator(measure)).fit(OTHERS, LABELS)
    assert not holds_training_rows(saved(fitted, tmp_path))


def test_a_file_resumes_only_if_it_was_saved_to(measure, tmp_path):
    assert not holds_training_rows(saved(measure, tmp_path))
    loaded = cdm.load(tmp_path / "file")
    assert np.array_equal(loaded.similarity(OTHERS), measure.similarity(OTHERS))
    with pytest.raises(ValueError, match="resumable=True"):
        loaded.partial_fit(OTHERS, LABELS)
    cdm.save(measure, tmp_path / "file", resumable=True)
    resumed = cdm.load(tmp_path / "file").partial_fit(OTHERS, LABELS)
    assert np.array_equal(resumed.similarity(X), measure.partial_fit(OTHERS, LABELS).similarity(X))


def test_training_that_gives_no_model_yet_is_not_lost_in_silence(tmp_path):
    with pytest.raises(ValueError, match="resumable=True"):
        cdm.save(cdm.GaussianCDM().partial_fit(X[:5], y[:5]), tmp_path / "file")
    assert not (tmp_path / "file").exists()


def test_no_landmark_points_at_a_training_row():
    rows = X[::5].repeat(5, axis=0)  # Any mean within a class is now a row.
    kernel = Kernel.of(rows, y, 0)
    landmarks, scaled = (
        own / np.linalg.norm(own, axis=1, keepdims=True)
        for own in (kernel.landmarks, kernel.scaling(rows))
    )
    assert (landmarks @ scaled.T).max() < 0.9999


def test_ranks_hold_only_values_that_five_classes_share():
    rows = X[::5].repeat(5, axis=0)
    rows[:100, 0] = 0
    quantiles = Ranks.of(rows, y).quantiles
    assert np.intersect1d(quantiles, rows).tolist() == [0]
