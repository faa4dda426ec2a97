"""Arithmetic that the conjugate families share."""

import numpy as np
import scipy

from cdm._util.types import Array, Doubles

# Beyond these, products of two parameters or counts could leave the range of float64.
SMALLEST, LARGEST = 1e-100, 1e100


def log_rising(start: Array | float, steps: Array) -> Doubles:
    """``lgamma(start + steps) - lgamma(start)``, accurate also when ``start`` is huge."""
    some = np.where(steps > 0, steps, 1.0)
    return np.where(steps > 0, scipy.special.gammaln(some) - scipy.special.betaln(start, some), 0.0)
