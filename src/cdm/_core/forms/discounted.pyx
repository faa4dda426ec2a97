"""Any form, in which some queries and entries can give no evidence for a match."""

cimport cython
from libc.math cimport hypot
from libc.stdint cimport uint8_t, uint64_t

from cdm._core.forms.form cimport Form, Tile, read, write
from cdm._core.isa cimport NR, lowest_bit

import numpy as np


cdef inline double discounted(double score) noexcept nogil:
    """``min(s, 0)`` with its corner rounded, so that it is negative and strictly increasing."""
    cdef double half = score / 2, corner = 0.05, root = hypot(half, corner)
    return half - root if half < 0 else -corner * corner / (half + root)


@cython.final
cdef class Discounted(Form):
    """``inner``, made negative in the marked ``rows`` and ``columns`` of the whole matrix."""

    cdef Form inner
    cdef const uint8_t* rows
    cdef const uint8_t* columns

    def __init__(self, Form inner not None, rows, columns):
        dtype = np.float64 if inner.wide else np.float32
        self.describe(inner.n_rows, inner.n_columns, dtype, inner.cost + 8)
        self.first_row, self.first_column = inner.first_row, inner.first_column
        self.inner = inner
        n_rows = max(len(rows), self.first_row + self.n_rows)
        n_columns = max(len(columns), self.first_column + self.n_columns)
        self.rows = <const uint8_t*>self.hold(rows, np.bool_, (n_rows,))
        self.columns = <const uint8_t*>self.hold(columns, np.bool_, (n_columns,))
        self.panel_bytes, self.work_bytes = inner.panel_bytes, inner.work_bytes

    cdef inline void discount(self, Tile* tile, int r, int c, Py_ssize_t place) noexcept nogil:
        if self.rows[tile.row + r] or self.columns[tile.column + c]:
            write(tile.out, place, self.wide, discounted(read(tile.out, place, self.wide)))

    cdef void load(self, Tile* tile) noexcept nogil:
        self.inner.load(tile)

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef int r, c
        self.inner.fill(tile)
        for r in range(tile.rows):
            for c in range(tile.columns):
                self.discount(tile, r, c, r * tile.stride + c)

    cdef bint select(self, Tile* tile, const double* floors) noexcept nogil:
        cdef uint64_t bits
        cdef int r, c
        # No score rises, so the same floors miss none.
        if not self.inner.select(tile, floors):
            return False
        for r in range(tile.rows):
            bits = tile.hits[r]
            while bits:
                c = lowest_bit(bits)
                bits &= bits - 1
                if c < tile.columns:
                    self.discount(tile, r, c, r * NR + c)
        return True

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef double score = self.inner.pair(work, row, column)
        return discounted(score) if self.rows[row] or self.columns[column] else score

    cdef double after(self, double score, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        score = self.inner.after(score, row, column)
        return discounted(score) if self.rows[row] or self.columns[column] else score

    cdef void expect(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        self.inner.expect(row, column)
