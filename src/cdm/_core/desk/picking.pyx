"""What the sinks would keep, for a few rows of scores that are all at hand."""

from libc.math cimport INFINITY, log
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from cdm._core.forms.form cimport is_wide, read, write
from cdm._core.isa cimport NR, RealKernels, active

import numpy as np


def best_of_rows(scores, Py_ssize_t k):
    """Each row's best scores and their columns, best first and ties to the lower column."""
    cdef Py_ssize_t row, column, place, n = len(scores), m = scores.shape[1]
    cdef bint wide = is_wide(scores.dtype)
    if not 0 < k <= m:
        raise ValueError("k must be from 1 to the number of columns.")
    best, columns = np.empty((n, k), scores.dtype), np.empty((n, k), np.int64)
    cdef const void* source = memory_of(scores)
    cdef void* kept = memory_of(best)
    cdef int64_t* index = <int64_t*>memory_of(columns)
    cdef double score
    with nogil:
        for row in range(n):
            for column in range(m):
                score, place = read(source, row * m + column, wide), row * k + min(column, k - 1)
                if column >= k and not score > read(kept, place, wide):
                    continue
                while place > row * k and score > read(kept, place - 1, wide):
                    write(kept, place, wide, read(kept, place - 1, wide))
                    index[place] = index[place - 1]
                    place -= 1
                write(kept, place, wide, score)
                index[place] = column
    return best, columns


def softmax_of_rows(scores):
    """Each row's best score, its column (the lowest, in a tie) and the log-sum-exp."""
    best, columns = best_of_rows(scores, 1)
    best, totals = best.astype(np.float64), np.empty(len(scores))
    cdef Py_ssize_t row, first, c, n = len(scores), m = scores.shape[1], size = scores.itemsize
    cdef const RealKernels* kernels = &active().real[size == 8]
    cdef const char* source = <const char*>memory_of(scores)
    cdef const double* top = <const double*>memory_of(best)
    cdef double* total = <double*>memory_of(totals)
    cdef double tile[NR]
    with nogil:
        for row in range(n):
            total[row], first = 0, 0
            while first < m:
                memcpy(tile, source + (row * m + first) * size, min(NR, m - first) * size)
                for c in range(m - first, NR):
                    write(tile, c, size == 8, -INFINITY)
                total[row] += kernels.sum_exp(tile, top[row])
                first += NR
            total[row] = top[row] + log(total[row])
    return best.ravel(), columns.ravel(), totals
