"""Forms that wait for a few queries. A desk serves one call at a time."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int64_t

from cdm._core.desk.intake cimport MOST_ROWS, Intake
from cdm._core.desk.picking cimport memory_of
from cdm._core.forms.bilinear cimport Bilinear
from cdm._core.forms.form cimport Form, Holder, Tile, next_line, read, write
from cdm._core.isa cimport MR, NR
from cdm._core.walk.finalists cimport MOST_LEADERS, Finalists, Leader, better
from cdm._core.walk.walker cimport Rule, Walker

import numpy as np

cdef object empty = np.empty, INT64 = np.dtype(np.int64)

cdef enum Outcome:
    REFUSED
    NEEDS_A_STATION
    DONE


cdef struct Job:
    Py_ssize_t n_rows, n_columns
    # The rows at the intake. Entries that came with the call are the last of them.
    Py_ssize_t first_entry, n_encoded
    Py_ssize_t k  # 0 for the whole matrix
    void* scores
    int64_t* columns
    bint wide  # the arithmetic that the rows turned out to need


cpdef bint repeats(rows) except -1:
    """Whether many elements of some row have one size, as in constant or binary rows."""
    cdef Holder holder = Holder()
    cdef Py_ssize_t i, depth = rows.shape[1], size = rows.itemsize
    cdef const char* values = <const char*>holder.hold(rows, rows.dtype, rows.shape)
    for i in range(len(rows) if size in (4, 8) else 0):
        if row_repeats(values + i * depth * size, depth, size == 8):
            return True
    return False


cdef bint row_repeats(const void* row, Py_ssize_t depth, bint wide) noexcept nogil:
    cdef Py_ssize_t k, count = 0, step = max(depth // 32, 1)
    cdef double size
    for k in range(1, (depth + step - 1) // step):
        size = fabs(read(row, k * step, wide))
        count += size > 0 and size == fabs(read(row, (k - 1) * step, wide))
    return count > 2


@cython.final
cdef class Station(Holder):
    """The forms of one arithmetic. ``outer`` is ``form`` under any curve and discount.

    The desk overwrites the queries of ``form`` and their biases, and may do so to its entries.
    """

    cdef Bilinear form
    cdef Form outer
    cdef Finalists finalists
    cdef Walker walker
    cdef char* scratch

    def __init__(
        self, Bilinear form not None, Form outer not None, Finalists finalists=None,
        Walker walker=None,
    ):
        if (
            form.n_rows != MOST_ROWS or form.row_bias == NULL
            or (outer.n_rows, outer.n_columns) != (form.n_rows, form.n_columns)
            or (finalists is not None and finalists.form is not form)
            or (walker is not None and walker.finalists is not finalists)
        ):
            raise ValueError("These are not all of one form, with room for a few rows.")
        self.form, self.outer, self.finalists, self.walker = form, outer, finalists, walker
        size = MR * NR * outer.itemsize + outer.work_bytes + outer.panel_bytes
        self.scratch = next_line(<char*>self.make((size + 64,), np.uint8))

    cdef void fill(self, const Job* job, bint wide_out) noexcept nogil:
        cdef Py_ssize_t first
        cdef int r, c
        cdef Tile tile
        tile.out, tile.stride, tile.column = self.scratch, NR, 0
        tile.work = tile.out + MR * NR * self.outer.itemsize
        tile.panel = tile.work + self.outer.work_bytes
        while tile.column < job.n_columns:
            tile.row, tile.columns = 0, min(NR, job.n_columns - tile.column)
            self.outer.load(&tile)
            while tile.row < job.n_rows:
                tile.rows = min(MR, job.n_rows - tile.row)
                self.outer.fill(&tile)
                for r in range(tile.rows):
                    first = (tile.row + r) * job.n_columns + tile.column
                    for c in range(tile.columns):
                        write(
                            job.scores, first + c, wide_out,
                            read(tile.out, r * NR + c, self.outer.wide),
                        )
                tile.row += MR
            tile.column += NR

    cdef bint search(self, const Job* job, Py_ssize_t row, Rule rule, bint wide_out) noexcept nogil:
        cdef Leader* leaders = self.finalists.leaders
        cdef Py_ssize_t i, place
        cdef Leader own
        if rule is None:
            self.finalists.start(row, job.k, -1)
            self.finalists.take_columns(NULL, 0, job.n_columns)
        else:
            self.walker.search(row, -1, rule)
        if self.finalists.n_leaders < job.k:
            return False
        # A discount reorders them, and a curve may round two to one score.
        for i in range(job.k):
            own, place = leaders[i], i
            own.score = self.outer.after(own.score, row, own.column)
            own.score = own.score if wide_out else <float>own.score
            while place > 0 and better(own, leaders[place - 1]):
                leaders[place] = leaders[place - 1]
                place -= 1
            leaders[place] = own
        for i in range(job.k):
            write(job.scores, row * job.k + i, wide_out, leaders[i].score)
            job.columns[row * job.k + i] = leaders[i].column
        return True


@cython.final
cdef class Desk(Holder):
    """``station(wide)`` makes the station of an arithmetic, when a call first needs it.

    Queries are multiplied by ``weights``. ``maps`` is as for a bilinear form, and also maps the
    queries' biases. ``extremes`` are the entries' greatest length and bias. Float32 arithmetic
    serves up to the first of the ``magnitudes``, and for rows that do not repeat up to the second.
    A search serves up to the third.
    """

    cdef Intake intake
    cdef object station, dtype
    cdef Station narrow_station, wide_station
    cdef const double* weights
    cdef const double* maps
    cdef Py_ssize_t n_groups, n_columns
    cdef double longest, largest_bias, for_any, for_unrepeated, for_a_search

    def __init__(
        self, Intake intake not None, station, Py_ssize_t n_columns, weights, maps, extremes,
        magnitudes,
    ):
        self.intake, self.station, self.n_columns = intake, station, n_columns
        self.dtype, self.n_groups = np.dtype(np.float32 if intake.narrow else np.float64), len(maps)
        if not 0 < self.n_groups <= intake.biases.width:
            raise ValueError("The rows lack a bias for some group.")
        self.weights = <const double*>self.hold(weights, np.float64, (intake.depth,))
        self.maps = <const double*>self.hold(maps, np.float64, (self.n_groups, 3))
        self.longest, self.largest_bias = extremes
        self.for_any, self.for_unrepeated, self.for_a_search = magnitudes

    def matrix(self, X):
        """The scores of ``X`` against all the entries."""
        cdef Job job = Job(len(X), self.n_columns, len(X), len(X), 0, NULL, NULL, False)
        if not self.intake.take(X, 0):
            return None
        scores = empty((job.n_rows, job.n_columns), self.dtype)
        job.scores = memory_of(scores)
        return scores if self.answer(&job, None) else None

    def between(self, X, Y):
        """The scores of ``X`` against ``Y``, at a desk whose entries are its own to overwrite."""
        cdef Py_ssize_t first = 0 if Y is X else len(X)
        cdef Job job = Job(len(X), len(Y), first, first + len(Y), 0, NULL, NULL, False)
        if self.n_columns or not self.intake.take(X, 0):
            return None
        if Y is not X and not self.intake.take(Y, first):
            return None
        scores = empty((job.n_rows, job.n_columns), self.dtype)
        job.scores = memory_of(scores)
        return scores if self.answer(&job, None) else None

    def best(self, X, Py_ssize_t k, Rule rule=None):
        """Scores and columns, best first: of all the entries, or of those that a rule visits."""
        cdef Job job = Job(len(X), self.n_columns, len(X), len(X), k, NULL, NULL, False)
        if not 0 < k <= min(MOST_LEADERS, self.n_columns) or not self.intake.take(X, 0):
            return None
        scores, columns = empty((job.n_rows, k), self.dtype), empty((job.n_rows, k), INT64)
        job.scores, job.columns = memory_of(scores), <int64_t*>memory_of(columns)
        return (scores, columns) if self.answer(&job, rule) else None

    cdef bint answer(self, Job* job, Rule rule) except -1:
        cdef Outcome outcome
        cdef Station station
        with nogil:
            outcome = self.attempt(job, rule)
        if outcome != NEEDS_A_STATION:
            return outcome == DONE
        station = <Station?>self.station(job.wide)
        if station is None or (
            (station.form.wide, station.form.depth, station.form.n_groups, station.form.n_columns)
            != (job.wide, self.intake.depth, self.n_groups, self.n_columns or MOST_ROWS)
        ):
            raise ValueError("The station is not of this desk.")
        if job.wide:
            self.wide_station = station
        else:
            self.narrow_station = station
        return self.answer(job, rule)

    cdef Outcome attempt(self, Job* job, Rule rule) noexcept nogil:
        if not self.intake.encode(job.n_encoded):
            return REFUSED
        cdef double magnitude = self.magnitude(job)
        if job.k and not magnitude < self.for_a_search:
            return REFUSED
        job.wide = not self.float32_suffices(job, magnitude)
        if job.wide:
            return self.attempt_at(self.wide_station, job, rule)
        return self.attempt_at(self.narrow_station, job, rule)

    cdef Outcome attempt_at(self, Station station, const Job* job, Rule rule) noexcept nogil:
        cdef Py_ssize_t row
        if station is None:
            return NEEDS_A_STATION
        self.place_queries(station.form, job)
        if not self.n_columns:
            self.place_entries(station.form, job)
        if not job.k:
            station.fill(job, not self.intake.narrow)
            return DONE
        if station.finalists is None or (rule is not None and station.walker is None):
            return REFUSED
        for row in range(job.n_rows):
            if not station.search(job, row, rule, not self.intake.narrow):
                return REFUSED
        return DONE

    cdef inline double mapped_bias(self, Py_ssize_t row, Py_ssize_t group) noexcept nogil:
        cdef double bias = self.intake.row_biases[row * self.intake.biases.width + group]
        return bias * self.maps[3 * group + 1] + self.maps[3 * group + 2]

    cdef double magnitude(self, const Job* job) noexcept nogil:
        """As `Term.magnitude`, and for a search no less than a query's length."""
        cdef double length = 0, bias = 0, longest = self.longest, largest_bias = self.largest_bias
        cdef Py_ssize_t row, group
        for row in range(job.n_rows):
            length = max(length, self.intake.lengths[row] * self.maps[0])
            for group in range(self.n_groups):
                bias = max(bias, fabs(self.mapped_bias(row, group)))
        for row in range(job.first_entry, job.n_encoded):
            longest = max(longest, self.intake.lengths[row] * self.maps[0])
            largest_bias = max(
                largest_bias,
                fabs(self.intake.row_biases[row * self.intake.biases.width]) * self.maps[1]
                + fabs(self.maps[2]),
            )
        if job.k and not length < self.for_a_search:
            return length
        return max(length * longest, bias + largest_bias)

    cdef bint float32_suffices(self, const Job* job, double magnitude) noexcept nogil:
        cdef Py_ssize_t row, stride = self.intake.features.width
        if not self.intake.narrow or not magnitude <= self.for_unrepeated:
            return False
        for row in range(job.first_entry, job.n_encoded):
            if not self.intake.is_short(row):
                return False
        for row in range(0 if magnitude <= self.for_any else job.n_rows):
            if row_repeats(self.intake.vectors + row * stride, self.intake.depth, True):
                return False
        return True

    cdef void place_queries(self, Bilinear form, const Job* job) noexcept nogil:
        cdef Py_ssize_t row, k, depth = form.depth
        cdef const double* weights = self.weights
        cdef const double* vector
        for row in range(job.n_rows):
            vector = self.intake.vectors + row * self.intake.features.width
            for k in range(depth if form.wide else 0):
                (<double*>form.queries)[row * depth + k] = vector[k] * weights[k]
            for k in range(0 if form.wide else depth):
                (<float*>form.queries)[row * depth + k] = <float>vector[k] * <float>weights[k]
            for k in range(self.n_groups):
                (<double*>form.row_bias)[row * self.n_groups + k] = self.mapped_bias(row, k)

    cdef void place_entries(self, Bilinear form, const Job* job) noexcept nogil:
        cdef Py_ssize_t column, row, k, depth = form.depth
        cdef const double* vector
        cdef bint wide = form.wide_entries
        for column in range(job.n_columns):
            row = job.first_entry + column
            vector = self.intake.vectors + row * self.intake.features.width
            for k in range(depth):
                write(<void*>form.entries, column * depth + k, wide, vector[k])
            (<double*>form.column_bias)[column] = self.intake.row_biases[
                row * self.intake.biases.width
            ]
