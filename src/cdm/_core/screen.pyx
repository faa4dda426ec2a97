"""The 8-bit screen: rule entries out by an integer bound, and score the rest exactly.

Write a query as ``q (U + d)`` and an entry as ``t (V + e)``, with U and V whole numbers and no
element of d or e above 1/2. Then their inner product is at most::

    q t (<U, V> + |U + d|_1 / 2 + |d|_2 |V|_2)

With the longest V of the gallery in place of each, the slack is one whole number a query, and the
integer sum simply starts from it. Every entry has a step t of its own, so one that is added later
or lies far out coarsens no other.
"""

cimport cython
from cpython.object cimport PyObject
from cython.parallel cimport prange
from libc.math cimport ceil, fabs, log, sqrt
from libc.stdint cimport int8_t, int32_t, uint8_t, uint16_t, uint64_t

from cdm._core.bilinear cimport Bilinear
from cdm._core.form cimport Form, Holder, Tile, first_bits, read, real, whole_lines, write
from cdm._core.isa cimport MR, NR, RUN_WORDS, Bound, lowest_bit

import numpy as np

cdef enum:
    ENTRY_LIMIT = 127
    ENTRY_ZERO = 128  # entry codes are unsigned
    # Where sums are 16 bits, `cdm_bound` limits a query's codes and their sizes in half a run.
    SHORT_LIMIT = 63
    RUN = 4 * RUN_WORDS
    HALF_RUN_LIMIT = 32767 // ENTRY_LIMIT - RUN // 4  # rounding may add a half to each

# Beyond this, a sum of code products could overflow 32 bits.
MAX_DEPTH = 32768
# The product of two steps must not underflow in float32.
cdef double LEAST_STEP = 1e-15
cdef double ROUNDER = 6755399441055744.0


cdef inline double nearest(double value) noexcept nogil:
    return (value + ROUNDER) - ROUNDER


cdef inline Py_ssize_t padded(Py_ssize_t depth) noexcept nogil:
    return (depth + 7) // 8 * 8


cdef inline float step_for(double largest, int limit) noexcept nogil:
    return <float>max(largest / limit, LEAST_STEP)


cdef float encode_entry(
    const real* entry, const real* weights, Py_ssize_t depth, uint8_t* codes
) noexcept nogil:
    cdef double largest = 0, inverse
    cdef Py_ssize_t k
    for k in range(depth):
        largest = max(largest, fabs(<double>entry[k] * weights[k]))
    cdef float step = step_for(largest, ENTRY_LIMIT)
    inverse = 1 / <double>step
    for k in range(depth):
        codes[k] = <uint8_t><int>(nearest(<double>entry[k] * weights[k] * inverse) + ENTRY_ZERO)
    return step


def encode(entries, weights, groups, int threads):
    """Codes ``(m, depth padded to 8)`` and steps ``(m,)`` of ``weights[groups] * entries``."""
    cdef Bilinear form = Bilinear(
        entries[:0], entries, np.empty((0, len(weights))), np.empty(len(entries)), weights, groups
    )
    cdef Py_ssize_t j, depth = form.depth, width = padded(depth)
    codes = np.full((form.n_columns, width), ENTRY_ZERO, np.uint8)
    steps = np.empty(form.n_columns, np.float32)
    cdef uint8_t* code = <uint8_t*>form.hold(codes, np.uint8, codes.shape)
    cdef float* step = <float*>form.hold(steps, np.float32, steps.shape)
    for j in prange(form.n_columns, nogil=True, num_threads=threads, schedule="static"):
        if form.wide:
            step[j] = encode_entry(
                <const double*>form.entries + j * depth, <const double*>form.weights_of(j),
                depth, code + j * width,
            )
        else:
            step[j] = encode_entry(
                <const float*>form.entries + j * depth, <const float*>form.weights_of(j),
                depth, code + j * width,
            )
    return codes, steps


cdef struct Columns:
    float steps[NR]
    float biases[NR]
    int32_t groups[NR]


