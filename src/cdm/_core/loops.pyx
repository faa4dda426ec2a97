"""The loops: every tile of a form into a sink, and listed pairs."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint64_t

from cdm._core.forms.form cimport Form, Holder, Tile, first_bits, is_wide, next_line, write
from cdm._core.isa cimport MR, NR
from cdm._core.sinks.sink cimport Sink, Worker

import numpy as np

TILE_COLUMNS = NR

cdef enum:
    # Panels loaded at a time: they stay in the second-level cache while the queries stream by.
    BLOCK_BYTES = 192 * 1024
    MOST_PANELS = 32
    # Queries in one task. Each task loads every panel again, so fewer waste more.
    TASK_ROWS = 170 * MR
    # A matrix keeps no state for a query, so its tasks are cut by columns too. That loads no panel
    # more often, and leaves a thread less to wait for at the end of a slab.
    MATRIX_CUTS = 8
    LOOK_AHEAD = 6


cdef inline Py_ssize_t pieces(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


@cython.final
cdef class Scan(Holder):
    """Feeds a form to a sink, one slab at a time so that the caller can be interrupted.

    ``own[i]`` is a column that query i does not see; with ``later_only`` it sees only the columns
    after that one.
    """

    cdef Form form
    cdef Sink sink
    cdef const int64_t* own
    cdef bint later_only, direct, halted
    cdef Py_ssize_t panels, thread_bytes
    cdef char* scratch

    def __init__(self, Form form not None, Sink sink not None, own=None, bint later_only=False):
        if (
            form.first_row + form.n_rows > sink.n_rows
            or form.first_column + form.n_columns > sink.n_columns
        ):
            raise ValueError("The form is larger than the sink.")
        self.form, self.sink, self.later_only = form, sink, later_only
        if own is not None:
            self.own = <const int64_t*>self.hold(own, np.int64, (sink.n_rows,))
        self.direct = sink.matrix != NULL and form.wide != sink.narrow and own is None
        self.panels = min(
            max(BLOCK_BYTES // max(form.panel_bytes, 1), 1),
            MOST_PANELS,
            max(pieces(form.n_columns, NR), 1),
        )
        if form.n_rows <= MR:
            # Each panel is used once: do so while it is in the first-level cache.
            self.panels = 1
        self.thread_bytes = (
            MR * NR * form.itemsize + form.work_bytes + self.panels * form.panel_bytes
        )
        self.scratch = next_line(
            <char*>self.make((sink.threads * self.thread_bytes + 64,), np.uint8)
        )

    def run(
        self, Py_ssize_t first_row, Py_ssize_t row_stop,
        Py_ssize_t first_column, Py_ssize_t column_stop,
    ):
        """Scan one slab. False means that the form or the sink halted it."""
        cdef int threads = self.sink.threads, parts = self.sink.parts
        cdef Py_ssize_t task, bands, cuts, height, width, top, left
        first_row = max(first_row, self.form.first_row)
        first_column = max(first_column, self.form.first_column)
        row_stop = min(row_stop, self.form.first_row + self.form.n_rows)
        column_stop = min(column_stop, self.form.first_column + self.form.n_columns)
        if row_stop <= first_row or column_stop <= first_column:
            return True

        if parts > 1:
            width = NR * pieces(pieces(column_stop - first_column, NR), parts)
            for task in prange(parts, nogil=True, num_threads=threads, schedule="static"):
                left = first_column + task * width
                self.block(
                    Worker(threadid(), task), first_row, row_stop,
                    left, min(left + width, column_stop),
                )
        else:
            bands = threads * pieces(row_stop - first_row, threads * TASK_ROWS)
            cuts = MATRIX_CUTS if self.direct else 1
            height = MR * pieces(pieces(row_stop - first_row, MR), bands)
            width = NR * pieces(pieces(column_stop - first_column, NR), cuts)
            for task in prange(bands * cuts, nogil=True, num_threads=threads, schedule="dynamic"):
                top = first_row + task % bands * height
                left = first_column + task // bands * width
                self.block(
                    Worker(threadid(), 0), top, min(top + height, row_stop),
                    left, min(left + width, column_stop),
                )
        return not self.halted

    cdef void block(
        self, Worker worker, Py_ssize_t first_row, Py_ssize_t row_stop,
        Py_ssize_t first_column, Py_ssize_t column_stop,
    ) noexcept nogil:
        cdef char* buffer = self.scratch + worker.thread * self.thread_bytes
        cdef Py_ssize_t panel, panels, panel_bytes = self.form.panel_bytes
        cdef Tile tile
        tile.work = buffer + MR * NR * self.form.itemsize
        tile.halted = False
        cdef char* loaded = tile.work + self.form.work_bytes
        if self.later_only and first_row < row_stop:
            first_column = max(first_column, self.first_seen(first_row, row_stop))

        while first_column < column_stop and first_row < row_stop:
            panels = min(self.panels, pieces(column_stop - first_column, NR))
            for panel in range(panels):
                place(&tile, first_column + panel * NR, column_stop, loaded + panel * panel_bytes)
                self.form.load(&tile)
            tile.row = first_row
            while tile.row < row_stop:
                tile.rows = min(MR, row_stop - tile.row)
                for panel in range(panels):
                    place(
                        &tile, first_column + panel * NR, column_stop, loaded + panel * panel_bytes
                    )
                    self.visit(&tile, buffer, worker)
                if tile.halted:
                    self.halted = True
                if self.halted:
                    return
                tile.row += MR
            first_column += panels * NR

    cdef Py_ssize_t first_seen(self, Py_ssize_t first_row, Py_ssize_t row_stop) noexcept nogil:
        cdef Py_ssize_t row, first = self.form.first_column + self.form.n_columns
        if self.own == NULL:
            return 0
        for row in range(first_row, row_stop):
            first = min(first, self.own[row] + 1)
        return first

    cdef inline void visit(self, Tile* tile, char* buffer, Worker worker) noexcept nogil:
        cdef const double* floors = self.sink.floors
        cdef Py_ssize_t width = self.sink.n_columns
        cdef int r
        if self.direct and tile.columns == NR:
            tile.out = self.sink.matrix + (tile.row * width + tile.column) * self.form.itemsize
            tile.stride = width
            self.form.fill(tile)
            return
        tile.out, tile.stride = buffer, NR
        if floors == NULL:
            self.form.fill(tile)
        elif not self.form.select(tile, floors + worker.part * self.sink.n_rows + tile.row):
            return
        for r in range(tile.rows):
            if floors == NULL:
                tile.hits[r] = self.seen(tile, r)
            else:
                tile.hits[r] &= self.seen(tile, r)
        self.sink.take(self.form, tile, worker)

    cdef inline uint64_t seen(self, const Tile* tile, int r) noexcept nogil:
        cdef uint64_t bits = first_bits(tile.columns)
        if self.own == NULL:
            return bits
        cdef Py_ssize_t own = self.own[tile.row + r] - tile.column
        return bits & (~first_bits(own + 1) | (0 if self.later_only else first_bits(own)))


cdef inline void place(
    Tile* tile, Py_ssize_t column, Py_ssize_t column_stop, char* panel
) noexcept nogil:
    tile.column = column
    tile.columns = min(NR, column_stop - column)
    tile.panel = panel


cdef inline bint covers(Form form, const int64_t* pair) noexcept nogil:
    return (
        form.first_row <= pair[0] < form.first_row + form.n_rows
        and form.first_column <= pair[1] < form.first_column + form.n_columns
    )


def listed(Form form not None, pairs, out, int threads):
    """Write the scores of ``pairs``, ``(p, 2)``, into ``out``."""
    cdef Holder holder = Holder()
    cdef Py_ssize_t p, count = len(pairs), outside = 0, work_bytes = form.work_bytes
    cdef bint wide = is_wide(out.dtype)
    cdef const int64_t* pair = <const int64_t*>holder.hold(pairs, np.int64, (count, 2))
    cdef void* scores = holder.hold(out, out.dtype, (count,), True)
    threads = max(threads, 1)
    cdef char* work = next_line(<char*>holder.make((threads * work_bytes + 64,), np.uint8))
    for p in prange(count, nogil=True, num_threads=threads, schedule="static"):
        if p + LOOK_AHEAD < count and covers(form, pair + 2 * (p + LOOK_AHEAD)):
            form.expect(pair[2 * (p + LOOK_AHEAD)], pair[2 * (p + LOOK_AHEAD) + 1])
        if covers(form, pair + 2 * p):
            write(
                scores, p, wide,
                form.pair(work + threadid() * work_bytes, pair[2 * p], pair[2 * p + 1]),
            )
        else:
            outside += 1
    if outside:
        raise ValueError("A listed pair is outside the form.")
