"""The sink that keeps each query's best k entries."""

cimport cython
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memmove

from cdm._core.forms.form cimport Form, Tile, read, write
from cdm._core.isa cimport NR, lowest_bit
from cdm._core.sinks.sink cimport Sink, Worker

import numpy as np

cdef enum:
    # Up to here a sorted list beats a reservoir: its floor is never stale.
    MOST_SORTED = 24


cdef struct Entry:
    double score
    int64_t index


cdef inline bint better(Entry a, Entry b) noexcept nogil:
    return (a.score > b.score) | ((a.score == b.score) & (a.index < b.index))


cdef inline void insert(Entry* entries, Py_ssize_t position, Entry entry) noexcept nogil:
    while position > 0 and better(entry, entries[position - 1]):
        entries[position] = entries[position - 1]
        position -= 1
    entries[position] = entry


cdef Py_ssize_t partition(Entry* entries, Py_ssize_t count, uint64_t* seed) noexcept nogil:
    """Move the entries that beat a random one before it, without branches. Return its place."""
    seed[0] = seed[0] * 6364136223846793005ULL + 1442695040888963407ULL
    cdef Py_ssize_t i, split = 0, chosen = (seed[0] >> 24) % <uint64_t>count
    cdef Entry pivot = entries[chosen]
    cdef int64_t moving[2]
    cdef bint wins
    entries[chosen] = entries[count - 1]
    for i in range(count - 1):
        wins = better(entries[i], pivot)
        # Whole entries move as one: a load that spans two recent stores would stall.
        memmove(moving, entries + i, sizeof(Entry))
        memmove(entries + i, entries + split, sizeof(Entry))
        memmove(entries + split, moving, sizeof(Entry))
        split += wins
    entries[count - 1] = entries[split]
    entries[split] = pivot
    return split


cdef void keep_best(Entry* entries, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    """Move the best k to the front, the k-th best last among them."""
    cdef uint64_t seed = count
    cdef Py_ssize_t split
    while count > 1:
        split = partition(entries, count, &seed)
        if split == k - 1:
            return
        if split >= k:
            count = split
        else:
            entries += split + 1
            count -= split + 1
            k -= split + 1


cdef void sort(Entry* entries, Py_ssize_t count) noexcept nogil:
    cdef uint64_t seed = count
    cdef Py_ssize_t i, split
    while count > 8:
        split = partition(entries, count, &seed)
        sort(entries + split + 1, count - split - 1)
        count = split
    for i in range(1, count):
        insert(entries, i, entries[i])


@cython.final
cdef class TopK(Sink):
    """Higher scores first, then lower indices. Scores are compared as the caller will see them."""

    cdef Py_ssize_t k, capacity
    cdef Entry* entries  # (n_rows, parts, capacity)
    cdef int64_t* counts  # (parts, n_rows)

    def __init__(self, shape, dtype, int threads, int parts, Py_ssize_t k):
        self.describe(shape, dtype, threads, parts)
        if k < 1:
            raise ValueError("k must be at least 1.")
        self.k = k
        self.capacity = k if k <= MOST_SORTED else k + k // 2
        self.entries = <Entry*>self.make((self.n_rows, parts, self.capacity, 2), np.int64)
        self.counts = <int64_t*>self.make((parts, self.n_rows), np.int64)
        self.floors = <double*>self.make((parts, self.n_rows), np.float64, -INFINITY)

    cdef void take(self, Form form, Tile* tile, Worker worker) noexcept nogil:
        cdef Entry entry
        cdef uint64_t bits
        cdef Py_ssize_t row, slot
        cdef int r, c
        for r in range(tile.rows):
            bits = tile.hits[r]
            row = tile.row + r
            slot = worker.part * self.n_rows + row
            while bits:
                c = lowest_bit(bits)
                bits &= bits - 1
                entry.score = self.rounded(read(tile.out, r * NR + c, form.wide))
                entry.index = tile.column + c
                if entry.score >= self.floors[slot]:
                    self.offer(self.kept(row, worker.part), slot, entry)

    cdef inline Entry* kept(self, Py_ssize_t row, int part) noexcept nogil:
        return self.entries + (row * self.parts + part) * self.capacity

    cdef inline void offer(self, Entry* kept, Py_ssize_t slot, Entry entry) noexcept nogil:
        cdef Py_ssize_t k = self.k, count = self.counts[slot]
        if self.capacity > k:
            kept[count] = entry
            self.counts[slot] = count + 1
            if count + 1 < self.capacity:
                return
            keep_best(kept, self.capacity, k)
            self.counts[slot] = k
        elif count < k:
            insert(kept, count, entry)
            self.counts[slot] = count + 1
            if count + 1 < k:
                return
        elif better(entry, kept[k - 1]):
            insert(kept, k - 1, entry)
        self.floors[slot] = kept[k - 1].score

    cdef bint finish_row(self, Py_ssize_t row, void* scores, int64_t* indices) noexcept nogil:
        cdef Entry* kept = self.kept(row, 0)
        cdef Py_ssize_t i, more, count = 0
        cdef int part
        for part in range(self.parts):
            more = self.counts[part * self.n_rows + row]
            memmove(kept + count, self.kept(row, part), more * sizeof(Entry))
            count += more
        if count < self.k:
            return False
        if count > self.k:
            keep_best(kept, count, self.k)
        sort(kept, self.k)
        for i in range(self.k):
            write(scores, row * self.k + i, not self.narrow, kept[i].score)
            indices[row * self.k + i] = kept[i].index
        return True

    def result(self):
        """Scores and indices, each ``(n_rows, k)``. Call it once."""
        shape = (self.n_rows, self.k)
        scores = np.empty(shape, np.float32 if self.narrow else np.float64)
        indices = np.empty(shape, np.int64)
        cdef void* score = self.hold(scores, scores.dtype, shape)
        cdef int64_t* index = <int64_t*>self.hold(indices, np.int64, shape)
        cdef Py_ssize_t row, complete = 0
        for row in prange(self.n_rows, nogil=True, num_threads=self.threads, schedule="static"):
            complete += self.finish_row(row, score, index)
        if complete < self.n_rows:
            raise ValueError(f"A query has fewer than k={self.k} scores that are not NaN.")
        return scores, indices
