"""A calibration from trials that are already scored."""

import numpy as np
import scipy

from cdm._calibration.calibration import Calibration, Curve
from cdm._calibration.curve import fit_curve
from cdm._calibration.line import fit_line, warn_if_useless
from cdm._calibration.trials import Trials
from cdm._util.types import Doubles, Floats

# Steps of the cosine from 0 to 1, and the nats by which each must rise so that no two scores tie.
_BINS, _LEAST_SLOPE = 20, 0.05


def calibration_of_pairs(trials: Trials, curve_for: int | None) -> Calibration:
    """One map for every size."""
    warn_if_useless(line := fit_line(trials))
    curve = fit_curve(trials, line, curve_for) if curve_for else None
    maps = np.full((1, 1), line.scale), np.full((1, 1), line.offset)
    return Calibration(np.ones(1, np.int64), *maps, curve)


def calibration_like(cosines: Doubles, log_ratios: Floats) -> Calibration:
    """A rising curve from cosines to the log ratios that another measure gives the same pairs."""
    bins = (cosines.clip(-1, 1) * _BINS).round()
    knots, places, counts = np.unique(bins, return_inverse=True, return_counts=True)
    means = np.bincount(places, log_ratios) / counts
    rising = scipy.optimize.isotonic_regression(means, weights=counts).x
    values = rising + _LEAST_SLOPE * (knots - knots.mean())
    slopes = np.r_[_LEAST_SLOPE, np.diff(values) / np.diff(knots), _LEAST_SLOPE]
    scale = np.full((1, 1), float(_BINS))
    return Calibration(np.ones(1, np.int64), scale, np.zeros((1, 1)), Curve(knots, values, slopes))
