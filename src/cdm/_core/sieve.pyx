"""Screened search of one bilinear form that puts off exact scoring for as long as it can.

Most entries that are among the best so far are overtaken later. So the sieve only notes those
whose bound reaches a query's floor, and sets that floor a little below the k-th best estimate
from the codes. `finish` scores what is left. The answer is exact for each query whose k-th score
then reaches its floor, which the caller must check.

Work comes as tasks, each some queries against a run of columns. That also serves symmetric
scores, where one tile serves both sides.
"""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

from cdm._core.floors cimport lowered, replace_least
from cdm._core.forms.bilinear cimport Bilinear
from cdm._core.forms.bounds cimport Bounds
from cdm._core.forms.form cimport Holder, Tile, first_bits, next_line, write
from cdm._core.isa cimport MR, NR, Bound, lowest_bit
from cdm._core.sinks.sink cimport Sink, Worker

import numpy as np

cdef enum:
    # Panels loaded at a time: they stay in the second-level cache while the queries stream by.
    BLOCK_BYTES = 192 * 1024
    MOST_PANELS = 32
    LOOK_AHEAD = 3


cdef struct Candidate:
    float bound
    int32_t column


cdef struct Task:
    int64_t first_row, row_stop, first_column, column_stop


cdef struct Account:
    # One thread's exact scores, and the pairs that it has seen. A cache line each.
    double rescored, seen
    double padding[6]


