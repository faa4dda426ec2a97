"""What the classifiers have in common in treating labels."""

from typing import Any

import numpy as np

from cdm._util.types import Array, Labels
from cdm._util.validation import check_labels


def check_discrete(classes: Array) -> None:
    if classes.dtype.kind == "f" and (~np.isfinite(classes) | (classes != classes.round())).any():
        raise ValueError("Unknown label type: y is continuous. Pass class labels.")


def accuracy(y: Labels, predicted: Array, sample_weight: Any) -> float:
    """Unlike scikit-learn's, it takes labels that cannot be sorted together."""
    return float(np.average(predicted == check_labels(y, len(predicted)), weights=sample_weight))
