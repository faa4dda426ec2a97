"""Steps from rows to features, in float64. A batch and a small call run the same ones.

A step is immutable, so threads can share it. A row's result depends on that row alone. A step reads
the first ``depth`` columns of what it is given.
"""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport exp, fabs, sqrt, tanh
from libc.stdint cimport int64_t

from cdm._core.forms.form cimport is_wide, read
from cdm._core.isa cimport MR, active

import numpy as np

cdef enum:
    CHUNK = 8 * MR


cdef class Step(Holder):
    cdef int describe(self, Py_ssize_t depth, Py_ssize_t width, double cost) except -1:
        self.depth, self.width, self.cost = depth, width, cost
        self.kernels = &active().real[True]
        return 0

    cdef void run(self, Rows rows, Py_ssize_t count, Rows out, double* work) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            self.map_row(rows.values + i * rows.stride, out.values + i * out.stride)

    cdef void map_row(self, const double* row, double* out) noexcept nogil:
        pass

    def fill(self, rows, out, int threads):
        """Write the features of float32 or float64 rows."""
        cdef Holder holder = Holder()
        cdef Py_ssize_t chunk, first, count, k, n = len(rows)
        cdef Py_ssize_t depth = max(rows.shape[1], self.depth)
        cdef Py_ssize_t height = min(n, CHUNK), room = height * (depth + self.room)
        cdef bint wide = is_wide(rows.dtype)
        cdef const void* source = holder.hold(rows, rows.dtype, (n, depth))
        cdef double* target = <double*>holder.hold(out, np.float64, (n, self.width), True)
        threads = max(threads, 1)
        cdef double* work = <double*>holder.make((threads, room), np.float64)
        cdef double* own
        for chunk in prange(
            (n + CHUNK - 1) // CHUNK, nogil=True, num_threads=threads, schedule="static"
        ):
            first, own = chunk * CHUNK, work + threadid() * room
            count = min(CHUNK, n - first)
            for k in range(count * depth):
                own[k] = read(source, first * depth + k, wide)
            self.run(
                Rows(own, depth), count, Rows(target + first * self.width, self.width),
                own + height * depth,
            )


cdef class Several(Step):
    cdef void** steps
    cdef Py_ssize_t count

    cdef int gather(self, steps) except -1:
        cdef Step step
        self.steps = <void**>self.make((len(steps),), np.intp)
        for step in steps:
            self.held.append(step)
            self.steps[self.count], self.count = <void*>step, self.count + 1
        self.room = max([(<Step>step).room for step in steps])
        return 0


@cython.final
cdef class Chain(Several):
    """One step after another."""

    cdef Py_ssize_t widest

    def __init__(self, *steps):
        if any([last.width < step.depth for last, step in zip(steps, steps[1:])]):
            raise ValueError("A step needs more columns than the one before it gives.")
        self.describe(steps[0].depth, steps[-1].width, sum([step.cost for step in steps]))
        self.gather(steps)
        self.widest = max([step.width for step in steps])
        self.room += 2 * self.widest

    cdef void run(self, Rows rows, Py_ssize_t count, Rows out, double* work) noexcept nogil:
        cdef Py_ssize_t place, size = count * self.widest
        cdef Rows target
        for place in range(self.count):
            target = out if place == self.count - 1 else Rows(work + place % 2 * size, self.widest)
            (<Step>self.steps[place]).run(rows, count, target, work + 2 * size)
            rows = target


@cython.final
cdef class Joined(Several):
    """The features of several steps side by side."""

    def __init__(self, *steps):
        depth, width = max([step.depth for step in steps]), sum([step.width for step in steps])
        self.describe(depth, width, sum([step.cost for step in steps]))
        self.gather(steps)

    cdef void run(self, Rows rows, Py_ssize_t count, Rows out, double* work) noexcept nogil:
        cdef Py_ssize_t place
        for place in range(self.count):
            (<Step>self.steps[place]).run(rows, count, out, work)
            out.values += (<Step>self.steps[place]).width


@cython.final
cdef class Taken(Step):
    """``row[columns]``"""

    cdef const int64_t* columns

    def __init__(self, columns):
        if columns.min(initial=0) < 0:
            raise ValueError("A column cannot be negative.")
        self.describe(columns.max(initial=-1) + 1, len(columns), 4 * len(columns))
        self.columns = <const int64_t*>self.hold(columns.copy(), np.int64, (self.width,))

    cdef void map_row(self, const double* row, double* out) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.width):
            out[k] = row[self.columns[k]]


