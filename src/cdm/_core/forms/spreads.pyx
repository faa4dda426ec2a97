"""The Normal-Gamma form: one logarithm for each feature of each pair."""

cimport cython
from libc.math cimport log
from libc.stdint cimport int64_t

from cdm._core.forms.form cimport Form, Tile, is_wide, read, real
from cdm._core.isa cimport MR, NR

import numpy as np


cdef struct Entries:
    const double* means
    const double* scatters   # NULL if all are zero
    const int64_t* sizes     # NULL if all are one
    const double* kappa
    Py_ssize_t depth
    double query_size


cdef inline double size_of(const Entries* entries, Py_ssize_t column) noexcept nogil:
    return entries.sizes[column] if entries.sizes != NULL else 1


cdef inline double base_at(const Entries* entries, Py_ssize_t position) noexcept nogil:
    return 1 + entries.scatters[position] if entries.scatters != NULL else 1


cdef inline double mean_weight(double kappa, double query_size, double both) noexcept nogil:
    return kappa / (kappa + both) * (query_size * query_size / both)


cdef inline void pack(const Entries* entries, const Tile* tile, real* panel) noexcept nogil:
    cdef Py_ssize_t k, column, depth = entries.depth
    cdef double size, previous = 0, own = entries.query_size
    cdef real* target
    cdef int c
    for c in range(NR):
        column = tile.column + min(c, tile.columns - 1)
        size = size_of(entries, column)
        panel[c] = <real>((own + size) / 2)
        panel[NR + c] = <real>(own * size / (own + size))
        panel[2 * NR + c] = <real>(size / own)
        for k in range(depth):
            target = panel + 3 * NR * (k + 1) + c
            target[0] = <real>entries.means[column * depth + k]
            target[NR] = <real>base_at(entries, column * depth + k)
            if size == previous:
                target[2 * NR] = target[2 * NR - 1]
            else:
                target[2 * NR] = <real>mean_weight(entries.kappa[k], own, own + size)
        previous = size


@cython.final
cdef class Spreads(Form):
    """``row_bias[i] + column_bias[j] - sum((shape + n / 2) * log(rate))``.

    ``n`` is the size of query i and entry j together, and ``rate`` their posterior rate, in units
    in which the prior's is 1. ``queries`` is ``(n_rows, 2, depth)``: means, then scatters. The
    logarithms are taken in its type; all else, and the scores, are float64. ``scatters`` and
    ``sizes`` are None for single rows.
    """

    cdef Entries entries
    cdef const char* queries
    cdef const void* shape
    cdef const double* row_bias
    cdef const double* column_bias
    cdef bint wide_logs
    cdef Py_ssize_t query_bytes

    def __init__(
        self, queries, double query_size, means, scatters, sizes, kappa, shape, row_bias,
        column_bias,
    ):
        n_rows, dtype = len(queries), queries.dtype
        n_columns, depth = means.shape
        self.describe(n_rows, n_columns, np.float64, (depth + 1) * 8 * dtype.itemsize)
        self.wide_logs = is_wide(dtype)
        self.queries = <const char*>self.hold(queries, dtype, (n_rows, 2, depth))
        self.query_bytes = 2 * depth * dtype.itemsize
        self.shape = self.hold(shape.astype(dtype), dtype, (depth,))
        self.row_bias = <const double*>self.hold(row_bias, np.float64, (n_rows,))
        self.column_bias = <const double*>self.hold(column_bias, np.float64, (n_columns,))
        self.entries.depth, self.entries.query_size = depth, query_size
        self.entries.kappa = <const double*>self.hold(kappa, np.float64, (depth,))
        self.entries.means = <const double*>self.hold(means, np.float64, means.shape)
        if sizes is not None:
            self.entries.sizes = <const int64_t*>self.hold(sizes, np.int64, (n_columns,))
            self.entries.scatters = <const double*>self.hold(scatters, np.float64, means.shape)
        self.panel_bytes = 3 * NR * (depth + 1) * dtype.itemsize
        self.work_bytes = MR * NR * sizeof(double)

    cdef void load(self, Tile* tile) noexcept nogil:
        if self.wide_logs:
            pack(&self.entries, tile, <double*>tile.panel)
        else:
            pack(&self.entries, tile, <float*>tile.panel)

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef double* out
        cdef int r, c
        self.variant.real[self.wide_logs].spreads(
            self.queries + tile.row * self.query_bytes, tile.rows, self.entries.depth, self.shape,
            tile.panel, tile.work,
        )
        for r in range(tile.rows):
            out = <double*>tile.out + r * tile.stride
            for c in range(tile.columns):
                out[c] = self.row_bias[tile.row + r] + self.column_bias[tile.column + c]
                out[c] -= (<double*>tile.work)[r * NR + c]
            for c in range(tile.columns, NR):
                out[c] = 0

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef const Entries* entries = &self.entries
        cdef const char* query = self.queries + row * self.query_bytes
        cdef Py_ssize_t k, depth = entries.depth
        cdef double own = entries.query_size, size = size_of(entries, column)
        cdef double x, y, mean, rate, total = 0
        for k in range(depth):
            x, y = read(query, k, self.wide_logs), entries.means[column * depth + k]
            mean = x + size / own * y
            rate = base_at(entries, column * depth + k) + read(query, depth + k, self.wide_logs)
            rate += own * size / (own + size) * (x - y) * (x - y)
            rate += mean_weight(entries.kappa[k], own, own + size) * mean * mean
            total += (read(self.shape, k, self.wide_logs) + (own + size) / 2) * log(rate)
        return self.row_bias[row] + self.column_bias[column] - total
