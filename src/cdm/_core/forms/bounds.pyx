"""Upper bounds on a bilinear form, from 8-bit codes.

Round a query u to ``q U`` and an entry v to ``t V``, with U and V whole numbers. Then::

    <u, v>  <=  q t (<U, V> + |U|_1 / 2)  +  |u - q U| |v|

Every entry has a step t of its own, so one that is added later or lies far out coarsens no other.

The integer sum may stop after a head of the dimensions. The rest, u' and V', then add at most
``t |u'|_1 / 2 + |u'| t |V'|``. For any weight w, that last product and the one above are together
at most ``sqrt(|u - q U|^2 + w |u'|^2) sqrt(|v|^2 + t^2 |V'|^2 / w)``, which is one product again.
"""

cimport cython
from cython.parallel cimport prange
from libc.math cimport ceil, fabs, sqrt
from libc.stdint cimport int16_t, uint16_t

from cdm._core.forms.form cimport read, real, whole_lines
from cdm._core.isa cimport BIAS_PADDING, MR, RUN_WORDS, prefetch_line

import numpy as np

cdef enum:
    CODE_LIMIT = 127
    ENTRY_ZERO = 128  # entry codes are unsigned
    # The rest keep the sums of `cdm_bound` within 16 bits, by limiting the Euclidean length of
    # each half of a run. Rounding adds less than 3 to that. Saved codes rely on ENTRY_HALF.
    RUN = 4 * RUN_WORDS
    ENTRY_HALF = 288
    QUERY_HALF = 32767 // (ENTRY_HALF + 3) - 3
    SHORT_LIMIT = 63
    LARGEST_FACTOR = 32
    # Beyond this, a sum of code products could overflow 32 bits.
    DEEPEST = 32768
    MOST_HALVES = 2 * DEEPEST // RUN

MAX_DEPTH = DEEPEST
# The product of two steps must not underflow in float32.
cdef double LEAST_STEP = 1e-15
cdef double ROUNDER = 6755399441055744.0


cdef inline double nearest(double value) noexcept nogil:
    return (value + ROUNDER) - ROUNDER


cdef inline Py_ssize_t padded(Py_ssize_t depth) noexcept nogil:
    return (depth + 7) // 8 * 8


cdef inline size_t half_of(size_t k) noexcept nogil:
    """Which of the 16-bit sums dimension k goes to, counted over all runs."""
    return k // RUN * 2 + k // 2 % 2


