"""Records, whose layout is in ``records.pxd``, and the keys that find them."""

cimport cython
from cython.parallel cimport prange
from libc.math cimport floor, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from cdm._core.isa cimport prefetch_line
from cdm._core.text.words cimport extended, finished, new_hash

import numpy as np

KINDS = {
    "text": TEXT, "set": TEXT, "category": CATEGORY, "code": CODE, "key": CODE, "number": NUMBER,
    "date": DATE, "position": POSITION, "vector": VECTOR,
}
FLAGS = {"digit": HAS_DIGIT, "dense": DENSE, "rare": RARE}

cdef enum:
    # Of a longer text only whole words are keys: it has enough of them to survive a slip.
    MOST_WORDS_IN_PARTS = 24
    AHEAD = 4


cdef bint is_sound(const uint32_t* head, int64_t size, Py_ssize_t n_fields) noexcept nogil:
    """Whether nothing in a record points outside it."""
    cdef Py_ssize_t f, w
    cdef const Cell* cell
    if head == NULL:
        return True
    if units_of(4 * (1 + n_fields + <Py_ssize_t>head[0])) > size:
        return False
    for f in range(n_fields):
        cell = cell_of(head, f)
        if cell == NULL:
            continue
        if <int64_t>head[1 + f] + 2 > size or head[1 + f] + size_of(cell) > size:
            return False
        for w in range(cell.n_words if cell.n_letters else 0):
            if not 0 < words_of(cell)[w].length <= cell.n_letters - words_of(cell)[w].start:
                return False
    return True


cdef inline void expect_rows(Records records, Py_ssize_t row) noexcept nogil:
    """Those that follow this one: first their heads, and then their cells."""
    prefetch_line(head_of(records, min(row + 2 * AHEAD, records.count - 1)))
    expect_cells(head_of(records, min(row + AHEAD, records.count - 1)), records.n_fields)


cdef Py_ssize_t n_shared(const uint32_t* a, const uint32_t* b, Py_ssize_t n_fields) noexcept nogil:
    cdef Py_ssize_t i = 0, j = 0, count = 0
    cdef uint32_t own, other
    while a != NULL and b != NULL and i < a[0] and j < b[0]:
        own, other = a[1 + n_fields + i], b[1 + n_fields + j]
        i, j, count = i + (own <= other), j + (other <= own), count + (own == other)
    return count


cdef struct Keys:
    Py_ssize_t count
    uint32_t* hashes   # null to count only
    uint8_t* weights
    uint8_t weight


cdef inline void put(Keys* keys, uint64_t state) noexcept nogil:
    if keys.hashes != NULL:
        keys.hashes[keys.count], keys.weights[keys.count] = finished(state) >> 32, keys.weight
    keys.count += 1


cdef inline void put_run(Keys* keys, const uint8_t* letters, Py_ssize_t length) noexcept nogil:
    """Eight letters at a time, from the end. What is read before the run is of the same cell."""
    cdef uint64_t eight, state = new_hash()
    while keys.hashes != NULL and length > 0:
        memcpy(&eight, letters + length - 8, 8)
        state = finished(state ^ eight >> 8 * max(8 - length, 0))
        length -= 8
    put(keys, state)


cdef void put_grids(Keys* keys, const Cell* cell, Py_ssize_t field) noexcept nogil:
    """The boxes that hold its numbers, of two sizes and on two staggered grids."""
    cdef uint64_t state
    cdef Py_ssize_t grid, k
    cdef double place
    for grid in range(4):
        state = extended(extended(new_hash(), field), grid)
        for k in range(cell.n_numbers):
            place = floor(numbers_of(cell)[k] * (8 if grid < 2 else 128) + 0.5 * (grid % 2))
            if not abs(place) < 1e18:
                return
            state = finished(extended(state, <int64_t>place))
        put(keys, state)


