"""What an automatic fit comes to."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from cdm._base.estimator import MeasureEstimator
from cdm._base.scorer import Scorer
from cdm._util.types import Indices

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


def on_duplicates(share: float, n_rows: int) -> str:
    if not share:
        return "There were no labels, and the rows show no sign of duplicates."
    count = share * n_rows * (n_rows - 1) / 2
    return f"There were no labels. About {count:,.0f} pairs of rows seem to be duplicates."
