"""Passes over arrays in which no row's result may depend on the rows beside it."""

from cython.parallel cimport prange
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int32_t, int64_t

from cdm._core.forms.form cimport Holder, is_wide, real
from cdm._core.isa cimport RealKernels, active

import numpy as np

cdef enum:
    CHUNK = 1 << 14


def squares(rows, weights, groups, int threads):
    """``sum(weights[groups] * rows**2, axis=1)`` in float64. No groups means the first."""
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, count, depth, size = rows.itemsize
    count, depth = rows.shape
    cdef const RealKernels* kernels = &active().real[is_wide(rows.dtype)]
    cdef const char* row = <const char*>holder.hold(rows, rows.dtype, (count, depth))
    cdef const double* weight = <const double*>holder.hold(
        weights, np.float64, (max(len(weights), 1), depth)
    )
    cdef const int32_t* group = NULL
    if groups is not None and count:
        group = <const int32_t*>holder.hold(groups, np.int32, (count,))
        if groups.min() < 0 or groups.max() >= len(weights):
            raise ValueError("A row's group has no weights.")
    out = np.empty(count)
    cdef double* sums = <double*>holder.hold(out, np.float64, (count,))
    for i in prange(count, nogil=True, num_threads=threads, schedule="static"):
        sums[i] = kernels.squares(
            row + i * depth * size, weight + (group[i] * depth if group != NULL else 0), depth
        )
    return out


def sigmoid(values, double scale, double offset, int threads):
    """Replace ``values`` by the logistic function of ``scale * values + offset``."""
    cdef Holder holder = Holder()
    cdef Py_ssize_t chunk, count = values.size, size = values.itemsize
    cdef const RealKernels* kernels = &active().real[is_wide(values.dtype)]
    cdef char* first = <char*>holder.hold(values, values.dtype, values.shape, True)
    for chunk in prange(
        (count + CHUNK - 1) // CHUNK, nogil=True, num_threads=threads, schedule="static"
    ):
        kernels.sigmoid(
            first + chunk * CHUNK * size, min(CHUNK, count - chunk * CHUNK), scale, offset
        )


cdef void raise_to_runs(
    const real* scores, const int64_t* starts, Py_ssize_t runs, real* maxima
) noexcept nogil:
    cdef Py_ssize_t run, column
    cdef real best
    for run in range(runs):
        best = maxima[run]
        for column in range(starts[run], starts[run + 1]):
            best = max(best, scores[column])
        maxima[run] = best


def block_maxima(scores, row_starts, column_starts, int threads):
    """The largest score in each block. The starts rise from 0 and end with the size."""
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, row, n = len(row_starts) - 1, m = len(column_starts) - 1
    cdef Py_ssize_t width = column_starts[m]
    cdef bint wide = is_wide(scores.dtype)
    for starts in (row_starts, column_starts):
        if starts[0] != 0 or (np.diff(starts) < 0).any():
            raise ValueError("Starts must rise from 0.")
    cdef const void* score = holder.hold(scores, scores.dtype, (row_starts[n], width))
    cdef const int64_t* rows = <const int64_t*>holder.hold(row_starts, np.int64, (n + 1,))
    cdef const int64_t* columns = <const int64_t*>holder.hold(column_starts, np.int64, (m + 1,))
    out = np.full((n, m), -INFINITY, scores.dtype)
    cdef void* best = holder.hold(out, out.dtype, (n, m))
    for i in prange(n, nogil=True, num_threads=threads, schedule="static"):
        for row in range(rows[i], rows[i + 1]):
            if wide:
                raise_to_runs(<const double*>score + row * width, columns, m, <double*>best + i * m)
            else:
                raise_to_runs(<const float*>score + row * width, columns, m, <float*>best + i * m)
    return out


cdef void mix_runs(
    const real* scores, const double* logs, const int64_t* starts, Py_ssize_t runs, real* out
) noexcept nogil:
    cdef Py_ssize_t run, column
    cdef double best, total, term
    for run in range(runs):
        best, total = -INFINITY, 0
        for column in range(starts[run], starts[run + 1]):
            best = max(best, scores[column] + logs[column])
        for column in range(starts[run], starts[run + 1]):
            term = scores[column] + logs[column]
            total += 1 if term == best else exp(term - best) if term > best - 40 else 0
        out[run] = <real>(best if total == 1 else best + log(total))


def mixed_runs(scores, log_shares, starts, int threads):
    """For each run of columns: the log of the sum of ``exp(scores + log_shares)``."""
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, n = len(scores), m = len(starts) - 1, width = starts[m]
    cdef bint wide = is_wide(scores.dtype)
    if starts[0] != 0 or (np.diff(starts) < 0).any():
        raise ValueError("Starts must rise from 0.")
    cdef const void* score = holder.hold(scores, scores.dtype, (n, width))
    cdef const double* logs = <const double*>holder.hold(log_shares, np.float64, (width,))
    cdef const int64_t* runs = <const int64_t*>holder.hold(starts, np.int64, (m + 1,))
    out = np.empty((n, m), scores.dtype)
    cdef void* mixed = holder.hold(out, out.dtype, (n, m))
    for i in prange(n, nogil=True, num_threads=threads, schedule="static"):
        if wide:
            mix_runs(<const double*>score + i * width, logs, runs, m, <double*>mixed + i * m)
        else:
            mix_runs(<const float*>score + i * width, logs, runs, m, <float*>mixed + i * m)
    return out
