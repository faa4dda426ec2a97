"""Which queries visit which lists of a partition, as tasks for a sieve."""

from libc.stdint cimport int64_t, uint64_t

from cdm._core.forms.form cimport Holder
from cdm._core.isa cimport NR, RealKernels, active, lowest_bit

import numpy as np


def visits(scores, cuts, seen, starts):
    """Query i visits each list that scores at least ``cuts[i]``, unless ``seen`` has it.

    ``scores`` is float32 ``(n, 64 w)``. ``seen`` is ``(n, w)``, a bit for each list, and gains the
    new visits. List j is the columns from ``starts[j]`` on. Returns the tasks and their queries.
    """
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, word, place, n = len(scores), words = seen.shape[1], count = words * NR
    cdef const RealKernels* kernels = &active().real[False]
    cdef const float* score = <const float*>holder.hold(scores, np.float32, (n, count))
    cdef const double* cut = <const double*>holder.hold(cuts, np.float64, (n,))
    cdef const int64_t* start = <const int64_t*>holder.hold(starts, np.int64, (count + 1,))
    cdef uint64_t* earlier = <uint64_t*>holder.hold(seen, np.uint64, (n, words), True)
    cdef uint64_t* new = <uint64_t*>holder.make((n, words), np.uint64)
    cdef int64_t* sizes = <int64_t*>holder.make((count,), np.int64)
    cdef uint64_t bits
    cdef int64_t total = 0, n_tasks = 0
    with nogil:
        for i in range(n * words):
            kernels.above(score + i * NR, 1, cut + i // words, &bits)
            bits &= ~earlier[i]
            new[i] = bits
            earlier[i] |= bits
            while bits:
                sizes[i % words * NR + lowest_bit(bits)] += 1
                bits &= bits - 1
    tasks = np.empty((count, 4), np.int64)
    cdef int64_t* task = <int64_t*>holder.hold(tasks, np.int64, (count, 4))
    for i in range(count):
        if sizes[i]:
            task[4 * n_tasks], task[4 * n_tasks + 1] = total, total + sizes[i]
            task[4 * n_tasks + 2], task[4 * n_tasks + 3] = start[i], start[i + 1]
            n_tasks += 1
        total += sizes[i]
        sizes[i] = total - sizes[i]
    rows = np.empty(total, np.int64)
    cdef int64_t* row = <int64_t*>holder.hold(rows, np.int64, (total,))
    with nogil:
        for i in range(n):
            for word in range(words):
                bits = new[i * words + word]
                while bits:
                    place = word * NR + lowest_bit(bits)
                    row[sizes[place]] = i
                    sizes[place] += 1
                    bits &= bits - 1
    return tasks[:n_tasks], rows
