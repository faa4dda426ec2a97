"""Classes guessed from the shape of a collection, and a calibration of cosines on them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import scipy
from scipy.special import digamma, logsumexp

from cdm._base.scorer import Scorer
from cdm._calibration.calibration import Calibration, Curve
from cdm._graph.comparisons import OfItems, row_hashes
from cdm._graph.cuts import Cuts
from cdm._graph.knowledge import Knowledge
from cdm._graph.neighbourhood import NEAREST, Neighbourhood
from cdm._graph.null import lead_over_chance
from cdm._graph.repair import repaired
from cdm._graph.tree import released, spread_pairs
from cdm._util.labels import match_share
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Indices, Rows

# A row that is this many times as remote as is usual is of no class. From 1.3 to 2 is alike.
_STRAY = 1.8
# Guessed classes are purer than real ones. So this share of the matches is taken to be far less
# alike: their log ratio has only the second share of the slope.
_UNTYPICAL, _UNTYPICAL_SLOPE = 0.1, 0.25
# Of the rows that count as near copies, the share that chance may bring. Less misses rough copies.
_SHARE_BY_CHANCE = 0.03
# Of the distance, in which the log ratio may be linear. Few columns need a low one.
_POWERS = (0.1, 0.4, 0.7, 1.0)
# The distances at which the curve has a knot. They stop where float32 cosines do.
_KNOTS = np.r_[2, 1.4, np.arange(1.1, 0.35, -0.1), 0.3 * 0.6 ** np.arange(16)]


def distinct_rows(rows: Rows, knowledge: Knowledge) -> Indices:
    """In an order that follows from their contents. A copy stays if something is known of it."""
    hashes = row_hashes(rows)
    order = np.lexsort((knowledge.labels < 0, hashes))
    kept = np.r_[True, np.diff(hashes[order]) > 0] | (knowledge.labels[order] >= 0)
    return np.compress(kept | np.isin(order, knowledge.pairs), order)


@dataclass(frozen=True)
class Guess:
    classes: Indices
    cuts: Cuts
    place: int

    @classmethod
    def of(cls, scorer: Scorer, rows: Rows, knowledge: Knowledge, advance: Advance) -> Self | None:
        """Of checked rows; None for a single one."""
        if rows.shape[0] < 2:
            return None
        compared = compared_by(scorer, rows, advance)
        nearest = compared.nearest(min(NEAREST, len(compared) - 1))
        around = Neighbourhood.of(nearest, knowledge.sources, compared.raw)
        cuts = Cuts.of(around)
        place = int((cuts.shape + cuts.agreement(knowledge)).argmax())
        tree = cuts.obeying(knowledge)
        classes = tree.cut(cuts.merges_of(tree, place))
        classes = released(classes, around.remote(_STRAY) & (knowledge.labels < 0))
        return cls(repaired(classes, around.graph, around.ties, knowledge), cuts, place)

    def is_evident(self) -> bool:
        """Whether it is more than rows without classes would show."""
        sizes = np.bincount(self.classes)
        return len(sizes) > 1 < sizes.max() and lead_over_chance(self.cuts, self.place) > 0


def compared_by(scorer: Scorer, rows: Rows, advance: Advance) -> OfItems:
    items = scorer.enrol(scorer.encode(rows, dtype := scorer.dtype(rows)))
    score = partial(scorer.raw_scores, dtype=dtype)
    return OfItems(items, score, score, scorer.symmetric, advance)


def on_guess(
    scorer: Scorer, rows: Rows, guess: Guess | None, classes: Indices, advance: Advance
) -> Scorer:
    """The scorer, whose raw scores are at most 1, with a calibration and a prior."""
    compared, n_rows = compared_by(scorer, rows, advance), rows.shape[0]
    if guess and (prior := match_share(classes)):
        calibration = _on_classes(compared, classes, guess.cuts.around)
        return replace(scorer, calibration=calibration, prior=prior)
    calibration = _without_classes(compared, guess.cuts.around if guess else None)
    return replace(scorer, calibration=calibration, prior=1 / (n_rows * (n_rows - 1) / 2 + 2))


def _on_classes(compared: OfItems, classes: Indices, around: Neighbourhood) -> Calibration:
    """Of scores of at most 1, by logistic regression at the classes' own share of matches."""
    sizes, order = np.bincount(classes), np.argsort(classes, kind="stable")
    tables, first, second = spread_pairs(sizes, sizes, np.minimum(sizes, 8) * sizes)
    starts, distinct = (np.cumsum(sizes) - sizes)[tables], first != second
    matches = order[starts[:, None] + np.column_stack([first, second])][distinct]
    counts = sizes * (sizes - 1) / 2 / np.bincount(tables[distinct], minlength=len(sizes)).clip(1)
    others, weight = around.graph.unlisted_sample(20_000, 0)
    edges = np.r_[0, np.geomspace(1e-5, 0.05, 100), np.linspace(0.055, 2, 390), np.inf]

    def histogram(pairs: Indices, weights: Doubles | None = None) -> Doubles:
        return np.histogram((1 - compared.raw(pairs)).clip(0), edges, weights=weights)[0]

    same = histogram(matches, counts[tables[distinct]])
    near, far = (
        histogram(own.pairs[classes[own.left] != classes[own.right]])
        for own in (around.graph, others)
    )
    middles = np.minimum((edges[1:] + edges[:-1]) / 2, 2).clip(_KNOTS[-1])
    different = near + weight * far + 1 / len(middles)
    fits = [(*_line(-(middles**power), same, different, len(classes)), power) for power in _POWERS]
    _, slope, offset, power = min(fits)
    line, of_knots = (offset - slope * own**power for own in (middles, _KNOTS))
    scale = logsumexp(_UNTYPICAL_SLOPE * line, b=different / different.sum())
    untypical = _UNTYPICAL_SLOPE * of_knots - scale + np.log(_UNTYPICAL)
    return _through(np.logaddexp(of_knots + np.log1p(-_UNTYPICAL), untypical))


