cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from cdm._core.forms.form cimport Form, Holder, Tile
from cdm._core.isa cimport Product, prefetch_line


@cython.final
cdef class Picks(Holder):
    cdef const int64_t* rows   # followed by 2 NR zeros, for those who look ahead
    cdef readonly Py_ssize_t count, limit


cdef class Bilinear(Form):
    cdef readonly Py_ssize_t depth, n_groups, n_stored
    cdef const int64_t* picks
    cdef const char* queries
    cdef const char* entries
    cdef const char* weights
    cdef const double* row_bias
    cdef const double* column_bias
    cdef const double* maps
    cdef const int32_t* groups
    cdef bint wide_entries
    cdef Py_ssize_t entry_bytes, halves_at, groups_at

    cdef const char* entry_rows(self, char* work, Py_ssize_t first, int count) noexcept nogil
    cdef void describe_tile(self, Tile* tile, Product* job) noexcept nogil

    cdef inline Py_ssize_t stored(self, Py_ssize_t column) noexcept nogil:
        return column if self.picks == NULL else self.picks[column]

    cdef inline void expect_entry(self, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t line, stored = self.stored(column)
        for line in range(min(self.entry_bytes // 64 + 1, 24)):
            prefetch_line(self.entries + stored * self.entry_bytes + 64 * line)
        prefetch_line(self.column_bias + stored)

    cdef inline int32_t group_of(self, Py_ssize_t column) noexcept nogil:
        if self.groups == NULL:
            return 0
        cdef int32_t group = self.groups[self.stored(column)]
        # Checking here costs less than a pass over a large gallery before each call.
        return group if <uint32_t>group < <size_t>self.n_groups else 0

    cdef inline const char* weights_of(self, Py_ssize_t column) noexcept nogil:
        if self.weights == NULL:
            return NULL
        return self.weights + self.group_of(column) * self.depth * self.itemsize

    cdef inline double bias_of(self, Py_ssize_t column) noexcept nogil:
        if self.maps == NULL:
            return self.column_bias[self.stored(column)]
        cdef const double* own = self.maps + 3 * self.group_of(column)
        return self.column_bias[self.stored(column)] * own[1] + own[2]

    cdef inline float gain_of(self, Py_ssize_t column) noexcept nogil:
        return 1 if self.maps == NULL else <float>self.maps[3 * self.group_of(column)]
