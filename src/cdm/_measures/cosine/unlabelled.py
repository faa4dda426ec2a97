"""Log ratios from cosines when no pair is labelled.

Among pairs of different classes, high cosines thin out about as a power of the cosine. Duplicates
show as a hump above that tail. A table with no such hump is taken to have none.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy

from cdm._calibration.calibration import Calibration, Curve
from cdm._measures.cosine.survey import Survey
from cdm._util.types import Doubles

_EDGES = np.linspace(0, 1, 41)
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
# The tail starts where there are this many pairs a row above, or lower; but not in the bulk.
_PAIRS_A_ROW, _HIGHEST_START, _MOST_IN_TAIL = 4, 0.35, 0.05
_POWERS = np.geomspace(1.5, 14, 24)
_CONCENTRATIONS = (4, 7, 12, 24)
# With no sign of duplicates, any that there are could lie anywhere.
_ANY_HUMP = (0.6, 4)
# Near misses come in families, so their counts vary by about this share beyond chance.
_ROUGHNESS = 0.25
_LEAST_EVIDENCE = 4.0
# Families of near misses, such as one product in several colours, make a shoulder but no hump.
_LEAST_RISE = 1.3
_LEAST_SLOPE = 1.0


@dataclass(frozen=True)
class Duplicates:
    calibration: Calibration
    share: float
    """Of all pairs; zero if there is no sign of any."""

    def probabilities(self, scores: Doubles) -> Doubles:
        assert self.calibration.curve
        ratios = self.calibration.curve(scores * self.calibration.scales[0, 0])
        return np.asarray(scipy.special.expit(ratios + scipy.special.logit(self.share)))


def find_duplicates(pairs: Survey, lowest_hump: float) -> Duplicates:
    """``lowest_hump`` is the least that the typical cosine of a duplicate may be."""
    counts = np.histogram(pairs.scores.clip(0, 1), _EDGES, weights=pairs.counts)[0]
    above = np.cumsum(counts[::-1])[::-1]
    sparse_from = int((above > _PAIRS_A_ROW * len(pairs.rows)).sum()) - 1
    bulk_to = int((above > _MOST_IN_TAIL * above[0]).sum())
    start = min(max(min(sparse_from, int(_HIGHEST_START * len(counts))), bulk_to, 3), 20)
    humps = [
        _hump(*shape) for shape in product(np.linspace(lowest_hump, 0.97, 10), _CONCENTRATIONS)
    ]
    cost, tail, hump, n_duplicates = _best_fit(counts, start, np.array(humps))
    plain = _best_fit(counts, start, np.zeros((1, len(counts))))
    fitted = (tail + n_duplicates * hump)[start:] + 1e-3
    rise = (fitted / np.minimum.accumulate(fitted)).max()
    if plain[0] - cost < _LEAST_EVIDENCE or rise < _LEAST_RISE:
        tail = tail + n_duplicates * hump
        hump, n_duplicates = _hump(*_ANY_HUMP), 0.0
    others = np.where(np.arange(len(counts)) < start, np.maximum(counts, tail[start]), tail)
    # Some duplicates look like any other pair, and some strangers are the same to the letter.
    of_others = (others + 0.02) / (others.sum() + 1)
    of_duplicates = 0.98 * hump + 0.02 * _hump(0.5, 3)
    ratios = scipy.optimize.isotonic_regression(
        np.log(of_duplicates / of_others), weights=np.sqrt(hump + 1e-3)
    ).x
    knots = _MIDDLES[1::3]
    values = ratios[1::3] + _LEAST_SLOPE * (knots - 0.7)
    between = np.diff(values) / np.diff(knots)
    # In units of a tenth, so that the slopes are of the usual size.
    curve = Curve(10 * knots, values, np.r_[max(between[0], 10), between, between[-1]] / 10)
    calibration = Calibration(np.ones(1, np.int64), np.full((1, 1), 10.0), np.zeros((1, 1)), curve)
    return Duplicates(calibration, float(min(n_duplicates / max(counts.sum(), 1), 0.5)))


def _hump(mean: float, concentration: float) -> Doubles:
    below = scipy.special.betainc(mean * concentration, (1 - mean) * concentration, _EDGES)
    return np.maximum(np.diff(below), 1e-12)


def _best_fit(counts: Doubles, start: int, humps: Doubles) -> tuple[float, Doubles, Doubles, float]:
    """The cost, the tail, the hump and the pairs in it, by maximum likelihood over a grid."""
    seen, shape = counts[start:], _ROUGHNESS**-2
    tails = (_MIDDLES / _MIDDLES[start]) ** -_POWERS[:, None, None]
    parts = np.array(np.broadcast_arrays(tails, humps))
    sizes = np.empty((*parts.shape[:-1], 1))
    sizes[0], sizes[1] = seen[0] + 1, seen[len(seen) // 2 :].sum() + 1
    for _ in range(60):
        # Multiplicative updates under a negative binomial.
        expected = (sizes * parts[..., start:]).sum(axis=0) + 1e-9
        weighted = parts[..., start:] / (expected + shape)
        pull = (weighted * seen / expected).sum(axis=-1, keepdims=True)
        push = weighted.sum(axis=-1, keepdims=True)
        sizes *= pull / np.maximum(push, 1e-300)
    expected = (sizes * parts[..., start:]).sum(axis=0) + 1e-9
    costs = ((seen + shape) * np.log(expected + shape) - seen * np.log(expected)).sum(axis=-1)
    best = np.unravel_index(costs.argmin(), costs.shape)
    tail, hump = sizes[0][best] * parts[0][best], parts[1][best]
    return float(costs[best]), tail, hump, float(sizes[1][best][0])
