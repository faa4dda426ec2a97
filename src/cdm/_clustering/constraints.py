"""What the user knows: labels for some rows, and groups whose rows are all of different classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from cdm._graph.arguments import checked_knowledge, group_codes
from cdm._util.types import Indices, Labels, Mask


@dataclass(frozen=True)
class Constraints:
    """Codes from 0 for each row, or -1 where nothing is known."""

    known: Indices
    groups: Indices

    @classmethod
    def checked(cls, known: Labels, apart: Labels, n_rows: int) -> Self:
        own = checked_knowledge(group_codes(known, n_rows, "known"), apart, None, "known")
        return cls(own.labels, own.sources)

    @cached_property
    def exist(self) -> bool:
        return bool((self.known >= 0).any() or (self.groups >= 0).any())

    @property
    def two_sides(self) -> bool:
        """Whether the task is to link the rows of one table one to one with those of another."""
        return bool(self.groups.min() == 0 and self.groups.max() == 1 and self.known.max() < 0)

    @property
    def units(self) -> Indices:
        """The finest partition that is allowed."""
        alone = self.known.max() + np.cumsum(self.known < 0)
        return np.where(self.known < 0, alone, self.known)

    def check_bounds(self, fewest: int, most: int, names: tuple[str, str]) -> None:
        """``names`` are the arguments that set the two bounds."""
        sizes = np.bincount(self.groups[self.groups >= 0], minlength=1)
        firsts = np.unique(self.known, return_index=True)[1][int(self.known.min() < 0) :]
        for rows, cause in [
            (firsts, "have different labels in known"),
            (np.flatnonzero(self.groups == sizes.argmax()), "share a group in apart"),
        ]:
            if len(rows) > most:
                raise ValueError(
                    f"{names[1]}={most} is too few: the {len(rows)} rows {_listed(rows)} {cause}, "
                    "so each needs its own cluster. Raise it."
                )
        if fewest > (n_units := self.units.max() + 1):
            raise ValueError(
                f"{names[0]}={fewest} is too many: known ties the rows "
                f"{_listed(np.flatnonzero(self.known >= 0))}, which leaves {n_units}. Lower it."
            )

    def forbids(self, first: Indices, second: Indices) -> Mask:
        """For two rows, broadcast."""
        own, other, group = self.known[first], self.known[second], self.groups[first]
        apart = (group >= 0) & (group == self.groups[second]) & (first != second)
        return np.asarray(apart | ((own != other) & (own >= 0) & (other >= 0)))

    def marks(self, labels: Indices) -> sparse.csr_array:
        """The groups that each cluster holds, and last whether it has a known label.

        If the rows of each known label are together, clusters may merge unless they share a mark.
        """
        grouped, known = np.flatnonzero(self.groups >= 0), np.flatnonzero(self.known >= 0)
        last = int(self.groups.max()) + 1
        places = (
            labels[np.r_[grouped, known]],
            np.r_[self.groups[grouped], np.full(len(known), last)],
        )
        return sparse.csr_array((np.ones(len(places[0])), places), (labels.max() + 1, last + 1))


def _listed(rows: Indices) -> str:
    return ", ".join(map(str, rows[:8])) + (", ..." if len(rows) > 8 else "")
