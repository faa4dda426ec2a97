"""The 8-bit screen: rule entries out by their bounds, and score the rest exactly."""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport log
from libc.stdint cimport uint64_t

from cdm._core.forms.bounds cimport Bounds
from cdm._core.forms.form cimport Form, Tile, first_bits, whole_lines, write
from cdm._core.isa cimport MR, NR, lowest_bit

import numpy as np


cdef struct Account:
    # One thread's rescoring, and how much of it still leaves the screen ahead.
    double rescored
    double allowed
    Py_ssize_t first_column
    bint started


@cython.final
cdef class Screened(Form):
    """``exact``, which must never exceed the largest of ``bounds`` by more than log(their number).

    It serves sinks with floors. The scan is halted once the screen has rescored more than
    ``share`` of the pairs, beyond those that a search for the best ``k`` must meet anyway.
    """

    cdef Form exact
    cdef PyObject** bounds
    cdef int count
    cdef Py_ssize_t bounds_bytes
    cdef double headroom, share, k, credit

    def __init__(self, Form exact not None, bounds, double share, double k):
        cdef Bounds term
        cdef int position
        self.exact = exact
        self.count = len(bounds)
        self.describe(exact.n_rows, exact.n_columns, np.float64 if exact.wide else np.float32, 0)
        self.cost = exact.cost * self.variant.bound_cost
        self.bounds = <PyObject**>self.make((self.count,), np.uintp)
        for position in range(self.count):
            term = <Bounds?>bounds[position]
            if term.form.n_rows != exact.n_rows or term.form.n_columns != exact.n_columns:
                raise ValueError("Bounds must have the shape of the form that they screen.")
            self.held.append(term)
            self.bounds[position] = <PyObject*>term
            self.bounds_bytes = max(self.bounds_bytes, term.panel_bytes)
        self.headroom = log(self.count) + 1e-4 if self.count > 1 else 0
        self.panel_bytes = self.count * self.bounds_bytes
        self.work_bytes = exact.work_bytes + whole_lines(sizeof(Account))
        self.share, self.k = share, k
        # Hits come in bursts when a gallery is sorted by class.
        self.credit = 4 * MR * NR + share / 40 * self.n_rows * self.n_columns

    cdef void load(self, Tile* tile) noexcept nogil:
        cdef int term
        for term in range(self.count):
            (<Bounds>self.bounds[term]).load(tile, tile.panel + term * self.bounds_bytes)

    cdef bint select(self, Tile* tile, const double* floors) noexcept nogil:
        cdef Account* account = <Account*>(tile.work + self.exact.work_bytes)
        cdef double lowered[MR]
        cdef bint candidates = False
        cdef int r, term
        if not account.started:
            account.started, account.first_column = True, tile.column
        # The j-th entry is among the best k so far with probability k / j.
        account.allowed += tile.rows * NR * min(
            1.0, self.share + 3 * self.k / (tile.column - account.first_column + 1)
        )
        for r in range(tile.rows):
            lowered[r] = floors[r] - self.headroom
            tile.hits[r] = 0
        for term in range(self.count):
            candidates |= (<Bounds>self.bounds[term]).mark(
                tile, tile.panel + term * self.bounds_bytes, lowered
            )
        if not candidates:
            return False
        account.rescored += self.rescore(tile)
        if account.rescored > account.allowed + self.credit:
            tile.halted = True
        return True

    cdef int rescore(self, Tile* tile) noexcept nogil:
        cdef uint64_t bits
        cdef int r, c, count = 0
        cdef double score
        for r in range(tile.rows):
            tile.hits[r] &= first_bits(tile.columns)
            bits = tile.hits[r]
            while bits:
                c = lowest_bit(bits)
                bits &= bits - 1
                score = self.exact.pair(tile.work, tile.row + r, tile.column + c)
                write(tile.out, r * NR + c, self.wide, score)
                count += 1
        return count

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return self.exact.pair(work, row, column)
