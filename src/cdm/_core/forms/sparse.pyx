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


cdef inline void add_list(
    double* sums, const int32_t* entries, const real* values, int64_t count, double weight
) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        sums[entries[i]] += weight * values[i]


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

    cdef void accumulate(self, Py_ssize_t row, int64_t longest, double* sums) noexcept nogil:
        cdef int64_t place, start, count
        cdef double weight
        for place in range(self.queries.starts[row], self.queries.starts[row + 1]):
            start, count = self.lists.starts[self.queries.columns[place]], self.length_of(place)
            weight = read(self.queries.values, place, self.queries.wide)
            if count > longest:
                continue
            if self.lists.wide:
                add_list(
                    sums, self.lists.columns + start, <const double*>self.lists.values + start,
                    count, weight,
                )
            else:
                add_list(
                    sums, self.lists.columns + start, <const float*>self.lists.values + start,
                    count, weight,
                )

    def fill(self, Py_ssize_t first_row, out, int threads):
        """Write the scores of as many queries as ``out`` has rows."""
        cdef Py_ssize_t row, column, count = len(out), width = self.lists.width
        cdef double* scores = <double*>Holder().hold(out, np.float64, (count, width), True)
        cdef double* own
        if not 0 <= first_row <= self.queries.count - count:
            raise ValueError("There are no such queries.")
        for row in prange(count, nogil=True, num_threads=max(threads, 1), schedule="dynamic"):
            own = scores + row * width
            memset(own, 0, width * sizeof(double))
            self.accumulate(first_row + row, width, own)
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
        cdef double* sums = <double*>holder.make((sink.threads, width), np.float64)
        # The sink only asks a form for the type of its scores.
        cdef Form wide = Sparse(self.queries, self.queries, 1, 0)
        first_row, row_stop = max(first_row, 0), min(row_stop, sink.n_rows)
        for row in prange(
            first_row, row_stop, nogil=True, num_threads=sink.threads, schedule="dynamic",
            chunksize=16,
        ):
            halts += self.feed_row(
                sink, wide, threadid(), row, sums + threadid() * width,
                -1 if skipped == NULL else skipped[row], later_only, most_zeros,
            )
        return not halts

    cdef bint feed_row(
        self, Sink sink, Form wide, int thread, Py_ssize_t row, double* sums, int64_t own,
        bint later_only, int64_t most_zeros,
    ) noexcept nogil:
        """``sums`` is zero before and after."""
        cdef int64_t volume, place, start, i, column, longest = self.longest_read(row, &volume)
        cdef int64_t first = own + 1 if later_only else 0, width = self.lists.width
        cdef double score, least = self.least_sum(sink, row)
        cdef Tile tile
        tile.row, tile.rows, tile.columns, tile.halted = row, 1, 1, False
        tile.out, tile.hits[0] = <char*>&score, 1
        self.accumulate(row, longest, sums)
        for column in range(first, width):
            if most_zeros == 0 or least > 0 or tile.halted:
                break
            if sums[column] == 0 and column != own:
                tile.column, score, most_zeros = column, self.offset, most_zeros - 1
                sink.take(wide, &tile, Worker(thread, 0))
        if 3 * volume > width:  # Reading all the sums in order is then quicker.
            for column in range(first, width):
                if sums[column] >= least and sums[column] != 0 and column != own:
                    tile.column, score = column, self.scale * sums[column] + self.offset
                    sink.take(wide, &tile, Worker(thread, 0))
                    least = self.least_sum(sink, row)
            memset(sums, 0, width * sizeof(double))
            return tile.halted
        for place in range(self.queries.starts[row], self.queries.starts[row + 1]):
            start = self.lists.starts[self.queries.columns[place]]
            if self.length_of(place) > longest:
                continue
            for i in range(start, start + self.length_of(place)):
                column = self.lists.columns[i]
                if sums[column] >= least and sums[column] != 0 and first <= column != own:
                    tile.column, score = column, self.scale * sums[column] + self.offset
                    sink.take(wide, &tile, Worker(thread, 0))
                    least = self.least_sum(sink, row)
                sums[column] = 0
        return tile.halted

    cdef inline double least_sum(self, Sink sink, Py_ssize_t row) noexcept nogil:
        """A little below the lowest inner product that reaches the row's floor."""
        cdef double floor = sink.floors[row]
        if floor == INFINITY:
            return floor
        return (floor - self.offset - 1e-6 * (abs(floor) + abs(self.offset))) / self.scale