@cython.final
cdef class Sieve(Holder):
    """For the best ``k`` of each query.

    A floor stays ``doubt`` times a bound's slack below the estimate. A query notes ``capacity``
    entries before it must score some. ``own`` is as for a scan. The sieve halts once it has scored
    more than ``share`` of the pairs that it has seen, and ``credit`` more.
    """

    cdef Bounds bounds
    cdef Bilinear form
    cdef Sink sink
    cdef readonly object floors
    cdef float* floor            # (n + NR,) shared by the parts, since any part's floor will do
    cdef float* leaders          # (n, parts, k) heaps of the best estimates, less the doubt
    cdef Candidate* candidates   # (n, parts, capacity)
    cdef int32_t* counts         # (parts, n)
    cdef Account* accounts
    cdef const int64_t* own
    cdef char* scratch
    cdef Py_ssize_t k, capacity, panels, thread_bytes
    cdef double share, credit
    cdef float doubt
    cdef bint halted

    def __init__(
        self, Bounds bounds not None, Sink sink not None, Py_ssize_t k, Py_ssize_t capacity,
        double doubt, double share, double credit, own=None,
    ):
        cdef Py_ssize_t row, n = sink.n_rows, parts = sink.parts
        self.bounds, self.form, self.sink = bounds, bounds.form, sink
        if (n, sink.n_columns) != (self.form.n_rows, self.form.n_columns) or sink.floors == NULL:
            raise ValueError("The sink must have floors, and the shape of the form.")
        if parts not in (1, sink.threads) or k < 1 or capacity < 1 or sink.n_columns >= 2 ** 31:
            raise ValueError("This search cannot be sieved.")
        self.k, self.capacity = k, capacity
        self.doubt, self.share, self.credit = doubt, share, credit
        if own is not None:
            self.own = <const int64_t*>self.hold(own, np.int64, (n,))
        floors = np.full(n + NR, INFINITY, np.float32)
        self.floor, self.floors = <float*>self.hold(floors, np.float32, (n + NR,)), floors[:n]
        for row in range(n):
            self.floor[row] = lowered(sink.floors[row])
        self.leaders = <float*>self.make((n, parts, k), np.float32, -INFINITY)
        room = np.empty((n, parts, capacity), np.int64)
        self.candidates = <Candidate*>self.hold(room, np.int64, room.shape)
        self.counts = <int32_t*>self.make((parts, n), np.int32)
        self.accounts = <Account*>self.make((sink.threads, 8), np.float64)
        self.panels = 1 if n <= MR else min(max(BLOCK_BYTES // bounds.panel_bytes, 1), MOST_PANELS)
        self.thread_bytes = self.form.work_bytes + self.panels * bounds.panel_bytes
        room = np.empty(sink.threads * self.thread_bytes + 64, np.uint8)
        self.scratch = next_line(<char*>self.hold(room, np.uint8, room.shape))

    def run(self, tasks, bint mirrored=False):
        """Do ``(t, 4)`` tasks: a run of queries and one of columns.

        With one part, no two tasks may share a query. If ``mirrored``, the queries are the entries
        and each column is a query too. False means that the sieve has halted.
        """
        cdef Holder holder = Holder()
        cdef Py_ssize_t t, count = len(tasks), n = self.form.n_rows, m = self.form.n_columns
        cdef const Task* task = <const Task*>holder.hold(tasks, np.int64, (count, 4))
        cdef bint outside = mirrored and (n != m or self.form.n_groups > 1)
        for t in range(count):
            outside |= task[t].first_row < 0 or task[t].row_stop > n
            outside |= task[t].first_column < 0 or task[t].column_stop > m
        if outside:
            raise ValueError("A task is outside the form.")
        for t in prange(count, nogil=True, num_threads=self.sink.threads, schedule="dynamic"):
            self.block(
                Worker(threadid(), threadid() if self.sink.parts > 1 else 0), task[t], mirrored
            )
        return not self.halted

    cdef void block(self, Worker worker, Task task, bint mirrored) noexcept nogil:
        cdef char* loaded = self.scratch + worker.thread * self.thread_bytes + self.form.work_bytes
        cdef Py_ssize_t place, panel, panels, size = self.bounds.panel_bytes
        cdef Py_ssize_t left = task.first_column, stop = task.column_stop
        cdef int64_t row_of[MR]
        cdef float out[MR * NR]
        cdef Bound job
        cdef Tile tile
        cdef int r
        self.bounds.start_job(&job)
        job.row_of, job.out = row_of, out
        while left < stop and task.first_row < task.row_stop and not self.halted:
            panels = min(self.panels, (stop - left + NR - 1) // NR)
            for panel in range(panels):
                tile.column = left + panel * NR
                tile.columns = min(NR, stop - tile.column)
                self.bounds.load(&tile, loaded + panel * size)
            place = task.first_row
            while place < task.row_stop and not self.halted:
                job.rows = min(MR, task.row_stop - place)
                for r in range(MR):
                    row_of[r] = place + min(r, job.rows - 1)
                self.accounts[worker.thread].seen += job.rows * panels * NR
                for panel in range(panels):
                    self.bounds.use_panel(&job, loaded + panel * size)
                    self.visit(&job, worker, left + panel * NR, stop, mirrored)
                place += MR
            left += panels * NR

    cdef inline void visit(
        self, Bound* job, Worker worker, Py_ssize_t left, Py_ssize_t stop, bint mirrored
    ) noexcept nogil:
        cdef double floors[MR]
        cdef uint64_t hits[MR]
        cdef uint64_t bits
        cdef int64_t row
        cdef float bound, least
        cdef int r, c
        for r in range(MR):
            floors[r], hits[r] = self.floor[job.row_of[r]], 0
        if mirrored:
            job.column_floors = self.floor + left
        if not self.form.variant.bound_above(job, floors, hits):
            return
        for r in range(job.rows):
            row, bits = job.row_of[r], hits[r] & first_bits(stop - left)
            while bits:
                c = lowest_bit(bits)
                bits &= bits - 1
                if self.own != NULL and self.own[row] == left + c:
                    continue
                bound = job.out[r * NR + c] + (job.row_biases[row] if job.n_groups == 1 else 0)
                least = bound - (1 + self.doubt) * self.bounds.slack(job, row, c)
                # The biases were raised too, to cover rounding.
                least -= 3 * self.bounds.rounding * (fabs(bound) + fabs(job.column_biases[c]))
                self.note(worker, row, Candidate(bound, left + c), least)
                if mirrored:
                    self.note(worker, left + c, Candidate(bound, row), least)

    cdef inline void note(
        self, Worker worker, Py_ssize_t row, Candidate candidate, float least
    ) noexcept nogil:
        cdef Py_ssize_t slot = row * self.sink.parts + worker.part
        cdef int32_t* count = self.counts + worker.part * self.sink.n_rows + row
        cdef float* leaders = self.leaders + slot * self.k
        if candidate.bound < self.floor[row]:
            return
        if least > leaders[0]:
            replace_least(leaders, self.k, least)
            if leaders[0] > self.floor[row]:
                self.floor[row] = leaders[0]
        self.candidates[slot * self.capacity + count[0]] = candidate
        count[0] += 1
        if count[0] == self.capacity and self.thinned(row, worker.part) > self.capacity * 3 // 4:
            self.rescore(worker, row, worker.part)

    cdef Py_ssize_t thinned(self, Py_ssize_t row, int part) noexcept nogil:
        """Drop the candidates that have been overtaken, and return how many are left."""
        cdef Candidate* own = self.candidates + (row * self.sink.parts + part) * self.capacity
        cdef int32_t* count = self.counts + part * self.sink.n_rows + row
        cdef float floor = self.floor[row]
        cdef Py_ssize_t i, kept = 0
        for i in range(count[0]):
            own[kept] = own[i]
            kept += own[i].bound >= floor
        count[0] = kept
        return kept

    cdef void rescore(self, Worker worker, Py_ssize_t row, int part) noexcept nogil:
        cdef Candidate* own = self.candidates + (row * self.sink.parts + part) * self.capacity
        cdef Account* account = self.accounts + worker.thread
        cdef const double* floor = self.sink.floors + worker.part * self.sink.n_rows + row
        cdef Py_ssize_t i, count = self.counts[part * self.sink.n_rows + row]
        cdef char* work = self.scratch + worker.thread * self.thread_bytes
        cdef double score
        cdef Tile tile
        tile.row, tile.rows, tile.columns, tile.halted = row, 1, 1, False
        tile.out, tile.hits[0] = <char*>&score, 1
        for i in range(-LOOK_AHEAD, count):
            if i + LOOK_AHEAD < count:
                self.form.expect_entry(own[i + LOOK_AHEAD].column)
            if i >= 0 and own[i].bound >= lowered(floor[0]):
                tile.column = own[i].column
                write(&score, 0, self.form.wide, self.form.pair(work, row, tile.column))
                self.sink.take(self.form, &tile, worker)
        self.counts[part * self.sink.n_rows + row] = 0
        self.floor[row] = max(self.floor[row], lowered(floor[0]))
        account.rescored += count
        if tile.halted or account.rescored > self.share * account.seen + self.credit:
            self.halted = True

    def join_parts(self):
        """Raise each floor to what the parts know together."""
        cdef Py_ssize_t row, i, k = self.k, parts = self.sink.parts
        cdef float* joint = <float*>self.make((k + 1,), np.float32)
        cdef const float* leaders
        for row in range(self.sink.n_rows if parts > 1 else 0):
            leaders = self.leaders + row * parts * k
            for i in range(k):
                joint[i] = leaders[i]
            for i in range(k, parts * k):
                if leaders[i] > joint[0]:
                    replace_least(joint, k, leaders[i])
            self.floor[row] = max(self.floor[row], joint[0])

    def finish(self, Py_ssize_t first_row, Py_ssize_t row_stop):
        """Score the candidates of some queries. False means that the sink halted."""
        cdef Py_ssize_t row
        cdef int part
        self.credit = INFINITY
        first_row, row_stop = max(first_row, 0), min(row_stop, self.sink.n_rows)
        for row in prange(
            first_row, row_stop, nogil=True, num_threads=self.sink.threads,
            schedule="dynamic", chunksize=16,
        ):
            for part in range(self.sink.parts):
                self.thinned(row, part)
                self.rescore(Worker(threadid(), 0), row, part)
        return not self.halted