cdef float encode_entry(
    const real* entry, const real* weights, Py_ssize_t depth, uint8_t* codes
) noexcept nogil:
    cdef double value, inverse, largest = 0, heaviest = 0
    cdef double squares[4]
    cdef Py_ssize_t k, run
    for run in range((depth + RUN - 1) // RUN):
        squares[0] = squares[1] = squares[2] = squares[3] = 0
        for k in range(run * RUN, min((run + 1) * RUN, depth)):
            value = <double>entry[k] * weights[k]
            largest = max(largest, fabs(value))
            squares[k & 3] += value * value
        heaviest = max(heaviest, squares[0] + squares[1], squares[2] + squares[3])
    cdef float step = <float>max(largest / CODE_LIMIT, sqrt(heaviest) / ENTRY_HALF, LEAST_STEP)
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


@cython.final
cdef class Bounds(Holder):
    """For ``form``, from `encode` of its entries and their Euclidean ``lengths`` after weighting.

    Only the first ``head`` dimensions are multiplied; ``tail_weight`` is w.
    """

    def __init__(
        self, Bilinear form not None, codes, steps, lengths, Py_ssize_t head, double tail_weight,
        int threads=1,
    ):
        cdef Py_ssize_t row, n = form.n_rows, m = form.n_stored
        if not 0 < head <= form.depth <= DEEPEST or form.row_bias == NULL or not tail_weight > 0:
            raise ValueError("This form cannot be screened.")
        self.form, self.head, self.tail_weight = form, head, tail_weight
        self.query_width, self.entry_width = padded(head), padded(form.depth)
        self.runs = (self.query_width + RUN - 1) // RUN if form.variant.short_sums else 1
        self.columns_at = NR * self.entry_width
        self.panel_bytes = self.columns_at + whole_lines(sizeof(Columns))
        # Relative error that covers the bound's float32 arithmetic and the exact score's own.
        self.rounding = (form.depth / 2 + 32) * 2.0 ** -24
        self.entry_codes = <const uint8_t*>self.hold(codes, np.uint8, (m, self.entry_width))
        self.entry_steps = <const float*>self.hold(steps, np.float32, (m,))
        self.entry_lengths = <const float*>self.hold(lengths, np.float32, (m,))
        self.query_codes = <int8_t*>self.make((n, self.query_width), np.int8)
        self.query_steps = <float*>self.make((n,), np.float32)
        self.query_errors = <float*>self.make((n,), np.float32)
        self.query_biases = <float*>self.make((n * form.n_groups + BIAS_PADDING,), np.float32)
        self.starts = <int32_t*>self.make((n, self.runs), np.int32)
        self.factors = <int32_t*>self.make((n, self.runs, 2), np.int16, 1)
        self.slacks = <int32_t*>self.make((n,), np.int32)
        for row in prange(n, nogil=True, num_threads=max(threads, 1), schedule="static"):
            self.encode_query(row)

    cdef float raised(self, double bias) noexcept nogil:
        return <float>(bias + fabs(bias) * self.rounding)

    cdef void choose_steps(self, Py_ssize_t row, const char* query) noexcept nogil:
        """With short sums, each half of a run is rounded to its own multiple of the step."""
        cdef int16_t* factors = <int16_t*>(self.factors + row * self.runs)
        cdef double squares[MOST_HALVES]
        cdef double needed[MOST_HALVES]
        cdef double size, largest = 0
        cdef Py_ssize_t k, half
        # The tail counts too, or its share of the slack could overflow.
        for k in range(self.form.depth):
            largest = max(largest, fabs(read(query, k, self.form.wide)))
        if not self.form.variant.short_sums:
            self.query_steps[row] = <float>max(largest / CODE_LIMIT, LEAST_STEP)
            return
        largest /= SHORT_LIMIT
        for half in range(2 * self.runs):
            squares[half] = needed[half] = 0
        for k in range(self.head):
            size, half = fabs(read(query, k, self.form.wide)), half_of(k)
            squares[half] += size * size
            needed[half] = max(needed[half], size)
        for half in range(2 * self.runs):
            needed[half] = max(needed[half] / SHORT_LIMIT, sqrt(squares[half]) / QUERY_HALF)
            largest = max(largest, needed[half])
        self.query_steps[row] = <float>max(largest / (LARGEST_FACTOR - 0.01), LEAST_STEP)
        for half in range(2 * self.runs):
            factors[half] = <int16_t>(needed[half] / self.query_steps[row]) + 1

    cdef void set_starts(self, Py_ssize_t row) noexcept nogil:
        cdef const int8_t* codes = self.query_codes + row * self.query_width
        cdef int32_t* starts = self.starts + row * self.runs
        cdef Py_ssize_t k
        if self.form.variant.short_sums:
            for k in range(self.head):
                (<uint16_t*>starts)[half_of(k)] -= ENTRY_ZERO * codes[k]
        else:
            starts[0] = self.slacks[row]
            for k in range(self.head):
                starts[0] -= ENTRY_ZERO * codes[k]

    cdef void encode_query(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t k, depth = self.form.depth, n_groups = self.form.n_groups
        cdef const char* query = self.form.queries + row * depth * self.form.itemsize
        cdef const int16_t* factors = <const int16_t*>(self.factors + row * self.runs)
        cdef double taxicab = 0, squares = 0, errors = 0, margin = 1 + self.rounding
        cdef double value, factor, code, inverse
        self.choose_steps(row, query)
        inverse = 1 / <double>self.query_steps[row]
        for k in range(depth):
            value = read(query, k, self.form.wide) * inverse
            squares += value * value
            if k >= self.head:
                taxicab += fabs(value)
                errors += self.tail_weight * value * value
                continue
            factor = factors[half_of(k)] if self.form.variant.short_sums else 1
            code = nearest(value / factor)
            self.query_codes[row * self.query_width + k] = <int8_t>code
            taxicab += fabs(code * factor)
            errors += (value - code * factor) * (value - code * factor)
        # The 1 covers whatever underflows.
        self.slacks[row] = <int32_t>ceil(taxicab / 2 * margin) + 1
        self.query_errors[row] = <float>((sqrt(errors) + self.rounding * sqrt(squares)) * margin)
        self.set_starts(row)
        for k in range(row * n_groups, (row + 1) * n_groups):
            self.query_biases[k] = self.raised(self.form.row_bias[k])

    cdef float length_of(self, Py_ssize_t column) noexcept nogil:
        cdef const uint8_t* codes = self.entry_codes + column * self.entry_width
        cdef double length = self.entry_lengths[column], step = self.entry_steps[column]
        cdef int32_t tail = 0
        cdef int16_t code
        cdef Py_ssize_t k
        for k in range(self.head, self.form.depth):
            code = codes[k] - ENTRY_ZERO
            tail += code * code
        return <float>sqrt(length * length + step * step * tail / self.tail_weight)

    cdef void load(self, Tile* tile, char* panel) noexcept nogil:
        cdef Columns* columns = <Columns*>(panel + self.columns_at)
        cdef Py_ssize_t column, stored, width = self.entry_width
        cdef const int64_t* picks = self.form.picks
        cdef bint whole = self.head == self.form.depth
        cdef float gain
        cdef int c
        if picks != NULL:
            picks += tile.column
            for c in range(tile.columns):
                prefetch_line(self.entry_steps + picks[c])
                prefetch_line(self.entry_lengths + picks[c])
                prefetch_line(self.form.column_bias + picks[c])
        self.form.variant.real[0].pack(
            self.entry_codes + (tile.column * width if picks == NULL else 0), tile.columns,
            width // 4, NULL, picks, panel,
        )
        for c in range(NR):
            column = tile.column + min(c, tile.columns - 1)
            stored, gain = self.form.stored(column), self.form.gain_of(column)
            columns.steps[c] = gain * self.entry_steps[stored]
            columns.lengths[c] = gain * (
                self.entry_lengths[stored] if whole else self.length_of(stored)
            )
            columns.biases[c] = self.raised(self.form.bias_of(column))
            columns.groups[c] = self.form.group_of(column)

    cdef void start_job(self, Bound* job) noexcept nogil:
        job.words, job.panel_words = self.query_width // 4, self.entry_width // 4
        job.queries, job.starts = self.query_codes, self.starts
        job.factors, job.slacks = self.factors, self.slacks
        job.row_steps, job.row_errors = self.query_steps, self.query_errors
        job.row_biases, job.n_groups = self.query_biases, self.form.n_groups
        job.column_floors = NULL

    cdef bint mark(self, Tile* tile, const char* panel, const double* floors) noexcept nogil:
        cdef float bounds[MR * NR]
        cdef int64_t row_of[MR]
        cdef Bound job
        cdef int r
        for r in range(MR):
            row_of[r] = tile.row + min(r, tile.rows - 1)
        self.start_job(&job)
        self.use_panel(&job, panel)
        job.row_of, job.rows, job.out = row_of, tile.rows, bounds
        return self.form.variant.bound_above(&job, floors, tile.hits)
