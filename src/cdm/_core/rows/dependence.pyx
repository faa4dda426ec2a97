"""Each field's evidence, given the rarer agreements of the same pair; and the counts behind it."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport log

from cdm._core.text.comparators cimport EQUAL, MISSING, N_LEVELS, UNLIKE

import numpy as np

cdef enum:
    MOST_LINKED = 32

# Higher, a difference would speak for a match on the strength of one rate.
cdef double MOST_EXPECTED = 0.9


@cython.final
cdef class Evidence(Holder):
    """``log(same[f, level] / chance)``, where the chance is ``different[f, level]`` or the value's.

    Equal values have their own chance, and no near miss of one is rarer than it is.

    Among the ``linked`` fields, another that agrees at level a raises the chance of level b to
    ``max(r[0], r[1] / (r[2] + its own chance))``, with ``r = rates[a, b]``. There a and b count the
    levels of one linked field after another. Where a near miss is commoner than its level, ``r[0]``
    falls in proportion, or both of the fields would be discounted. And where
    strangers that agree so are often equal in a field, its being unlike says less against a match.
    """

    def __init__(self, same, different, linked, rates):
        self.n_fields, self.n_linked = len(same), len(linked)
        shape, side = (self.n_fields, N_LEVELS), self.n_linked * N_LEVELS
        if self.n_linked > MOST_LINKED or ((linked < 0) | (linked >= self.n_fields)).any():
            raise ValueError("A linked field is out of range, or there are too many.")
        self.log_same = <const double*>self.hold(np.log(same), np.float64, shape)
        self.different = <const double*>self.hold(different, np.float64, shape)
        self.linked = <const int32_t*>self.hold(linked, np.int32, (self.n_linked,))
        self.rates = <const float*>self.hold(rates, np.float32, (side, side, 3))

    cdef void nats(self, const uint8_t* levels, const float* chances, double* out) noexcept nogil:
        cdef Py_ssize_t f, a, b, count = 0
        cdef Py_ssize_t fields[MOST_LINKED]
        cdef Py_ssize_t places[MOST_LINKED]
        cdef double alone[MOST_LINKED]
        cdef double diluted[MOST_LINKED]
        cdef double joint
        cdef const float* rate
        for f in range(self.n_fields):
            out[f] = 0 if levels[f] == EQUAL else self.different[f * N_LEVELS + levels[f]]
            if levels[f] < UNLIKE:
                out[f] = max(out[f], chances[f])
        for a in range(self.n_linked):
            f = self.linked[a]
            if levels[f] < UNLIKE:
                fields[count], places[count], alone[count] = f, a * N_LEVELS + levels[f], out[f]
                diluted[count] = (
                    1 if levels[f] == EQUAL else self.different[f * N_LEVELS + levels[f]] / out[f]
                )
                count += 1
        for a in range(count):
            for b in range(count):
                rate = self.rates + 3 * (places[a] * self.n_linked * N_LEVELS + places[b])
                if rate[0] > 0:
                    joint = max(rate[0] * diluted[a], rate[1] / (rate[2] + alone[a]))
                    out[fields[b]] = max(out[fields[b]], min(joint, 1))
        for b in range(self.n_linked):
            if levels[self.linked[b]] != UNLIKE:
                continue
            joint = 0
            for a in range(count):
                rate = self.rates + 3 * ((places[a] * self.n_linked + b) * N_LEVELS + EQUAL)
                joint = max(joint, rate[0] * diluted[a])
            out[self.linked[b]] *= 1 - min(joint, MOST_EXPECTED)
        for f in range(self.n_fields):
            out[f] = (
                0 if levels[f] == MISSING else self.log_same[f * N_LEVELS + levels[f]] - log(out[f])
            )

    def of(self, levels, chances, int threads):
        """The nats of each pair and field, in float32."""
        cdef Holder holder = Holder()
        cdef Py_ssize_t p, f, count = len(levels), width = self.n_fields
        cdef const uint8_t* level = checked(holder, levels, width)
        cdef const float* chance = <const float*>holder.hold(chances, np.float32, (count, width))
        nats, threads = np.empty((count, width), np.float32), max(threads, 1)
        cdef float* out = <float*>holder.hold(nats, np.float32, (count, width), True)
        cdef double* rooms = <double*>holder.make((threads, width + 8), np.float64)
        cdef double* room
        for p in prange(count, nogil=True, num_threads=threads, schedule="static"):
            room = rooms + threadid() * (width + 8)
            self.nats(level + p * width, chance + p * width, room)
            for f in range(width):
                out[p * width + f] = room[f]
        return nats


cdef const uint8_t* checked(Holder holder, levels, Py_ssize_t width) except? NULL:
    if levels.max(initial=0) >= N_LEVELS:
        raise ValueError("A level is out of range.")
    return <const uint8_t*>holder.hold(levels, np.uint8, (len(levels), width))


def together(levels, nats, totals, doubts):
    """For each agreeing level of a field and each level of another: the pairs that show both.

    The second table counts only those that are no match by their *other* fields, whose nats are
    ``totals`` less those of these two. Any other pair counts there as its share of ``doubts``.
    """
    cdef Holder holder = Holder()
    cdef Py_ssize_t p, a, b, at, count = len(levels), width = levels.shape[1]
    cdef Py_ssize_t side = width * N_LEVELS
    cdef const uint8_t* level = checked(holder, levels, width)
    cdef const float* own = <const float*>holder.hold(nats, np.float32, (count, width))
    cdef const float* total = <const float*>holder.hold(totals, np.float32, (count,))
    cdef const float* doubt = <const float*>holder.hold(doubts, np.float32, (count,))
    tables = np.zeros((2, side, side))
    cdef double* seen = <double*>holder.hold(tables, np.float64, tables.shape, True)
    with nogil:
        for p in range(count):
            for a in range(width):
                for b in range(width if level[a] < UNLIKE else 0):
                    at = (a * N_LEVELS + level[a]) * side + b * N_LEVELS + level[b]
                    seen[at] += 1
                    seen[side * side + at] += 1 if total[p] < own[a] + own[b] else doubt[p]
            level += width
            own += width
    return tables[0], tables[1]
