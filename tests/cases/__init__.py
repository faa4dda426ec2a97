"""Every measure, with data to fit it on. The suites in tests/contract run over all of them.

A module here adds its measures by listing them in ``CASES``.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import pytest
from sklearn.utils import _safe_indexing

from support.data import classes


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable  # () -> an unfitted measure
    data: Callable = classes  # () -> (X, y): at least 90 rows, and several classes in the last 60
    dense: bool = True  # X is a float64 array with fixed columns, and NaN is an error
    saves: bool = True  # it holds nothing of the user's own

    def fitted(self):
        """Shared between tests, so never change it."""
        return _fitted(self)

    def rows(self, start, stop):
        """Rows and labels from among the last 60."""
        X, y = self.data()
        chosen = list(range(len(y) - 60 + start, len(y) - 60 + stop))
        return take(X, chosen), y[chosen]


def take(X, rows):
    return _safe_indexing(X, list(rows)) if len(rows) else X[:0]


@cache
def _fitted(case):
    return case.make().fit(*case.data())


def every(condition=lambda case: True):
    """Run a test on each case that meets the condition."""
    modules = [importlib.import_module(f"cases.{m.name}") for m in pkgutil.iter_modules(__path__)]
    cases = [case for module in modules for case in module.CASES if condition(case)]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)
