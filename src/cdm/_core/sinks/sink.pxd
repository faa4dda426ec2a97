from cdm._core.forms.form cimport Form, Holder, Tile


cdef struct Worker:
    int thread   # below the sink's `threads`
    int part     # below its `parts`; no two threads hold the same row of the same part


cdef class Sink(Holder):
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef readonly int threads
    cdef readonly int parts   # above 1, threads split the entries and not the queries
    cdef bint narrow          # the caller wants float32
    cdef double* floors       # (parts, n_rows): lower scores are unwanted. NULL: all are wanted
    cdef char* matrix         # where a form of the same type may write whole tiles itself

    cdef int describe(self, shape, dtype, int threads, int parts) except -1
    # Keep what is wanted of the scores marked in tile.hits, which are in the form's type.
    cdef void take(self, Form form, Tile* tile, Worker worker) noexcept nogil

    cdef inline double rounded(self, double score) noexcept nogil:
        return <double><float>score if self.narrow else score
