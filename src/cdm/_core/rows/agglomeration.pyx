"""A tree of clusters from a sparse graph, and the neighbours that the two ends of a link share."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

import numpy as np

# Links visited between two looks for Ctrl-C.
cdef int64_t SLAB = 1 << 22


cdef _check_rows(starts, columns, Py_ssize_t n_rows, Py_ssize_t n_columns):
    starts, columns = np.asarray(starts), np.asarray(columns)
    if (
        len(starts) != n_rows + 1 or starts[0] or starts[n_rows] != len(columns)
        or (np.diff(starts) < 0).any() or ((columns < 0) | (columns >= n_columns)).any()
    ):
        raise ValueError("The starts and columns are not those of a sparse matrix of this shape.")


@cython.final
cdef class _Lists:
    """The rows of a sparse matrix as linked lists, so that two are joined in one step."""

    cdef int64_t[::1] first, last, following, column

    def __init__(self, starts, columns):
        starts = np.asarray(starts)
        filled, following = np.diff(starts) > 0, np.arange(1, len(columns) + 1, dtype=np.int64)
        following[starts[1:][filled] - 1] = -1
        self.first = np.where(filled, starts[:-1], -1)
        self.last = np.where(filled, starts[1:] - 1, -1)
        self.following, self.column = following, np.array(columns)

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef void join(self, int64_t host, int64_t guest) noexcept nogil:
        if self.first[guest] < 0:
            return
        if self.first[host] < 0:
            self.first[host] = self.first[guest]
        else:
            self.following[self.last[host]] = self.first[guest]
        self.last[host] = self.last[guest]


@cython.final
cdef class _Forest:
    cdef _Lists links, marks
    cdef double[::1] weight, size
    cdef int64_t[::1] parent, place, seen, held
    cdef int64_t visit, work
    cdef double height

    def __init__(self, _Lists links, weights, sizes, _Lists marks, n_marks):
        self.links, self.marks = links, marks
        self.weight, self.size = np.array(weights), np.array(sizes)
        self.parent = np.arange(len(sizes), dtype=np.int64)
        self.place, self.seen = np.zeros((2, len(sizes)), np.int64)
        self.held = np.zeros(n_marks, np.int64)

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef void gather(self, int64_t own) noexcept nogil:
        """Leave one link to each other cluster, with the sum of the weights."""
        cdef int64_t link = self.links.first[own], kept = -1, other
        self.links.first[own] = -1
        while link >= 0:
            other = self.links.column[link]
            while self.parent[other] != other:
                self.parent[other] = self.parent[self.parent[other]]
                other = self.parent[other]
            if self.seen[other] == self.visit:
                self.weight[self.place[other]] += self.weight[link]
            elif other != own:
                self.seen[other], self.place[other] = self.visit, link
                self.links.column[link] = other
                if kept < 0:
                    self.links.first[own] = link
                else:
                    self.links.following[kept] = link
                kept = link
            link = self.links.following[link]
            self.work += 1
        self.links.last[own] = kept
        if kept >= 0:
            self.links.following[kept] = -1

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef bint clashes(self, int64_t other) noexcept nogil:
        cdef int64_t mark = self.marks.first[other]
        while mark >= 0 and self.held[self.marks.column[mark]] != self.visit:
            mark = self.marks.following[mark]
            self.work += 1
        return mark >= 0

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef int64_t nearest(self, int64_t own) noexcept nogil:
        """The allowed cluster with the highest mean weight, which is left in `height`; or -1."""
        cdef int64_t link, other, best = -1, mark = self.marks.first[own]
        cdef double mean
        self.visit += 1
        self.gather(own)
        while mark >= 0:
            self.held[self.marks.column[mark]] = self.visit
            mark = self.marks.following[mark]
        link, self.height = self.links.first[own], 0
        while link >= 0:
            other = self.links.column[link]
            mean = self.weight[link] / (self.size[own] * self.size[other])
            if mean > self.height and not self.clashes(other):
                best, self.height = other, mean
            link = self.links.following[link]
        return best


@cython.boundscheck(False)
@cython.wraparound(False)
def agglomerate(
    const int64_t[::1] starts, const int64_t[::1] columns, const double[::1] weights,
    const double[::1] sizes, const int64_t[::1] mark_starts, const int64_t[::1] marks,
):
    """Average linkage of a symmetric sparse matrix, in which an absent pair has no weight.

    Its rows are clusters of these ``sizes``. Two that share a mark never merge. Returns the two
    children of each merge, which is numbered on from the rows, and their mean weight. Children
    come before their parents, but the merges are not sorted.
    """
    cdef Py_ssize_t n = len(sizes), n_marks = np.max(marks, initial=-1) + 1, count = 0, depth = 0
    _check_rows(starts, columns, n, n)
    _check_rows(mark_starts, marks, n, n_marks)
    if len(weights) != len(columns):
        raise ValueError("Every link needs a weight.")
    cdef _Forest forest = _Forest(
        _Lists(starts, columns), weights, sizes, _Lists(mark_starts, marks), n_marks
    )
    merged, means = np.empty((n, 2), np.int64), np.empty(n)
    cdef int64_t[:, ::1] children = merged
    cdef double[::1] heights = means
    cdef int64_t[::1] chain = np.empty(n, np.int64), node = np.arange(n, dtype=np.int64)
    cdef unsigned char[::1] chained = np.zeros(n, np.uint8)
    cdef int64_t start = 0, own, other
    with nogil:
        # Follow nearest neighbours until two are each other's.
        while start < n:
            if not depth:
                if forest.parent[start] != start:
                    start += 1
                    continue
                chain[0], chained[start], depth = start, True, 1
            own = chain[depth - 1]
            other = forest.nearest(own)
            if other >= 0 and not chained[other]:
                chain[depth], chained[other] = other, True
                depth += 1
                continue
            chained[own] = False
            depth -= 1
            if other < 0:
                start += own == start
                continue
            # Only a tie leads further back than one step.
            while chained[other]:
                depth -= 1
                chained[chain[depth]] = False
            children[count, 0], children[count, 1] = node[other], node[own]
            heights[count] = forest.height
            own, other = max(own, other), min(own, other)
            forest.parent[other], node[own] = own, n + count
            forest.size[own] += forest.size[other]
            forest.links.join(own, other)
            forest.marks.join(own, other)
            count += 1
            if forest.work > SLAB:
                forest.work = 0
                with gil:
                    PyErr_CheckSignals()
    return merged[:count], means[:count]


@cython.boundscheck(False)
@cython.wraparound(False)
def row_products(
    const int64_t[::1] starts, const int64_t[::1] columns, const double[::1] values,
    const int64_t[::1] left, const int64_t[::1] right,
):
    """Inner products of listed rows of a square sparse matrix; fastest if ``left`` ascends."""
    cdef Py_ssize_t n = len(starts) - 1, pair, link
    _check_rows(starts, columns, n, n)
    _check_rows([0, len(left)], left, 1, n)
    _check_rows([0, len(left)], right, 1, n)
    if len(values) != len(columns):
        raise ValueError("Every link needs a value.")
    out = np.empty(len(left))
    cdef double[::1] products = out, spread = np.zeros(n)
    cdef int64_t own = -1, work = 0
    cdef double total
    with nogil:
        for pair in range(left.shape[0]):
            if left[pair] != own:
                if own >= 0:
                    for link in range(starts[own], starts[own + 1]):
                        spread[columns[link]] = 0
                own = left[pair]
                for link in range(starts[own], starts[own + 1]):
                    spread[columns[link]] += values[link]
            total = 0
            for link in range(starts[right[pair]], starts[right[pair] + 1]):
                total += spread[columns[link]] * values[link]
            products[pair] = total
            work += starts[right[pair] + 1] - starts[right[pair]] + 1
            if work > SLAB:
                work = 0
                with gil:
                    PyErr_CheckSignals()
    return out
