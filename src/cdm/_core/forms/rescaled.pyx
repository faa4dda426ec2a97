"""A scale and an offset after any form."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t

from cdm._core.forms.form cimport Form, Tile, read, real, whole_lines, write
from cdm._core.isa cimport MR, NR, lowest_bit

import numpy as np


cdef struct Columns:
    double scale[NR]
    double offset[NR]
    double least_scale
    double most_scale
    double most_offset


cdef inline void rescale_row(
    real* scores, const Columns* columns, double scale, double offset
) noexcept nogil:
    cdef int c
    for c in range(NR):
        scores[c] = <real>(scores[c] * (scale + columns.scale[c]) + (offset + columns.offset[c]))


@cython.final
cdef class Rescaled(Form):
    """``inner * (rows[i, 0] + columns[j, 0]) + rows[i, 1] + columns[j, 1]``.

    Every scale must be positive. ``rows`` and ``columns`` cover the whole matrix even when
    ``inner`` is one block of it.
    """

    cdef Form inner
    cdef const double* rows
    cdef const double* columns

    def __init__(self, Form inner not None, rows, columns):
        dtype = np.float64 if inner.wide else np.float32
        self.describe(inner.n_rows, inner.n_columns, dtype, inner.cost + 8)
        self.first_row, self.first_column = inner.first_row, inner.first_column
        self.inner = inner
        n_rows = max(len(rows), self.first_row + self.n_rows)
        n_columns = max(len(columns), self.first_column + self.n_columns)
        self.rows = <const double*>self.hold(rows, np.float64, (n_rows, 2))
        self.columns = <const double*>self.hold(columns, np.float64, (n_columns, 2))
        self.panel_bytes = inner.panel_bytes + whole_lines(sizeof(Columns))
        self.work_bytes = inner.work_bytes

    cdef void load(self, Tile* tile) noexcept nogil:
        cdef Columns* columns = <Columns*>(tile.panel + self.inner.panel_bytes)
        cdef const double* source
        cdef int c
        self.inner.load(tile)
        columns.least_scale = INFINITY
        columns.most_scale = columns.most_offset = -INFINITY
        for c in range(NR):
            source = self.columns + 2 * (tile.column + min(c, tile.columns - 1))
            columns.scale[c], columns.offset[c] = source[0], source[1]
            columns.least_scale = min(columns.least_scale, source[0])
            columns.most_scale = max(columns.most_scale, source[0])
            columns.most_offset = max(columns.most_offset, source[1])

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef const Columns* columns = <Columns*>(tile.panel + self.inner.panel_bytes)
        cdef const double* row
        cdef int r
        self.inner.fill(tile)
        for r in range(tile.rows):
            row = self.rows + 2 * (tile.row + r)
            if self.wide:
                rescale_row(<double*>tile.out + r * tile.stride, columns, row[0], row[1])
            else:
                rescale_row(<float*>tile.out + r * tile.stride, columns, row[0], row[1])

    cdef bint select(self, Tile* tile, const double* floors) noexcept nogil:
        cdef const Columns* columns = <Columns*>(tile.panel + self.inner.panel_bytes)
        cdef const double* row
        cdef double inner_floors[MR]
        cdef double needed, score
        cdef uint64_t bits
        cdef int r, c
        # The lowest inner score from which any of these columns could reach the floor.
        for r in range(tile.rows):
            row = self.rows + 2 * (tile.row + r)
            needed = floors[r] - row[1] - columns.most_offset
            needed -= 1e-6 * (fabs(floors[r]) + fabs(row[1]) + fabs(columns.most_offset))
            inner_floors[r] = needed / (
                row[0] + (columns.most_scale if needed > 0 else columns.least_scale)
            )
        if not self.inner.select(tile, inner_floors):
            return False
        for r in range(tile.rows):
            row = self.rows + 2 * (tile.row + r)
            bits = tile.hits[r]
            while bits:
                c = lowest_bit(bits)
                bits &= bits - 1
                score = read(tile.out, r * NR + c, self.wide) * (row[0] + columns.scale[c])
                write(tile.out, r * NR + c, self.wide, score + (row[1] + columns.offset[c]))
        return True

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef double scale = self.rows[2 * row] + self.columns[2 * column]
        cdef double offset = self.rows[2 * row + 1] + self.columns[2 * column + 1]
        return self.inner.pair(work, row, column) * scale + offset

    cdef void expect(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        self.inner.expect(row, column)
