"""Objects of the core that are kept beside what they were made from."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar

from cdm._core import isa

_T = TypeVar("_T")
_Owner = TypeVar("_Owner")


class _Kept(dict[Hashable, Any]):
    """It is empty in a copy or a pickle, since the core's objects cannot be copied."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Kept, ()


def once(owner: object, key: Hashable, make: Callable[[], _T]) -> _T:
    """``make()``, which must depend on nothing but the key and the immutable owner."""
    try:
        value: _T = owner.__dict__["_compiled"][key]
    except KeyError:
        value = vars(owner).setdefault("_compiled", _Kept())[key] = make()
    return value


def compiled(method: Callable[[_Owner], _T]) -> Callable[[_Owner], _T]:
    """Run a method of an immutable object once for each instruction set."""

    @wraps(method)
    def kept(owner: _Owner) -> _T:
        return once(owner, (method.__qualname__, isa.current()), lambda: method(owner))

    return kept
