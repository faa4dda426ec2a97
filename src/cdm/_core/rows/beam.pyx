"""Class posteriors of rows that share a style (Breuel, eq. 15), by beam search.

The noise is I and the style's covariance diag(u). For n rows that sum to Z, a labelling whose
class means sum to S scores, up to a constant,

    sum_i fits[i, label_i] + <S, S/2 - Z>,    where <a, b> = sum a b u / (1 + n u).

The forward pass labels one row after another and keeps the best labellings. The backward pass
averages, over those, each row's exact posterior given the labels of all the others. So no class
loses its probability by being pruned, and a beam that prunes nothing is exact.
"""

cimport cython
from cython.parallel cimport prange
from libc.math cimport INFINITY, exp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from cdm._core.forms.form cimport Holder
from cdm._core.isa cimport RealKernels, active

import numpy as np

# A labelling with less than this share of the weight is lost in rounding.
cdef double NEGLIGIBLE = 1e-18


cdef struct Choice:
    double score
    int32_t parent       # a labelling of the rows before
    int32_t label


cdef struct Link:
    int32_t parent
    int32_t label


# One thread's place in its share of the batches, so that it can stop after any row.
cdef struct Lane:
    Py_ssize_t batch
    Py_ssize_t step      # below n, the next row forward; from n to 2n, backward
    Py_ssize_t kept      # labellings in the beam
    Py_ssize_t steps_done
    Choice* beam         # (width,), a heap with the worst first
    Link* links          # (longest batch, width)
    double* sums         # (2, width, depth): S, before and after a row
    double* fitness      # (2, width): the sum of fits; going backward, the first half is weights
    double* coupling     # (width, classes): <S, mean> for the whole batch
    double* total        # (depth,): Z
    double* metric       # (depth,): u / (1 + n u)
    double* scaled       # (depth,)
    double* alone        # (classes,): <mean, mean/2 - Z>
    double* logits       # (2, classes)
    char* pending        # (width,)


