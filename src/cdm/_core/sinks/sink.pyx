"""The base of all sinks, and the sink that keeps everything."""

cimport cython
from libc.string cimport memcpy

from cdm._core.forms.form cimport is_wide, read, write
from cdm._core.isa cimport NR


cdef class Sink(Holder):
    cdef int describe(self, shape, dtype, int threads, int parts) except -1:
        if threads < 1 or parts < 1:
            raise ValueError("A sink needs at least one thread and one part.")
        self.n_rows, self.n_columns = shape
        self.narrow = not is_wide(dtype)
        self.threads, self.parts = threads, parts
        return 0

    cdef void take(self, Form form, Tile* tile, Worker worker) noexcept nogil:
        pass


@cython.final
cdef class Matrix(Sink):
    """Write every score into ``out``."""

    def __init__(self, out, int threads, int parts):
        self.describe(out.shape, out.dtype, threads, parts)
        self.matrix = <char*>self.hold(out, out.dtype, out.shape, True)

    cdef void take(self, Form form, Tile* tile, Worker worker) noexcept nogil:
        cdef Py_ssize_t start, size = form.itemsize
        cdef int r, c
        for r in range(tile.rows):
            start = (tile.row + r) * self.n_columns + tile.column
            if form.wide != self.narrow:
                memcpy(self.matrix + start * size, tile.out + r * NR * size, tile.columns * size)
                continue
            for c in range(tile.columns):
                write(self.matrix, start + c, not form.wide, read(tile.out, r * NR + c, form.wide))
