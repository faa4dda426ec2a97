"""People who share a surname, an address and a telephone, and yet are two.

A move changes several fields of one person at once, and so does being another member of the same
household. Only the date of birth tells these apart, since it goes wrong independently of the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm._measures.records.fields import Field
from cdm._measures.records.levels import UNLIKE
from cdm._util.types import Array, Doubles, Floats, Mask

# Dates of birth spread over decades, so fewer strangers' than this are within about a year.
# Dates of entry, which differ between duplicates, seldom do.
_MOST_NEAR = 0.15
# Errors are not quite independent, so this many times the matches that are due are allowed.
_SLACK = 2


@dataclass(frozen=True)
class Households:
    """The pairs that differ outright in a date of birth and in another field."""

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
        unlike, alike = level == UNLIKE, level < UNLIKE
        more = (levels == UNLIKE).sum(axis=1) - unlike > 0
        due = weights[unlike & ~more].sum() * (weights[alike & more].sum() + 0.5)
        due /= weights[alike & ~more].sum() + 3
        share = (_SLACK * due + 0.1) / (weights[unlike & more].sum() + 1)
        return cls(place, min(float(share), 1.0))

    def hold(self, levels: Array) -> Mask:
        if self.field < 0:
            return np.zeros(len(levels), bool)
        return np.asarray((levels[:, self.field] == UNLIKE) & ((levels == UNLIKE).sum(axis=1) > 1))

    @property
    def most_log_odds(self) -> float:
        return float(np.log(self.share / (1 - self.share))) if self.share < 1 else np.inf
