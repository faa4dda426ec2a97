cimport cython
from libc.stdint cimport int8_t, int32_t, uint8_t

from cdm._core.forms.bilinear cimport Bilinear
from cdm._core.forms.form cimport Holder, Tile


@cython.final
cdef class Bounds(Holder):
    cdef Bilinear form
    cdef const uint8_t* entry_codes
    cdef const float* entry_steps
    cdef const float* entry_lengths
    cdef int8_t* query_codes
    cdef float* query_steps
    cdef float* query_errors
    cdef float* query_biases
    cdef int32_t* starts
    cdef int32_t* factors
    cdef int32_t* slacks
    cdef Py_ssize_t head, query_width, entry_width, runs, columns_at, panel_bytes
    cdef double rounding, tail_weight

    cdef float raised(self, double bias) noexcept nogil
    cdef void choose_steps(self, Py_ssize_t row, const char* query) noexcept nogil
    cdef void set_starts(self, Py_ssize_t row) noexcept nogil
    cdef void encode_query(self, Py_ssize_t row) noexcept nogil
    cdef float length_of(self, Py_ssize_t column) noexcept nogil
    # Fill `panel_bytes` for the tile's columns.
    cdef void load(self, Tile* tile, char* panel) noexcept nogil
    # Add to tile.hits the scores whose bounds reach their floors. False if there are none.
    cdef bint mark(self, Tile* tile, const char* panel, const double* floors) noexcept nogil
