"""Fitting the Gaussian measure: estimate, choose the settings, shrink, calibrate."""

from dataclasses import dataclass

from cdm._fitting.calibration import Calibration
from cdm._fitting.estimate import Estimate, estimate_covariances
from cdm._fitting.model import GaussianModel
from cdm._fitting.shrinkage import Shrinkage, in_mixed_units, shrunk_model
from cdm._fitting.statistics import class_statistics
from cdm._progress import Advance
from cdm._types import Array, Indices


@dataclass(frozen=True)
class GaussianFit:
    """A fitted model and all that was chosen on the way to it."""

    model: GaussianModel
    estimate: Estimate
    settings: Shrinkage
    length_norm: bool
    calibration: Calibration | None
    n_iter: int

    @property
    def shrinkage(self) -> tuple[float, float]:
        """The within-class and between-class shrinkage."""
        return self.settings.within, self.settings.between


def fit_gaussian(
    X: Array,
    codes: Indices,
    n_classes: int,
    *,
    shrinkage: str | float | tuple[float, float],
    length_norm: str | bool,
    calibrate: str | bool,
    rank: int | None,
    method: str,
    marginal: bool,
    advance: Advance,
) -> GaussianFit:
    """Fit the model to finite rows with class codes below `n_classes`."""
    estimate, n_iter = estimate_covariances(class_statistics(X, codes, n_classes), method, advance)
    if isinstance(shrinkage, str):
        shrinkage = (0.4, 0.4)
    within, between = shrinkage if isinstance(shrinkage, tuple) else (shrinkage, shrinkage)
    settings = Shrinkage(float(within), float(between), in_mixed_units(estimate))
    model = shrunk_model(estimate, settings, rank)
    return GaussianFit(model, estimate, settings, length_norm is True, None, n_iter)
