cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t

from cdm._core.forms.bilinear cimport Bilinear
from cdm._core.forms.form cimport Holder
from cdm._core.isa cimport Candidate
from cdm._core.sinks.sink cimport Sink

cdef enum:
    MOST_LEADERS = 320
    # The candidates that are taken at a time.
    BATCH = 2048


cdef struct Leader:
    double score
    int32_t column
    int32_t rank


cdef inline bint better(Leader a, Leader b) noexcept nogil:
    return (a.score > b.score) | ((a.score == b.score) & (a.column < b.column))


@cython.final
cdef class Finalists(Holder):
    cdef Bilinear form
    cdef Sink sink
    cdef const uint8_t* codes
    cdef const float* steps
    cdef Py_ssize_t width
    cdef bint narrow
    cdef int thread
    cdef char* work

    # Of the query.
    cdef Py_ssize_t row, own, k
    cdef double* query
    cdef int16_t* rounded
    cdef double step, slack, length, threshold
    cdef uint32_t offset

    cdef Leader leaders[MOST_LEADERS]  # best first
    cdef Py_ssize_t n_leaders, n_matches
    cdef float floor                   # a little below the least score that is still wanted
    cdef double spent                  # in multiply-adds, over all queries
    cdef bint halted                   # by the sink

    cdef Candidate candidates[BATCH]
    cdef int64_t picks[BATCH]
    cdef uint32_t products[BATCH]
    cdef float bounds[2 * BATCH]

    # Begin on the best `k` of a row, and with a sink on all that reach its floor too. `own` is a
    # column to pass over.
    cdef void start(self, Py_ssize_t row, Py_ssize_t k, Py_ssize_t own) noexcept nogil
    # Consider the columns from `first` to `stop`, or those at these places of `columns`.
    cdef void take_columns(
        self, const int64_t* columns, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil
    # Consider up to a batch of candidates, whose places are columns. They are used up.
    cdef void take(self, Candidate* some, Py_ssize_t count, bint in_a_run) noexcept nogil
    # Move about k with the highest bounds to the front, unless there are few. Return their count.
    cdef Py_ssize_t best_first(self, Candidate* some, Py_ssize_t count, Py_ssize_t k) noexcept nogil
    # Keep those whose bounds reach the floor, and return their count.
    cdef Py_ssize_t sifted(self, Candidate* some, Py_ssize_t count) noexcept nogil

    cdef void score(self, Candidate* some, Py_ssize_t count) noexcept nogil
    cdef void keep(self, Leader entry) noexcept nogil

    cdef inline double product(self, uint32_t of_codes) noexcept nogil:
        """The query's product with a row of codes, from what `code_products` gave."""
        return self.step * <int32_t>(of_codes - self.offset)
