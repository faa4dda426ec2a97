"""Training rows can be people's voices. Only a measure that is to resume training keeps any."""

import pickle

import pytest
from sklearn.frozen import FrozenEstimator

import cdm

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


def test_a_partial_fit_keeps_its_sample_in_order_to_resume(tmp_path):
    assert holds_training_rows(saved(cdm.GaussianCDM().partial_fit(TRAINING, y[:150]), tmp_path))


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
