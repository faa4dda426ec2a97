"""A partition of the rows that can only get coarser."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from cdm._clustering.constraints import Constraints
from cdm._util.types import Doubles, Floats, Indices, Mask

# What a merge is worth to a cluster: (mean similarity, that cluster, the other), broadcast.
Worth: TypeAlias = Callable[[Doubles, Indices, Indices], Doubles]


def check_finite(similarities: Floats) -> None:
    if not np.isfinite(similarities).all():
        raise ValueError(
            f"X has rows whose similarity is infinite in {similarities.dtype}, so there is no mean "
            "to merge by. Check it for sentinel values and wrong units."
        )


class Clusters(ABC):
    """``labels`` numbers each row's cluster from 0 without gaps; ``sizes`` counts their rows."""

    def __init__(self, labels: Indices, constraints: Constraints) -> None:
        self.labels, self.sizes, self._constraints = labels, np.bincount(labels), constraints

    def __len__(self) -> int:
        return len(self.sizes)

    @abstractmethod
    def partners(self, worth: Worth) -> tuple[Indices, Doubles]:
        """For each of two clusters or more, the other that is worth most to it, and how much.

        That is minus infinity if the constraints leave it none.
        """

    def compatible(self, movers: Indices, targets: Indices) -> Mask:
        """Which movers can join their targets together. Of two that clash, the first does."""
        kept = np.ones(len(movers), bool)
        if self._constraints.exist:
            marks = self._constraints.marks(self.labels)[movers].tocoo()
            later = np.ones(marks.nnz, bool)
            later[
                np.unique(targets[marks.row] * marks.shape[1] + marks.col, return_index=True)[1]
            ] = False
            kept[marks.row[later]] = False
        return kept

    def merge(self, movers: Indices, targets: Indices) -> None:
        """Put each mover into its target, which must not be a mover itself."""
        stays = np.ones(len(self), bool)
        stays[movers] = False
        renumbered = np.cumsum(stays) - 1
        renumbered[movers] = renumbered[targets]
        self.labels = renumbered[self.labels]
        self.sizes = np.bincount(self.labels)
        self._contract(renumbered)

    @abstractmethod
    def _contract(self, renumbered: Indices) -> None:
        """Bring the similarities up to date: cluster i has become part of ``renumbered[i]``."""
