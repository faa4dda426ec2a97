"""Any number of trials as a few hundred weighted scores, dense where the trials are hard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cdm._util.types import Doubles, Floats, Mask

_POINTS = 300
# Trials of one class are far from independent: a class is worth this many at most.
_TRIALS_A_CLASS = 8


@dataclass(frozen=True)
class Side:
    """Scores of one kind, the hardest first, and how many trials each stands for."""

    scores: Doubles
    counts: Doubles

    @classmethod
    def of(cls, hardest_first: Floats, counts: Doubles | None = None) -> Self:
        """Runs that lengthen as the trials get easier. No outlier moves a run's middle score."""
        total = len(hardest_first) if counts is None else counts.sum()
        ends = np.unique(np.geomspace(1, max(total, 1), _POINTS).round())
        sizes = np.diff(ends, prepend=0)
        middles = np.ceil(ends - sizes / 2)
        places = middles - 1 if counts is None else np.searchsorted(counts.cumsum(), middles)
        places = places.astype(np.int64).clip(0, len(hardest_first) - 1)
        return cls(hardest_first[places].astype(np.float64), sizes)

    @classmethod
    def pooled(cls, sides: Sequence[Self], sign: int) -> Self:
        scores = np.concatenate([side.scores for side in sides])
        order = np.argsort(sign * scores, kind="stable")
        return cls.of(scores[order], np.concatenate([side.counts for side in sides])[order])

    @property
    def shares(self) -> Doubles:
        return np.asarray(self.counts / self.counts.sum())

    def hardest(self, share: ArrayLike) -> Doubles:
        """The score beyond which this share of the trials lies."""
        shares = self.shares
        return np.asarray(np.interp(np.asarray(share), shares.cumsum() - shares / 2, self.scores))


@dataclass(frozen=True)
class Trials:
    same: Side
    different: Side
    n_classes: int
    """Classes with a same-class trial."""

    @classmethod
    def of(cls, same: Floats, different: Floats, n_classes: int) -> Self:
        return cls(Side.of(np.sort(same)), Side.of(np.sort(different)[::-1]), n_classes)

    @classmethod
    def listed(cls, same: Mask, scores: Floats) -> Self:
        """Trials that are taken to be independent."""
        return cls.of(scores[same], scores[~same], int(same.sum()))

    @classmethod
    def weighted(cls, same: Mask, scores: Doubles, counts: Doubles, n_classes: int) -> Self:
        """Each trial stands for a count of them."""
        sides = [Side(scores[kind], counts[kind]) for kind in (same, ~same)]
        return cls(Side.pooled(sides[:1], 1), Side.pooled(sides[1:], -1), n_classes)

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        same = Side.pooled([part.same for part in parts], 1)
        different = Side.pooled([part.different for part in parts], -1)
        return cls(same, different, sum(part.n_classes for part in parts))

    @property
    def n_independent(self) -> float:
        """About how many independent trials of the rarer kind these are worth."""
        counts = self.same.counts.sum(), self.different.counts.sum()
        return float(min(*counts, _TRIALS_A_CLASS * self.n_classes))

    def equal_error(self, wrong: float = 0.0) -> tuple[float, float]:
        """The equal error rate and its threshold, without this hardest share of the matches."""
        rates = np.linspace(0, 0.5, 1001)
        same = self.same.hardest(wrong + (1 - wrong) * rates)
        different = self.different.hardest(rates)
        crossing = min(int(np.count_nonzero(same < different)), len(rates) - 1)
        return float(rates[crossing]), float(same[crossing] / 2 + different[crossing] / 2)
