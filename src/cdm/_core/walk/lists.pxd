cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from cdm._core.forms.form cimport Holder
from cdm._core.isa cimport Sketches


@cython.final
cdef class Lists(Holder):
    cdef readonly Py_ssize_t count, depth, n_columns
    cdef Py_ssize_t width, stages, n_filled, n_listed, n_loose
    cdef const double* origin
    cdef double bias_length, least_length
    cdef const float* flips
    cdef const uint8_t* centre_codes
    cdef const float* centre_steps
    cdef const float* centre_biases
    cdef const float* centre_lengths
    cdef Sketches sketches
    cdef const int64_t* starts
    cdef const int32_t* columns
    cdef const int32_t* groups
    cdef const int64_t* sizes
    cdef const int32_t* filled  # the lists whose size is not 0
    cdef const int64_t* loose
    cdef int usual_group
