"""The classes that a file may hold, each under a name that never changes."""

from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T", bound=type)

CLASSES: dict[str, type] = {}
NAMES: dict[type, str] = {}


def saved_as(name: str) -> Callable[[_T], _T]:
    """Let `cdm.save` write this class, but none of its subclasses.

    A dataclass is saved as its fields and anything else as its ``__getstate__()``, so their names
    are part of the file format.
    """

    def register(cls: _T) -> _T:
        CLASSES[name], NAMES[cls] = cls, name
        return cls

    return register
