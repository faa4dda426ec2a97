"""The loops: every tile of a form into a sink, and listed pairs."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint64_t

from cdm._core.forms.form cimport Form, Holder, Tile, first_bits, is_wide, next_line, write
from cdm._core.isa cimport MR, NR, prefetch_line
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
    # A patch of listed pairs has its queries in the second cache level, and its entries in the
    # third.
    PATCH_ROW_BYTES = 256 * 1024
    PATCH_COLUMN_BYTES = 6144 * 1024
    MOST_PATCHES = 16384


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


cdef struct Trial:
    int32_t row, column, place


@cython.final
cdef class Listing(Holder):
    """Where rows recur, a thread sorts its pairs into patches whose rows stay in the caches."""

    cdef Form form
    cdef const int64_t* pairs
    cdef void* scores
    cdef bint wide
    cdef char* work
    cdef Trial* trials
    cdef int64_t* starts
    cdef Py_ssize_t n_patches, n_bands
    cdef int row_shift, column_shift

    def __init__(self, Form form not None, pairs, out, int threads):
        count = len(pairs)
        self.form, self.wide = form, is_wide(out.dtype)
        self.pairs = <const int64_t*>self.hold(pairs, np.int64, (count, 2))
        self.scores = self.hold(out, out.dtype, (count,), True)
        self.work = next_line(<char*>self.make((threads * form.work_bytes + 64,), np.uint8))
        # A row takes about four bytes for each multiply-add of a score.
        row_bytes = 4 * max(form.cost, 1)
        self.row_shift = max(int(PATCH_ROW_BYTES / row_bytes).bit_length() - 1, 0)
        self.column_shift = max(int(PATCH_COLUMN_BYTES / row_bytes).bit_length() - 1, 0)
        self.n_bands = (form.n_rows >> self.row_shift) + 1
        n_patches = int(self.n_bands) * int((form.n_columns >> self.column_shift) + 1)
        recur = count >= 2 * threads * max(form.n_rows, form.n_columns)
        fit = max(count, form.first_row + form.n_rows, form.first_column + form.n_columns) < 2 ** 31
        if recur and fit and form.n_columns >> self.column_shift and n_patches <= MOST_PATCHES:
            self.n_patches = n_patches
            self.starts = <int64_t*>self.make((threads, n_patches + 1), np.int64)
            self.trials = <Trial*>self.hold(np.empty((count, 3), np.int32), np.int32, (count, 3))

    cdef inline Py_ssize_t patch_of(self, const int64_t* pair) noexcept nogil:
        return (
            ((pair[1] - self.form.first_column) >> self.column_shift) * self.n_bands
            + ((pair[0] - self.form.first_row) >> self.row_shift)
        )

    cdef void sort(self, int thread, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef int64_t* starts = self.starts + thread * (self.n_patches + 1)
        cdef const int64_t* pair
        cdef Py_ssize_t p, patch
        starts[0] = first
        for p in range(first, stop):
            starts[self.patch_of(self.pairs + 2 * p) + 1] += 1
        for patch in range(self.n_patches):
            starts[patch + 1] += starts[patch]
        for p in range(first, stop):
            pair = self.pairs + 2 * p
            patch = self.patch_of(pair)
            self.trials[starts[patch]] = Trial(pair[0], pair[1], p)
            starts[patch] += 1

    cdef bint run(self, int thread, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """False if some pair is outside the form."""
        cdef char* work = self.work + thread * self.form.work_bytes
        cdef const int64_t* pair
        cdef const Trial* own
        cdef Py_ssize_t p
        for p in range(first, stop):
            if not covers(self.form, self.pairs + 2 * p):
                return False
        if not self.n_patches:
            for p in range(first, stop):
                pair = self.pairs + 2 * p
                if p + LOOK_AHEAD < stop:
                    self.form.expect(pair[2 * LOOK_AHEAD], pair[2 * LOOK_AHEAD + 1])
                write(self.scores, p, self.wide, self.form.pair(work, pair[0], pair[1]))
            return True
        self.sort(thread, first, stop)
        for p in range(first, stop):
            own = self.trials + p
            if p + LOOK_AHEAD < stop:
                self.form.expect(own[LOOK_AHEAD].row, own[LOOK_AHEAD].column)
                prefetch_line(<char*>self.scores + own[LOOK_AHEAD].place * (8 if self.wide else 4))
            write(self.scores, own.place, self.wide, self.form.pair(work, own.row, own.column))
        return True


def listed(Form form not None, pairs, out, int threads):
    """Write the scores of ``pairs``, ``(p, 2)``, into ``out``."""
    threads = max(threads, 1)
    cdef Listing listing = Listing(form, pairs, out, threads)
    cdef Py_ssize_t count = len(pairs), n_done = 0
    cdef int thread
    for thread in prange(threads, nogil=True, num_threads=threads, schedule="static"):
        n_done += listing.run(thread, count * thread // threads, count * (thread + 1) // threads)
    if n_done < threads:
        raise ValueError("A listed pair is outside the form.")
