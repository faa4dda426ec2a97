"""Connected groups, and average linkage within each of many small ones."""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from cdm._core.forms.form cimport Holder

import numpy as np


cdef inline int64_t root_of(int64_t* parents, int64_t node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def components(Py_ssize_t count, first, second):
    """For each node, its set under these links. Sets are numbered in order of their first nodes."""
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, n = len(first), n_sets = 0
    cdef int64_t a, b
    first, second = np.ascontiguousarray(first, np.int64), np.ascontiguousarray(second, np.int64)
    cdef const int64_t* left = <const int64_t*>holder.hold(first, np.int64, (n,))
    cdef const int64_t* right = <const int64_t*>holder.hold(second, np.int64, (n,))
    if n and not (min(first.min(), second.min()) >= 0 and max(first.max(), second.max()) < count):
        raise ValueError("A link is to no node.")
    sets = np.arange(count, dtype=np.int64)
    cdef int64_t* parents = <int64_t*>holder.hold(sets, np.int64, (count,), True)
    with nogil:
        for i in range(n):
            a, b = root_of(parents, left[i]), root_of(parents, right[i])
            parents[max(a, b)] = min(a, b)
        # A parent comes before its child, and so already holds the number of their set.
        for i in range(count):
            if parents[i] == i:
                parents[i], n_sets = n_sets, n_sets + 1
            else:
                parents[i] = parents[parents[i]]
    return sets


cdef void link(double* means, Py_ssize_t n, int64_t* leaders, int64_t* work) noexcept nogil:
    """By chains of nearest neighbours. A cluster whose best mean is too low is finished."""
    cdef int64_t* sizes = work  # zero once merged away or finished
    cdef int64_t* chain = work + n
    cdef Py_ssize_t i, top, best, kept, gone, length = 0, unvisited = 0
    cdef double highest
    for i in range(n):
        sizes[i], leaders[i] = 1, i
    while length or unvisited < n:
        if not length:
            if not sizes[unvisited]:
                unvisited += 1
                continue
            chain[0], length = unvisited, 1
        top = chain[length - 1]
        best = chain[length - 2] if length > 1 else -1
        highest = means[top * n + best] if length > 1 else -INFINITY
        for i in range(n):
            if sizes[i] and i != top and means[top * n + i] > highest:
                best, highest = i, means[top * n + i]
        if not highest >= 0:
            sizes[top], length = 0, length - 1
        elif length == 1 or best != chain[length - 2]:
            if length == n:  # Only a matrix that is not symmetric can lead in a circle.
                return
            chain[length], length = best, length + 1
        else:
            kept, gone, length = min(top, best), max(top, best), length - 2
            for i in range(n):
                means[kept * n + i] = means[i * n + kept] = (
                    sizes[kept] * means[kept * n + i] + sizes[gone] * means[gone * n + i]
                ) / (sizes[kept] + sizes[gone])
                if leaders[i] == gone:
                    leaders[i] = kept
            sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], 0


def linked(matrices, sizes, int threads):
    """Merge while two clusters have a mean of zero or more. Return each row's cluster's first row.

    ``matrices`` holds the symmetric matrix of each group, one after another, and is overwritten.
    Rows are numbered through all the groups.
    """
    cdef Holder holder = Holder()
    cdef Py_ssize_t group, count = len(sizes)
    if sizes.min(initial=0) < 0:
        raise ValueError("A group cannot have a negative size.")
    row_starts, cell_starts = np.append(0, sizes.cumsum()), np.append(0, (sizes**2).cumsum())
    cdef const int64_t* rows = <const int64_t*>holder.hold(row_starts, np.int64, (count + 1,))
    cdef const int64_t* cells = <const int64_t*>holder.hold(cell_starts, np.int64, (count + 1,))
    cdef double* means = <double*>holder.hold(matrices, np.float64, (cells[count],), True)
    cdef int64_t* work = <int64_t*>holder.make((rows[count], 2), np.int64)
    leaders = np.empty(rows[count], np.int64)
    cdef int64_t* leader = <int64_t*>holder.hold(leaders, np.int64, leaders.shape)
    for group in prange(count, nogil=True, num_threads=max(threads, 1), schedule="guided"):
        link(
            means + cells[group], rows[group + 1] - rows[group], leader + rows[group],
            work + 2 * rows[group],
        )
    return leaders + row_starts[:count].repeat(sizes)