@cython.final
cdef class Bounds(Holder):
    """Upper bounds on a bilinear form, from `encode` of its entries.

    ``longest`` is at least the Euclidean length of any entry in its own steps.
    """

    cdef Bilinear form
    cdef const uint8_t* entry_codes
    cdef const float* entry_steps
    cdef int8_t* query_codes
    cdef float* query_steps
    cdef float* query_biases
    cdef int32_t* starts
    cdef int32_t* slacks
    cdef Py_ssize_t width, runs, columns_at, panel_bytes
    cdef double rounding

    def __init__(self, Bilinear form not None, codes, steps, double longest):
        cdef Py_ssize_t row, n = form.n_rows
        if form.depth > MAX_DEPTH or form.row_bias == NULL:
            raise ValueError("This form cannot be screened.")
        self.form = form
        self.width = padded(form.depth)
        self.runs = (self.width + RUN - 1) // RUN if form.variant.short_sums else 1
        self.columns_at = NR * self.width
        self.panel_bytes = self.columns_at + whole_lines(sizeof(Columns))
        # Relative error that covers the bound's float32 arithmetic and the exact score's own.
        self.rounding = (form.depth / 2 + 24) * 2.0 ** -24
        self.entry_codes = <const uint8_t*>self.hold(codes, np.uint8, (form.n_columns, self.width))
        self.entry_steps = <const float*>self.hold(steps, np.float32, (form.n_columns,))
        self.query_codes = <int8_t*>self.make((n, self.width), np.int8)
        self.query_steps = <float*>self.make((n,), np.float32)
        self.query_biases = <float*>self.make((n, form.n_groups), np.float32)
        self.starts = <int32_t*>self.make((n, self.runs), np.int32)
        self.slacks = <int32_t*>self.make((n,), np.int32)
        longest = min(longest + sqrt(form.depth) / 2, ENTRY_LIMIT * sqrt(form.depth))
        with nogil:
            for row in range(n):
                self.encode_query(row, longest)

    cdef inline float raised(self, double bias) noexcept nogil:
        return <float>(bias + fabs(bias) * self.rounding)

    cdef float query_step(self, const char* query) noexcept nogil:
        cdef double size, largest = 0, heaviest = 0
        cdef double halves[2]
        cdef Py_ssize_t k
        for k in range(self.form.depth):
            if k % RUN == 0:
                halves[0] = halves[1] = 0
            size = fabs(read(query, k, self.form.wide))
            halves[k // 2 % 2] += size
            largest, heaviest = max(largest, size), max(heaviest, halves[k // 2 % 2])
        if not self.form.variant.short_sums:
            return step_for(largest, ENTRY_LIMIT)
        return max(step_for(largest, SHORT_LIMIT), step_for(heaviest, HALF_RUN_LIMIT))

    cdef void set_starts(self, Py_ssize_t row) noexcept nogil:
        cdef const int8_t* codes = self.query_codes + row * self.width
        cdef int32_t* starts = self.starts + row * self.runs
        cdef Py_ssize_t k
        if self.form.variant.short_sums:
            for k in range(self.width):
                (<uint16_t*>starts)[k // RUN * 2 + k // 2 % 2] -= ENTRY_ZERO * codes[k]
        else:
            starts[0] = self.slacks[row]
            for k in range(self.width):
                starts[0] -= ENTRY_ZERO * codes[k]

    cdef void encode_query(self, Py_ssize_t row, double longest) noexcept nogil:
        cdef Py_ssize_t k, depth = self.form.depth, n_groups = self.form.n_groups
        cdef bint wide = self.form.wide
        cdef const char* query = self.form.queries + row * depth * self.form.itemsize
        cdef double taxicab = 0, squares = 0, errors = 0
        cdef double value, code, inverse, slack
        self.query_steps[row] = self.query_step(query)
        inverse = 1 / <double>self.query_steps[row]
        for k in range(depth):
            value = read(query, k, wide) * inverse
            code = nearest(value)
            self.query_codes[row * self.width + k] = <int8_t>code
            taxicab += fabs(value)
            squares += value * value
            errors += (value - code) * (value - code)
        slack = taxicab / 2 + (sqrt(errors) + self.rounding * sqrt(squares)) * longest
        self.slacks[row] = <int32_t>ceil(slack * (1 + self.rounding))
        self.set_starts(row)
        for k in range(row * n_groups, (row + 1) * n_groups):
            self.query_biases[k] = self.raised(self.form.row_bias[k])

    cdef void load(self, Tile* tile, char* panel) noexcept nogil:
        cdef Columns* columns = <Columns*>(panel + self.columns_at)
        cdef Py_ssize_t column
        cdef int c
        self.form.variant.real[0].pack(
            self.entry_codes + tile.column * self.width, tile.columns, self.width // 4, NULL, panel
        )
        for c in range(NR):
            column = tile.column + min(c, tile.columns - 1)
            columns.steps[c] = self.entry_steps[column]
            columns.biases[c] = self.raised(self.form.column_bias[column])
            columns.groups[c] = self.form.group_of(column)

    cdef inline bint mark(self, Tile* tile, const char* panel, const double* floors) noexcept nogil:
        cdef const Columns* columns = <const Columns*>(panel + self.columns_at)
        cdef Py_ssize_t n_groups = self.form.n_groups
        cdef const float* biases = self.query_biases + tile.row * n_groups
        cdef float gathered[MR * NR]
        cdef Bound job
        cdef int r, c
        job.queries = self.query_codes + tile.row * self.width
        job.panel = panel
        job.words = self.width // 4
        job.rows = tile.rows
        job.starts = self.starts + tile.row * self.runs
        job.slacks = self.slacks + tile.row
        job.row_steps = self.query_steps + tile.row
        job.row_biases = biases
        job.per_score = n_groups > 1
        job.column_steps = &columns.steps[0]
        job.column_biases = &columns.biases[0]
        if job.per_score:
            for r in range(tile.rows):
                for c in range(NR):
                    gathered[r * NR + c] = biases[r * n_groups + columns.groups[c]]
            job.row_biases = gathered
        return self.form.variant.bound_above(&job, floors, tile.hits)


cdef struct Account:
    # One thread's rescoring, and how much of it still leaves the screen ahead.
    double rescored
    double allowed
    Py_ssize_t first_column
    bint started


@cython.final
cdef class Screened(Form):
    """``exact``, which must never exceed the largest of ``bounds`` by more than log(their number).

    It serves sinks with floors. The scan is halted once the screen has rescored more than
    ``share`` of the pairs, beyond those that a search for the best ``k`` must meet anyway.
    """

    cdef Form exact
    cdef PyObject** bounds
    cdef int count
    cdef Py_ssize_t bounds_bytes
    cdef double headroom, share, k, credit

    def __init__(self, Form exact not None, bounds, double share, double k):
        cdef Bounds term
        cdef int position
        self.exact = exact
        self.count = len(bounds)
        self.describe(exact.n_rows, exact.n_columns, np.float64 if exact.wide else np.float32, 0)
        self.cost = exact.cost * self.variant.bound_cost
        self.bounds = <PyObject**>self.make((self.count,), np.uintp)
        for position in range(self.count):
            term = <Bounds?>bounds[position]
            if term.form.n_rows != exact.n_rows or term.form.n_columns != exact.n_columns:
                raise ValueError("Bounds must have the shape of the form that they screen.")
            self.held.append(term)
            self.bounds[position] = <PyObject*>term
            self.bounds_bytes = max(self.bounds_bytes, term.panel_bytes)
        self.headroom = log(self.count) + 1e-4 if self.count > 1 else 0
        self.panel_bytes = self.count * self.bounds_bytes
        self.work_bytes = exact.work_bytes + whole_lines(sizeof(Account))
        self.share, self.k = share, k
        # Hits come in bursts when a gallery is sorted by class.
        self.credit = 4 * MR * NR + share / 40 * self.n_rows * self.n_columns

    cdef void load(self, Tile* tile) noexcept nogil:
        cdef int term
        for term in range(self.count):
            (<Bounds>self.bounds[term]).load(tile, tile.panel + term * self.bounds_bytes)

    cdef bint select(self, Tile* tile, const double* floors) noexcept nogil:
        cdef Account* account = <Account*>(tile.work + self.exact.work_bytes)
        cdef double lowered[MR]
        cdef bint candidates = False
        cdef int r, term
        if not account.started:
            account.started, account.first_column = True, tile.column
        # The j-th entry is among the best k so far with probability k / j.
        account.allowed += tile.rows * NR * min(
            1.0, self.share + 3 * self.k / (tile.column - account.first_column + 1)
        )
        for r in range(tile.rows):
            lowered[r] = floors[r] - self.headroom
            tile.hits[r] = 0
        for term in range(self.count):
            candidates |= (<Bounds>self.bounds[term]).mark(
                tile, tile.panel + term * self.bounds_bytes, lowered
            )
        if not candidates:
            return False
        account.rescored += self.rescore(tile)
        if account.rescored > account.allowed + self.credit:
            tile.halted = True
        return True

    cdef int rescore(self, Tile* tile) noexcept nogil:
        cdef uint64_t bits
        cdef int r, c, count = 0
        cdef double score
        for r in range(tile.rows):
            tile.hits[r] &= first_bits(tile.columns)
            bits = tile.hits[r]
            while bits:
                c = lowest_bit(bits)
                bits &= bits - 1
                score = self.exact.pair(tile.work, tile.row + r, tile.column + c)
                write(tile.out, r * NR + c, self.wide, score)
                count += 1
        return count

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return self.exact.pair(work, row, column)
