"""The bilinear form."""

cimport cython

from cdm._core.forms.form cimport is_wide, real, whole_lines, write
from cdm._core.isa cimport MR, NR

import numpy as np


cdef inline void halve(
    const double* biases, int rows, Py_ssize_t n_groups, const int32_t* groups, real* halves
) noexcept nogil:
    cdef int r, c
    for r in range(rows):
        if n_groups == 1:
            halves[r] = <real>(biases[r] / 2)
            continue
        for c in range(NR):
            halves[r * NR + c] = <real>(biases[r * n_groups + groups[c]] / 2)


@cython.final
cdef class Picks(Holder):
    """Rows of an array, checked once so that many forms can use them."""

    def __init__(self, rows):
        self.count, self.limit = len(rows), rows.max(initial=0) + (len(rows) > 0)
        if rows.min(initial=0) < 0:
            raise ValueError("A row cannot be negative.")
        padded = np.concatenate([rows, np.zeros(2 * NR, np.int64)])
        self.rows = <const int64_t*>self.hold(padded, np.int64, (self.count + 2 * NR,))


cdef class Bilinear(Form):
    """``<queries[i], weights[g] * entries[j]> + row_bias[i, g] + column_bias[j]``.

    ``g`` is ``groups[j]``, or 0 without groups. Groups let sets of every size share one array of
    entries. The form works in the type of ``queries``; float32 entries are widened as they are
    packed. The two biases are float64, and come together or not at all.

    ``maps[g]`` rescales stored entries without a pass over them. It holds the factor by which
    ``weights[g]`` has grown since their lengths and codes were made, then a scale and an offset
    for ``column_bias``. With ``picks``, column j is the stored entry ``picks[j]``.
    """

    def __init__(
        self, queries, entries, row_bias=None, column_bias=None, weights=None, groups=None,
        maps=None, Picks picks=None,
    ):
        n_rows, depth = queries.shape
        self.n_stored = count = n_stored = len(entries)
        dtype = queries.dtype
        if picks is not None:
            if picks.limit > n_stored:
                raise ValueError("A pick is beyond the entries.")
            self.held.append(picks)
            self.picks, count = picks.rows, picks.count
        self.describe(n_rows, count, dtype, (depth + 16) * dtype.itemsize / 4)
        self.depth = depth
        self.wide_entries = is_wide(entries.dtype)
        if self.wide_entries and not self.wide:
            raise ValueError("float64 entries need float64 queries.")
        self.entry_bytes = depth * entries.itemsize
        self.queries = <const char*>self.hold(queries, dtype, (n_rows, depth))
        self.entries = <const char*>self.hold(entries, entries.dtype, (n_stored, depth))

        self.n_groups = 1
        if groups is not None:
            self.n_groups = max(row_bias.shape[1], 1)
            self.groups = <const int32_t*>self.hold(groups, np.int32, (n_stored,))
        if weights is not None:
            self.weights = <const char*>self.hold(weights, dtype, (self.n_groups, depth))
        if maps is not None:
            self.maps = <const double*>self.hold(maps, np.float64, (self.n_groups, 3))
        if row_bias is not None:
            self.row_bias = <const double*>self.hold(row_bias, np.float64, (n_rows, self.n_groups))
            self.column_bias = <const double*>self.hold(column_bias, np.float64, (n_stored,))

        # A panel: the packed entries, half of their biases, their groups.
        self.halves_at = NR * depth * self.itemsize
        self.groups_at = self.halves_at + NR * self.itemsize
        self.panel_bytes = self.groups_at + NR * sizeof(int32_t)
        # Work: half of the rows' biases, or entries on their way to float64.
        self.work_bytes = MR * NR * self.itemsize
        if self.wide != self.wide_entries:
            self.work_bytes = whole_lines(max(self.work_bytes, self.halves_at))

    cdef const char* entry_rows(self, char* work, Py_ssize_t first, int count) noexcept nogil:
        """In the form's type and one after another. Picked ones must be one, or be widened."""
        cdef const float* stored
        cdef Py_ssize_t i, k
        if self.wide == self.wide_entries:
            return self.entries + self.stored(first) * self.entry_bytes
        for i in range(count):
            stored = <const float*>self.entries + self.stored(first + i) * self.depth
            for k in range(self.depth):
                (<double*>work)[i * self.depth + k] = stored[k]
        return work

    cdef void load(self, Tile* tile) noexcept nogil:
        cdef const void* weights[NR]
        cdef Py_ssize_t column
        cdef int c
        for c in range(NR):
            column = tile.column + min(c, tile.columns - 1)
            weights[c] = self.weights_of(column)
            (<int32_t*>(tile.panel + self.groups_at))[c] = self.group_of(column)
            if self.row_bias != NULL:
                write(tile.panel + self.halves_at, c, self.wide, self.bias_of(column) / 2)
        cdef bint picked = self.picks != NULL and self.wide == self.wide_entries
        self.kernels.pack(
            self.entries if picked else self.entry_rows(tile.work, tile.column, tile.columns),
            tile.columns,
            self.depth,
            &weights[0] if self.weights != NULL else NULL,
            self.picks + tile.column if picked else NULL,
            tile.panel,
        )

    cdef void describe_tile(self, Tile* tile, Product* job) noexcept nogil:
        job.queries = self.queries + tile.row * self.depth * self.itemsize
        job.panel = tile.panel
        job.depth = self.depth
        job.rows = tile.rows
        job.out = tile.out
        job.stride = tile.stride
        job.per_score = self.n_groups > 1
        job.row_halves = job.column_halves = NULL
        if self.row_bias == NULL:
            return
        job.row_halves = tile.work
        job.column_halves = tile.panel + self.halves_at
        cdef const double* biases = self.row_bias + tile.row * self.n_groups
        cdef const int32_t* groups = <const int32_t*>(tile.panel + self.groups_at)
        if self.wide:
            halve(biases, tile.rows, self.n_groups, groups, <double*>tile.work)
        else:
            halve(biases, tile.rows, self.n_groups, groups, <float*>tile.work)

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef Product job
        self.describe_tile(tile, &job)
        self.kernels.product(&job)

    cdef bint select(self, Tile* tile, const double* floors) noexcept nogil:
        cdef Product job
        self.describe_tile(tile, &job)
        return self.kernels.product_above(&job, floors, tile.hits)

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef const char* entry = self.entries + self.stored(column) * self.entry_bytes
        if self.wide != self.wide_entries:
            entry = self.entry_rows(work, column, 1)
        cdef double product = self.kernels.dot(
            self.queries + row * self.depth * self.itemsize, entry, self.weights_of(column),
            self.depth,
        )
        if self.row_bias == NULL:
            return product
        return product + (
            self.row_bias[row * self.n_groups + self.group_of(column)] + self.bias_of(column)
        )

    cdef void expect(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef const char* query = self.queries + row * self.depth * self.itemsize
        cdef const char* entry = self.entries + self.stored(column) * self.entry_bytes
        cdef Py_ssize_t line
        for line in range(min(self.entry_bytes // 64 + 1, 16)):
            prefetch_line(query + 64 * line)
            prefetch_line(entry + 64 * line)
        if self.row_bias != NULL:
            prefetch_line(self.column_bias + self.stored(column))
