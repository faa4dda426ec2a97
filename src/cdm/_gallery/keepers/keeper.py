"""What each way of keeping rows must do. Entries are named by their slots."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdm._engine.items import Items
from cdm._gallery.state import State
from cdm._util.types import Doubles, Indices


@dataclass(frozen=True)
class Contents:
    """All that a gallery holds of its rows: items that are rows or sets, and their positions."""

    items: Items
    owners: Indices
    marks: tuple[Indices, Doubles] | None = None
    """The owners and marks of the rows in the sets."""


class Keeper(ABC):
    """The labels of a state are left to the caller, as is removing entries that lose all rows."""

    @abstractmethod
    def added(self, state: State, blocks: Iterator[Items], slots: Indices) -> State:
        """Item i joins the entry ``slots[i]``. New slots rise by one as they first appear."""

    @abstractmethod
    def merged(self, state: State, slots: Indices, into: int) -> State:
        """``into`` is one of the slots."""

    @abstractmethod
    def discarded(self, state: State, rows: Items, slots: Indices) -> tuple[State, Indices]:
        """Also the entries that have no rows left."""

    @abstractmethod
    def contents(self, state: State) -> Contents:
        """Of a state with no gaps."""


def check_found(found: Indices) -> Indices:
    if (found < 0).any():
        raise ValueError(
            f"Row {np.argmax(found < 0)} of Y is not enrolled under its label, or not as often as "
            "it is given. Pass the rows exactly as they were added."
        )
    return found


def are_all_new(state: State, slots: Indices) -> bool:
    """Whether each item is a new entry by itself."""
    return not len(slots) or (
        slots.min() >= state.index.n_slots and slots.max() - slots.min() == len(slots) - 1
    )
