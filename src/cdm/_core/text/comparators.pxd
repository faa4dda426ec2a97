from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from cdm._core.forms.form cimport Holder
from cdm._core.text.records cimport Records

# The levels at which two cells can agree. Nine grades of closeness, the best first, lie between
# PART and UNLIKE. Of a text's grades, the last five are for cells whose numbers clash.
cdef enum:
    EQUAL = 0
    SLIP = 1
    PART = 2
    FIRST_GRADE = 3
    CLASHING_SLIP = 7
    UNLIKE = 12
    MISSING = 13
    N_LEVELS = 14
    N_GRADES = 9

# What is summed over the words of one record, by whether the other record has them.
cdef enum:
    FOUND
    LOST
    LOST_NUMBERS   # a count: a common number, such as a year, tells a series apart all the same
    FOUND_RARE
    LOST_RARE
    FOUND_CODES
    INFORMATION
    N_SUMS


cdef struct Outcome:
    uint8_t* levels    # one a field, as are the next two
    float* likeness    # from 0 to 1
    float* chances     # of the commoner value, where the two agree at all
    double sums[2][N_SUMS]


cdef class Comparer(Holder):
    cdef Records queries, entries
    cdef const int32_t* kinds
    cdef const double* steps
    cdef const double* relevance
    cdef double unit
    cdef readonly Py_ssize_t n_fields

    # ``masks`` are 256 zeros, and are left so.
    cdef void compare(
        self, Py_ssize_t row, Py_ssize_t column, uint64_t* masks, Outcome* out
    ) noexcept nogil
    cdef void store(
        self, Py_ssize_t place, const int64_t* pair, uint64_t* masks, Outcome out, float* totals
    ) noexcept nogil
