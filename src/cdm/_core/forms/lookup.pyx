"""The form of per-feature distances: looked up for few values, computed for the rest."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t, uint8_t

from cdm._core.forms.form cimport Form, Tile
from cdm._core.isa cimport NR, Features

import numpy as np


@cython.final
cdef class Lookup(Form):
    """Minus the 1-norm, or if ``squared`` the 2-norm, of one distance a feature. All is float64.

    A listed feature has a uint8 code a row, and ``tables[feature, query code, entry code]`` is
    its distance. A computed feature has a vector a row, in arrays ``(rows, features, width)``;
    its distance is their inner product if ``product``, and otherwise their L1 distance.

    A panel spells out one line of terms for each code that some query has, so that scoring is
    vector additions with no gather.
    """

    cdef Features job
    cdef const double* tables
    cdef const uint8_t* entry_codes
    cdef const double* entry_vectors
    cdef const int64_t* table_rows  # for each line, feature * n_codes + query code
    cdef Py_ssize_t n_codes, n_lines, depth

    def __init__(
        self, tables, query_codes, entry_codes, query_vectors, entry_vectors,
        bint product, bint squared,
    ):
        n_listed, n_codes, _ = tables.shape
        n_rows, n_computed, width = query_vectors.shape
        n_columns = len(entry_codes)
        self.n_codes, self.depth = n_codes, n_computed * width
        self.describe(n_rows, n_columns, np.float64, 16 + 6 * (n_listed + self.depth))
        self.tables = <const double*>self.hold(tables, np.float64, (n_listed, n_codes, n_codes))
        self.hold(query_codes, np.uint8, (n_rows, n_listed))
        self.entry_codes = <const uint8_t*>self.hold(entry_codes, np.uint8, (n_columns, n_listed))
        if any(codes.size and codes.max() >= n_codes for codes in (query_codes, entry_codes)):
            raise ValueError("A code is outside its table.")
        self.job.query = <const double*>self.hold(query_vectors, np.float64, query_vectors.shape)
        self.entry_vectors = <const double*>self.hold(
            entry_vectors, np.float64, (n_columns, n_computed, width)
        )

        wanted = query_codes + n_codes * np.arange(n_listed, dtype=np.int64)
        used = np.zeros(n_listed * n_codes, bool)
        used[wanted] = True
        lines = (np.cumsum(used, dtype=np.int64) - 1)[wanted]
        self.n_lines = used.sum()
        self.table_rows = <const int64_t*>self.hold(np.flatnonzero(used), np.int64, (self.n_lines,))
        self.job.lines = <const int64_t*>self.hold(lines, np.int64, (n_rows, n_listed))
        self.job.n_listed, self.job.n_computed, self.job.width = n_listed, n_computed, width
        self.job.product, self.job.squared = product, squared
        # A panel: the lines of terms, then the transposed vectors.
        self.panel_bytes = (self.n_lines + self.depth) * NR * sizeof(double)

    cdef void load(self, Tile* tile) noexcept nogil:
        cdef double* panel = <double*>tile.panel
        cdef Py_ssize_t line, k, n_listed = self.job.n_listed
        cdef const double* source
        cdef const uint8_t* codes
        cdef double distance
        cdef int c
        for line in range(self.n_lines):
            source = self.tables + self.table_rows[line] * self.n_codes
            codes = (
                self.entry_codes + tile.column * n_listed + self.table_rows[line] // self.n_codes
            )
            for c in range(tile.columns):
                distance = source[codes[c * n_listed]]
                panel[line * NR + c] = distance * distance if self.job.squared else distance
        panel += self.n_lines * NR
        source = self.entry_vectors + tile.column * self.depth
        for k in range(self.depth):
            for c in range(tile.columns):
                panel[k * NR + c] = source[c * self.depth + k]

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef Features job = self.job
        cdef int r
        job.terms = <const double*>tile.panel
        job.entries = job.terms + self.n_lines * NR
        for r in range(tile.rows):
            job.lines = self.job.lines + (tile.row + r) * job.n_listed
            job.query = self.job.query + (tile.row + r) * self.depth
            job.out = <double*>tile.out + r * tile.stride
            self.variant.features(&job)

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef const int64_t* lines = self.job.lines + row * self.job.n_listed
        cdef const uint8_t* codes = self.entry_codes + column * self.job.n_listed
        cdef const double* query = self.job.query + row * self.depth
        cdef const double* entry = self.entry_vectors + column * self.depth
        cdef Py_ssize_t feature, k
        cdef double distance, total = 0
        for feature in range(self.job.n_listed):
            distance = self.tables[self.table_rows[lines[feature]] * self.n_codes + codes[feature]]
            total += distance * distance if self.job.squared else distance
        for feature in range(self.job.n_computed):
            distance = 0
            for k in range(feature * self.job.width, (feature + 1) * self.job.width):
                distance += query[k] * entry[k] if self.job.product else fabs(query[k] - entry[k])
            total += distance * distance if self.job.squared else distance
        return 0.0 - (sqrt(total) if self.job.squared else total)
