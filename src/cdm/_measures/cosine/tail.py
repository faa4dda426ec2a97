"""Support beyond what a few labelled pairs can prove.

Fifty matches among a hundred rows show a ratio of a few thousand at most, which would find nothing
in a larger table. But high cosines of strangers thin out about as a power, and that can be
followed out to where the matches lie.
"""

from dataclasses import replace

import numpy as np

from cdm._heldout.calibration import Calibration
from cdm._measures.cosine.survey import Survey
from cdm._util.types import Doubles, Mask

_STRANGERS_FITTED = 100
_MOST_FACTOR = 2.5


def extrapolated(calibration: Calibration, pairs: Survey, same: Mask, raw: Doubles) -> Calibration:
    """``raw`` holds the scores of the pairs to which the calibration applies."""
    order = np.argsort(-pairs.scores[~same])[: _STRANGERS_FITTED + 1]
    closest, match = pairs.scores[~same][order], float(np.median(pairs.scores[same]))
    if len(order) <= _STRANGERS_FITTED or not 0 < closest[-1] < closest[0] < match:
        return calibration
    power = 1 / np.log(closest[:-1] / closest[-1]).mean()  # Hill's estimate
    share = pairs.counts[~same][order].sum() / pairs.counts[~same].sum()
    wanted = power * np.log(match / closest[-1]) - np.log(2 * share)
    lined = calibration.scales[0, 0] * np.median(raw[same], keepdims=True) + calibration.offsets[0]
    curve = calibration.curve
    factor = float(np.clip(wanted / max((curve(lined) if curve else lined)[0], 1), 1, _MOST_FACTOR))
    bent = curve and replace(curve, knots=factor * curve.knots, values=factor * curve.values)
    scales, offsets = factor * calibration.scales, factor * calibration.offsets
    return replace(calibration, scales=scales, offsets=offsets, curve=bent)
