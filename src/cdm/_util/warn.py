"""Warnings that point at the caller's line."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module

_NOT_THE_CALLER = ("cdm", "sklearn", "contextlib")
_HELD: ContextVar[list[str] | None] = ContextVar("held warnings", default=None)


def warn(message: str, category: str | None = None) -> None:
    """Give a `UserWarning`, or the warning of scikit-learn that ``category`` names."""
    if (held := _HELD.get()) is not None:
        held.append(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _NOT_THE_CALLER:
        frame, level = frame.f_back, level + 1
    kind = getattr(import_module("sklearn.exceptions"), category) if category else UserWarning
    warnings.warn(message, kind, stacklevel=level)


@contextmanager
def warnings_held() -> Iterator[list[str]]:
    """Collect this thread's messages from `warn`, for work that runs away from the caller."""
    held: list[str] = []
    token = _HELD.set(held)
    try:
        yield held
    finally:
        _HELD.reset(token)
