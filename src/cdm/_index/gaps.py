"""Places that are no longer in use, so that a removal need not move what comes after it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cdm._util.types import Indices, Mask


@dataclass(frozen=True, eq=False)
class Gaps:
    """A *slot* counts the gaps before it, and a *position* does not."""

    slots: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """Ascending."""

    def __len__(self) -> int:
        return len(self.slots)

    def joined(self, slots: Indices) -> "Gaps":
        """With more, which are distinct, ascending and new."""
        return Gaps(np.insert(self.slots, self.slots.searchsorted(slots), slots))

    def hold(self, slots: Indices) -> Mask:
        return np.asarray(self.slots.searchsorted(slots, "right") > self.slots.searchsorted(slots))

    def filled(self, count: int) -> Indices:
        """The slots below this count that are in use."""
        return np.delete(np.arange(count), self.slots)

    def positions_of(self, slots: Indices) -> Indices:
        return slots - self.slots.searchsorted(slots) if len(self) else slots

    def slots_at(self, positions: Indices) -> Indices:
        return (
            positions + self._positions.searchsorted(positions, "right") if len(self) else positions
        )

    @cached_property
    def _positions(self) -> Indices:
        return self.slots - np.arange(len(self))
