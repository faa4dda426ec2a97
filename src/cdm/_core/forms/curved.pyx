"""A strictly increasing, piecewise-linear map after any form."""

cimport cython
from libc.math cimport fabs, isfinite
from libc.stdint cimport uint64_t

from cdm._core.forms.form cimport Form, Tile, read, real, whole_lines, write
from cdm._core.isa cimport MR, NR, lowest_bit

import numpy as np


cdef struct Floors:
    # The same rows meet panel after panel, and their floors seldom change.
    double outer[MR]
    double inner[MR]
    bint known


cdef void bend_row(
    real* scores, const double* knots, const double* slopes, int count, double first_value
) noexcept nogil:
    """A sum of terms that each never fall, so that rounding cannot swap two scores."""
    cdef real sums[NR]
    cdef real part, width, knot = <real>knots[0], slope = <real>slopes[0]
    cdef int c, k
    for c in range(NR):
        part = scores[c] - knot
        sums[c] = <real>first_value + slope * (part if part < 0 else 0)
    for k in range(1, count):
        knot, slope, width = <real>knots[k - 1], <real>slopes[k], <real>(knots[k] - knots[k - 1])
        for c in range(NR):
            part = scores[c] - knot
            part = part if part > 0 else 0
            sums[c] += slope * (part if part < width else width)
    knot, slope = <real>knots[count - 1], <real>slopes[count]
    for c in range(NR):
        part = scores[c] - knot
        scores[c] = sums[c] + slope * (0 if part < 0 else part)


cdef inline int segment(const double* edges, int count, double position) noexcept nogil:
    cdef int k, below = 0
    for k in range(count):
        below += edges[k] <= position
    return below


@cython.final
cdef class Curved(Form):
    """``inner`` through ``values`` at ``knots``, with positive ``slopes`` around and between."""

    cdef Form inner
    cdef const double* knots
    cdef const double* values
    cdef const double* slopes
    cdef int count

    def __init__(self, Form inner not None, knots, values, slopes):
        dtype = np.float64 if inner.wide else np.float32
        self.describe(inner.n_rows, inner.n_columns, dtype, inner.cost + 16)
        self.first_row, self.first_column = inner.first_row, inner.first_column
        self.inner, self.count = inner, max(len(knots), 1)
        self.knots = <const double*>self.hold(knots, np.float64, (self.count,))
        self.values = <const double*>self.hold(values, np.float64, (self.count,))
        self.slopes = <const double*>self.hold(slopes, np.float64, (self.count + 1,))
        self.panel_bytes = inner.panel_bytes
        self.work_bytes = inner.work_bytes + whole_lines(sizeof(Floors))

    cdef double bent(self, double score) noexcept nogil:
        cdef int k = segment(self.knots, self.count, score), start = max(k - 1, 0)
        return self.values[start] + self.slopes[k] * (score - self.knots[start])

    cdef double floor_before(self, double floor) noexcept nogil:
        """A little below the lowest inner score that reaches it."""
        if not isfinite(floor):
            return floor
        floor -= 1e-6 * (1 + fabs(floor))
        cdef int k = segment(self.values, self.count, floor), start = max(k - 1, 0)
        return self.knots[start] + (floor - self.values[start]) / self.slopes[k]

    cdef void load(self, Tile* tile) noexcept nogil:
        self.inner.load(tile)

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef char* row
        cdef int r
        self.inner.fill(tile)
        for r in range(tile.rows):
            row = tile.out + r * tile.stride * self.itemsize
            if self.wide:
                bend_row(<double*>row, self.knots, self.slopes, self.count, self.values[0])
            else:
                bend_row(<float*>row, self.knots, self.slopes, self.count, self.values[0])

    cdef bint select(self, Tile* tile, const double* floors) noexcept nogil:
        cdef Floors* last = <Floors*>(tile.work + self.inner.work_bytes)
        cdef uint64_t bits
        cdef Py_ssize_t place
        cdef int r
        if not last.known:
            last.known = True
            for r in range(MR):
                last.inner[r] = self.floor_before(0)
        for r in range(tile.rows):
            if floors[r] != last.outer[r]:
                last.outer[r], last.inner[r] = floors[r], self.floor_before(floors[r])
        if not self.inner.select(tile, last.inner):
            return False
        for r in range(tile.rows):
            bits = tile.hits[r]
            while bits:
                place = r * NR + lowest_bit(bits)
                bits &= bits - 1
                write(tile.out, place, self.wide, self.bent(read(tile.out, place, self.wide)))
        return True

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return self.bent(self.inner.pair(work, row, column))

    cdef void expect(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        self.inner.expect(row, column)
