from cdm._core.forms.form cimport Holder
from cdm._core.isa cimport RealKernels


cdef struct Rows:
    double* values
    Py_ssize_t stride


cdef class Step(Holder):
    cdef readonly Py_ssize_t depth, width   # the columns that it reads, and those that it writes
    cdef readonly double cost               # of a row, in multiply-adds
    cdef Py_ssize_t room                    # the doubles of work that a row needs
    cdef const RealKernels* kernels

    cdef int describe(self, Py_ssize_t depth, Py_ssize_t width, double cost) except -1
    # `rows` is only read, and shares no memory with `out`.
    cdef void run(self, Rows rows, Py_ssize_t count, Rows out, double* work) noexcept nogil
    # Optional, in place of `run`, for a step that gains nothing from several rows at once.
    cdef void map_row(self, const double* row, double* out) noexcept nogil
