"""The log-sum-exp of other forms."""

cimport cython
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.math cimport INFINITY, exp, log

from cdm._core.forms.form cimport Form, Tile
from cdm._core.isa cimport MR, NR

import numpy as np


@cython.final
cdef class LogSumExp(Form):
    """``log(sum(exp(term)))`` over forms of one shape and type. A tile's terms stay in cache."""

    cdef tuple forms
    cdef PyObject** terms
    cdef int count
    cdef Py_ssize_t term_panel_bytes, tiles_bytes

    def __init__(self, terms):
        cdef Form term, first = terms[0]
        cdef int position
        self.forms = tuple(terms)
        self.count = len(self.forms)
        self.terms = <PyObject**>self.make((self.count,), np.uintp)
        self.describe(first.n_rows, first.n_columns, np.float64 if first.wide else np.float32, 0)
        for position in range(self.count):
            term = <Form?>self.forms[position]
            if (
                (term.n_rows, term.n_columns, term.wide) != (self.n_rows, self.n_columns, self.wide)
                or term.first_row
                or term.first_column
            ):
                raise ValueError("The terms of a log-sum-exp must agree in extent and type.")
            self.terms[position] = PyTuple_GET_ITEM(self.forms, position)
            self.cost += term.cost + 16
            self.term_panel_bytes = max(self.term_panel_bytes, term.panel_bytes)
            self.work_bytes = max(self.work_bytes, term.work_bytes)
        self.panel_bytes = self.count * self.term_panel_bytes
        # Work: a tile for each term, then the terms' own, which they use in turn.
        self.tiles_bytes = self.count * MR * NR * self.itemsize
        self.work_bytes += self.tiles_bytes

    cdef void visit(self, Tile* tile, bint loading) noexcept nogil:
        cdef Tile part = tile[0]
        cdef int term
        part.work = tile.work + self.tiles_bytes
        part.stride = NR
        for term in range(self.count):
            part.panel = tile.panel + term * self.term_panel_bytes
            part.out = tile.work + term * MR * NR * self.itemsize
            if loading:
                (<Form>self.terms[term]).load(&part)
            else:
                (<Form>self.terms[term]).fill(&part)

    cdef void load(self, Tile* tile) noexcept nogil:
        self.visit(tile, True)

    cdef void fill(self, Tile* tile) noexcept nogil:
        self.select(tile, NULL)

    cdef bint select(self, Tile* tile, const double* floors) noexcept nogil:
        self.visit(tile, False)
        return self.kernels.logsumexp(
            tile.work, self.count, tile.rows, tile.out, tile.stride, floors, tile.hits
        )

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef double* values = <double*>work
        cdef double best = -INFINITY, total = 0
        cdef int term
        for term in range(self.count):
            values[term] = (<Form>self.terms[term]).pair(work + self.tiles_bytes, row, column)
            best = max(best, values[term])
        if best == -INFINITY:
            return best
        for term in range(self.count):
            # Anything smaller cannot change a sum that holds a 1.
            if values[term] > best - 40:
                total += exp(values[term] - best)
        return best + log(total)

    cdef void expect(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef int term
        for term in range(self.count):
            (<Form>self.terms[term]).expect(row, column)
