"""A bit for each dimension of an entry, after Gao and Long's RaBitQ.

A random rotation spreads every vector evenly over the dimensions. An entry p with the centre c is
then taken for ``(1 + lean) c + scale b``, where b holds the signs of the part of p that lies across
c. The two factors make the error orthogonal to c and to that part. So a product with a query errs
only by how far the query is from both, and its deviation is at most 0.6 scales for each unit of
the query's length across c.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from cdm._core.isa cimport RealKernels, active

import numpy as np


cdef inline uint32_t bfloat16(double value) noexcept nogil:
    cdef float narrow = <float>value
    cdef uint32_t bits
    memcpy(&bits, &narrow, 4)
    return (bits + 0x8000) >> 16


cdef uint32_t sketch(
    const RealKernels* kernels, float* point, const float* centre, float* signs, Py_ssize_t width,
    uint8_t* bits,
) noexcept nogil:
    """Write the signs and return the factors. The point is used up."""
    cdef double squared = kernels.dot(centre, centre, NULL, width), scale = 0, taxicab
    cdef double inverse = 1 / squared if squared > 1e-30 else 0
    cdef float along = <float>(kernels.dot(point, centre, NULL, width) * inverse)
    cdef Py_ssize_t k
    cdef int bit, byte
    for k in range(width):
        point[k] -= along * centre[k]
        signs[k] = 1 if point[k] > 0 else -1
    for k in range(width // 8):
        byte = 0
        for bit in range(8):
            byte |= (point[8 * k + bit] > 0) << bit
        bits[k] = byte
    taxicab = fabs(kernels.dot(point, signs, NULL, width))
    if taxicab > 0:
        scale = kernels.dot(point, point, NULL, width) / taxicab
    along -= <float>(scale * kernels.dot(signs, centre, NULL, width) * inverse)
    return bfloat16(scale) << 16 | bfloat16(along - 1)


cdef const float* held_flips(Holder holder, flips, Py_ssize_t depth) except NULL:
    stages, half = flips.shape
    if stages % 2 or half % 16 or 2 * half < depth:
        raise ValueError("These flips are not a rotation of such vectors.")
    return <const float*>holder.hold(flips, np.float32, (stages, half))


def turned(points, flips):
    """Float32 points after the rotation. ``flips`` is ``(stages, width / 2)``, each ``±1/√2``."""
    cdef Holder holder = Holder()
    cdef const float* flip = held_flips(holder, flips, points.shape[1])
    cdef Py_ssize_t i, stages = len(flips), width = 2 * flips.shape[1]
    out = np.zeros((len(points), width), np.float32)
    out[:, : points.shape[1]] = points
    cdef float* values = <float*>holder.hold(out, np.float32, out.shape, True)
    cdef float* spare = <float*>holder.make((width,), np.float32)
    for i in range(len(points)):
        turn(values + i * width, spare, flip, stages, width)
    return out


def sketched(points, lists, centres, flips, int threads):
    """The signs ``(n, width / 8)`` and factors of points, each about ``centres[lists[i]]``.

    The centres are already `turned`.
    """
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, n = len(points), depth = points.shape[1]
    cdef const float* flip = held_flips(holder, flips, depth)
    cdef Py_ssize_t stages = len(flips), width = 2 * flips.shape[1]
    cdef const float* point = <const float*>holder.hold(points, np.float32, (n, depth))
    cdef const int32_t* own = <const int32_t*>holder.hold(lists, np.int32, (n,))
    cdef const float* centre = <const float*>holder.hold(centres, np.float32, (len(centres), width))
    if n and not 0 <= lists.min() <= lists.max() < len(centres):
        raise ValueError("A point's list has no centre.")
    signs, factors = np.empty((n, width // 8), np.uint8), np.empty(n, np.uint32)
    cdef uint8_t* bits = <uint8_t*>holder.hold(signs, np.uint8, signs.shape, True)
    cdef uint32_t* factor = <uint32_t*>holder.hold(factors, np.uint32, (n,), True)
    threads = max(threads, 1)
    cdef float* work = <float*>holder.make((threads, 3 * width), np.float32)
    cdef const RealKernels* kernels = &active().real[False]
    cdef float* values
    for i in prange(n, nogil=True, num_threads=threads, schedule="static"):
        values = work + threadid() * 3 * width
        memcpy(values, point + i * depth, 4 * depth)
        memset(values + depth, 0, 4 * (width - depth))
        turn(values, values + width, flip, stages, width)
        factor[i] = sketch(
            kernels, values, centre + own[i] * width, values + width, width, bits + i * width // 8
        )
    return signs, factors
