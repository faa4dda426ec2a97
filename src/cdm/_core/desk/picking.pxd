from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer


cdef inline void* memory_of(array) except? NULL:
    """Of an array whose type and shape the caller knows, and that it keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* memory = view.buf
    PyBuffer_Release(&view)
    return memory
