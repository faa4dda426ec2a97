import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import cdm
from cdm._base.measure import unfrozen
from cdm._base.parts import copy_to_fit, fitted_copy

X, y = np.arange(4.0).reshape(4, 1), [0, 0, 1, 1]


class Recorder(BaseEstimator):
    def fit(self, X, y, batch=None):
        self.seen_ = len(X), y, batch
        return self


class NeedsNoFit(Recorder):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def test_unfrozen_removes_every_wrapper():
    measure = Recorder().fit(X, y)
    assert unfrozen(measure) is measure
    assert unfrozen(FrozenEstimator(FrozenEstimator(measure))) is measure


def test_a_copy_is_fitted_with_the_parameters():
    measure = Recorder()
    assert fitted_copy(measure, X, y, batch="b").seen_ == (4, y, "b")
    assert not hasattr(measure, "seen_")


def test_discarding_a_fit_warns_and_spares_the_original():
    measure = Recorder().fit(X[:2], y[:2])
    with pytest.warns(UserWarning, match="fitted Recorder.*FrozenEstimator"):
        copy = fitted_copy(measure, X, y)
    assert (measure.seen_[0], copy.seen_[0]) == (2, 4)


def test_a_frozen_measure_keeps_its_fit():
    frozen = FrozenEstimator(Recorder().fit(X[:2], y[:2]))
    assert fitted_copy(frozen, X, y, batch="b") is frozen
    assert frozen.seen_ == (2, y[:2], None)


def test_a_measure_that_needs_no_fit_is_refitted_without_a_warning():
    assert fitted_copy(NeedsNoFit().fit(X[:2], y[:2]), X, y).seen_[0] == 4
    frozen = FrozenEstimator(NeedsNoFit())
    assert fitted_copy(frozen, X, y) is frozen


def test_a_frozen_measure_must_be_fitted():
    with pytest.raises(NotFittedError, match="before freezing"):
        fitted_copy(FrozenEstimator(Recorder()), X, y)


@pytest.mark.parametrize("measure", [Recorder, "gaussian", None])
def test_only_estimator_instances_are_taken(measure):
    with pytest.raises(TypeError, match="measure must be an estimator instance"):
        fitted_copy(measure, X, y)


KNOWN = cdm.GaussianCDM.from_params([0], [[4]], [[1]])


@pytest.mark.parametrize(
    "make",
    [
        lambda: cdm.CompressionCDM().recalibrate(["abab", "baba", "cdcd", "dcdc"], y),
        lambda: cdm.CohortNormalized(FrozenEstimator(KNOWN), X).recalibrate(X, y),
        lambda: cdm.Preprocessed(FunctionTransformer(), FrozenEstimator(KNOWN)).recalibrate(X, y),
        lambda: cdm.Preprocessed(StandardScaler(), KNOWN),
        lambda: cdm.FamilyCDM([KNOWN, cdm.NormalGammaCDM()]),
        lambda: cdm.PosteriorCDM(make_pipeline(StandardScaler().fit(X), Recorder())),
    ],
)
@pytest.mark.filterwarnings("ignore:y has only . classes")
def test_discarding_a_calibration_or_a_fitted_part_warns(make):
    measure = make()
    with pytest.warns(UserWarning, match="FrozenEstimator"):
        copy_to_fit(measure, "measure")


@pytest.mark.parametrize(
    "make", [cdm.NeighborsClassifier, cdm.NeighborsTransformer, cdm.ReconstructionClassifier]
)
def test_the_clone_that_cross_validation_makes_warns_of_a_lost_fit(make):
    with pytest.warns(UserWarning, match="fitted GaussianCDM") as caught:
        clone(make(KNOWN))
    assert caught[0].filename == __file__
    for kept in (FrozenEstimator(KNOWN), cdm.GaussianCDM(), cdm.TaskCDM([Recorder().fit(X, y)])):
        clone(make(kept))
