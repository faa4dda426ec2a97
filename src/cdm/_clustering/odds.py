"""From log ratios to the odds of a match in one collection."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from cdm._graph.comparisons import Comparisons
from cdm._graph.graph import Graph
from cdm._util.types import Doubles, Indices

_LOG_RATIOS = np.linspace(-40, 40, 1601)
# Matches a row that are counted in besides. With none, weak scores let the estimate run to zero.
_ANCHOR = 0.02
# By this share the expected matches may differ from those found before the ratios count as off.
_SLACK = 0.05


@dataclass(frozen=True)
class Census:
    """How many of all the possible pairs have each log ratio."""

    counts: Doubles
    n_rows: int

    @classmethod
    def of(cls, compared: Comparisons, graph: Graph, scores: Doubles) -> Self:
        """Neighbours hold the matches of small classes, and random pairs those of large ones."""
        others, weight = graph.unlisted_sample(20_000, 0)
        places = np.interp(np.r_[scores, compared.at(others.pairs)], [-40, 40], [0.5, 1600.5])
        weights = np.r_[np.ones(len(scores)), np.full(len(others), weight)]
        counts = np.bincount(places.astype(np.int64), weights, len(_LOG_RATIOS))
        return cls(counts.astype(np.float64), graph.n_rows)

    @property
    def median(self) -> float:
        return float(_LOG_RATIOS[self.counts.cumsum().searchsorted(self.counts.sum() / 2)])

    def matches(self, level: float) -> float:
        """How many are expected at these prior log odds."""
        return float(self.counts @ expit(_LOG_RATIOS + level))

    def level(self) -> float:
        """The prior log odds that the ratios show, by EM. They are never above even."""
        level, anchor = -np.log(self.n_rows), _ANCHOR * self.n_rows + 1
        for _ in range(40):
            share = (self.matches(level) + anchor) / (self.counts.sum() + 2 * anchor)
            level = logit(min(share, 0.5))
        return float(level)

    def level_of(self, labels: Indices) -> float:
        """Those at which as many matches are expected as these clusters hold.

        They make up for a measure from another domain, whose ratios are all too high or too low.
        """
        sizes, levels = np.bincount(labels), np.linspace(-30, 5, 71)
        held, expected = sizes @ (sizes - 1.0) / 2, [self.matches(own) for own in levels]
        # Where the clusters stand clear, a wide range will do, and their own share decides.
        slack = 0.5 + _SLACK * held
        lowest, highest = np.interp([held - slack, held + slack], expected, levels)
        return float(logit((held + 0.5) / (self.counts.sum() + 1)).clip(lowest, highest))
