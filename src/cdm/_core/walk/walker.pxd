cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from cdm._core.forms.form cimport Holder
from cdm._core.isa cimport VISITS_AHEAD, Candidate, Sketches, Visit
from cdm._core.walk.finalists cimport BATCH, Finalists
from cdm._core.walk.lists cimport Lists

cdef enum:
    CLUES = 8
    # Their slots fill half a batch of candidates.
    MOST_VISITS = 32


@cython.final
cdef class Rule(Holder):
    cdef readonly Py_ssize_t k
    cdef Py_ssize_t count
    cdef const int64_t* ks
    cdef const double* weights
    cdef double deviations


@cython.final
cdef class Walker(Holder):
    cdef Finalists finalists
    cdef Lists lists

    # Of the query.
    cdef Sketches job
    cdef float* turned
    cdef uint8_t* tables
    cdef double shared, best_bias, taxicab, table_noise
    cdef uint32_t* code_products
    cdef float* products           # with each centre
    cdef float* promises           # each list's typical score, less what all scores share
    cdef int32_t* order            # the first `n_sorted` lists
    cdef float* unsorted           # the promises of the others, and NaN for these
    cdef float* midway             # by rank, the entries met halfway through that list
    # That of the list which completes a usual list's worth of entries. The centre of a list that is
    # nearly empty says little about those that are left in it.
    cdef float first_promise
    cdef int32_t* taken
    cdef int32_t* buckets
    cdef Py_ssize_t n_lists, n_sorted, n_sampled, n_visited, n_met

    cdef Visit visits[MOST_VISITS + VISITS_AHEAD]
    cdef int n_visits
    # Slots whose bound reached the floor. The first of them wait, as the floor may yet pass them.
    cdef Candidate candidates[2 * BATCH]
    cdef Py_ssize_t n_candidates, n_waiting

    # Leave the answer in `finalists`.
    cdef void search(self, Py_ssize_t row, Py_ssize_t own, Rule rule) noexcept nogil
    # A search is `start`, and then `next_round` for as long as there is need, and `finish`.
    cdef void start(self, Py_ssize_t row, Py_ssize_t k, Py_ssize_t own) noexcept nogil
    cdef void next_round(self, double deviations) noexcept nogil
    cdef void finish(self) noexcept nogil
    # What the best k so far say about those that are yet to be found, if it `can_describe`.
    cdef void describe(self, Py_ssize_t k, double* clues) noexcept nogil

    cdef void fill_tables(self) noexcept nogil
    cdef void score_centres(self) noexcept nogil
    cdef void sort_more(self) noexcept nogil
    cdef int32_t list_at(self, Py_ssize_t rank) noexcept nogil
    cdef void scan(self, int count) noexcept nogil
    cdef void read(self, Candidate* some, Py_ssize_t count) noexcept nogil
    cdef void read_the_hopeful(self) noexcept nogil
    cdef bint has_enough(self, Rule rule) noexcept nogil

    cdef inline bint can_describe(self, Py_ssize_t k) noexcept nogil:
        return (
            self.finalists.n_leaders >= k
            and self.n_met * self.n_lists >= self.lists.n_listed
            and self.finalists.length >= self.lists.least_length
        )


cdef inline Py_ssize_t after_next_round(Py_ssize_t n_visited) noexcept nogil:
    """Longer rounds go further beyond what was needed, and shorter ones wait more for memory."""
    return max(n_visited + (n_visited + 3) // 4, 2)
