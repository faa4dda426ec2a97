"""A strictly increasing, piecewise-linear map after any form."""

cimport cython
from libc.math cimport NAN, fabs, isfinite
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

from cdm._core.forms.form cimport Form, Tile, read, real, whole_lines, write
from cdm._core.isa cimport MR, NR, lowest_bit

import numpy as np


cdef struct Floors:
    # The same rows meet panel after panel, and their floors seldom change.
    double outer[MR]
    double inner[MR]
    bint known


cdef enum:
    # A float's sign, exponent and next bit: two buckets for each power of two.
    BUCKET_SHIFT = 22
    BUCKETS = 1 << (32 - BUCKET_SHIFT)
    # Of a segment's row in the table of pieces.
    START = 0
    END = 1
    VALUE = 2
    SLOPE = 3


cdef void bend_row(real* scores, const real* pieces, const int32_t* first_piece) noexcept nogil:
    """The time does not grow with the knots: a score's leading bits all but name its piece."""
    cdef const real* piece
    cdef float narrow
    cdef uint32_t bits
    cdef int c
    for c in range(NR):
        narrow = <float>scores[c]
        memcpy(&bits, &narrow, 4)
        piece = pieces + 4 * first_piece[bits >> BUCKET_SHIFT]
        piece += 4 * (scores[c] >= piece[END])
        while scores[c] >= piece[END]:
            piece += 4
        scores[c] = piece[VALUE] + piece[SLOPE] * (scores[c] - piece[START])


cdef void lay_out(
    real* pieces, const double* knots, const double* slopes, int count, double first_value
) noexcept nogil:
    """Each piece starts at the rounded end of the last, so that rounding cannot swap two scores."""
    cdef real value = <real>first_value
    cdef int k
    for k in range(count + 1):
        pieces[START] = <real>knots[max(k - 1, 0)]
        pieces[END] = <real>knots[k] if k < count else NAN
        pieces[VALUE], pieces[SLOPE] = value, <real>slopes[k]
        value = pieces[VALUE] + pieces[SLOPE] * (pieces[END] - pieces[START])
        pieces += 4


cdef void find_first_pieces(int32_t* first_piece, const double* knots, int count) noexcept nogil:
    """For each bucket, the knots that lie safely below all of it."""
    cdef uint32_t bits, bucket
    cdef float lowest
    cdef int place, below = 0
    for place in range(BUCKETS):
        # In ascending order. The negative buckets come last in memory, and fall as they go.
        bucket = BUCKETS - 1 - place if place < BUCKETS // 2 else place - BUCKETS // 2
        bits = (bucket + (place < BUCKETS // 2)) << BUCKET_SHIFT
        memcpy(&lowest, &bits, 4)
        while place and below < count and knots[below] < lowest - 1e-6 * fabs(lowest):
            below += 1
        first_piece[bucket] = below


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
    cdef void* pieces
    cdef int32_t first_piece[BUCKETS]

    def __init__(self, Form inner not None, knots, values, slopes):
        dtype = np.float64 if inner.wide else np.float32
        self.describe(inner.n_rows, inner.n_columns, dtype, inner.cost + 16)
        self.first_row, self.first_column = inner.first_row, inner.first_column
        self.inner, self.count = inner, max(len(knots), 1)
        self.knots = <const double*>self.hold(knots, np.float64, (self.count,))
        self.values = <const double*>self.hold(values, np.float64, (self.count,))
        self.slopes = <const double*>self.hold(slopes, np.float64, (self.count + 1,))
        self.pieces = self.make((self.count + 1, 4), dtype)
        if self.wide:
            lay_out(<double*>self.pieces, self.knots, self.slopes, self.count, self.values[0])
        else:
            lay_out(<float*>self.pieces, self.knots, self.slopes, self.count, self.values[0])
        find_first_pieces(self.first_piece, self.knots, self.count)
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
                bend_row(<double*>row, <double*>self.pieces, self.first_piece)
            else:
                bend_row(<float*>row, <float*>self.pieces, self.first_piece)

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

    cdef double after(self, double score, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return self.bent(self.inner.after(score, row, column))

    cdef void expect(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        self.inner.expect(row, column)
