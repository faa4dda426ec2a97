"""A few rows on their way in: read, checked and encoded."""

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, strcmp

from cdm._core.rows.steps cimport Rows

import numpy as np

FEW = MOST_ROWS
cdef object ndarray = np.ndarray
# Far below where a square overflows, or a measure refuses a row.
cdef double LARGEST = 1e100


def few_rows(X):
    """``X`` as a matrix, if it is one of a few rows or a list of a few vectors. Otherwise None."""
    if type(X) is ndarray:
        return X if X.ndim == 2 and 0 < len(X) <= MOST_ROWS and X.dtype.kind == "f" else None
    if type(X) is not list or not 0 < len(X) <= MOST_ROWS:
        return None
    for row in X:
        if type(row) is not ndarray or row.ndim != 1 or row.shape != X[0].shape:
            return None
    return few_rows(np.array(X))


@cython.final
cdef class Intake(Holder):
    """``features`` makes a row's vector of ``depth``, and perhaps more that ``biases`` needs.

    Under ``dtype`` float32, a vector is rounded to it unless its length under ``length_weights`` is
    over ``longest_short``: before its biases are computed if ``rounds_first``, and otherwise after.

    ``guard`` gives a row's sums of squares. The first, the second, and the third over the second
    must each lie between the rows of ``quiet``.
    """

    def __init__(
        self, Step features not None, Step biases not None, Py_ssize_t depth, bint rounds_first,
        length_weights, double longest_short, dtype, Step guard=None, quiet=None,
        bint refuses_zeros=False,
    ):
        if not 0 <= depth <= features.width or biases.depth > features.width or not biases.width:
            raise ValueError("The features are too few for their vectors or their biases.")
        self.features, self.biases, self.guard = features, biases, guard
        self.n_columns, self.depth, self.rounds_first = features.depth, depth, rounds_first
        self.length_weights = <const double*>self.hold(length_weights, np.float64, (depth,))
        self.longest_short, self.narrow = longest_short, dtype == np.float32
        self.refuses_zeros, room = refuses_zeros, max(features.room, biases.room)
        if guard is not None:
            if guard.depth != self.n_columns or guard.width not in (2, 3):
                raise ValueError("The guard is not of these rows.")
            self.quiet = <const double*>self.hold(quiet, np.float64, (2, 3))
            room = max(room, guard.room)
        self.work = <double*>self.make((2 * MOST_ROWS, room), np.float64)
        self.rows = <double*>self.make((2 * MOST_ROWS, self.n_columns), np.float64)
        self.vectors = <double*>self.make((2 * MOST_ROWS, features.width), np.float64)
        self.row_biases = <double*>self.make((2 * MOST_ROWS, biases.width), np.float64)

    cdef int take(self, array, Py_ssize_t first) except -1:
        cdef Py_buffer view
        cdef Py_ssize_t i, k, stride, n_columns = self.n_columns
        cdef const char* source
        cdef double* row
        cdef float value
        cdef int size = 0
        try:
            PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
        except ValueError:  # A type that no buffer can describe.
            return 0
        if view.ndim == 2 and 0 < view.shape[0] <= MOST_ROWS and view.shape[1] == n_columns:
            size = 4 if not strcmp(view.format, "f") else 8 if not strcmp(view.format, "d") else 0
        for i in range(view.shape[0] if size else 0):
            source, stride = <const char*>view.buf + i * view.strides[0], view.strides[1]
            row = self.rows + (first + i) * n_columns
            for k in range(n_columns if size == 8 else 0):
                memcpy(row + k, source + k * stride, 8)
            for k in range(n_columns if size == 4 else 0):
                memcpy(&value, source + k * stride, 4)
                row[k] = value
        PyBuffer_Release(&view)
        return size

    cdef bint is_quiet(self, Py_ssize_t count) noexcept nogil:
        cdef double sums[6 * MOST_ROWS]
        cdef const double* row
        cdef double squared
        cdef Py_ssize_t i, k
        for i in range(count):
            row = self.rows + i * self.n_columns
            squared = self.features.kernels.dot(row, row, NULL, self.n_columns)
            if not squared < LARGEST or (self.refuses_zeros and squared == 0):
                return False
        if self.guard is None:
            return True
        self.guard.run(Rows(self.rows, self.n_columns), count, Rows(&sums[0], 3), self.work)
        for i in range(count):
            if self.guard.width == 3:
                sums[3 * i + 2] /= sums[3 * i + 1] + 1e-300
            for k in range(self.guard.width):
                if not self.quiet[k] <= sums[3 * i + k] <= self.quiet[3 + k]:
                    return False
        return True

    cdef bint encode(self, Py_ssize_t count) noexcept nogil:
        cdef Rows vectors = Rows(self.vectors, self.features.width)
        cdef const double* own
        cdef Py_ssize_t i
        if not self.is_quiet(count):
            return False
        self.features.run(Rows(self.rows, self.n_columns), count, vectors, self.work)
        for i in range(count):
            own = self.vectors + i * vectors.stride
            if not self.features.kernels.dot(own, own, NULL, vectors.stride) < LARGEST:
                return False
            self.lengths[i] = sqrt(
                self.features.kernels.squares(own, self.length_weights, self.depth)
            )
        if self.rounds_first:
            self.round_vectors(count)
        self.biases.run(vectors, count, Rows(self.row_biases, self.biases.width), self.work)
        if not self.rounds_first:
            self.round_vectors(count)
        for i in range(count * self.biases.width):
            if not fabs(self.row_biases[i]) < LARGEST:
                return False
        return True

    cdef void round_vectors(self, Py_ssize_t count) noexcept nogil:
        cdef double* vector
        cdef Py_ssize_t i, k
        for i in range(count):
            vector = self.vectors + i * self.features.width
            for k in range(self.depth if self.is_short(i) else 0):
                vector[k] = <float>vector[k]
