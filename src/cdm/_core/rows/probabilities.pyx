"""Single passes over rows that hold the class probabilities of several tasks side by side.

Task t has the columns from ``starts[t]`` to ``starts[t + 1]``.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

from cdm._core.forms.form cimport Holder, is_wide, real
from cdm._core.isa cimport MIX_WIDTH, Kernels, active

import numpy as np


cdef struct Layout:
    Py_ssize_t tasks
    const int64_t* starts
    const double* weights
    const double* losses      # each matrix [true, predicted], its rows padded
    const int64_t* loss_at    # where each task's matrix begins, or -1 for the 0/1 loss
    const Kernels* variant


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + MIX_WIDTH - 1) // MIX_WIDTH * MIX_WIDTH


cdef const int64_t* hold_starts(Holder holder, starts) except NULL:
    if starts[0] != 0 or (np.diff(starts) < 1).any():
        raise ValueError("Starts must rise from 0.")
    return <const int64_t*>holder.hold(starts, np.int64, (len(starts),))


cdef double row_error(const real* row, const int64_t* starts, Py_ssize_t tasks) noexcept nogil:
    cdef double total, worst = 0
    cdef bint valid = True
    cdef Py_ssize_t task, k
    for task in range(tasks):
        total = 0
        for k in range(starts[task], starts[task + 1]):
            total += row[k]
            valid &= row[k] >= 0
        worst = max(worst, fabs(total - 1))
    return worst if valid else INFINITY


def sum_errors(rows, starts, int threads):
    """How far from 1 each row's worst task sums. Infinity if a value is negative or NaN."""
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, count = len(rows), tasks = len(starts) - 1
    cdef const int64_t* start = hold_starts(holder, starts)
    cdef Py_ssize_t depth = start[tasks]
    cdef bint wide = is_wide(rows.dtype)
    cdef const void* values = holder.hold(rows, rows.dtype, (count, depth))
    out = np.empty(count)
    cdef double* errors = <double*>holder.hold(out, np.float64, (count,), True)
    for i in prange(count, nogil=True, num_threads=threads, schedule="static"):
        if wide:
            errors[i] = row_error(<const double*>values + i * depth, start, tasks)
        else:
            errors[i] = row_error(<const float*>values + i * depth, start, tasks)
    return out


cdef inline void other_classes(const double* shares, Py_ssize_t count, double* out) noexcept nogil:
    """One minus each probability, as the sum of the others, so that a tiny one survives."""
    cdef double before = 0, after = 0
    cdef Py_ssize_t k
    for k in range(count):
        out[k] = before
        before += shares[k]
    for k in range(count - 1, -1, -1):
        out[k] += after
        after += shares[k]


cdef void row_costs(
    const double* row, const Layout* layout, double* costs, real* out, double* summary
) noexcept nogil:
    cdef Py_ssize_t task, k, count
    cdef double weight, least, last, lasts = 0, leasts = 0
    for task in range(layout.tasks):
        count, weight = layout.starts[task + 1] - layout.starts[task], layout.weights[task]
        if layout.loss_at[task] < 0:
            other_classes(row, count, costs)
        else:
            layout.variant.mix_rows(
                row, layout.losses + layout.loss_at[task], count, padded(count), costs
            )
        row += count
        last = 0
        if summary != NULL:
            count -= 1
            least = last = costs[count]
            for k in range(count):
                least = min(least, costs[k])
            lasts += weight * last
            leasts += weight * least
        for k in range(count):
            out[k] = <real>(weight * (costs[k] - last))
        out += count
    if summary != NULL:
        summary[0], summary[1] = lasts, leasts


