"""Forms that add up a term for each task. All work in float64."""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memcmp

from cdm._core.forms.form cimport Form, Tile
from cdm._core.isa cimport MR, NR, Tasks

import numpy as np

ctypedef fused element:
    uint8_t
    double


cdef void transpose(const element* entries, Py_ssize_t depth, Tile* tile) noexcept nogil:
    cdef const element* entry
    cdef element* panel = <element*>tile.panel
    cdef Py_ssize_t k
    cdef int c
    for c in range(NR):
        entry = entries + (tile.column + min(c, tile.columns - 1)) * depth
        for k in range(depth):
            panel[k * NR + c] = entry[k]


cdef inline Tasks job_of(
    Tile* tile, const void* queries, Py_ssize_t tasks, const double* weights
) noexcept nogil:
    return Tasks(queries, tile.panel, tasks, tile.rows, weights, <double*>tile.out, tile.stride)


cdef weight_tables(weights):
    """For each run of eight tasks, the weight of every subset. Its first task is the top bit."""
    tables = np.zeros(((len(weights) + 7) // 8, 256))
    for table, first in zip(tables, range(0, len(weights), 8)):
        for bit, weight in enumerate(weights[first:first + 8][::-1]):
            table[1 << bit:2 << bit] = table[:1 << bit] + weight
    return tables


@cython.final
cdef class Mismatches(Form):
    """``scale`` times the weighted share of tasks in which two rows of integers differ.

    Labels are compared a byte at a time, so the narrowest type is the fastest.
    """

    cdef const uint8_t* queries
    cdef const uint8_t* entries
    cdef const double* tables
    cdef Py_ssize_t tasks, row_bytes
    cdef int width
    cdef double divisor

    def __init__(self, queries, entries, weights, double scale):
        n_rows, self.tasks = queries.shape
        dtype, shape = queries.dtype, (len(entries), self.tasks)
        if dtype.kind not in "iu" or not self.tasks:
            raise ValueError("Labels must be integers, of one task or more.")
        self.width, self.row_bytes = dtype.itemsize, self.tasks * dtype.itemsize
        cost = 16 + self.row_bytes + (0 if weights is None else 4 * self.tasks)
        self.describe(n_rows, len(entries), np.float64, cost)
        self.queries = <const uint8_t*>self.hold(queries, dtype, queries.shape)
        self.entries = <const uint8_t*>self.hold(entries, dtype, shape)
        total = self.tasks
        if weights is not None:
            tables = weight_tables(weights.reshape(self.tasks))
            self.tables = <const double*>self.hold(tables, np.float64, tables.shape)
            # Summed in the kernel's order, so that rows with nothing in common get exactly 1.
            total = np.cumsum(tables.max(axis=1))[len(tables) - 1]
        self.divisor = total / scale
        # One or two queries read plain bytes faster than those can be transposed.
        if n_rows > 2 or self.width > 1 or weights is not None:
            self.panel_bytes = NR * self.row_bytes

    cdef void load(self, Tile* tile) noexcept nogil:
        if self.panel_bytes:
            transpose(self.entries, self.row_bytes, tile)

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef Tasks job = job_of(
            tile, self.queries + tile.row * self.row_bytes, self.tasks, self.tables
        )
        if self.panel_bytes:
            self.variant.mismatches(&job, self.width, self.divisor)
        else:
            Form.fill(self, tile)

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef const uint8_t* query = self.queries + row * self.row_bytes
        cdef const uint8_t* entry = self.entries + column * self.row_bytes
        cdef Py_ssize_t task, run, at
        cdef unsigned int count = 0, bits
        cdef double total = 0
        if self.tables == NULL and self.width == 1:
            for task in range(self.tasks):
                count += query[task] != entry[task]
            return count / self.divisor + 0.0
        for run in range((self.tasks + 7) // 8):
            bits = count = 0
            for task in range(8 * run, min(8 * run + 8, self.tasks)):
                at = task * self.width
                bits = 2 * bits + (memcmp(query + at, entry + at, self.width) != 0)
                count += bits & 1
            total += count if self.tables == NULL else self.tables[256 * run + bits]
        return total / self.divisor + 0.0


@cython.final
cdef class SquaredDifferences(Form):
    """``sum(weights * (queries[i] - entries[j]) ** 2)``.

    With ``root`` the weights must be negative, and the score is minus the root of minus that sum.
    Subtracting first costs more than an inner product, but nothing cancels: equal rows get
    exactly 0, however far from the origin they are.
    """

    cdef const double* queries
    cdef const double* entries
    cdef const double* weights
    cdef Py_ssize_t tasks
    cdef bint root

    def __init__(self, queries, entries, weights, bint root=False):
        n_rows, self.tasks = queries.shape
        self.describe(n_rows, len(entries), np.float64, 16 + 6 * self.tasks)
        self.queries = <const double*>self.hold(queries, np.float64, queries.shape)
        self.entries = <const double*>self.hold(entries, np.float64, (len(entries), self.tasks))
        self.weights = <const double*>self.hold(weights, np.float64, (self.tasks,))
        self.root = root
        self.panel_bytes = NR * self.tasks * sizeof(double)

    cdef void load(self, Tile* tile) noexcept nogil:
        transpose(self.entries, self.tasks, tile)

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef Tasks job = job_of(
            tile, self.queries + tile.row * self.tasks, self.tasks, self.weights
        )
        cdef int r, c
        self.variant.squared_differences(&job)
        if self.root:
            for r in range(tile.rows):
                for c in range(tile.columns):
                    job.out[r * job.stride + c] = 0 - sqrt(-job.out[r * job.stride + c])

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef double gap, total = 0
        cdef Py_ssize_t task
        for task in range(self.tasks):
            gap = self.entries[column * self.tasks + task] - self.queries[row * self.tasks + task]
            total += gap * self.weights[task] * gap
        return 0 - sqrt(-total) if self.root else total


@cython.final
cdef class Sum(Form):
    """The sum of two float64 forms of a whole matrix."""

    cdef Form first, second

    def __init__(self, Form first not None, Form second not None):
        for form in (first, second):
            place = form.first_row, form.first_column, form.n_rows, form.n_columns
            if not form.wide or place != (0, 0, first.n_rows, first.n_columns):
                raise ValueError("The forms must be float64 and cover the same whole matrix.")
        self.describe(first.n_rows, first.n_columns, np.float64, first.cost + second.cost)
        self.first, self.second = first, second
        self.panel_bytes = first.panel_bytes + second.panel_bytes
        self.work_bytes = first.work_bytes + second.work_bytes + MR * NR * sizeof(double)

    cdef Tile second_tile(self, Tile* tile) noexcept nogil:
        cdef Tile own = tile[0]
        own.panel += self.first.panel_bytes
        own.work += self.first.work_bytes
        own.out, own.stride = own.work + self.second.work_bytes, NR
        return own

    cdef void load(self, Tile* tile) noexcept nogil:
        cdef Tile own = self.second_tile(tile)
        self.first.load(tile)
        self.second.load(&own)

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef Tile own = self.second_tile(tile)
        cdef int r, c
        self.first.fill(tile)
        self.second.fill(&own)
        for r in range(tile.rows):
            for c in range(tile.columns):
                (<double*>tile.out)[r * tile.stride + c] += (<double*>own.out)[r * NR + c]

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef double first = self.first.pair(work, row, column)
        return first + self.second.pair(work + self.first.work_bytes, row, column)
