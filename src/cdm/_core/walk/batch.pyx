"""Many queries, which the threads share out. Each walks by itself, as it would alone."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t

from cdm._core.forms.bilinear cimport Bilinear
from cdm._core.forms.form cimport Holder, write
from cdm._core.sinks.sink cimport Sink
from cdm._core.walk.finalists cimport Finalists, Leader
from cdm._core.walk.lists cimport Lists
from cdm._core.walk.walker cimport CLUES, Rule, Walker, after_next_round

import numpy as np


@cython.final
cdef class Batch(Holder):
    """The queries of ``form`` through ``lists``. ``own`` is as for a scan.

    Each query's best are left in ``scores`` and ``columns``. A ``sink`` is given all the scores
    that reach its floor.

    With ``traced``, the queries visit every list. ``clues[i, r, j]`` then describes query i after
    round r, had it looked for the best ``rule.ks[j]``. It is NaN if it had not yet so many.
    ``rounds`` says in which round each of the best was found.
    """

    cdef readonly object scores, columns, rounds, clues
    cdef Rule rule
    cdef void** walkers
    cdef void* score
    cdef int64_t* column
    cdef int32_t* round_of
    cdef int32_t* round_of_rank
    cdef double* clue
    cdef const int64_t* own
    cdef uint8_t* done
    cdef Py_ssize_t n_rows, k, n_rounds
    cdef int threads
    cdef bint narrow

    def __init__(
        self, Bilinear form not None, codes, steps, Lists lists not None, Rule rule not None, dtype,
        int threads, own=None, Sink sink=None, bint traced=False,
    ):
        cdef Py_ssize_t rank, visited = 0, n = form.n_rows
        cdef int thread
        self.rule, self.n_rows, self.threads = rule, n, max(threads, 1)
        self.k, self.narrow = rule.ks[rule.count - 1] if traced else rule.k, dtype == np.float32
        self.walkers = <void**>self.make((self.threads,), np.intp)
        for thread in range(self.threads):
            walker = Walker(Finalists(form, codes, steps, dtype, sink, thread), lists)
            self.held.append(walker)
            self.walkers[thread] = <void*>walker
        if own is not None:
            self.own = <const int64_t*>self.hold(own, np.int64, (n,))
        self.done = <uint8_t*>self.make((n,), np.uint8)
        shape = n, self.k
        self.scores = np.full(shape, -np.inf, np.float32 if self.narrow else np.float64)
        self.columns = np.full(shape, -1, np.int64)
        self.score = self.hold(self.scores, dtype, shape, True)
        self.column = <int64_t*>self.hold(self.columns, np.int64, shape, True)
        if not traced:
            return
        self.round_of_rank = <int32_t*>self.make((lists.count,), np.int32)
        for rank in range(lists.count):
            if rank == visited:
                visited, self.n_rounds = after_next_round(visited), self.n_rounds + 1
            self.round_of_rank[rank] = self.n_rounds - 1
        self.rounds = np.zeros(shape, np.int32)
        self.round_of = <int32_t*>self.hold(self.rounds, np.int32, shape, True)
        self.clues = np.full((n, self.n_rounds, rule.count, CLUES), NAN)
        self.clue = <double*>self.hold(self.clues, np.float64, self.clues.shape, True)

    def run(self, double work):
        """Go on until each thread has done about so many multiply-adds. Return the queries done.

        If the sink halted, that is all of them.
        """
        cdef Py_ssize_t row, count = 0
        cdef int thread
        for thread in range(self.threads):
            (<Walker>self.walkers[thread]).finalists.spent = 0
        for row in prange(
            self.n_rows, nogil=True, num_threads=self.threads, schedule="dynamic", chunksize=2
        ):
            count += self.answer(<Walker>self.walkers[threadid()], row, work)
        return count

    cdef bint answer(self, Walker walker, Py_ssize_t row, double work) noexcept nogil:
        cdef Py_ssize_t i, own = -1 if self.own == NULL else self.own[row]
        cdef const Leader* leaders = walker.finalists.leaders
        if self.done[row] or walker.finalists.halted:
            return True
        if walker.finalists.spent > work:
            return False
        if self.clue == NULL:
            walker.search(row, own, self.rule)
        else:
            self.trace(walker, row, own)
        for i in range(min(walker.finalists.n_leaders, self.k)):
            write(self.score, row * self.k + i, not self.narrow, leaders[i].score)
            self.column[row * self.k + i] = leaders[i].column
            if self.clue != NULL:
                self.round_of[row * self.k + i] = self.round_of_rank[leaders[i].rank]
        self.done[row] = True
        return True

    cdef void trace(self, Walker walker, Py_ssize_t row, Py_ssize_t own) noexcept nogil:
        cdef double* clues = self.clue + row * self.n_rounds * self.rule.count * CLUES
        cdef Py_ssize_t j
        walker.start(row, self.k, own)
        while walker.n_visited < walker.n_lists:
            walker.next_round(self.rule.deviations)
            for j in range(self.rule.count):
                if walker.can_describe(self.rule.ks[j]):
                    walker.describe(self.rule.ks[j], clues)
                clues += CLUES
        walker.finish()