cdef class Losses(Holder):
    """A weight for each task, and a matrix ``[predicted, true]`` or None for the 0/1 loss."""

    cdef Layout layout
    cdef Py_ssize_t depth, most_classes

    def __init__(self, starts, matrices, weights):
        cdef Py_ssize_t tasks = len(starts) - 1
        self.layout.starts = hold_starts(self, starts)
        sizes, packed, places, used = np.diff(starts), [np.empty(0)], {}, 0
        loss_at = np.full(tasks, -1, np.int64)
        for task, (size, matrix) in enumerate(zip(sizes, matrices, strict=True)):
            if matrix is None:
                continue
            if matrix.shape != (size, size):
                raise ValueError("A loss does not fit its task.")
            if id(matrix) not in places:
                block = np.zeros((size, padded(size)))
                block[:, :size] = matrix.T
                packed.append(block.ravel())
                places[id(matrix)], used = used, used + block.size
            loss_at[task] = places[id(matrix)]
        self.layout.losses = <const double*>self.hold(np.concatenate(packed), np.float64, (used,))
        self.layout.loss_at = <const int64_t*>self.hold(loss_at, np.int64, (tasks,))
        self.layout.weights = <const double*>self.hold(weights, np.float64, (tasks,))
        self.layout.variant = active()
        self.layout.tasks, self.depth, self.most_classes = tasks, starts[tasks], sizes.max()

    def costs(self, rows, out, summary, int threads):
        """Write the weighted cost of predicting each class, when ``rows`` give the truth.

        With a ``summary`` of shape ``(n, 2)``, each task's last class is left out and its cost
        taken from the others. The summary gets the total of those costs, then the total of each
        task's least.
        """
        cdef Holder holder = Holder()
        cdef Py_ssize_t i, k, count = len(rows), depth = self.depth
        cdef Py_ssize_t width = depth if summary is None else depth - self.layout.tasks
        cdef Py_ssize_t room = padded(self.most_classes) + padded(depth)
        cdef bint wide = is_wide(rows.dtype), wide_out = is_wide(out.dtype)
        cdef const void* values = holder.hold(rows, rows.dtype, (count, depth))
        cdef void* target = holder.hold(out, out.dtype, (count, width), True)
        cdef double* work = <double*>holder.make((max(threads, 1), room), np.float64)
        cdef double* totals = NULL
        cdef double* own_totals
        cdef double* own
        cdef const double* row
        if summary is not None:
            totals = <double*>holder.hold(summary, np.float64, (count, 2), True)
        for i in prange(count, nogil=True, num_threads=max(threads, 1), schedule="static"):
            own = work + threadid() * room
            own_totals = totals + 2 * i if totals != NULL else NULL
            if wide:
                row = <const double*>values + i * depth
            else:
                for k in range(depth):
                    own[k] = (<const float*>values)[i * depth + k]
                row = own
            if wide_out:
                row_costs(row, &self.layout, own + depth, <double*>target + i * width, own_totals)
            else:
                row_costs(row, &self.layout, own + depth, <float*>target + i * width, own_totals)


cdef void row_without_last(
    const real* row, const int64_t* starts, Py_ssize_t tasks, real* out
) noexcept nogil:
    cdef Py_ssize_t task, k
    for task in range(tasks):
        for k in range(starts[task], starts[task + 1] - 1):
            out[k - task] = row[k]


def without_last_classes(rows, starts, int threads):
    """A copy of the rows that lacks the last column of each task."""
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, count = len(rows), tasks = len(starts) - 1
    cdef const int64_t* start = hold_starts(holder, starts)
    cdef Py_ssize_t depth = start[tasks], width = depth - tasks
    cdef bint wide = is_wide(rows.dtype)
    cdef const void* values = holder.hold(rows, rows.dtype, (count, depth))
    out = np.empty((count, width), rows.dtype)
    cdef void* kept = holder.hold(out, out.dtype, (count, width), True)
    for i in prange(count, nogil=True, num_threads=threads, schedule="static"):
        if wide:
            row_without_last(
                <const double*>values + i * depth, start, tasks, <double*>kept + i * width
            )
        else:
            row_without_last(
                <const float*>values + i * depth, start, tasks, <float*>kept + i * width
            )
    return out
