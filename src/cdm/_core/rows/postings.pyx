"""Each row's likeliest duplicates, by the rare keys that they share, at a bounded cost a row."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.math cimport log, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort

from cdm._core.forms.form cimport Holder
from cdm._core.isa cimport prefetch_line

import numpy as np

cdef enum:
    # Rows that are judged by all of their keys, for each one that is asked for.
    SHORTLISTED = 3
    # A small table of the query's own keys, which stays in the first-level cache.
    SLOTS = 4096
    # Between two looks for Ctrl-C; and how far before its use a list is fetched.
    KEYS_A_SLAB = 4194304
    AHEAD = 64
    # The keys that a thread picks out for itself before it deals them.
    HAND = 2048
    # Lists up to this length have their worth in a table.
    TABULATED = 1024


cdef struct Keys:
    const int64_t* starts
    const uint32_t* hashes
    const uint8_t* weights


cdef struct Ranked:
    float score
    int32_t row


cdef struct Slot:
    uint32_t hash
    float weight


cdef struct Room:
    float* sums        # one an entry, zero between queries
    int32_t* seen
    uint64_t* order
    Ranked* shortlist
    Ranked* best
    Slot* slots


cdef int ascending(const void* a, const void* b) noexcept nogil:
    cdef uint64_t first = (<const uint64_t*>a)[0], second = (<const uint64_t*>b)[0]
    return (first > second) - (first < second)


cdef inline bint beats(Ranked one, Ranked other) noexcept nogil:
    return one.score > other.score or (one.score == other.score and one.row < other.row)


cdef inline Py_ssize_t rank(
    Ranked* ranked, Py_ssize_t count, Py_ssize_t most, Ranked new
) noexcept nogil:
    """Keep the best in order, and return how many there are."""
    if count == most and not beats(new, ranked[most - 1]):
        return count
    cdef Py_ssize_t place = min(count, most - 1)
    while place and beats(new, ranked[place - 1]):
        ranked[place], place = ranked[place - 1], place - 1
    ranked[place] = new
    return min(count + 1, most)


cdef Keys held(Holder holder, starts, hashes, weights) except *:
    if starts[0] or starts[len(starts) - 1] != len(hashes) or (np.diff(starts) < 0).any():
        raise ValueError("The rows do not cover the keys.")
    return Keys(
        <const int64_t*>holder.hold(starts, np.int64, (len(starts),)),
        <const uint32_t*>holder.hold(hashes, np.uint32, (len(hashes),)),
        <const uint8_t*>holder.hold(weights, np.uint8, (len(hashes),)),
    )


@cython.final
cdef class Postings(Holder):
    """The rows that have each key. Keys that agree in their last ``bits`` bits share a list."""

    cdef Keys keys
    cdef uint32_t mask
    cdef uint32_t* firsts
    cdef int32_t* rows
    cdef float* scales
    cdef float worths[TABULATED]
    cdef readonly Py_ssize_t count

    def __init__(self, starts, hashes, weights, int bits, int threads):
        cdef Py_ssize_t slab, part, row, stop, total = len(hashes)
        cdef uint32_t key
        self.keys, self.count = held(self, starts, hashes, weights), len(starts) - 1
        if not 0 < bits < 31 or total >= 2**32 or self.count >= 2**31:
            raise ValueError("There are too many keys for one index.")
        self.mask, threads = (1 << bits) - 1, max(threads, 1)
        self.firsts = <uint32_t*>self.make((self.mask + 2,), np.uint32)
        self.rows = <int32_t*>self.make((total + 1,), np.int32)
        self.scales = <float*>self.make((self.count + 1,), np.float32)
        for key in range(TABULATED):
            self.worths[key] = self.worth_at(key)
        cdef Py_ssize_t step = KEYS_A_SLAB * self.count // (total + 1) + 1
        cdef Py_ssize_t n_slabs = (self.count + step - 1) // step
        for slab in range(n_slabs):
            for part in prange(threads, nogil=True, num_threads=threads):
                self.deal(slab * step, step, part, threads, False)
            PyErr_CheckSignals()
        for key in range(self.mask + 1):
            self.firsts[key + 1] += self.firsts[key]
        for slab in range(n_slabs - 1, -1, -1):
            for part in prange(threads, nogil=True, num_threads=threads):
                self.deal(slab * step, step, part, threads, True)
            PyErr_CheckSignals()
        for slab in range(n_slabs):
            stop = min((slab + 1) * step, self.count)
            for row in prange(slab * step, stop, nogil=True, num_threads=threads):
                self.scales[row] = self.scale_of(row)
            PyErr_CheckSignals()

    cdef void deal(
        self, Py_ssize_t start, Py_ssize_t count, uint64_t part, uint64_t n_parts, bint placing
    ) noexcept nogil:
        """Count the rows into one part of the lists, or place them there from the ends back."""
        cdef uint32_t lowest = (self.mask + 1) * part // n_parts
        cdef uint32_t key, width = (self.mask + 1) * (part + 1) // n_parts - lowest
        cdef Py_ssize_t row, place, n = 0
        cdef uint32_t hand[HAND]
        cdef int32_t owners[HAND]
        for row in range(min(start + count, self.count) - 1, start - 1, -1):
            for place in range(self.keys.starts[row], self.keys.starts[row + 1]):
                key = self.keys.hashes[place] & self.mask
                hand[n], owners[n] = key, row
                n += key - lowest < width
                if n == HAND:
                    self.deal_hand(hand, owners, n, placing)
                    n = 0
        self.deal_hand(hand, owners, n, placing)

    cdef void deal_hand(
        self, uint32_t* keys, const int32_t* owners, Py_ssize_t n, bint placing
    ) noexcept nogil:
        """Each loop waits for one kind of scattered memory, which it fetches ahead."""
        cdef Py_ssize_t i
        for i in range(n):
            prefetch_line(self.firsts + keys[min(i + AHEAD, n - 1)])
            self.firsts[keys[i]] += -1 if placing else 1
            keys[i] = self.firsts[keys[i]]
        for i in range(n if placing else 0):
            prefetch_line(self.rows + keys[min(i + AHEAD, n - 1)])
            self.rows[keys[i]] = owners[i]

    cdef float scale_of(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t place, last = self.keys.starts[self.count] - 1
        cdef double weight, squares = 1e-9
        for place in range(self.keys.starts[row], self.keys.starts[row + 1]):
            prefetch_line(self.firsts + (self.keys.hashes[min(place + AHEAD, last)] & self.mask))
            weight = self.keys.weights[place]
            squares += weight * weight * self.worth(self.keys.hashes[place])
        return 1 / sqrt(squares)

    cdef inline uint32_t length_of(self, uint32_t hash) noexcept nogil:
        return self.firsts[(hash & self.mask) + 1] - self.firsts[hash & self.mask]

    cdef inline float worth(self, uint32_t hash) noexcept nogil:
        cdef uint32_t length = self.length_of(hash)
        return self.worths[length] if length < TABULATED else self.worth_at(length)

    cdef inline float worth_at(self, uint32_t length) noexcept nogil:
        cdef double rarity = log((self.count + 10.0) / max(length, 2))
        return rarity * rarity + 0.01

    def nearest(
        self, starts, hashes, weights, query_groups, entry_groups, chosen, Py_ssize_t budget, out,
        int threads,
    ):
        """Fill a row of ``out`` for each chosen query with entries, the best first, then with -1.

        A query reads about ``budget`` postings, from its rarest keys on. It passes over the
        entries of its own group, unless that is negative.
        """
        cdef Holder holder = Holder()
        cdef Keys queries = held(holder, starts, hashes, weights)
        cdef Py_ssize_t row, thread, n_queries = len(starts) - 1, count = len(out), k = out.shape[1]
        if ((chosen < 0) | (chosen >= n_queries)).any() or k < 1 or budget < 1:
            raise ValueError("There are no such queries.")
        cdef const int64_t* asked = <const int64_t*>holder.hold(chosen, np.int64, (count,))
        cdef const int64_t* own = <const int64_t*>holder.hold(query_groups, np.int64, (n_queries,))
        cdef const int64_t* groups = <const int64_t*>holder.hold(
            entry_groups, np.int64, (self.count,)
        )
        cdef int32_t* found = <int32_t*>holder.hold(out, np.int32, (count, k), True)
        threads = max(threads, 1)
        cdef Room* rooms = <Room*>holder.make((threads, sizeof(Room)), np.uint8)
        for thread in range(threads):
            rooms[thread] = Room(
                <float*>holder.make((self.count + 1,), np.float32),
                <int32_t*>holder.make((min(budget, self.count) + 1,), np.int32),
                <uint64_t*>holder.make((np.diff(starts).max(initial=0) + 1,), np.uint64),
                <Ranked*>holder.make((SHORTLISTED * k + 8,), np.uint64),
                <Ranked*>holder.make((k + 8,), np.uint64),
                <Slot*>holder.make((SLOTS,), np.uint64),
            )
        for row in prange(count, nogil=True, num_threads=threads, schedule="dynamic", chunksize=32):
            self.find(
                queries, asked[row], own[asked[row]], groups, budget, rooms + threadid(), k,
                found + row * k,
            )

    cdef Py_ssize_t walk(
        self, const uint32_t* hashes, const uint8_t* weights, Py_ssize_t n_keys, Py_ssize_t budget,
        Room* room,
    ) noexcept nogil:
        """Add up the worth of the shared keys, and count the entries that were met."""
        cdef Py_ssize_t i, key, at, step, length, n_seen = 0
        cdef uint64_t turn = 0
        cdef const int32_t* rows
        cdef float worth
        for i in range(n_keys):
            room.order[i] = <uint64_t>self.length_of(hashes[i]) << 32 | i
            turn += hashes[i]
        qsort(room.order, n_keys, 8, ascending)
        for i in range(n_keys):
            key, length = room.order[i] & 0xffffffffULL, room.order[i] >> 32
            if budget <= 0:
                break
            rows = self.rows + self.firsts[hashes[key] & self.mask]
            worth = weights[key] * weights[key] * self.worth(hashes[key])
            # Rows read different parts of a list that is too long, so that all of it is linked.
            at = turn % (length - budget + 1) if length > budget else 0
            for step in range(at, at + min(length, budget) if worth > 0 else 0):
                prefetch_line(room.sums + rows[min(step + 16, length - 1)])
                room.seen[n_seen] = rows[step]
                n_seen += room.sums[rows[step]] == 0
                room.sums[rows[step]] += worth
            budget -= length
        return n_seen

    cdef void find(
        self, Keys queries, Py_ssize_t query, int64_t own, const int64_t* groups, Py_ssize_t budget,
        Room* room, Py_ssize_t k, int32_t* out,
    ) noexcept nogil:
        cdef const uint32_t* hashes = queries.hashes + queries.starts[query]
        cdef const uint8_t* weights = queries.weights + queries.starts[query]
        cdef Py_ssize_t i, place, n_keys = queries.starts[query + 1] - queries.starts[query]
        cdef Py_ssize_t n_listed = 0, n_best = 0
        cdef int32_t row
        cdef Slot* slot
        cdef float total
        cdef Py_ssize_t n_seen = self.walk(hashes, weights, n_keys, budget, room)
        for i in range(n_seen):
            prefetch_line(self.scales + room.seen[min(i + 16, n_seen - 1)])
            row = room.seen[i]
            total, room.sums[row] = room.sums[row] * self.scales[row], 0
            if (n_listed < SHORTLISTED * k or total >= room.shortlist[n_listed - 1].score) and (
                own < 0 or groups[row] != own
            ):
                n_listed = rank(room.shortlist, n_listed, SHORTLISTED * k, Ranked(total, row))
        for i in range(n_listed):
            place = self.keys.starts[room.shortlist[i].row]
            prefetch_line(self.keys.hashes + place)
            prefetch_line(self.keys.weights + place)
        for i in range(n_keys):
            slot = room.slots + hashes[i] % SLOTS
            slot[0] = Slot(hashes[i], weights[i] * self.worth(hashes[i]))
        for i in range(n_listed):
            row, total = room.shortlist[i].row, 0
            for place in range(self.keys.starts[row], self.keys.starts[row + 1]):
                slot = room.slots + self.keys.hashes[place] % SLOTS
                if slot.hash == self.keys.hashes[place]:
                    total += slot.weight * self.keys.weights[place]
            n_best = rank(room.best, n_best, k, Ranked(total * self.scales[row], row))
        for i in range(n_keys):
            room.slots[hashes[i] % SLOTS].weight = 0
        for i in range(k):
            out[i] = room.best[i].row if i < n_best else -1
