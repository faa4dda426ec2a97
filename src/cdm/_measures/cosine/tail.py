"""Support beyond what a few labelled pairs can prove.

Fifty matches among a hundred rows show a ratio of a few thousand at most, which would find nothing
in a larger table. But high cosines of strangers thin out about as a power, and that can be
followed out to where the matches lie. Where they thin out slowly, as in a catalogue of similar
products, the same power keeps a curve from claiming too much.
"""

from dataclasses import replace

import numpy as np

from cdm._calibration.calibration import Calibration, Curve
from cdm._measures.cosine.survey import Survey
from cdm._util.types import Doubles, Mask

_STRANGERS_FITTED = 100
_MOST_FACTOR = 2.5
# Above its ceiling a curve keeps this share of its slope, so that the pairs stay in order.
_SLOPE_ABOVE = 0.1
_HIGHEST_CEILING = 100


def extrapolated(calibration: Calibration, pairs: Survey, same: Mask, raw: Doubles) -> Calibration:
    """``raw`` holds the scores of the pairs to which the calibration applies."""
    order = np.argsort(-pairs.scores[~same])[: _STRANGERS_FITTED + 1]
    closest, match = pairs.scores[~same][order], float(np.median(pairs.scores[same]))
    if len(order) <= _STRANGERS_FITTED or not 0 < closest[-1] < closest[0]:
        return calibration
    power = 1 / np.log(closest[:-1] / closest[-1]).mean()  # Hill's estimate
    n_strangers = pairs.counts[~same].sum()
    share = pairs.counts[~same][order].sum() / n_strangers

    def support(cosine: float) -> float:
        return float(power * np.log(cosine / closest[-1]) - np.log(2 * share))

    if closest[0] < match:
        calibration = _stretched(calibration, float(np.median(raw[same])), support(match))
    ceiling = float(np.clip(support(1) + 1, np.log(n_strangers) - 1, _HIGHEST_CEILING))
    return replace(calibration, curve=calibration.curve and _levelled(calibration.curve, ceiling))


def _stretched(calibration: Calibration, raw: float, wanted: float) -> Calibration:
    lined, curve = calibration.scales[0, 0] * raw + calibration.offsets[0], calibration.curve
    factor = float(np.clip(wanted / max((curve(lined) if curve else lined)[0], 1), 1, _MOST_FACTOR))
    bent = curve and replace(curve, knots=factor * curve.knots, values=factor * curve.values)
    scales, offsets = factor * calibration.scales, factor * calibration.offsets
    return replace(calibration, scales=scales, offsets=offsets, curve=bent)


def _levelled(curve: Curve, ceiling: float) -> Curve:
    place = int(np.searchsorted(curve.values, ceiling))
    near = min(place, len(curve.knots) - 1)
    knot = curve.knots[near] + (ceiling - curve.values[near]) / curve.slopes[place]
    above = curve.values > ceiling
    return Curve(
        np.r_[curve.knots[:place], knot, curve.knots[above]],
        np.r_[
            curve.values[:place], ceiling, ceiling + _SLOPE_ABOVE * (curve.values[above] - ceiling)
        ],
        np.r_[curve.slopes[: place + 1], _SLOPE_ABOVE * curve.slopes[-1 - above.sum() :]],
    )
