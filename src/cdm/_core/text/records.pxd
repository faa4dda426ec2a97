# A record is one run of 64-bit units, so that comparing two reads a few neighbouring cache lines:
#
#   uint32  the number of its words, and then for each field the unit at which its cell starts, or 0
#   uint32  the hashes of its words, ascending
#   cells   each a `Cell`, its numbers, its words in order of hash, and its letters
#
# While a measure is fitted, the records of a table share their cells, which then lie behind all the
# heads. A record with no units has no cells.
#
# A letter is one byte, so it stands for several characters of the large scripts. Only closeness is
# judged by letters; equality is judged by hashes.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from cdm._core.forms.form cimport Holder
from cdm._core.isa cimport prefetch_line

cdef enum:
    MOST_WORDS = 96
    MOST_LETTERS = 255

cdef enum:  # the flags of a word
    HAS_DIGIT = 1
    DENSE = 2
    RARE = 4

cdef enum:  # how a field is compared
    TEXT
    CATEGORY
    CODE
    NUMBER
    DATE
    POSITION
    VECTOR


cdef struct Word:
    uint32_t hash
    float weight       # the nats of its rarity
    uint8_t start, length
    uint16_t flags


cdef struct Cell:
    uint64_t value     # a hash that equal cells share
    float chance       # that another class has this value
    uint8_t n_words, n_letters
    uint16_t n_numbers


cdef class Records(Holder):
    cdef const int64_t* starts  # -1 for a record with no units
    cdef object offsets, whole
    cdef double size
    cdef const uint64_t* units
    cdef readonly Py_ssize_t count, n_fields


cdef inline Py_ssize_t units_of(Py_ssize_t n_bytes) noexcept nogil:
    return (n_bytes + 7) // 8


cdef inline Py_ssize_t size_of(const Cell* cell) noexcept nogil:
    return units_of(
        sizeof(Cell) + 8 * cell.n_numbers + sizeof(Word) * cell.n_words + cell.n_letters
    )


cdef inline const uint32_t* head_of(Records records, Py_ssize_t row) noexcept nogil:
    if records.starts[row] < 0:
        return NULL
    return <const uint32_t*>(records.units + records.starts[row])


cdef inline const Cell* cell_of(const uint32_t* head, Py_ssize_t field) noexcept nogil:
    if head == NULL or not head[1 + field]:
        return NULL
    return <const Cell*>(<const uint64_t*>head + head[1 + field])


cdef inline void expect_cells(const uint32_t* head, Py_ssize_t n_fields) noexcept nogil:
    cdef Py_ssize_t f
    for f in range(0 if head == NULL else n_fields):
        prefetch_line(<const uint64_t*>head + head[1 + f])
        prefetch_line(<const uint64_t*>head + head[1 + f] + 6)


cdef inline const double* numbers_of(const Cell* cell) noexcept nogil:
    return <const double*>(cell + 1)


cdef inline const Word* words_of(const Cell* cell) noexcept nogil:
    return <const Word*>(numbers_of(cell) + cell.n_numbers)


cdef inline const uint8_t* letters_of(const Cell* cell) noexcept nogil:
    return <const uint8_t*>(words_of(cell) + cell.n_words)


cdef inline bint holds_word(const Word* words, Py_ssize_t count, uint32_t hash) noexcept nogil:
    cdef Py_ssize_t half
    if not count:
        return False
    while count > 1:
        half = count // 2
        words += half * (words[half].hash <= hash)
        count -= half
    return words.hash == hash
