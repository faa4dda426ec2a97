from libc.stdint cimport int32_t, uint8_t

from cdm._core.forms.form cimport Holder


cdef class Evidence(Holder):
    cdef const double* log_same
    cdef const double* different
    cdef const int32_t* linked
    cdef const float* rates
    cdef readonly Py_ssize_t n_fields, n_linked

    cdef void nats(self, const uint8_t* levels, const float* chances, double* out) noexcept nogil