def _without_classes(compared: OfItems, around: Neighbourhood | None) -> Calibration:
    """Ordinary pairs give next to no evidence, and only near copies match.

    One class and no classes look alike, so nothing more can be said.
    """
    n_rows, ordinary, copy = len(compared), 1.0, 1 / 3
    if around:
        k = around.nearest.shape[1]
        first, middle, last = (
            (1 - compared.raw(np.column_stack([np.arange(n_rows), own]))).clip(1e-6)
            for own in around.nearest.T[[0, k // 2, -1]]
        )
        near, ordinary = np.quantile(first, [0.25, 0.5])
        copy = max(min(_beyond_chance(first, middle, last, k), near / 3), _KNOTS[-1] * 2)
    rise = np.log(max(ordinary, 2 * copy) / _KNOTS) / np.log(max(ordinary / copy, 2))
    return _through(np.log(25 * n_rows) * rise.clip(0) ** 2 - 0.3 - 0.05 * _KNOTS)


def _beyond_chance(first: Doubles, middle: Doubles, last: Doubles, k: int) -> float:
    """The greatest distance within which far more rows have a neighbour than chance would give.

    The arguments are each row's distances to some of its ``k`` nearest. By chance, the rows within
    a distance grow as a power of it, which the further ones show (Levina and Bickel 2004).
    """
    if (growth := np.log(last / middle).mean()) <= 0:
        return np.inf
    power = (digamma(k) - digamma(k // 2 + 1)) / growth
    # A clump of copies would pass for a place where chance alone brings rows together.
    density = logsumexp(-power * np.log(last.clip(np.quantile(last, 0.05)))) + np.log(k - 1)
    seen = (np.arange(len(first)) - 1.0).clip(1)
    limits = np.exp((np.log(_SHARE_BY_CHANCE * seen) - density) / power)
    return float(limits[np.sort(first) <= limits].max(initial=limits[0]))


def _line(x: Doubles, same: Doubles, different: Doubles, n_rows: int) -> tuple[float, float, float]:
    """The cost, the slope and the offset of the log ratio."""
    counts = same + different
    centre = counts @ x / counts.sum()
    deviation = np.sqrt(counts @ (x - centre) ** 2 / counts.sum()) + 1e-9
    design, level = (
        np.c_[(x - centre) / deviation, np.ones(len(x))],
        np.log(same.sum() / different.sum()),
    )
    # It keeps the slope finite where the classes part perfectly.
    ridge = np.array([1 / (20 * n_rows), 0])

    def cost(line: Doubles) -> tuple[float, Doubles]:
        odds = design @ line
        value = (counts @ np.logaddexp(0, odds) - same @ odds) / same.sum() + ridge @ line**2
        slopes = (counts * scipy.special.expit(odds) - same) @ design / same.sum()
        return value, slopes + 2 * ridge * line

    bounds = [(0.05, None), (None, None)]
    fit = scipy.optimize.minimize(cost, np.array([1, level]), jac=True, bounds=bounds)
    slope = fit.x[0] / deviation
    return float(fit.fun), float(slope), float(fit.x[1] - level - slope * centre)


def _through(log_ratios: Doubles) -> Calibration:
    """With these values at the knots, which are scaled so that the slopes are of the usual size."""
    knots = 10 * (1 - _KNOTS)
    between = np.diff(log_ratios) / np.diff(knots)
    curve = Curve(knots, log_ratios, np.r_[between[0], between, between[0]])
    return Calibration(np.ones(1, np.int64), np.full((1, 1), 10.0), np.zeros((1, 1)), curve)
