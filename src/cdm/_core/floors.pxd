"""What a search keeps its floor with."""

from libc.math cimport fabs, isfinite


cdef inline void replace_least(float* heap, Py_ssize_t count, float value) noexcept nogil:
    cdef Py_ssize_t child, place = 0
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += child + 1 < count and heap[child + 1] < heap[child]
        if heap[child] >= value:
            break
        heap[place], place = heap[child], child
    heap[place] = value


cdef inline float lowered(double value) noexcept nogil:
    """A floor in float32 that turns away no score of this value."""
    return <float>(value - 1e-6 * fabs(value) if isfinite(value) else value)
