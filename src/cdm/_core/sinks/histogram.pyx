"""The sink that counts the scores of same and different pairs, and finds nearest neighbours."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t

from cdm._core.forms.form cimport Form, Tile, read
from cdm._core.isa cimport HISTOGRAM_BINS, MR, NR, OCTAVE_BITS, lowest_bit
from cdm._core.sinks.sink cimport Sink, Worker

import numpy as np


@cython.final
cdef class Histogram(Sink):
    """For rows against themselves, with one label a row.

    Bins are ``spread / 8192`` wide within ``spread`` of ``centre``, and widen in step with the
    distance beyond. With ``mirrored``, a score of (i, j) also stands for that of (j, i) in the
    search for neighbours.
    """

    cdef double centre, spread
    cdef bint mirrored
    cdef const int32_t* labels
    cdef object count_array, best_array, neighbour_array
    cdef int64_t* counts  # (threads, 2, HISTOGRAM_BINS)
    cdef double* best  # (threads, n_rows + NR), as is the next
    cdef int64_t* neighbours
    cdef Py_ssize_t slots

    def __init__(
        self, shape, dtype, int threads, int parts, labels, double centre, double spread,
        bint mirrored,
    ):
        self.describe(shape, dtype, threads, parts)
        if self.n_rows != self.n_columns:
            raise ValueError("A histogram compares rows with themselves.")
        self.centre, self.spread, self.mirrored = centre, spread, mirrored
        self.slots = self.n_rows + NR
        self.labels = <const int32_t*>self.hold(np.pad(labels, (0, NR)), np.int32, (self.slots,))
        self.count_array = np.zeros((threads, 2, HISTOGRAM_BINS), np.int64)
        self.best_array = np.full((threads, self.slots), -INFINITY)
        self.best_array[:, self.n_rows:] = INFINITY
        self.neighbour_array = np.full((threads, self.slots), self.n_rows, np.int64)
        self.counts = <int64_t*>self.hold(self.count_array, np.int64, self.count_array.shape)
        self.best = <double*>self.hold(self.best_array, np.float64, self.best_array.shape)
        self.neighbours = <int64_t*>self.hold(self.neighbour_array, np.int64, self.best_array.shape)

    cdef void take(self, Form form, Tile* tile, Worker worker) noexcept nogil:
        cdef int64_t* counts = self.counts + worker.thread * 2 * HISTOGRAM_BINS
        cdef int32_t bins[MR * NR]
        cdef uint64_t bits
        cdef int r, c
        form.kernels.bins(
            tile.out, tile.rows, self.centre, 1 / self.spread,
            self.labels + tile.row, self.labels + tile.column, bins,
        )
        for r in range(tile.rows):
            bits = tile.hits[r]
            if ~bits == 0:
                for c in range(NR):
                    counts[bins[r * NR + c]] += 1
                continue
            while bits:
                counts[bins[r * NR + lowest_bit(bits)]] += 1
                bits &= bits - 1
        self.note_neighbours(form, tile, worker.thread * self.slots)

    cdef void note_neighbours(self, Form form, Tile* tile, Py_ssize_t first) noexcept nogil:
        cdef const double* best = self.best + first
        cdef uint64_t leaders[MR]
        cdef uint64_t bits
        cdef double score
        cdef int r, c
        if not form.kernels.reaches(
            tile.out, tile.rows, best + tile.row, best + tile.column if self.mirrored else NULL,
            leaders,
        ):
            return
        for r in range(tile.rows):
            bits = leaders[r] & tile.hits[r]
            while bits:
                c = lowest_bit(bits)
                bits &= bits - 1
                score = self.rounded(read(tile.out, r * NR + c, form.wide))
                self.offer(first + tile.row + r, tile.column + c, score)
                if self.mirrored:
                    self.offer(first + tile.column + c, tile.row + r, score)

    cdef inline void offer(self, Py_ssize_t slot, int64_t neighbour, double score) noexcept nogil:
        if score > self.best[slot] or (
            score == self.best[slot] and neighbour < self.neighbours[slot]
        ):
            self.best[slot], self.neighbours[slot] = score, neighbour

    def result(self):
        """The middles of the occupied bins, ascending; their counts of same and of different
        pairs; and each row's nearest neighbour."""
        different, same = self.count_array.sum(axis=0)
        occupied = np.flatnonzero(same + different)
        signed = occupied - HISTOGRAM_BINS // 2
        octaves, steps = np.divmod(np.where(signed < 0, ~signed, signed), 1 << OCTAVE_BITS)
        sizes = 2.0 ** octaves * (1 + (steps + 0.5) / (1 << OCTAVE_BITS)) - 1
        middles = self.centre + self.spread * np.where(signed < 0, -sizes, sizes)
        leading = self.best_array == self.best_array.max(axis=0)
        neighbours = np.where(leading, self.neighbour_array, self.n_rows).min(axis=0)
        return middles, same[occupied], different[occupied], neighbours[:self.n_rows]
