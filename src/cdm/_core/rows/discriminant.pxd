cimport cython
from libc.math cimport INFINITY, exp
from libc.stdint cimport int64_t

from cdm._core.forms.form cimport Holder
from cdm._core.isa cimport RealKernels


cdef struct Workspace:
    double* spread     # (n_local, depth): weighted offsets from the class means
    double* flipped    # its transpose
    double* factor     # (order, order): a Cholesky factor, in the lower triangle
    double* centre     # (depth,): the weighted mean, relative to the nearest row
    double* gap        # (depth,)
    double* weights    # (n_local,)
    double* solution   # (n_local,)
    double* shares     # (most_classes,): the local class prior
    int64_t* slots     # (n_local,): each neighbour's place among the local classes
    int64_t* classes   # (most_classes,): the class in each place


@cython.final
cdef class Discriminants(Holder):
    cdef readonly Py_ssize_t n_queries, depth, most_classes
    cdef readonly double worst_loss, loss_range
    cdef Py_ssize_t n_local, n_classes, order
    cdef const RealKernels* kernels
    cdef const double* queries
    cdef const double* rows
    cdef const int64_t* labels
    cdef const int64_t* neighbours
    cdef const double* loss   # NULL for 0/1
    # The result. For a query x, the logit of local class c at y is <direction, y - x> + offset.
    cdef double* reaches      # (n_queries,): the squared radius of the neighbourhood
    cdef int64_t* counts      # (n_queries,): of local classes
    cdef double* directions   # (n_queries, most_classes, depth)
    cdef double* offsets      # (n_queries, most_classes)
    cdef double* risks        # (n_queries, most_classes): the expected loss of predicting c

    cdef void fit(self, Py_ssize_t query, double* memory) noexcept nogil
    cdef void weigh(self, Py_ssize_t query, Workspace* work) noexcept nogil
    cdef double centre_classes(self, Py_ssize_t query, Workspace* work) noexcept nogil
    cdef double factorise(self, double variance, Workspace* work) noexcept nogil
    cdef void solve(self, double* vector, double ridge, Workspace* work) noexcept nogil
    cdef void assess(self, Py_ssize_t query, Workspace* work) noexcept nogil


cdef inline void softmax(double* logits, Py_ssize_t count) noexcept nogil:
    cdef double best = -INFINITY, total = 0
    cdef Py_ssize_t c
    for c in range(count):
        best = max(best, logits[c])
    for c in range(count):
        logits[c] = exp(logits[c] - best)
        total += logits[c]
    for c in range(count):
        logits[c] /= total


cdef inline void subtract(
    const double* left, const double* right, double* out, Py_ssize_t depth
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(depth):
        out[k] = left[k] - right[k]
