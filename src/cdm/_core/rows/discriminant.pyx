"""Gaussian classes with a shared covariance (Minka eqs. 7-10), fitted around each query."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport log, sqrt
from libc.string cimport memcpy, memset

from cdm._core.isa cimport active

import numpy as np

# The radius exceeds the last neighbour's distance by this factor, so that rounding never decides
# whether that row, or one tied with it, is inside.
cdef double MARGIN = 1 + 1e-6
# The share of the covariance that is replaced by a sphere of the same trace.
cdef double SHRINKAGE = 0.5
# A share of the total variance, for classes that have no spread of their own.
cdef double LEAST_RIDGE = 1e-9


cdef inline void add_multiple(
    double* target, double factor, const double* source, Py_ssize_t depth
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(depth):
        target[k] += factor * source[k]


cdef inline double dot(
    const RealKernels* kernels, const double* left, const double* right, Py_ssize_t depth
) noexcept nogil:
    return kernels.dot(left, right, NULL, depth)


@cython.final
cdef class Discriminants(Holder):
    """One linear discriminant a query, from the ``rows`` that ``neighbours`` lists for it.

    ``neighbours`` is ``(queries, n_local)``, nearest first. ``labels`` count from 0, and ``loss``
    is a matrix ``[predicted, true]`` or None for 0/1. The fit happens on construction.
    """

    def __init__(self, queries, rows, labels, Py_ssize_t n_classes, neighbours, loss, int threads):
        n_queries, depth = queries.shape
        self.n_queries, self.depth, self.n_classes = n_queries, depth, n_classes
        self.n_local = neighbours.shape[1]
        self.most_classes = min(n_classes, self.n_local)
        self.order = min(depth, self.n_local)
        self.kernels = &active().real[True]
        self.queries = <const double*>self.hold(queries, np.float64, (n_queries, depth))
        self.rows = <const double*>self.hold(rows, np.float64, (len(rows), depth))
        self.labels = <const int64_t*>self.hold(labels, np.int64, (len(rows),))
        self.neighbours = <const int64_t*>self.hold(
            neighbours, np.int64, (n_queries, max(self.n_local, 1))
        )
        if n_queries and (neighbours.min() < 0 or neighbours.max() >= len(rows)):
            raise ValueError("A neighbour is not among the rows.")
        if labels.min() < 0 or labels.max() >= n_classes:
            raise ValueError("A label is not among the classes.")
        self.worst_loss = self.loss_range = 1
        if loss is not None:
            self.loss = <const double*>self.hold(loss, np.float64, (n_classes, n_classes))
            self.worst_loss, self.loss_range = loss.max(), np.ptp(loss) or 1

        shape = (n_queries, self.most_classes)
        self.reaches = <double*>self.make((n_queries,), np.float64)
        self.counts = <int64_t*>self.make((n_queries,), np.int64)
        self.directions = <double*>self.make((*shape, depth), np.float64)
        self.offsets = <double*>self.make(shape, np.float64)
        self.risks = <double*>self.make(shape, np.float64)

        threads = max(threads, 1)
        cdef Holder scratch = Holder()
        # Room for a Workspace, and a cache line between threads.
        cdef Py_ssize_t query, size = (3 * self.n_local + 2) * depth + 5 * self.n_local + 8
        cdef double* memory = <double*>scratch.make((threads, size), np.float64)
        for query in prange(self.n_queries, nogil=True, num_threads=threads, schedule="guided"):
            self.fit(query, memory + threadid() * size)

    cdef void fit(self, Py_ssize_t query, double* memory) noexcept nogil:
        cdef Py_ssize_t c, depth = self.depth, n_local = self.n_local
        cdef Workspace work
        work.spread = memory
        work.flipped = work.spread + n_local * depth
        work.factor = work.flipped + n_local * depth
        work.centre = work.factor + n_local * depth
        work.gap = work.centre + depth
        work.weights = work.gap + depth
        work.solution = work.weights + n_local
        work.shares = work.solution + n_local
        work.slots = <int64_t*>(work.shares + n_local)
        work.classes = work.slots + n_local

        self.weigh(query, &work)
        cdef double* direction = self.directions + query * self.most_classes * depth
        cdef double* offsets = self.offsets + query * self.most_classes
        for c in range(self.counts[query]):
            offsets[c] = log(work.shares[c])
        # With one class, or with rows that are all the same, the prior is the posterior.
        cdef double ridge, variance = 0
        if self.counts[query] > 1:
            variance = self.centre_classes(query, &work)
        if variance > 0:
            ridge = self.factorise(variance, &work)
            for c in range(self.counts[query]):
                memcpy(work.gap, direction, depth * sizeof(double))
                self.solve(direction, ridge, &work)
                offsets[c] -= dot(self.kernels, direction, work.gap, depth) / 2
                offsets[c] -= dot(self.kernels, direction, work.centre, depth)
                direction += depth
        self.assess(query, &work)

    cdef void weigh(self, Py_ssize_t query, Workspace* work) noexcept nogil:
        """Find the radius, tricube weights that sum to one, and the local classes."""
        cdef const int64_t* neighbours = self.neighbours + query * self.n_local
        cdef Py_ssize_t i, c, slot, label, count = 0, depth = self.depth
        cdef double ratio, reach = 0, total = 0
        for i in range(self.n_local):
            subtract(
                self.rows + neighbours[i] * depth, self.queries + query * depth, work.gap, depth
            )
            work.weights[i] = dot(self.kernels, work.gap, work.gap, depth)
            reach = max(reach, work.weights[i] * MARGIN * MARGIN)
        for i in range(self.n_local):
            ratio = work.weights[i] / reach if work.weights[i] < reach else 0
            ratio = 1 - ratio * sqrt(ratio)
            work.weights[i] = ratio * ratio * ratio
            total += work.weights[i]
        for i in range(self.n_local):
            c, label = count, self.labels[neighbours[i]]
            # No early exit: where classes mix, it would be mispredicted at every row.
            for slot in range(count):
                c = slot if work.classes[slot] == label else c
            if c == count:
                work.classes[c], work.shares[c] = label, 0
                count += 1
            work.slots[i] = c
            work.weights[i] /= total
            work.shares[c] += work.weights[i]
        self.reaches[query], self.counts[query] = reach, count

    cdef double centre_classes(self, Py_ssize_t query, Workspace* work) noexcept nogil:
        """Fill the spread, put centred class means in the directions, and give the variance.

        The centre ends up relative to the query.
        """
        cdef const int64_t* neighbours = self.neighbours + query * self.n_local
        cdef Py_ssize_t i, c, k, depth = self.depth
        cdef double* means = self.directions + query * self.most_classes * depth
        # Offsets from one of the rows are exactly zero for its duplicates.
        cdef const double* nearest = self.rows + neighbours[0] * depth
        cdef double* row
        cdef double root
        for i in range(self.n_local):
            row, c = work.spread + i * depth, work.slots[i]
            subtract(self.rows + neighbours[i] * depth, nearest, row, depth)
            add_multiple(means + c * depth, work.weights[i] / work.shares[c], row, depth)
        for i in range(self.n_local):
            row, c, root = work.spread + i * depth, work.slots[i], sqrt(work.weights[i])
            for k in range(depth):
                row[k] = root * (row[k] - means[c * depth + k])

        cdef double variance = dot(self.kernels, work.spread, work.spread, self.n_local * depth)
        memset(work.centre, 0, depth * sizeof(double))
        for c in range(self.counts[query]):
            add_multiple(work.centre, work.shares[c], means + c * depth, depth)
        for c in range(self.counts[query]):
            row = means + c * depth
            subtract(row, work.centre, row, depth)
            variance += work.shares[c] * dot(self.kernels, row, row, depth)
        for k in range(depth):
            work.centre[k] += nearest[k] - self.queries[query * depth + k]
        return variance

    cdef double factorise(self, double variance, Workspace* work) noexcept nogil:
        """Factor the shrunk covariance, or its twin over the rows if they are fewer.

        Returns the ridge that shrinking put on the diagonal.
        """
        cdef Py_ssize_t i, j, order = self.order, depth = self.depth, length = depth
        cdef const double* vectors = work.spread
        cdef double trace = dot(self.kernels, vectors, vectors, self.n_local * depth)
        cdef double value, ridge = (SHRINKAGE * trace + LEAST_RIDGE * variance) / depth
        cdef double* factor = work.factor
        if order == depth:
            vectors, length = work.flipped, self.n_local
            for j in range(depth):
                for i in range(length):
                    work.flipped[j * length + i] = work.spread[i * depth + j]
        # Column by column, so that consecutive products do not wait for each other.
        for j in range(order):
            for i in range(j, order):
                value = dot(self.kernels, vectors + i * length, vectors + j * length, length)
                value *= 1 - SHRINKAGE
                value -= dot(self.kernels, factor + i * order, factor + j * order, j)
                if i == j:
                    factor[j * order + j] = sqrt(value + ridge)
                else:
                    factor[i * order + j] = value / factor[j * order + j]
        return ridge

    cdef void solve(self, double* vector, double ridge, Workspace* work) noexcept nogil:
        """Multiply a vector by the inverse of the shrunk covariance, in place."""
        cdef Py_ssize_t i, order = self.order, depth = self.depth
        cdef const double* factor = work.factor
        cdef double* solution = vector
        if order < depth:
            solution = work.solution
            for i in range(order):
                solution[i] = dot(self.kernels, work.spread + i * depth, vector, depth)
        for i in range(order):
            solution[i] -= dot(self.kernels, factor + i * order, solution, i)
            solution[i] /= factor[i * order + i]
        for i in reversed(range(order)):
            solution[i] /= factor[i * order + i]
            add_multiple(solution, -solution[i], factor + i * order, i)
        if order < depth:
            # Woodbury's identity.
            for i in range(order):
                add_multiple(vector, (SHRINKAGE - 1) * solution[i], work.spread + i * depth, depth)
            for i in range(depth):
                vector[i] /= ridge

    cdef void assess(self, Py_ssize_t query, Workspace* work) noexcept nogil:
        """The risk of each local label, under the query's own posterior."""
        cdef Py_ssize_t given, true, count = self.counts[query]
        cdef double* risks = self.risks + query * self.most_classes
        cdef double* posterior = work.solution
        cdef double cost
        memcpy(posterior, self.offsets + query * self.most_classes, count * sizeof(double))
        softmax(posterior, count)
        for given in range(count):
            for true in range(count):
                cost = given != true
                if self.loss != NULL:
                    cost = self.loss[work.classes[given] * self.n_classes + work.classes[true]]
                risks[given] += cost * posterior[true]