cdef inline void offer(Choice* heap, Py_ssize_t* size, Py_ssize_t room, Choice new) noexcept nogil:
    cdef Py_ssize_t child, place = 0
    if size[0] < room:
        place = size[0]
        size[0] += 1
        while place and heap[(place - 1) // 2].score > new.score:
            heap[place] = heap[(place - 1) // 2]
            place = (place - 1) // 2
    elif new.score > heap[0].score:
        while 2 * place + 1 < room:
            child = 2 * place + 1
            child += child + 1 < room and heap[child + 1].score < heap[child].score
            if heap[child].score >= new.score:
                break
            heap[place] = heap[child]
            place = child
    else:
        return
    heap[place] = new


cdef inline void add_softmax(
    double* logits, Py_ssize_t count, double weight, double* out
) noexcept nogil:
    cdef Py_ssize_t k
    cdef double best = -INFINITY, total = 0
    for k in range(count):
        best = max(best, logits[k])
    for k in range(count):
        logits[k] = exp(logits[k] - best)
        total += logits[k]
    weight /= total
    for k in range(count):
        out[k] += weight * logits[k]


@cython.final
cdef class Search(Holder):
    """Batch ``b`` is rows ``starts[b]`` to ``starts[b + 1]``. A fit of -inf forbids a label."""

    cdef readonly object posteriors
    cdef Py_ssize_t n_batches, n_classes, depth, width
    cdef int threads
    cdef const RealKernels* kernels
    cdef const double* rows
    cdef const double* fits
    cdef const double* means
    cdef const double* style
    cdef const int64_t* starts
    cdef double* out
    cdef Lane** lanes

    def __init__(self, rows, fits, means, style, starts, Py_ssize_t width, int threads):
        n_rows, sizes = len(rows), np.diff(starts)
        self.n_classes, self.depth = means.shape
        if starts[0] != 0 or starts[-1] != n_rows or (sizes < 1).any():
            raise ValueError("Starts must rise from 0 to the number of rows.")
        if not 0 < width < 2**31 or threads < 1 or self.n_classes < 1:
            raise ValueError("A search needs a beam, a thread and a class.")
        self.n_batches, self.width, self.threads = len(sizes), width, threads
        self.kernels = &active().real[1]
        self.rows = <const double*>self.hold(rows, np.float64, (n_rows, self.depth))
        self.fits = <const double*>self.hold(fits, np.float64, (n_rows, self.n_classes))
        self.means = <const double*>self.hold(means, np.float64, means.shape)
        self.style = <const double*>self.hold(style, np.float64, (self.depth,))
        self.starts = <const int64_t*>self.hold(starts, np.int64, (self.n_batches + 1,))
        self.posteriors = np.zeros(fits.shape)
        self.out = <double*>self.hold(self.posteriors, np.float64, fits.shape, True)
        self.lanes = <Lane**>self.make((threads,), np.uintp)
        for thread in range(threads):
            self.lanes[thread] = self.new_lane(thread, sizes[thread::threads].max(initial=0))

    cdef Lane* new_lane(self, Py_ssize_t batch, Py_ssize_t longest) except NULL:
        cdef Lane* lane = <Lane*>self.make((sizeof(Lane),), np.uint8)
        lane.batch = batch
        lane.beam = <Choice*>self.make((self.width, sizeof(Choice)), np.uint8)
        lane.links = <Link*>self.make((longest, self.width, sizeof(Link)), np.uint8)
        lane.sums = <double*>self.make((2, self.width, self.depth), np.float64)
        lane.fitness = <double*>self.make((2, self.width), np.float64)
        lane.coupling = <double*>self.make((self.width, self.n_classes), np.float64)
        lane.total = <double*>self.make((self.depth,), np.float64)
        lane.metric = <double*>self.make((self.depth,), np.float64)
        lane.scaled = <double*>self.make((self.depth,), np.float64)
        lane.alone = <double*>self.make((self.n_classes,), np.float64)
        lane.logits = <double*>self.make((2, self.n_classes), np.float64)
        lane.pending = <char*>self.make((self.width,), np.uint8)
        return lane

    def run(self, Py_ssize_t steps):
        """Let each thread take up to this many steps, two a row. Return the steps taken so far."""
        cdef int thread
        for thread in prange(self.threads, nogil=True, num_threads=self.threads, schedule="static"):
            self.proceed(self.lanes[thread], steps)
        return sum([self.lanes[thread].steps_done for thread in range(self.threads)])

    cdef void proceed(self, Lane* lane, Py_ssize_t steps) noexcept nogil:
        cdef Py_ssize_t first, n
        while steps > 0 and lane.batch < self.n_batches:
            first = self.starts[lane.batch]
            n = self.starts[lane.batch + 1] - first
            if lane.step == 0:
                lane.kept, lane.fitness[0] = 1, 0
                memset(lane.sums, 0, self.depth * sizeof(double))
                memset(lane.total, 0, self.depth * sizeof(double))
            if lane.step < n:
                self.forward(lane, first + lane.step, lane.step)
            else:
                if lane.step == n:
                    self.turn(lane, n)
                self.backward(lane, first + 2 * n - 1 - lane.step, 2 * n - 1 - lane.step)
            lane.step += 1
            lane.steps_done += 1
            steps -= 1
            if lane.step == 2 * n:
                lane.batch, lane.step = lane.batch + self.threads, 0

    cdef inline void scale(self, Lane* lane, const double* vector) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.depth):
            lane.scaled[j] = lane.metric[j] * vector[j]

    cdef inline double inner(self, Lane* lane, const double* vector) noexcept nogil:
        """The product with the vector that was last given to `scale`."""
        return self.kernels.dot(lane.scaled, vector, NULL, self.depth)

    cdef inline double pull(self, Lane* lane, const double* vector) noexcept nogil:
        """``<vector, vector/2 - Z>``. It leaves the vector scaled."""
        self.scale(lane, vector)
        return self.inner(lane, vector) / 2 - self.inner(lane, lane.total)

    cdef void forward(self, Lane* lane, Py_ssize_t row, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t h, j, k, kept = 0, depth = self.depth
        cdef Py_ssize_t old = position % 2 * self.width, new = self.width - old
        cdef const double* fits = self.fits + row * self.n_classes
        cdef const double* source
        cdef double base
        cdef Choice choice
        for j in range(depth):
            lane.total[j] += self.rows[row * depth + j]
            lane.metric[j] = self.style[j] / (1 + (position + 1) * self.style[j])
        for k in range(self.n_classes):
            lane.alone[k] = self.pull(lane, self.means + k * depth)
        for h in range(lane.kept):
            base = lane.fitness[old + h] + self.pull(lane, lane.sums + (old + h) * depth)
            for k in range(self.n_classes):
                if fits[k] > -INFINITY:
                    choice.parent, choice.label = h, k
                    choice.score = base + fits[k] + lane.alone[k]
                    choice.score += self.inner(lane, self.means + k * depth)
                    offer(lane.beam, &kept, self.width, choice)
        lane.kept = kept
        for h in range(kept):
            choice = lane.beam[h]
            lane.links[position * self.width + h] = Link(choice.parent, choice.label)
            lane.fitness[new + h] = lane.fitness[old + choice.parent] + fits[choice.label]
            source = lane.sums + (old + choice.parent) * depth
            for j in range(depth):
                lane.sums[(new + h) * depth + j] = source[j] + self.means[choice.label * depth + j]

    cdef void turn(self, Lane* lane, Py_ssize_t n) noexcept nogil:
        """Weigh the whole labellings, and point each at its last link."""
        cdef Py_ssize_t h, k
        cdef double best = -INFINITY, total = 0
        for h in range(lane.kept):
            best = max(best, lane.beam[h].score)
        for h in range(lane.kept):
            lane.fitness[h] = exp(lane.beam[h].score - best)
            total += lane.fitness[h]
        for h in range(lane.kept):
            lane.fitness[h] /= total
            lane.beam[h].parent = h
            self.scale(lane, lane.sums + (n % 2 * self.width + h) * self.depth)
            for k in range(self.n_classes):
                lane.coupling[h * self.n_classes + k] = self.inner(
                    lane, self.means + k * self.depth
                )

    cdef void backward(self, Lane* lane, Py_ssize_t row, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t h, other, k, label, n_classes = self.n_classes
        cdef double* shared = lane.logits + n_classes
        cdef Link link
        for h in range(lane.kept):
            link = lane.links[position * self.width + lane.beam[h].parent]
            lane.beam[h].parent, lane.beam[h].label = link.parent, link.label
            lane.pending[h] = lane.fitness[h] > NEGLIGIBLE
        # Labellings that agree on this row share the cost of taking its mean out of their sums.
        for h in range(lane.kept):
            if not lane.pending[h]:
                continue
            label = lane.beam[h].label
            self.scale(lane, self.means + label * self.depth)
            for k in range(n_classes):
                shared[k] = self.fits[row * n_classes + k] + lane.alone[k]
                shared[k] -= self.inner(lane, self.means + k * self.depth)
            for other in range(h, lane.kept):
                if lane.pending[other] and lane.beam[other].label == label:
                    lane.pending[other] = False
                    for k in range(n_classes):
                        lane.logits[k] = shared[k] + lane.coupling[other * n_classes + k]
                    add_softmax(
                        lane.logits, n_classes, lane.fitness[other], self.out + row * n_classes
                    )
