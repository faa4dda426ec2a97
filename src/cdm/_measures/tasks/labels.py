"""What `FeatureCDM` and `LocalCDM` ask of their labels."""

from typing import Any

import numpy as np

from cdm._measures.tasks.losses import loss_matrix
from cdm._util.labels import class_codes
from cdm._util.types import Array, Doubles, Indices, Labels


def classes_and_loss(y: Labels, n_rows: int, loss: Any) -> tuple[Array, Indices, Doubles | None]:
    """The classes, each row's position among them, and the loss matrix, or None for 0/1."""
    classes, labels = class_codes(y, n_rows)
    if len(classes) < 2:
        raise ValueError("y has one class, so no neighbour is better than another. Pass several.")
    fractions = classes.dtype.kind == "f" and bool(np.any(classes != np.floor(classes)))
    if len(classes) == n_rows > 2 or (fractions and 2 * len(classes) > n_rows > 2):
        raise ValueError(
            f"y has {len(classes)} different values in {n_rows} rows, so it looks continuous or "
            "like ids. Pass classes that have several rows each, or bin the values."
        )
    return classes, labels, None if loss is None else loss_matrix(loss, classes)
