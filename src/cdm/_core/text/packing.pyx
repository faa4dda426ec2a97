"""From the distinct values of fields to records, whose layout is in ``records.pxd``.

A field is its values, as `Texts.words` gives them; their chances; their numbers; and each row's
position among them, or -1.
"""

cimport cython
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from cdm._core.forms.form cimport Holder
from cdm._core.isa cimport prefetch_line
from cdm._core.text.records cimport (
    Cell,
    Records,
    Word,
    letters_of,
    numbers_of,
    size_of,
    units_of,
    words_of,
)

import numpy as np

cdef enum:
    FEW_TO_SORT = 48
    AHEAD = 8


cdef struct Values:
    const uint64_t* hashes
    const float* chances
    const int64_t* word_starts
    const Word* words
    const int64_t* letter_starts
    const uint8_t* letters
    const double* numbers
    Py_ssize_t count, n_numbers
    const int32_t* codes


cdef struct Place:
    uint32_t start
    uint32_t size      # 0 for a value that is missing
    uint32_t n_words


cdef int ascending(const void* a, const void* b) noexcept nogil:
    cdef uint32_t first = (<const uint32_t*>a)[0], second = (<const uint32_t*>b)[0]
    return (first > second) - (first < second)


cdef void sort(uint32_t* hashes, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef uint32_t moving
    if count > FEW_TO_SORT:
        qsort(hashes, count, 4, ascending)
        return
    for i in range(1, count):
        moving, j = hashes[i], i
        while j and hashes[j - 1] > moving:
            hashes[j], j = hashes[j - 1], j - 1
        hashes[j] = moving


cdef inline Cell cell_for(const Values* field, Py_ssize_t code) noexcept nogil:
    return Cell(
        field.hashes[code], field.chances[code],
        field.word_starts[code + 1] - field.word_starts[code],
        field.letter_starts[code + 1] - field.letter_starts[code], field.n_numbers,
    )


cdef void write_cell(const Values* field, Py_ssize_t code, Cell* cell) noexcept nogil:
    cell[0] = cell_for(field, code)
    memcpy(<void*>numbers_of(cell), field.numbers + code * field.n_numbers, 8 * field.n_numbers)
    memcpy(
        <void*>words_of(cell), field.words + field.word_starts[code], sizeof(Word) * cell.n_words
    )
    memcpy(<void*>letters_of(cell), field.letters + field.letter_starts[code], cell.n_letters)


@cython.final
cdef class Packer(Holder):
    """It makes each distinct cell once, in a pool. Records then copy theirs, or point to them."""

    cdef Values* fields
    cdef Place** places
    cdef Py_ssize_t n_fields, n_rows, pool_size
    cdef uint64_t* pool
    cdef bint copies
    cdef int threads

    def __init__(self, list fields, Py_ssize_t n_rows, int threads):
        cdef Py_ssize_t f, code
        cdef Cell cell
        self.n_fields, self.n_rows, self.threads = len(fields), n_rows, max(threads, 1)
        self.fields = <Values*>self.make((self.n_fields + 1, sizeof(Values)), np.uint8)
        self.places = <Place**>self.make((self.n_fields + 1,), np.intp)
        for f in range(self.n_fields):
            self.fields[f] = self.held_values(fields[f])
            # The place before the first is that of a gap.
            self.places[f] = 1 + <Place*>self.make((self.fields[f].count + 1, 3), np.uint32)
            for code in range(self.fields[f].count):
                cell = cell_for(self.fields + f, code)
                if cell.value:
                    self.places[f][code] = Place(self.pool_size, size_of(&cell), cell.n_words)
                    self.pool_size += size_of(&cell)

    cdef Values held_values(self, field) except *:
        hashes, word_starts, words, letter_starts, letters, chances, numbers, codes = field
        n = len(hashes)
        fit = -1 <= codes.min(initial=-1) and codes.max(initial=-1) < n and numbers.shape[1] < 2**16
        if not fit or words.itemsize != sizeof(Word):
            raise ValueError("A field's codes, numbers or words do not fit its values.")
        return Values(
            <const uint64_t*>self.hold(hashes, np.uint64, (n,)),
            <const float*>self.hold(chances, np.float32, (n,)),
            <const int64_t*>self.hold(word_starts, np.int64, (n + 1,)),
            <const Word*>self.hold(words, words.dtype, (word_starts[n],)),
            <const int64_t*>self.hold(letter_starts, np.int64, (n + 1,)),
            <const uint8_t*>self.hold(letters, np.uint8, (letter_starts[n],)),
            <const double*>self.hold(numbers, np.float64, (n, numbers.shape[1])),
            n, numbers.shape[1],
            <const int32_t*>self.hold(codes, np.int32, (self.n_rows,)),
        )

    cdef inline const Place* place_of(self, Py_ssize_t field, Py_ssize_t row) noexcept nogil:
        return self.places[field] + self.fields[field].codes[min(row, self.n_rows - 1)]

    cdef inline Py_ssize_t head_size(self, Py_ssize_t row, Py_ssize_t* cells) noexcept nogil:
        """And the size of its cells. A record without any has no head."""
        cdef Py_ssize_t f, n_words = 0
        cells[0] = 0
        for f in range(self.n_fields):
            prefetch_line(self.place_of(f, row + 2 * AHEAD))
            n_words += self.place_of(f, row).n_words
            cells[0] += self.place_of(f, row).size
        return units_of(4 * (1 + self.n_fields + n_words)) if cells[0] else 0

    cdef Py_ssize_t measure(self, Py_ssize_t row, int64_t* size) noexcept nogil:
        """Write what the record takes, and return what it would take with cells of its own."""
        cdef Py_ssize_t cells, head = self.head_size(row, &cells)
        size[0] = head + cells * self.copies
        return head + cells

    cdef void write_record(self, Py_ssize_t row, uint64_t* out) noexcept nogil:
        cdef Py_ssize_t f, w, cells, at = self.head_size(row, &cells)
        cdef uint32_t* head = <uint32_t*>out
        cdef const Place* place
        cdef const uint64_t* cell
        if not at:
            return
        for f in range(self.n_fields):
            prefetch_line(self.pool + self.place_of(f, row + AHEAD).start)
            prefetch_line(self.pool + self.place_of(f, row + AHEAD).start + 6)
            place = self.place_of(f, row)
            if not place.size:
                continue
            cell = self.pool + place.start
            head[1 + f] = at if self.copies else cell - out
            if self.copies:
                memcpy(out + at, cell, 8 * place.size)
                at += place.size
            for w in range(place.n_words):
                head[1 + self.n_fields + head[0]] = words_of(<const Cell*>cell)[w].hash
                head[0] += 1
        sort(head + 1 + self.n_fields, head[0])

    cdef tuple pack(self, bint copies):
        """Starts, units, and the size that all would have with cells of their own."""
        cdef Py_ssize_t f, code, row, whole = 0
        self.copies, ends = copies, np.zeros(self.n_rows + 1, np.int64)
        cdef int64_t* starts = <int64_t*>self.hold(ends, np.int64, ends.shape, True)
        for row in prange(self.n_rows, nogil=True, num_threads=self.threads, schedule="static"):
            whole += self.measure(row, starts + row + 1)
        cdef Py_ssize_t total = np.cumsum(ends, out=ends)[self.n_rows]
        if self.pool_size + (0 if copies else total) >= 2**32:
            raise ValueError("The table is too large for one process. Use cdm.distributed.cluster.")
        units = np.zeros(total + (0 if copies else self.pool_size), np.uint64)
        cdef uint64_t* out = <uint64_t*>self.hold(units, np.uint64, units.shape, True)
        self.pool = <uint64_t*>self.make((self.pool_size,), np.uint64) if copies else out + total
        for f in range(self.n_fields):
            for code in prange(
                self.fields[f].count, nogil=True, num_threads=self.threads, schedule="static"
            ):
                if self.places[f][code].size:
                    write_cell(
                        self.fields + f, code, <Cell*>(self.pool + self.places[f][code].start)
                    )
        for row in prange(self.n_rows, nogil=True, num_threads=self.threads, schedule="static"):
            self.write_record(row, out + starts[row])
        return ends, units, whole

    def separate(self):
        """The starts and units of records that each hold their own cells."""
        return self.pack(True)[:2]

    def sharing(self):
        """Records that share their cells, in under half of the memory."""
        ends, units, whole = self.pack(False)
        cdef Records records = Records(np.zeros(1, np.int64), np.empty(0, np.uint64), self.n_fields)
        records.count, records.size = self.n_rows, whole / max(self.n_rows, 1.0)
        records.offsets = np.where(np.diff(ends), ends[:-1], -1)
        records.starts = <const int64_t*>records.hold(records.offsets, np.int64, (self.n_rows,))
        records.units = <const uint64_t*>records.hold(units, np.uint64, units.shape)
        return records
