"""The sink that keeps each query's best entry and the log-sum-exp of its scores."""

cimport cython
from libc.math cimport INFINITY, exp
from libc.stdint cimport int64_t, uint64_t

from cdm._core.forms.form cimport Form, Tile, read, write
from cdm._core.isa cimport MR, NR, lowest_bit
from cdm._core.sinks.sink cimport Sink, Worker

import numpy as np


@cython.final
cdef class Softmax(Sink):
    # Each is (parts, n_rows). A total is the sum of exp(score - best).
    cdef object best_array, index_array, total_array
    cdef double* best
    cdef int64_t* index
    cdef double* total

    def __init__(self, shape, dtype, int threads, int parts):
        self.describe(shape, dtype, threads, parts)
        slots = (parts, self.n_rows)
        self.best_array = np.full(slots, -INFINITY)
        self.index_array = np.zeros(slots, np.int64)
        self.total_array = np.zeros(slots)
        self.best = <double*>self.hold(self.best_array, np.float64, slots)
        self.index = <int64_t*>self.hold(self.index_array, np.int64, slots)
        self.total = <double*>self.hold(self.total_array, np.float64, slots)

    cdef void take(self, Form form, Tile* tile, Worker worker) noexcept nogil:
        cdef Py_ssize_t slot, first = worker.part * self.n_rows + tile.row
        cdef uint64_t leaders[MR]
        cdef uint64_t bits
        cdef double score
        cdef int r, c
        form.kernels.above(tile.out, tile.rows, self.best + first, leaders)
        for r in range(tile.rows):
            slot = first + r
            bits = leaders[r] & tile.hits[r]
            while bits:
                c = lowest_bit(bits)
                bits &= bits - 1
                score = read(tile.out, r * NR + c, form.wide)
                if score > self.best[slot]:
                    self.total[slot] *= exp(self.best[slot] - score)
                    self.best[slot], self.index[slot] = score, tile.column + c
            bits = ~tile.hits[r]
            while bits:
                write(tile.out, r * NR + lowest_bit(bits), form.wide, -INFINITY)
                bits &= bits - 1
            self.total[slot] += form.kernels.sum_exp(
                tile.out + r * NR * form.itemsize, self.best[slot]
            )

    def result(self):
        """Each query's best score, its index (the lowest, in a tie) and the log-sum-exp."""
        best = self.best_array.max(axis=0)
        index = np.where(self.best_array == best, self.index_array, self.n_columns).min(axis=0)
        with np.errstate(divide="ignore"):
            totals = np.logaddexp.reduce(self.best_array + np.log(self.total_array), axis=0)
        return best, index, totals
