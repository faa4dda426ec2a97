"""Work that one fit of an estimator can hand to its next, on the same rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from cdm._util.identity import identity

_T = TypeVar("_T")


class Memo:
    """It holds only what the last fit used, and is empty in a copy, a pickle or a file."""

    def __init__(self) -> None:
        self._kept: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        used: dict[str, Any] = {}
        token = _ACTIVE.set((self._kept, used))
        try:
            yield
            self._kept = used
        finally:
            _ACTIVE.reset(token)


_ACTIVE = ContextVar[tuple[dict[str, Any], dict[str, Any]] | None]("memo", default=None)


def remembered(inputs: tuple[Any, ...], compute: Callable[[], _T]) -> _T:
    """``compute()``, which must depend on nothing but the ``inputs``, and must not be changed."""
    if (active := _ACTIVE.get()) is None:
        return compute()
    (kept, used), key = active, identity(inputs)
    if key not in used:
        used[key] = kept[key] if key in kept else compute()
    value: _T = used[key]
    return value
