"""People who share a surname, an address and a telephone, and yet are two.

A move changes several fields of one person at once, and so does being another member of the same
household. Only the date of birth tells these apart, since it goes wrong independently of the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm._measures.records.fields import Field
from cdm._measures.records.levels import SLIP, UNLIKE, differ
from cdm._util.types import Array, Doubles, Floats, Mask

# Dates of birth spread over decades, so fewer strangers' than this are within about a year.
# Dates of entry, which differ between duplicates, seldom do.
_MOST_NEAR = 0.15
# Errors are not quite independent, so this many times the matches that are due are allowed.
_SLACK = 2


@dataclass(frozen=True)
class Households:
    """The pairs that differ by more than a slip in a date of birth, and outright elsewhere."""

    field: int = -1
    """The date's, or -1 if there is none."""
    share: float = 1.0
    """Of those that otherwise look alike, the matches."""

    @classmethod
    def of(
        cls, fields: Sequence[Field], of_strangers: Doubles, levels: Array, without: Floats
    ) -> Self:
        """``without[pair, field]`` is the chance of a match by the other fields."""
        near = np.where([field.kind == "date" for field in fields], 1 - of_strangers[:, UNLIKE], 1)
        if near.min(initial=1) > _MOST_NEAR:
            return cls()
        weights, level = without[:, place := int(near.argmin())], levels[:, place]
        unlike, alike = differ(level), level <= SLIP
        more = _others_unlike(levels, place)
        # Twins are alike in it and differ in more, so they would inflate this without a bound.
        odds_of_more = (weights[alike & more].sum() + 0.5) / (weights[alike & ~more].sum() + 3)
        due = weights[unlike & ~more].sum() * min(odds_of_more, 1)
        share = (_SLACK * due + 0.1) / (weights[unlike & more].sum() + 1)
        return cls(place, min(float(share), 1.0))

    def hold(self, levels: Array) -> Mask:
        if self.field < 0:
            return np.zeros(len(levels), bool)
        return np.asarray(differ(levels[:, self.field]) & _others_unlike(levels, self.field))

    @property
    def most_log_odds(self) -> float:
        return float(np.log(self.share / (1 - self.share))) if self.share < 1 else np.inf


def _others_unlike(levels: Array, place: int) -> Mask:
    return np.asarray((levels == UNLIKE).sum(axis=1) > (levels[:, place] == UNLIKE))
