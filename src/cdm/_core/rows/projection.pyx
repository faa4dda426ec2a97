"""Rows into a model's basis in one pass: centre, multiply, normalise, measure and store.

A row's results depend on that row alone.
"""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport NAN, sqrt

from cdm._core.forms.form cimport is_wide, next_line, real
from cdm._core.isa cimport MR, NR, Product
from cdm._core.rows.steps cimport Rows, Step

import numpy as np

cdef enum:
    CHUNK = 8 * MR


cdef inline void subtract(
    const real* row, const double* mean, Py_ssize_t depth, double* out
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(depth):
        out[k] = row[k] - mean[k]


cdef inline void keep(const double* features, Py_ssize_t count, real* out) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        out[k] = <real>features[k]


@cython.final
cdef class Projection(Step):
    """``z = (row - mean) @ directions.T``, or ``row - mean`` without directions.

    With ``precision``, z is then scaled so that ``sum(precision * z**2)`` is its width; a z of
    zero stays as it is, and one whose squares overflow becomes NaN.
    """

    cdef const double* mean
    cdef const double* precision
    cdef const double* weights
    cdef double* panels
    cdef Py_ssize_t padded, n_sums

    def __init__(self, mean, directions, precision, weights):
        cdef const double* rows
        cdef Py_ssize_t first
        depth = len(mean)
        width = depth if directions is None else len(directions)
        self.describe(depth, width, 2 * depth * (8 + (0 if directions is None else width)))
        self.padded = (self.width + NR - 1) // NR * NR
        self.room = self.padded + self.depth
        self.n_sums = len(weights)
        self.mean = <const double*>self.hold(mean, np.float64, (self.depth,))
        self.weights = <const double*>self.hold(weights, np.float64, (self.n_sums, self.width))
        if precision is not None:
            self.precision = <const double*>self.hold(precision, np.float64, (self.width,))
        if directions is not None:
            rows = <const double*>self.hold(directions, np.float64, (self.width, self.depth))
            self.panels = self.aligned(self.padded * self.depth)
            for first in range(0, self.width, NR):
                self.kernels.pack(
                    rows + first * self.depth, min(NR, self.width - first), self.depth, NULL, NULL,
                    self.panels + first * self.depth,
                )

    cdef double* aligned(self, Py_ssize_t count) except NULL:
        cdef char* memory = <char*>self.hold(np.empty(count + 8), np.float64, (count + 8,))
        return <double*>next_line(memory)

    def apply(self, rows, out, sums, factors, int threads):
        """Write the leading columns of z, ``z**2 @ weights.T``, and the scale of each row."""
        cdef Py_ssize_t chunk, n = len(rows), kept = min(out.shape[1], self.width)
        cdef Py_ssize_t height = min(n, CHUNK), room = height * (self.padded + self.depth + 8)
        cdef bint wide_rows = is_wide(rows.dtype), wide_out = is_wide(out.dtype)
        cdef const void* source = self.hold(rows, rows.dtype, (n, self.depth))
        cdef void* target = self.hold(out, out.dtype, (n, kept), True)
        cdef double* totals = <double*>self.hold(sums, np.float64, (n, self.n_sums), True)
        cdef double* scales = <double*>self.hold(factors, np.float64, (n,), True)
        threads = max(threads, 1)
        cdef double* work = self.aligned(threads * room)
        cdef double* features
        cdef double* centred
        cdef double* own
        cdef Py_ssize_t i, first, count
        for chunk in prange(
            (n + CHUNK - 1) // CHUNK, nogil=True, num_threads=threads, schedule="static"
        ):
            first = chunk * CHUNK
            count = min(CHUNK, n - first)
            features = work + threadid() * room
            centred = features + height * self.padded
            self.multiply(
                <const char*>source + first * self.depth * (8 if wide_rows else 4), wide_rows,
                self.depth, count, features, centred,
            )
            for i in range(first, first + count):
                own = features + (i - first) * self.padded
                scales[i] = self.finish(own, totals + i * self.n_sums)
                if wide_out:
                    keep(own, kept, <double*>target + i * kept)
                else:
                    keep(own, kept, <float*>target + i * kept)

    cdef void run(self, Rows rows, Py_ssize_t count, Rows out, double* work) noexcept nogil:
        cdef Py_ssize_t i
        self.multiply(rows.values, True, rows.stride, count, work, work + count * self.padded)
        for i in range(count):
            self.finish(work + i * self.padded, NULL)
            keep(work + i * self.padded, self.width, out.values + i * out.stride)

    cdef void multiply(
        self, const void* rows, bint wide, Py_ssize_t stride, Py_ssize_t count, double* features,
        double* centred,
    ) noexcept nogil:
        cdef Py_ssize_t i, panel, tile, depth = self.depth
        cdef double* gap
        cdef Product job
        for i in range(count):
            gap = centred + i * depth if self.panels != NULL else features + i * self.padded
            if wide:
                subtract(<const double*>rows + i * stride, self.mean, depth, gap)
            else:
                subtract(<const float*>rows + i * stride, self.mean, depth, gap)
        if self.panels == NULL:
            return
        job.depth, job.stride = depth, self.padded
        job.row_halves = job.column_halves = NULL
        for panel in range(self.padded // NR):
            job.panel = self.panels + panel * NR * depth
            for tile in range((count + MR - 1) // MR):
                i = tile * MR
                job.queries = centred + i * depth
                job.rows = min(MR, count - i)
                job.out = features + i * self.padded + panel * NR
                self.kernels.product(&job)

    cdef double finish(self, double* features, double* sums) noexcept nogil:
        cdef double squared, factor = 1
        cdef Py_ssize_t k
        if self.precision != NULL:
            squared = self.kernels.squares(features, self.precision, self.width)
            if not squared < 1e250:
                factor = NAN
            elif squared > 1e-250:
                factor = sqrt(self.width / squared)
            for k in range(self.width):
                features[k] *= factor
        for k in range(self.n_sums if sums != NULL else 0):
            sums[k] = self.kernels.squares(features, self.weights + k * self.width, self.width)
        return factor
