"""What an automatic fit comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from cdm._base.estimator import MeasureEstimator
from cdm._base.scorer import Scorer
from cdm._util.types import Indices
from cdm._util.warn import warn

_Estimator = TypeVar("_Estimator", bound=MeasureEstimator[Any])


@dataclass(frozen=True)
class Choice:
    measure: MeasureEstimator[Any]
    summary: str
    suspects: Indices = field(default_factory=lambda: np.empty(0, np.int64))


def showing(estimator: _Estimator, scorer: Scorer) -> _Estimator:
    """The estimator, as if its fit had made this scorer."""
    estimator._adopt(scorer)
    return estimator


def tabulated(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def warn_of_no_duplicates() -> None:
    warn(
        "X shows no clear duplicates, so the measure has not seen what a match looks like. It will "
        "take loosely similar rows for different ones. If there are matches, give some to "
        "fit_pairs, or link two tables by Clustering's apart= and fit again on its labels."
    )


def on_duplicates(share: float, n_rows: int) -> str:
    if not share:
        return "There were no labels, and the rows show no sign of duplicates."
    count = share * n_rows * (n_rows - 1) / 2
    return f"There were no labels. About {count:,.0f} pairs of rows seem to be duplicates."
