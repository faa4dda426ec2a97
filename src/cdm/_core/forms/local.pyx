"""The form of expected losses under each query's own discriminant."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport uint64_t

from cdm._core.rows.discriminant cimport Discriminants, softmax, subtract
from cdm._core.forms.form cimport Form, Tile, first_bits, whole_lines
from cdm._core.isa cimport MR, lowest_bit

import numpy as np

# The share of the range of the loss that orders entries of equal risk by nearness.
cdef double TIE_BREAK = 1e-9
# Far more than the relative rounding error of a squared distance that comes from a product.
cdef double ROUNDING = 1e-10


@cython.final
cdef class Local(Form):
    """Minus the expected loss inside a query's radius; outside, a score below all of those.

    ``nearness`` gives minus the squared Euclidean distance from the queries of ``models`` to
    ``entries``, up to rounding. It finds the few entries that may be inside, and only those are
    scored one by one. The queries are rows ``first_row`` onwards of the whole matrix.
    """

    cdef Discriminants models
    cdef Form nearness
    cdef const double* entries
    cdef double* rims  # (n_rows,): an entry with less nearness than this is surely outside

    def __init__(
        self, Discriminants models not None, Form nearness not None, entries, Py_ssize_t first_row=0
    ):
        cdef Py_ssize_t row, depth = models.depth
        cdef const double* query
        if not nearness.wide or nearness.first_row or nearness.first_column or first_row < 0:
            raise ValueError("Nearness must be a whole float64 matrix, placed at a row from 0 on.")
        if nearness.n_rows != models.n_queries:
            raise ValueError("Each query needs one discriminant.")
        # Any entry may be inside.
        cost = nearness.cost + models.most_classes * (2 * depth + 64)
        self.describe(nearness.n_rows, nearness.n_columns, np.float64, cost)
        self.models, self.nearness, self.first_row = models, nearness, first_row
        self.entries = <const double*>self.hold(entries, np.float64, (self.n_columns, depth))
        self.rims = <double*>self.make((self.n_rows,), np.float64)
        for row in range(self.n_rows):
            query = models.queries + row * depth
            self.rims[row] = -models.reaches[row] - ROUNDING * (
                models.reaches[row] + self.kernels.dot(query, query, NULL, depth)
            )
        self.panel_bytes = nearness.panel_bytes
        # Work: that of nearness, then an offset from the query, then a posterior.
        self.work_bytes = nearness.work_bytes + whole_lines(8 * (depth + models.most_classes))

    cdef void load(self, Tile* tile) noexcept nogil:
        self.nearness.load(tile)

    cdef inline double outside(self, double squared) noexcept nogil:
        return -self.models.worst_loss - self.models.loss_range * squared

    cdef inline void rescore(self, Tile* tile, int r, int c) noexcept nogil:
        cdef double* score = <double*>tile.out + r * tile.stride + c
        if score[0] < self.rims[tile.row + r - self.first_row]:
            score[0] = self.outside(-score[0])
        else:
            score[0] = self.pair(tile.work, tile.row + r, tile.column + c)

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef int r, c
        tile.row -= self.first_row
        self.nearness.fill(tile)
        tile.row += self.first_row
        for r in range(tile.rows):
            for c in range(tile.columns):
                self.rescore(tile, r, c)

    cdef bint select(self, Tile* tile, const double* floors) noexcept nogil:
        cdef double least_nearness[MR]
        cdef double needed, worst = self.models.worst_loss
        cdef uint64_t bits
        cdef int r
        tile.row -= self.first_row
        for r in range(tile.rows):
            needed = floors[r] + worst - 1e-6 * (fabs(floors[r]) + fabs(worst))
            # In this order, the NaN of an infinite floor gives way to the rim.
            least_nearness[r] = self.rims[tile.row + r]
            if needed / self.models.loss_range < least_nearness[r]:
                least_nearness[r] = needed / self.models.loss_range
        cdef bint found = self.nearness.select(tile, least_nearness)
        tile.row += self.first_row
        if not found:
            return False
        for r in range(tile.rows):
            tile.hits[r] &= first_bits(tile.columns)
            bits = tile.hits[r]
            while bits:
                self.rescore(tile, r, lowest_bit(bits))
                bits &= bits - 1
        return True

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t c, depth = self.models.depth, query = row - self.first_row
        cdef Py_ssize_t count = self.models.counts[query], first = query * self.models.most_classes
        cdef double* gap = <double*>(work + self.nearness.work_bytes)
        cdef double* posterior = gap + depth
        subtract(self.entries + column * depth, self.models.queries + query * depth, gap, depth)
        cdef double squared = self.kernels.dot(gap, gap, NULL, depth)
        if squared > self.models.reaches[query]:
            return self.outside(squared)
        for c in range(count):
            posterior[c] = self.models.offsets[first + c] + self.kernels.dot(
                self.models.directions + (first + c) * depth, gap, NULL, depth
            )
        softmax(posterior, count)
        cdef double risk = TIE_BREAK * self.models.loss_range * squared / (1 + squared)
        for c in range(count):
            risk += posterior[c] * self.models.risks[first + c]
        return 0.0 - risk
