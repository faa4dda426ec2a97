"""Prior weights of the enrolled classes and of a new one."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdm._util.types import Doubles
from cdm._util.validation import check_number


@dataclass(frozen=True)
class ClassPriors:
    """Log weights: entry j has ``shared + own[j]``. ``own`` is None if all are alike."""

    new: float
    shared: float
    own: Doubles | None


def class_priors(prior_new: Any, class_prior: Any, n_entries: int) -> ClassPriors:
    if not 0 <= check_number(prior_new, "prior_new") < 1:
        raise ValueError(f"prior_new must be at least 0 and below 1, not {prior_new}.")
    if not n_entries:
        raise ValueError("The gallery is empty, so every query is new. Add entries first.")
    new = math.log(prior_new) if prior_new else -math.inf
    if class_prior is None:
        return ClassPriors(new, math.log1p(-prior_new) - math.log(n_entries), None)
    try:
        shares = np.asarray(class_prior, np.float64)
    except (TypeError, ValueError):
        raise TypeError("class_prior must be numbers, in the order of gallery.labels.") from None
    if shares.shape != (n_entries,):
        raise ValueError(
            f"class_prior has shape {shares.shape}, but the gallery has {n_entries} entries. "
            "Pass one share an entry, in the order of gallery.labels."
        )
    if not ((shares >= 0).all() and abs(shares.sum() - 1) < 1e-5):
        raise ValueError(
            "class_prior must be non-negative and sum to one; prior_new is separate. "
            "Divide counts by their sum."
        )
    with np.errstate(divide="ignore"):
        return ClassPriors(new, math.log1p(-prior_new), np.log(shares / shares.sum()))
