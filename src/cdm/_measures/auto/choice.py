"""What an automatic fit comes to."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdm._base.estimator import MeasureEstimator
from cdm._util.types import Indices


@dataclass(frozen=True)
class Choice:
    measure: MeasureEstimator[Any]
    summary: str
    suspects: Indices = field(default_factory=lambda: np.empty(0, np.int64))
