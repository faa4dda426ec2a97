"""Inner products of sparse rows: a pair at a time, or a query against an inverted index."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from cdm._core.forms.form cimport Form, Holder, Tile, is_wide, read, real
from cdm._core.isa cimport prefetch_line
from cdm._core.sinks.sink cimport Sink, Worker

import numpy as np

cdef enum:
    # The entries whose sums are taken at a time, so that those stay in the second-level cache.
    SPAN = 1 << 16


cdef struct Run:
    # Of one list: the part that is in the current span, the list's end, and the query's value.
    int64_t start, stop, end
    double weight


@cython.final
cdef class Rows(Holder):
    """The three arrays of a CSR matrix with ``width`` columns, ascending within a row."""

    cdef const int64_t* starts
    cdef const int32_t* columns
    cdef const void* values
    cdef bint wide
    cdef readonly Py_ssize_t count, width

    def __init__(self, starts, columns, values, Py_ssize_t width):
        self.count, self.width, self.wide = len(starts) - 1, width, is_wide(values.dtype)
        if self.count < 0 or starts[0] or starts[self.count] != len(columns):
            raise ValueError("The rows do not cover the values.")
        if (np.diff(starts) < 0).any() or (
            len(columns) and not 0 <= columns.min() <= columns.max() < width
        ):
            raise ValueError("A row or a column is out of range.")
        self.starts = <const int64_t*>self.hold(starts, np.int64, (self.count + 1,))
        self.columns = <const int32_t*>self.hold(columns, np.int32, (len(columns),))
        self.values = self.hold(values, values.dtype, (len(columns),))


@cython.final
cdef class Sparse(Form):
    """``scale * <queries[i], entries[j]> + offset``, in float64."""

    cdef Rows queries, entries
    cdef double scale, offset

    def __init__(self, Rows queries not None, Rows entries not None, double scale, double offset):
        cdef double length = queries.starts[queries.count] / (queries.count + 1.0)
        self.describe(queries.count, entries.count, np.float64, 4 + 2 * length)
        self.queries, self.entries, self.scale, self.offset = queries, entries, scale, offset

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef int64_t a = self.queries.starts[row], a_stop = self.queries.starts[row + 1]
        cdef int64_t b = self.entries.starts[column], b_stop = self.entries.starts[column + 1]
        cdef const int32_t* left = self.queries.columns
        cdef const int32_t* right = self.entries.columns
        cdef int32_t own, other
        cdef double total = 0
        while a < a_stop and b < b_stop:
            own, other = left[a], right[b]
            if own == other:
                total += read(self.queries.values, a, self.queries.wide) * read(
                    self.entries.values, b, self.entries.wide
                )
            a += own <= other
            b += other <= own
        return self.scale * total + self.offset

    cdef void expect(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef int64_t start = self.entries.starts[column]
        prefetch_line(self.entries.columns + start)
        prefetch_line(<const char*>self.entries.values + start * (8 if self.entries.wide else 4))


cdef inline void add_run(
    double* sums, const int32_t* entries, const real* values, Run* run, int64_t left, int64_t right
) noexcept nogil:
    """Move on to the list's entries below ``right``. The sums start at entry ``left``."""
    cdef int64_t i = run.stop, end = run.end
    cdef double weight = run.weight
    while i < end and entries[i] < right:
        sums[entries[i] - left] += weight * values[i]
        i += 1
    run.start, run.stop = run.stop, i


cdef inline int octave(int64_t length) noexcept nogil:
    cdef int count = 0
    while length >> count:
        count += 1
    return count


