"""What NumPy does by sorting and searching, in one pass through a hash table."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from cdm._core.forms.form cimport Holder
from cdm._core.isa cimport prefetch_line

import numpy as np

cdef enum:
    AHEAD = 16


cdef inline uint64_t slot_of(uint64_t key, int bits) noexcept nogil:
    return (key ^ key >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - bits)


cdef const uint64_t* held_keys(Holder holder, keys) except? NULL:
    wide = np.ascontiguousarray(keys, np.uint64)
    return <const uint64_t*>holder.hold(wide, np.uint64, (len(keys),))


def factorised(keys):
    """Whole numbers, numbered from 0 in order of first appearance; and where each first stands."""
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, n = len(keys), count = 0
    if n >= 2**31:
        raise ValueError("There are too many keys for one table.")
    cdef const uint64_t* key = held_keys(holder, keys)
    cdef int bits = max(int(3 * n // 2).bit_length(), 1)
    cdef uint64_t slot, mask = (<uint64_t>1 << bits) - 1
    # One more than the place of the first key that took the slot.
    cdef uint32_t* slots = <uint32_t*>holder.make((mask + 1,), np.uint32)
    codes, firsts = np.empty(n, np.int64), np.empty(n, np.int64)
    cdef int64_t* code = <int64_t*>holder.hold(codes, np.int64, (n,), True)
    cdef int64_t* first = <int64_t*>holder.hold(firsts, np.int64, (n,), True)
    with nogil:
        for i in range(n):
            prefetch_line(slots + slot_of(key[min(i + AHEAD, n - 1)], bits))
            slot = slot_of(key[i], bits)
            while slots[slot] and key[slots[slot] - 1] != key[i]:
                slot = (slot + 1) & mask
            if slots[slot]:
                code[i] = code[slots[slot] - 1]
            else:
                slots[slot], first[count], code[i] = i + 1, i, count
                count += 1
    return codes, firsts[:count].copy()


def places_in(listed, wanted):
    """The place of each wanted hash among distinct ones, or their count if it is not there."""
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, count = len(listed), n = len(wanted)
    if count >= 2**28:
        raise ValueError("There are too many keys for one table.")
    cdef const uint64_t* known = held_keys(holder, listed)
    cdef const uint64_t* key = held_keys(holder, wanted)
    # Most that are wanted are not listed, and in a sparse table they learn that at once.
    cdef int bits = max(int(6 * count).bit_length(), 1)
    cdef uint64_t slot, mask = (<uint64_t>1 << bits) - 1
    cdef int32_t* slots = <int32_t*>holder.make((mask + 1,), np.int32, count)
    places = np.empty(n, np.int32)
    cdef int32_t* place = <int32_t*>holder.hold(places, np.int32, (n,), True)
    with nogil:
        for i in range(count):
            slot = slot_of(known[i], bits)
            while slots[slot] != count:
                slot = (slot + 1) & mask
            slots[slot] = i
        for i in range(n):
            prefetch_line(slots + slot_of(key[min(i + AHEAD, n - 1)], bits))
            slot = slot_of(key[i], bits)
            while slots[slot] != count and known[slots[slot]] != key[i]:
                slot = (slot + 1) & mask
            place[i] = slots[slot]
    return places
