"""Posteriors of each row's class, when a row tends to keep the class of the one before."""

cimport cython
from libc.math cimport INFINITY, exp
from libc.stdint cimport int64_t

import numpy as np

# No path is ever quite impossible, so no sum vanishes.
cdef double LEAST = 1e-100


@cython.boundscheck(False)
@cython.wraparound(False)
def posteriors(
    const int64_t[::1] starts, const int64_t[::1] classes, const double[::1] evidence,
    const double[::1] priors, double stay,
):
    """Row i may be of ``classes[starts[i]:starts[i + 1]]``, each with its log ``evidence``.

    It keeps the last row's class with probability ``stay``, and otherwise draws from ``priors``.
    """
    cdef Py_ssize_t i, j, n_rows = len(starts) - 1
    steps, listed = np.diff(starts), np.asarray(classes)
    if (
        n_rows < 0 or starts[0] or (steps < 1).any() or starts[n_rows] != len(classes)
        or len(evidence) != len(classes) or ((listed < 0) | (listed >= len(priors))).any()
    ):
        raise ValueError("Every row needs a class, and every class its evidence and prior.")
    out = np.empty(len(classes))
    cdef double[::1] forward = out, likelihood = np.empty(len(classes))
    cdef double[::1] carried = np.zeros(len(priors))
    cdef double top, total, fresh, backward
    with nogil:
        for i in range(n_rows):
            top, total = -INFINITY, 0
            for j in range(starts[i], starts[i + 1]):
                top = max(top, evidence[j])
            for j in range(starts[i], starts[i + 1]):
                likelihood[j] = exp(evidence[j] - top)
                forward[j] = likelihood[j] * (
                    stay * carried[classes[j]] + (1 - stay) * priors[classes[j]] + LEAST
                )
                total += forward[j]
            for j in range(starts[max(i - 1, 0)], starts[i]):
                carried[classes[j]] = 0
            for j in range(starts[i], starts[i + 1]):
                forward[j] /= total
                carried[classes[j]] = forward[j]
        carried[:] = 0
        fresh = 1
        for i in range(n_rows - 1, -1, -1):
            top = total = 0
            for j in range(starts[i], starts[i + 1]):
                backward = stay * carried[classes[j]] + (1 - stay) * fresh + LEAST
                likelihood[j] *= backward
                forward[j] *= backward
                top += likelihood[j]
                total += forward[j]
            for j in range(starts[i + 1], starts[min(i + 2, n_rows)]):
                carried[classes[j]] = 0
            fresh = 0
            for j in range(starts[i], starts[i + 1]):
                forward[j] /= total
                carried[classes[j]] = likelihood[j] / top
                fresh += priors[classes[j]] * carried[classes[j]]
    return out