@cython.final
cdef class Inverted(Holder):
    """The same scores, summed over ``lists``, which has a row of entries for each column.

    A query reads its shortest lists first. It skips those beyond ``budget`` entries in all, and
    its scores are then too low.
    """

    cdef Rows queries, lists
    cdef double scale, offset, budget

    def __init__(
        self, Rows queries not None, Rows lists not None, double scale, double offset,
        double budget=INFINITY,
    ):
        if queries.width > lists.count or not scale > 0:
            raise ValueError("Every column needs a list, and the scale must be positive.")
        self.queries, self.lists = queries, lists
        self.scale, self.offset, self.budget = scale, offset, budget

    cdef inline int64_t length_of(self, int64_t place) noexcept nogil:
        cdef int32_t column = self.queries.columns[place]
        return self.lists.starts[column + 1] - self.lists.starts[column]

    cdef int64_t longest_read(self, Py_ssize_t row, int64_t* volume) noexcept nogil:
        cdef int64_t totals[64]
        cdef int64_t place
        cdef int level
        memset(totals, 0, sizeof(totals))
        for place in range(self.queries.starts[row], self.queries.starts[row + 1]):
            totals[octave(self.length_of(place))] += self.length_of(place)
        volume[0] = 0
        for level in range(1, 62):
            if volume[0] > 1 and volume[0] + totals[level] > self.budget:
                break
            volume[0] += totals[level]
        return ((<int64_t>1) << (level - 1)) - 1

    cdef Py_ssize_t choose(self, Py_ssize_t row, int64_t longest, Run* runs) noexcept nogil:
        """Start a run for each of the query's lists that is short enough, and count them."""
        cdef int64_t place, start
        cdef Py_ssize_t count = 0
        for place in range(self.queries.starts[row], self.queries.starts[row + 1]):
            if 0 < self.length_of(place) <= longest:
                start = self.lists.starts[self.queries.columns[place]]
                runs[count] = Run(
                    start, start, start + self.length_of(place),
                    read(self.queries.values, place, self.queries.wide),
                )
                count += 1
        return count

    cdef void accumulate(
        self, Run* runs, Py_ssize_t count, double* sums, int64_t left, int64_t right
    ) noexcept nogil:
        cdef const int32_t* entries = self.lists.columns
        cdef Py_ssize_t i
        for i in range(count):
            if self.lists.wide:
                add_run(sums, entries, <const double*>self.lists.values, runs + i, left, right)
            else:
                add_run(sums, entries, <const float*>self.lists.values, runs + i, left, right)

    cdef Py_ssize_t room_for_runs(self, Py_ssize_t first_row, Py_ssize_t row_stop) noexcept:
        """For one thread, with a cache line to spare."""
        cdef Py_ssize_t row, most = 0
        for row in range(first_row, row_stop):
            most = max(most, self.queries.starts[row + 1] - self.queries.starts[row])
        return most + 2

    def fill(self, Py_ssize_t first_row, out, int threads):
        """Write the scores of as many queries as ``out`` has rows."""
        cdef Py_ssize_t row, column, count = len(out), width = self.lists.width
        cdef Holder holder = Holder()
        cdef double* scores = <double*>holder.hold(out, np.float64, (count, width), True)
        cdef double* own
        cdef Run* own_runs
        if not 0 <= first_row <= self.queries.count - count:
            raise ValueError("There are no such queries.")
        threads = max(threads, 1)
        cdef Py_ssize_t room = self.room_for_runs(first_row, first_row + count)
        cdef Run* runs = <Run*>holder.make((threads, room, sizeof(Run)), np.uint8)
        for row in prange(count, nogil=True, num_threads=threads, schedule="dynamic"):
            own, own_runs = scores + row * width, runs + threadid() * room
            memset(own, 0, width * sizeof(double))
            self.accumulate(own_runs, self.choose(first_row + row, width, own_runs), own, 0, width)
            for column in range(width):
                own[column] = self.scale * own[column] + self.offset

    def feed(
        self, Sink sink not None, Py_ssize_t first_row, Py_ssize_t row_stop, own, bint later_only,
        int64_t most_zeros,
    ):
        """Offer a sink what may reach its floors. False means that it halted.

        ``own`` and ``later_only`` are as for a scan. Of the entries that share no column with a
        query, the first ``most_zeros`` are offered.
        """
        cdef Holder holder = Holder()
        cdef Py_ssize_t row, halts = 0, width = self.lists.width
        cdef const int64_t* skipped = NULL
        if (sink.n_rows, sink.n_columns, sink.parts) != (self.queries.count, width, 1):
            raise ValueError("The sink must have the shape of the scores, and one part.")
        if sink.floors == NULL:
            raise ValueError("The sink must have floors.")
        if own is not None:
            skipped = <const int64_t*>holder.hold(own, np.int64, (sink.n_rows,))
        cdef Py_ssize_t span = min(width, SPAN)
        cdef double* sums = <double*>holder.make((sink.threads, span), np.float64)
        # The sink only asks a form for the type of its scores.
        cdef Form wide = Sparse(self.queries, self.queries, 1, 0)
        first_row, row_stop = max(first_row, 0), min(row_stop, sink.n_rows)
        cdef Py_ssize_t room = self.room_for_runs(first_row, row_stop)
        cdef Run* runs = <Run*>holder.make((sink.threads, room, sizeof(Run)), np.uint8)
        for row in prange(
            first_row, row_stop, nogil=True, num_threads=sink.threads, schedule="dynamic",
            chunksize=16,
        ):
            halts += self.feed_row(
                sink, wide, threadid(), row, sums + threadid() * span, runs + threadid() * room,
                -1 if skipped == NULL else skipped[row], later_only, most_zeros,
            )
        return not halts

    cdef bint feed_row(
        self, Sink sink, Form wide, int thread, Py_ssize_t row, double* room, Run* runs,
        int64_t own, bint later_only, int64_t most_zeros,
    ) noexcept nogil:
        """``room`` is zero before and after."""
        cdef int64_t volume, i, column, left = 0, right, width = self.lists.width
        cdef int64_t first = own + 1 if later_only else 0
        cdef Py_ssize_t r, count = self.choose(row, self.longest_read(row, &volume), runs)
        cdef const int32_t* entries = self.lists.columns
        cdef double total, score, least = self.least_sum(sink, row)
        cdef Tile tile
        tile.row, tile.rows, tile.columns, tile.halted = row, 1, 1, False
        tile.out, tile.hits[0] = <char*>&score, 1
        while left < width:
            right = min(left + SPAN, width)
            self.accumulate(runs, count, room, left, right)
            for column in range(max(first, left), right):
                if most_zeros == 0 or least > 0 or tile.halted:
                    break
                if room[column - left] == 0 and column != own:
                    tile.column, score, most_zeros = column, self.offset, most_zeros - 1
                    sink.take(wide, &tile, Worker(thread, 0))
            if 3 * volume > width:  # Reading all the sums in order is then quicker.
                for column in range(max(first, left), right):
                    total = room[column - left]
                    if total >= least and total != 0 and column != own:
                        tile.column, score = column, self.scale * total + self.offset
                        sink.take(wide, &tile, Worker(thread, 0))
                        least = self.least_sum(sink, row)
                memset(room, 0, (right - left) * sizeof(double))
            else:
                for r in range(count):
                    for i in range(runs[r].start, runs[r].stop):
                        column = entries[i]
                        total, room[column - left] = room[column - left], 0
                        if total >= least and total != 0 and first <= column != own:
                            tile.column, score = column, self.scale * total + self.offset
                            sink.take(wide, &tile, Worker(thread, 0))
                            least = self.least_sum(sink, row)
            left = right
        return tile.halted

    cdef inline double least_sum(self, Sink sink, Py_ssize_t row) noexcept nogil:
        """A little below the lowest inner product that reaches the row's floor."""
        cdef double floor = sink.floors[row]
        if floor == INFINITY:
            return floor
        return (floor - self.offset - 1e-6 * (abs(floor) + abs(self.offset))) / self.scale
