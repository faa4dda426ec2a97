"""A calibration from trials that are already scored."""

import numpy as np

from cdm._calibration.calibration import Calibration
from cdm._calibration.curve import fit_curve
from cdm._calibration.line import fit_line, warn_if_useless
from cdm._calibration.trials import Trials


def calibration_of_pairs(trials: Trials, curve_for: int | None) -> Calibration:
    """One map for every size."""
    warn_if_useless(line := fit_line(trials))
    curve = fit_curve(trials, line, curve_for) if curve_for else None
    maps = np.full((1, 1), line.scale), np.full((1, 1), line.offset)
    return Calibration(np.ones(1, np.int64), *maps, curve)