cdef void put_cell(Keys* keys, const Cell* cell, int kind, Py_ssize_t field) noexcept nogil:
    """Words are keys in whichever field they stand. One slip spoils only one end of a word."""
    cdef Py_ssize_t w, part
    cdef const Word* word
    cdef const uint8_t* letters = letters_of(cell)
    put(keys, extended(cell.value, field))
    if kind == NUMBER or kind == POSITION:
        put_grids(keys, cell, field)
    elif kind == CODE or kind == DATE:
        part = max(cell.n_letters * 2 // 3, 3)
        if cell.n_letters > part:
            put_run(keys, letters, part)
            put_run(keys, letters + cell.n_letters - part, part)
    for w in range(cell.n_words if kind == TEXT or kind == CODE else 0):
        word = words_of(cell) + w
        if not cell.n_letters or word.flags & DENSE:
            put(keys, word.hash)
            continue
        put_run(keys, letters + word.start, word.length)
        if kind == CODE or cell.n_words > MOST_WORDS_IN_PARTS:
            continue
        part = 3 if word.length < 7 else 4
        if word.length > part:
            put_run(keys, letters + word.start, part)
            put_run(keys, letters + word.start + word.length - part, part)
        # A model's number is written with spaces and without.
        if word.flags & HAS_DIGIT and cell.n_letters >= 6:
            put_run(keys, letters + min(word.start, cell.n_letters - 6), 6)
            put_run(keys, letters + max(word.start + word.length - 6, 0), 6)


@cython.final
cdef class Records(Holder):
    """Packed records, checked once so that no reader need check them."""

    def __init__(self, starts, units, Py_ssize_t n_fields):
        cdef Py_ssize_t row
        self.count, self.n_fields = len(starts) - 1, n_fields
        if self.count < 0 or n_fields < 0 or starts[0] or starts[self.count] != len(units):
            raise ValueError("The records do not cover their units.")
        if (np.diff(starts) < 0).any():
            raise ValueError("A record ends before it starts.")
        cdef const int64_t[::1] sizes = np.diff(starts)
        self.offsets = np.where(np.diff(starts), starts[:-1], -1)
        self.size = len(units) / max(self.count, 1.0)
        self.starts = <const int64_t*>self.hold(self.offsets, np.int64, (self.count,))
        self.units = <const uint64_t*>self.hold(units, np.uint64, (len(units),))
        for row in range(self.count):
            if not is_sound(head_of(self, row), sizes[row], n_fields):
                raise ValueError(f"Record {row} is damaged.")

    def take(self, rows):
        """Some of the records, which share the memory of these."""
        cdef Records some = Records(np.zeros(1, np.int64), np.empty(0, np.uint64), self.n_fields)
        some.offsets, some.whole = self.offsets[rows], self
        some.count, some.units, some.size = len(some.offsets), self.units, self.size
        some.starts = <const int64_t*>some.hold(some.offsets, np.int64, (some.count,))
        return some

    def mean_size(self):
        """In units."""
        return self.size

    def values(self, fields, int threads):
        """``(fields, records)``: the hashes of the cells, and 0 where there is none."""
        cdef Holder holder = Holder()
        cdef Py_ssize_t row, f, width = len(fields)
        cdef const Cell* cell
        if ((fields < 0) | (fields >= self.n_fields)).any():
            raise ValueError("There is no such field.")
        cdef const int64_t* chosen = <const int64_t*>holder.hold(fields, np.int64, (width,))
        hashes = np.empty((width, self.count), np.uint64)
        cdef uint64_t* out = <uint64_t*>holder.hold(hashes, np.uint64, hashes.shape, True)
        for row in prange(self.count, nogil=True, num_threads=max(threads, 1), schedule="static"):
            expect_rows(self, row)
            for f in range(width):
                cell = cell_of(head_of(self, row), chosen[f])
                out[f * self.count + row] = 0 if cell == NULL else cell.value
        return hashes

    def shared_words(self, pairs, int threads):
        """``(pairs, 2)``: how many words both records have, and how many the longer one has."""
        cdef Holder holder = Holder()
        cdef Py_ssize_t p, count = len(pairs)
        cdef const int64_t* rows = <const int64_t*>holder.hold(pairs, np.int64, (count, 2))
        if count and not 0 <= pairs.min() <= pairs.max() < self.count:
            raise ValueError("A pair is out of range.")
        counts = np.empty((count, 2), np.int32)
        cdef int32_t* out = <int32_t*>holder.hold(counts, np.int32, counts.shape, True)
        cdef const uint32_t* a
        cdef const uint32_t* b
        for p in prange(count, nogil=True, num_threads=max(threads, 1), schedule="static"):
            prefetch_line(head_of(self, rows[2 * min(p + AHEAD, count - 1) + 1]))
            a, b = head_of(self, rows[2 * p]), head_of(self, rows[2 * p + 1])
            out[2 * p] = n_shared(a, b, self.n_fields)
            out[2 * p + 1] = max(0 if a == NULL else a[0], 0 if b == NULL else b[0])
        return counts

    def numbers(self, Py_ssize_t field, Py_ssize_t width):
        """One field's numbers as float32 rows, with zeros where it has none."""
        cdef Py_ssize_t row, k
        cdef const Cell* cell
        cdef Holder holder = Holder()
        if not 0 <= field < self.n_fields:
            raise ValueError("There is no such field.")
        rows = np.zeros((self.count, width), np.float32)
        cdef float* out = <float*>holder.hold(rows, np.float32, rows.shape, True)
        for row in range(self.count):
            cell = cell_of(head_of(self, row), field)
            for k in range(0 if cell == NULL else min(width, cell.n_numbers)):
                out[row * width + k] = numbers_of(cell)[k]
        return rows

    def keys(self, kinds, weights, int threads):
        """Starts, hashes and weights of what a record is likely to share with its duplicates.

        A field's weight is from 0 to 1. A key's is the root of that, from 1 to 255.
        """
        cdef Holder holder = Holder()
        cdef Py_ssize_t row
        cdef const int32_t* kind = <const int32_t*>holder.hold(kinds, np.int32, (self.n_fields,))
        cdef const double* own = <const double*>holder.hold(weights, np.float64, (self.n_fields,))
        ends = np.zeros(self.count + 1, np.int64)
        cdef int64_t* starts = <int64_t*>holder.hold(ends, np.int64, ends.shape, True)
        for row in prange(self.count, nogil=True, num_threads=max(threads, 1), schedule="static"):
            starts[row + 1] = keys_of(self, row, kind, own, NULL, NULL)
        total = np.cumsum(ends, out=ends)[self.count]
        hashes, values = np.empty(total, np.uint32), np.empty(total, np.uint8)
        cdef uint32_t* hashes_out = <uint32_t*>holder.hold(hashes, np.uint32, (total,), True)
        cdef uint8_t* values_out = <uint8_t*>holder.hold(values, np.uint8, (total,), True)
        for row in prange(self.count, nogil=True, num_threads=max(threads, 1), schedule="static"):
            keys_of(self, row, kind, own, hashes_out + starts[row], values_out + starts[row])
        return ends, hashes, values


cdef Py_ssize_t keys_of(
    Records records, Py_ssize_t row, const int32_t* kinds, const double* field_weights,
    uint32_t* hashes, uint8_t* weights,
) noexcept nogil:
    cdef Keys keys = Keys(0, hashes, weights, 0)
    cdef const Cell* cell
    cdef Py_ssize_t f
    cdef double weight
    expect_rows(records, row)
    for f in range(records.n_fields):
        cell = cell_of(head_of(records, row), f)
        if cell != NULL and field_weights[f] > 0:
            # A long text saturates, so that notes do not drown the other fields.
            weight = field_weights[f] / sqrt(1 + cell.n_words * cell.n_words / 100.0)
            keys.weight = <uint8_t>min(1.5 + 254 * sqrt(weight), 255)
            put_cell(&keys, cell, kinds[f], f)
    return keys.count
