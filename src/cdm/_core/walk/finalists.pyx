"""The best entries of one query, among those that it is offered.

With the query u rounded to ``q U`` in 16 bits, and an entry v to ``t V`` in 8::

    <u, v>  <=  q t (<U, V> + |U|_1 / 2 + 64 depth)

Only an entry whose bound reaches the floor is scored, so no entry that was offered is missed.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdlib cimport abs

from cdm._core.floors cimport lowered
from cdm._core.forms.form cimport Tile, next_line, read, write
from cdm._core.isa cimport prefetch_line
from cdm._core.sinks.sink cimport Worker

import numpy as np

cdef enum:
    LOOK_AHEAD = 3
    MOST_HALVINGS = 12
    ENTRY_ZERO = 128

MOST_K = MOST_LEADERS
cdef double ROUNDER = 6755399441055744.0


cdef float about_the_kth(const float* values, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    """A level that a few more than k reach. Counting takes no branches, as a heap would."""
    cdef float middle, low = INFINITY, high = -INFINITY
    cdef Py_ssize_t i, _halving
    cdef int reaching
    for i in range(count):
        low, high = min(low, values[i]), max(high, values[i])
    for _halving in range(MOST_HALVINGS):
        middle, reaching = low / 2 + high / 2, 0
        for i in range(count):
            reaching += values[i] >= middle
        if k <= reaching <= k + LOOK_AHEAD:
            return middle
        low, high = (middle, high) if reaching > k else (low, middle)
    return low


@cython.final
cdef class Finalists(Holder):
    """For one thread. ``codes`` and ``steps`` are those of the entries of ``form``.

    Scores are compared as the caller will see them, in ``dtype``.
    """

    def __init__(self, Bilinear form not None, codes, steps, dtype, Sink sink=None, int thread=0):
        if form.row_bias == NULL or not 0 < form.depth <= 32768 or form.n_columns >= 2 ** 31:
            raise ValueError("This form cannot be screened.")
        if sink is not None and (
            (sink.n_rows, sink.n_columns) != (form.n_rows, form.n_columns)
            or sink.floors == NULL or not 0 <= thread < sink.threads
        ):
            raise ValueError("The sink must have floors, and the shape of the form.")
        self.form, self.sink, self.thread, self.narrow = form, sink, thread, dtype == np.float32
        self.width = (form.depth + 7) // 8 * 8
        self.codes = <const uint8_t*>self.hold(codes, np.uint8, (form.n_stored, self.width))
        self.steps = <const float*>self.hold(steps, np.float32, (form.n_stored,))
        self.query = <double*>self.make((self.width,), np.float64)
        self.rounded = <int16_t*>self.make((self.width,), np.int16)
        self.work = next_line(<char*>self.make((form.work_bytes + 64,), np.uint8))

    cdef void start(self, Py_ssize_t row, Py_ssize_t k, Py_ssize_t own) noexcept nogil:
        cdef Py_ssize_t i, depth = self.form.depth, half = self.width // 2
        cdef double* query = self.query
        cdef int16_t* rounded = self.rounded
        cdef int32_t total = 0, taxicab = 0
        cdef double inverse
        self.row, self.k, self.own = row, k, own
        self.n_leaders = self.n_matches = 0
        self.floor = -INFINITY
        self.threshold = INFINITY if self.sink is None else self.sink.floors[row]
        for i in range(depth):
            query[i] = read(self.form.queries, row * depth + i, self.form.wide)
        self.length = sqrt(self.form.variant.real[True].dot(query, query, NULL, depth))
        # No element can exceed 16 bits, nor a sum of products 32.
        self.step = max(self.length * max(1 / 32767.0, sqrt(depth) / 2.0 ** 23), 1e-140)
        inverse = 1 / self.step
        for i in range(half):
            rounded[i] = <int16_t><int32_t>((query[2 * i] * inverse + ROUNDER) - ROUNDER)
            rounded[half + i] = <int16_t><int32_t>((query[2 * i + 1] * inverse + ROUNDER) - ROUNDER)
        for i in range(self.width):
            total += rounded[i]
            taxicab += abs(rounded[i])
        self.offset = <uint32_t>total * ENTRY_ZERO
        # The last factor covers the rounding of the exact score itself.
        self.slack = self.step * (taxicab / 2.0 + 64 * depth) * (1 + (depth + 64) / 65536.0)

    cdef void take_columns(
        self, const int64_t* columns, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t i, count
        while first < stop and not self.halted:
            count = min(stop - first, BATCH)
            for i in range(count):
                self.candidates[i].place = first + i if columns == NULL else columns[first + i]
                self.candidates[i].rank = 0
            self.take(self.candidates, count, columns == NULL and self.form.picks == NULL)
            first += count

    cdef Py_ssize_t best_first(
        self, Candidate* some, Py_ssize_t count, Py_ssize_t k
    ) noexcept nogil:
        cdef Py_ssize_t i, lead = 0
        if count <= k + LOOK_AHEAD:
            return count
        for i in range(count):
            self.bounds[i] = some[i].bound
        cdef float cut = about_the_kth(self.bounds, count, k)
        for i in range(count):
            if self.bounds[i] >= cut:
                some[lead], some[i] = some[i], some[lead]
                lead += 1
        return lead

    cdef Py_ssize_t sifted(self, Candidate* some, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, kept = 0
        cdef float floor = self.floor
        cdef Candidate candidate
        for i in range(count):
            candidate = some[i]
            some[kept] = candidate
            kept += candidate.bound >= floor
        return kept

    cdef void take(self, Candidate* some, Py_ssize_t count, bint in_a_run) noexcept nogil:
        cdef const double* row_bias = self.form.row_bias + self.row * self.form.n_groups
        cdef Py_ssize_t i, column, lead
        cdef double reach
        for i in range(0 if in_a_run else count):
            self.picks[i] = self.form.stored(some[i].place)
            prefetch_line(self.steps + self.picks[i])
            prefetch_line(self.form.column_bias + self.picks[i])
        self.form.variant.code_products(
            self.rounded, self.codes + (some[0].place * self.width if in_a_run else 0), self.width,
            NULL if in_a_run else &self.picks[0], count, self.products,
        )
        for i in range(count):
            column = some[i].place
            reach = <double>self.steps[self.form.stored(column)] * self.form.gain_of(column)
            some[i].bound = <float>(
                (self.product(self.products[i]) + self.slack) * reach
                + (row_bias[self.form.group_of(column)] + self.form.bias_of(column))
            )
        self.spent += count * self.width
        if self.floor > -INFINITY:
            count = self.sifted(some, count)
        lead = self.best_first(some, count, self.k)
        self.score(some, lead)
        self.score(some + lead, self.sifted(some + lead, count - lead))

    cdef void score(self, Candidate* some, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        cdef double score, stored
        cdef Tile tile
        tile.row, tile.rows, tile.columns, tile.halted = self.row, 1, 1, False
        tile.out, tile.hits[0] = <char*>&stored, 1
        for i in range(-LOOK_AHEAD, count):
            if i + LOOK_AHEAD < count:
                self.form.expect_entry(some[i + LOOK_AHEAD].place)
            if i < 0 or some[i].bound < self.floor or some[i].place == self.own:
                continue
            score = self.form.pair(self.work, self.row, some[i].place)
            if score >= self.threshold and self.sink is not None:
                tile.column = some[i].place
                write(&stored, 0, self.form.wide, score)
                self.sink.take(self.form, &tile, Worker(self.thread, 0))
                self.n_matches += 1
            self.keep(Leader(<float>score if self.narrow else score, some[i].place, some[i].rank))
        self.spent += 8 * count * self.form.cost
        self.halted |= tile.halted

    cdef void keep(self, Leader entry) noexcept nogil:
        cdef Py_ssize_t room = min(max(self.k, self.n_matches), MOST_LEADERS)
        cdef Py_ssize_t place = self.n_leaders
        if place < room:
            self.n_leaders += 1
        elif better(entry, self.leaders[place - 1]):
            place -= 1
        else:
            return
        while place > 0 and better(entry, self.leaders[place - 1]):
            self.leaders[place] = self.leaders[place - 1]
            place -= 1
        self.leaders[place] = entry
        if self.n_leaders >= self.k:
            self.floor = lowered(min(self.leaders[self.k - 1].score, self.threshold))
