"""The base of all forms, and the form of scores that were computed elsewhere."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.math cimport NAN
from libc.string cimport memcpy

from cdm._core.isa cimport active

import numpy as np

cdef object FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64)


cdef bint is_wide(dtype) except -1:
    if FLOAT64 == dtype:
        return True
    if FLOAT32 == dtype:
        return False
    raise ValueError(f"The core works in float32 or float64, not {dtype}.")


cdef class Holder:
    def __cinit__(self):
        self.held = []

    cdef void* hold(self, array, dtype, tuple shape, bint writes=False) except? NULL:
        cdef Py_buffer view
        if not (writes or array.flags.aligned):
            # Dask hands arrays to a worker wherever they fell in a message.
            array = array.copy()
        if array.dtype != dtype or array.shape != shape or not array.flags.aligned:
            raise ValueError(
                f"The core expected an aligned {np.dtype(dtype)} array of shape {shape}, "
                f"and got {array.dtype} of shape {array.shape}."
            )
        PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | (PyBUF_WRITABLE if writes else 0))
        cdef void* memory = view.buf
        PyBuffer_Release(&view)
        self.held.append(array)
        return memory

    cdef void* make(self, tuple shape, dtype, value=0) except? NULL:
        array = np.full(shape, value, dtype) if value else np.zeros(shape, dtype)
        return self.hold(array, dtype, shape, True)


cdef class Form(Holder):
    cdef int describe(self, Py_ssize_t n_rows, Py_ssize_t n_columns, dtype, double cost) except -1:
        self.n_rows, self.n_columns, self.cost = n_rows, n_columns, cost
        self.wide = is_wide(dtype)
        self.itemsize = 8 if self.wide else 4
        self.variant = active()
        self.kernels = &self.variant.real[self.wide]
        return 0

    cdef void load(self, Tile* tile) noexcept nogil:
        pass

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef int r, c
        cdef double score
        for r in range(tile.rows):
            for c in range(tile.columns):
                score = self.pair(tile.work, tile.row + r, tile.column + c)
                write(tile.out, r * tile.stride + c, self.wide, score)

    cdef bint select(self, Tile* tile, const double* floors) noexcept nogil:
        self.fill(tile)
        return self.kernels.above(tile.out, tile.rows, floors, tile.hits)

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return NAN

    cdef double after(self, double score, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return score

    cdef void expect(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        pass


cdef class Dense(Form):
    """A finished block of a larger matrix, with its corner at (first_row, first_column)."""

    cdef const char* scores

    def __init__(self, scores, Py_ssize_t first_row=0, Py_ssize_t first_column=0):
        n_rows, n_columns = scores.shape
        if first_row < 0 or first_column < 0:
            raise ValueError("A block cannot start at a negative position.")
        self.describe(n_rows, n_columns, scores.dtype, 16)
        self.scores = <const char*>self.hold(scores, scores.dtype, scores.shape)
        self.first_row, self.first_column = first_row, first_column

    cdef inline Py_ssize_t position(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return (row - self.first_row) * self.n_columns + column - self.first_column

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef int r
        for r in range(tile.rows):
            memcpy(
                tile.out + r * tile.stride * self.itemsize,
                self.scores + self.position(tile.row + r, tile.column) * self.itemsize,
                tile.columns * self.itemsize,
            )

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return read(self.scores, self.position(row, column), self.wide)
