from cdm._core.forms.form cimport Holder


cdef const float* held_flips(Holder holder, flips, Py_ssize_t depth) except NULL


cdef inline void turn(
    float* values, float* spare, const float* flips, Py_ssize_t stages, Py_ssize_t width
) noexcept nogil:
    """Rotate in place, by an even number of stages that each mix two halves and interleave them."""
    cdef Py_ssize_t _stage, k, half = width // 2
    cdef float first, second
    for _stage in range(stages):
        for k in range(half):
            first, second = values[k] * flips[k], values[half + k] * <float>0.7071067811865476
            spare[2 * k], spare[2 * k + 1] = first + second, first - second
        values, spare, flips = spare, values, flips + half
