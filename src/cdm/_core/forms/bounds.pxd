cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from cdm._core.forms.bilinear cimport Bilinear
from cdm._core.forms.form cimport Holder, Tile
from cdm._core.isa cimport NR, Bound


cdef struct Columns:
    float steps[NR]
    float lengths[NR]
    float biases[NR]
    int32_t groups[NR]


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
    # What a job has in common for all tiles.
    cdef void start_job(self, Bound* job) noexcept nogil
    # Add to tile.hits the scores whose bounds reach their floors. False if there are none.
    cdef bint mark(self, Tile* tile, const char* panel, const double* floors) noexcept nogil

    cdef inline void use_panel(self, Bound* job, const char* panel) noexcept nogil:
        cdef const Columns* columns = <const Columns*>(panel + self.columns_at)
        job.panel = panel
        job.column_groups = &columns.groups[0]
        job.column_steps = &columns.steps[0]
        job.column_lengths = &columns.lengths[0]
        job.column_biases = &columns.biases[0]

    cdef inline float slack(self, const Bound* job, int64_t row, int c) noexcept nogil:
        """How far a bound lies above the best estimate of its score."""
        return self.query_steps[row] * (
            self.slacks[row] * job.column_steps[c] + self.query_errors[row] * job.column_lengths[c]
        )
