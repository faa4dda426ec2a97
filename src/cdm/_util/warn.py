"""Warnings that point at the caller's line."""

import sys
import warnings
from importlib import import_module

_NOT_THE_CALLER = ("cdm", "sklearn", "contextlib")


def warn(message: str, category: str | None = None) -> None:
    """Give a `UserWarning`, or the warning of scikit-learn that ``category`` names."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _NOT_THE_CALLER:
        frame, level = frame.f_back, level + 1
    kind = getattr(import_module("sklearn.exceptions"), category) if category else UserWarning
    warnings.warn(message, kind, stacklevel=level)
