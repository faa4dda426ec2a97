"""The logistic loss over a block of the upper triangle of all pairs."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from cdm._core.forms.form cimport Holder, is_wide
from cdm._core.isa cimport RealKernels, active

import numpy as np


def to_slopes(products, biases, class_ends, double same_weight):
    """Replace products by the slopes of the loss; return the loss and each row's total slope.

    Row ``i`` and column ``j > i`` score ``products[i, j] + biases[i] + biases[j]``. They are of
    one class, and weigh ``same_weight`` rather than 1, if ``j < class_ends[i]``. The totals count
    a pair for both its row and its column.
    """
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, start, end, height, width, size = products.itemsize
    height, width = products.shape
    dtype = products.dtype
    cdef const RealKernels* kernels = &active().real[is_wide(dtype)]
    cdef char* block = <char*>holder.hold(products, dtype, (height, width), True)
    cdef const char* bias = <const char*>holder.hold(biases, dtype, (width,))
    cdef const double* own = <const double*>holder.hold(
        biases[:height].astype(np.float64), np.float64, (height,)
    )
    cdef const int64_t* ends = <const int64_t*>holder.hold(class_ends, np.int64, (height,))
    if ((class_ends <= np.arange(height)) | (class_ends > width)).any():
        raise ValueError("A class must end after its rows and within the columns.")
    row_totals, column_totals = np.zeros(width), np.zeros(width, dtype)
    cdef double* rows = <double*>holder.hold(row_totals, np.float64, (width,), True)
    cdef char* columns = <char*>holder.hold(column_totals, dtype, (width,), True)
    cdef char* row
    cdef double loss = 0
    with nogil:
        for i in range(height):
            row, start, end = block + i * width * size, (i + 1) * size, ends[i] * size
            memset(row, 0, start)
            loss += kernels.pair_loss(
                row + start, ends[i] - i - 1, own[i], bias + start, -same_weight,
                rows + i, columns + start,
            )
            loss += kernels.pair_loss(
                row + end, width - ends[i], own[i], bias + end, 1, rows + i, columns + end
            )
    return loss, row_totals + column_totals
