cimport cython

from cdm._core.forms.form cimport Holder
from cdm._core.rows.steps cimport Step

cdef enum:
    # Of either side. More rows are checked as a batch, and take long enough to bear the set-up.
    MOST_ROWS = 12


@cython.final
cdef class Intake(Holder):
    cdef Step features, biases, guard
    cdef Py_ssize_t n_columns, depth
    cdef const double* length_weights
    cdef const double* quiet
    cdef double longest_short
    cdef bint narrow, rounds_first, refuses_zeros
    cdef double* work

    # Each has room for both sides.
    cdef double* rows
    cdef double* vectors     # `features.width` apart, of which the first `depth` count
    cdef double* row_biases  # `biases.width` apart
    cdef double lengths[2 * MOST_ROWS]

    # Copy an array's rows in from row `first` on. Return the size of its numbers, or 0 to refuse.
    cdef int take(self, array, Py_ssize_t first) except -1
    # False if some row needs the general way.
    cdef bint encode(self, Py_ssize_t count) noexcept nogil
    cdef bint is_quiet(self, Py_ssize_t count) noexcept nogil
    cdef void round_vectors(self, Py_ssize_t count) noexcept nogil

    cdef inline bint is_short(self, Py_ssize_t row) noexcept nogil:
        return self.narrow and self.lengths[row] <= self.longest_short