@cython.final
cdef class Scaled(Step):
    """``(row - mean) * factors``, kept from ``least`` to ``most``. A factor of 0 always gives 0."""

    cdef const double* mean
    cdef const double* factors
    cdef double least, most

    def __init__(self, mean, factors, double least, double most):
        self.describe(len(mean), len(mean), 8 * len(mean))
        self.mean = <const double*>self.hold(mean, np.float64, (self.depth,))
        self.factors = <const double*>self.hold(factors, np.float64, (self.depth,))
        self.least, self.most = least, most

    cdef void map_row(self, const double* row, double* out) noexcept nogil:
        cdef const double* mean = self.mean
        cdef const double* factors = self.factors
        cdef double value, least = self.least, most = self.most
        cdef Py_ssize_t k
        for k in range(self.depth):
            value = (row[k] - mean[k]) * factors[k]
            value = value if value == value else 0
            value = value if value > least else least
            out[k] = value if value < most else most


@cython.final
cdef class Squares(Step):
    """``weights @ row**2 + constants``"""

    cdef const double* weights
    cdef const double* constants

    def __init__(self, weights, constants):
        self.describe(weights.shape[1], len(weights), 4 * weights.size)
        self.weights = <const double*>self.hold(weights, np.float64, weights.shape)
        self.constants = <const double*>self.hold(constants, np.float64, (self.width,))

    cdef void map_row(self, const double* row, double* out) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.width):
            out[k] = self.kernels.squares(row, self.weights + k * self.depth, self.depth)
            out[k] += self.constants[k]


@cython.final
cdef class UnitLength(Step):
    """``row / max(|row|, least)``, also where the squares would overflow or underflow."""

    cdef double least

    def __init__(self, Py_ssize_t depth, double least):
        self.describe(depth, depth, 16 * depth)
        self.least = least

    cdef void map_row(self, const double* row, double* out) noexcept nogil:
        cdef double factor, largest = 1e-300, squared = self.kernels.dot(row, row, NULL, self.depth)
        cdef Py_ssize_t k
        if 1e-200 < squared < 1e200:
            factor = 1 / max(sqrt(squared), self.least)
        else:
            for k in range(self.depth):
                largest = max(largest, fabs(row[k]))
            for k in range(self.depth):
                out[k] = row[k] / largest
            row, squared = out, self.kernels.dot(out, out, NULL, self.depth)
            factor = 1 / max(sqrt(squared), self.least / largest, 1e-300)
        for k in range(self.depth):
            out[k] = row[k] * factor


@cython.final
cdef class Radial(Step):
    """A Gaussian kernel, from a row's squared length and then its product with each landmark."""

    cdef const double* squares
    cdef double sharpness

    def __init__(self, squares, double sharpness):
        self.describe(len(squares) + 1, len(squares), 64 * len(squares))
        self.squares = <const double*>self.hold(squares, np.float64, (self.width,))
        self.sharpness = sharpness

    cdef void map_row(self, const double* row, double* out) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.width):
            out[k] = exp(-self.sharpness * (row[0] - 2 * row[k + 1] + self.squares[k]))


@cython.final
cdef class Interpolated(Step):
    """Each column through straight lines between its ``knots``, which may repeat, and ``values``.

    Beyond the knots it goes on by ``tails * tanh(slopes * distance)``.
    """

    cdef const double* knots
    cdef const double* values
    cdef const double* slopes
    cdef const double* tails
    cdef Py_ssize_t count

    def __init__(self, knots, values, slopes, tails):
        self.describe(len(knots), len(knots), 128 * len(knots))
        self.count = max(knots.shape[1], 1)
        self.knots = <const double*>self.hold(knots, np.float64, (self.depth, self.count))
        self.values = <const double*>self.hold(values, np.float64, (self.depth, self.count))
        self.slopes = <const double*>self.hold(slopes, np.float64, (self.depth,))
        self.tails = <const double*>self.hold(tails, np.float64, (self.depth,))

    cdef void map_row(self, const double* row, double* out) noexcept nogil:
        cdef Py_ssize_t k, below, span, last = self.count - 1
        cdef const double* knots
        cdef const double* values
        cdef double share
        for k in range(self.depth):
            knots, values = self.knots + k * self.count, self.values + k * self.count
            if not knots[0] < row[k] < knots[last]:
                below = 0 if row[k] <= knots[0] else last
                share = tanh((row[k] - knots[below]) * self.slopes[k]) if self.slopes[k] else 0
                out[k] = values[below] + self.tails[k] * share
                continue
            below, span = 0, last
            while span > 1:
                below += span // 2 if knots[below + span // 2] <= row[k] else 0
                span -= span // 2
            share = (row[k] - knots[below]) / (knots[below + 1] - knots[below])
            out[k] = values[below] + share * (values[below + 1] - values[below])
