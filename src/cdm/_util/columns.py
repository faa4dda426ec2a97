"""The columns that something was fitted on, and the check of later rows against them.

The messages begin as scikit-learn's do, so that filters and checks written for those apply.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from cdm._util.types import Array, Rows
from cdm._util.validation import check_matrix
from cdm._util.warn import warn

_NAMES_OPTIONAL = ContextVar("names optional", default=False)


@dataclass(frozen=True)
class Columns:
    """Without a ``count``, any columns will do. ``owner`` names the estimator in messages."""

    owner: str = field(compare=False)
    count: int | None = None
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, estimator: Any, X: Rows, shape: tuple[int, ...]) -> Self:
        """Those of training rows, which have this shape once checked."""
        owner = type(estimator).__name__
        return cls(owner, int(shape[1]), _names(X)) if len(shape) > 1 else cls(owner)

    @classmethod
    def recorded_on(cls, estimator: Any) -> Self:
        names = getattr(estimator, "feature_names_in_", None)
        count = getattr(estimator, "n_features_in_", None)
        return cls(type(estimator).__name__, count, None if names is None else tuple(names))

    def record_on(self, estimator: Any) -> None:
        """Set scikit-learn's attributes. Call it once a fit can no longer fail."""
        names = None if self.names is None else np.array(self.names, object)
        for attribute, value in [("n_features_in_", self.count), ("feature_names_in_", names)]:
            vars(estimator).pop(attribute, None)
            if value is not None:
                setattr(estimator, attribute, value)

    def check_names(self, X: Rows, name: str) -> None:
        if self.count is None or (names := _names(X)) == self.names:
            return
        if self.names is None:
            warn(f"X has feature names, but {self.owner} was fitted without feature names")
        elif names is not None:
            odd = sorted(set(names) ^ set(self.names))[:5]
            cause = f"only one side has {odd}" if odd else "they are not in the same order"
            raise ValueError(
                f"{name} has other columns than the training rows. The feature names should match "
                f"those that were passed during fit, but {cause}."
            )
        elif not _NAMES_OPTIONAL.get():
            warn(
                f"X does not have valid feature names, but {self.owner} was fitted with "
                "feature names"
            )

    def check_count(self, count: int, name: str) -> None:
        if self.count not in (None, count):
            raise ValueError(
                f"{name} has {count} features, but {self.owner} is expecting {self.count} "
                "features as input. Pass the columns it was fitted on."
            )

    def matrix(self, X: Rows, name: str) -> Array:
        """`check_matrix`, with these columns."""
        self.check_names(X, name)
        rows = check_matrix(X, name)
        self.check_count(rows.shape[1], name)
        return rows


@contextmanager
def names_optional() -> Iterator[None]:
    """For rows that the library made or loaded, whose lack of names is no cause for a warning."""
    token = _NAMES_OPTIONAL.set(True)
    try:
        yield
    finally:
        _NAMES_OPTIONAL.reset(token)


def _names(X: Rows) -> tuple[str, ...] | None:
    if hasattr(type(X), "collect_schema"):  # A lazy frame warns when asked for its ``columns``.
        return tuple(X.collect_schema().names())
    # An Arrow table's ``columns`` are its data.
    names = X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", ())
    kinds = {isinstance(name, str) for name in names}
    if len(kinds) > 1:
        raise TypeError(
            "Feature names are only supported if all input features have string names. "
            "Use X.columns = X.columns.astype(str)."
        )
    return tuple(map(str, names)) if kinds == {True} else None
