"""The sink that keeps every pair at or above a threshold."""

cimport cython
from libc.math cimport fabs, isfinite
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free, realloc

from cdm._core.forms.form cimport Form, Tile, read, write
from cdm._core.isa cimport MR, NR, lowest_bit
from cdm._core.sinks.sink cimport Sink, Worker

import numpy as np


cdef struct Found:
    int64_t row
    int64_t column
    double score


cdef struct Pile:
    Found* pairs
    int64_t count
    int64_t capacity
    int64_t out_of_memory
    int64_t padding[4]  # a cache line a thread


@cython.final
cdef class Threshold(Sink):
    """It halts the scan before it holds much more than twice ``most`` pairs."""

    cdef Pile* piles
    cdef double threshold
    cdef int64_t most

    def __init__(self, shape, dtype, int threads, int parts, double threshold, int64_t most):
        self.describe(shape, dtype, threads, parts)
        # NumPy, too, compares a float32 array with a number in float32.
        self.threshold, self.most = self.rounded(threshold), most
        if self.narrow and isfinite(threshold):
            # A float64 score just below may round up to the threshold.
            threshold -= 2e-7 * fabs(threshold)
        self.floors = <double*>self.make((parts, self.n_rows), np.float64, threshold)
        # Not an array, which the garbage collector could free before `__dealloc__` reads it.
        self.piles = <Pile*>calloc(threads, sizeof(Pile))
        if self.piles == NULL:
            raise MemoryError

    def __dealloc__(self):
        cdef int thread
        if self.piles != NULL:
            for thread in range(self.threads):
                free(self.piles[thread].pairs)
            free(self.piles)

    cdef void take(self, Form form, Tile* tile, Worker worker) noexcept nogil:
        cdef Pile* pile = &self.piles[worker.thread]
        cdef Found* grown
        cdef uint64_t bits
        cdef double score
        cdef int r, c
        if pile.count + MR * NR > pile.capacity:
            # Other threads' counts are read only this often, to keep off their cache lines.
            if self.total() > self.most:
                tile.halted = True
                return
            grown = <Found*>realloc(pile.pairs, 2 * (pile.count + MR * NR) * sizeof(Found))
            if grown == NULL:
                pile.out_of_memory = tile.halted = True
                return
            pile.pairs, pile.capacity = grown, 2 * (pile.count + MR * NR)
        for r in range(tile.rows):
            bits = tile.hits[r]
            while bits:
                c = lowest_bit(bits)
                bits &= bits - 1
                score = self.rounded(read(tile.out, r * NR + c, form.wide))
                if score >= self.threshold:
                    pile.pairs[pile.count] = Found(tile.row + r, tile.column + c, score)
                    pile.count += 1

    cdef int64_t total(self) noexcept nogil:
        cdef int thread
        cdef int64_t total = 0
        for thread in range(self.threads):
            total += self.piles[thread].count
        return total

    def count(self):
        cdef int thread
        for thread in range(self.threads):
            if self.piles[thread].out_of_memory:
                raise MemoryError("The pairs above the threshold do not fit in memory. Raise it.")
        return self.total()

    def result(self):
        """Rows, columns and scores, in no particular order."""
        shape = (self.count(),)
        rows, columns = np.empty(shape, np.int64), np.empty(shape, np.int64)
        scores = np.empty(shape, np.float32 if self.narrow else np.float64)
        cdef int64_t* row = <int64_t*>self.hold(rows, np.int64, shape)
        cdef int64_t* column = <int64_t*>self.hold(columns, np.int64, shape)
        cdef void* score = self.hold(scores, scores.dtype, shape)
        cdef Py_ssize_t i, position = 0
        cdef Found found
        cdef int thread
        for thread in range(self.threads):
            for i in range(self.piles[thread].count):
                found = self.piles[thread].pairs[i]
                row[position], column[position] = found.row, found.column
                write(score, position, not self.narrow, found.score)
                position += 1
        return rows, columns, scores
