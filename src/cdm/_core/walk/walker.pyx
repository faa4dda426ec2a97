"""One query through the lists, the most promising first, until it has found enough."""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, hypot, log, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memset

from cdm._core.floors cimport replace_least
from cdm._core.isa cimport NR, SKETCH_BLOCK, TABLE_LIMIT, lowest_bit, prefetch_line
from cdm._core.walk.finalists cimport BATCH, MOST_LEADERS, Leader
from cdm._core.walk.sketches cimport turn

import numpy as np

N_CLUES = CLUES

cdef enum:
    # Sorting so many lists costs about as much as picking them out of the rest.
    FIRST_LISTS = 128
    SAMPLED_LISTS = 64
    BUCKETS = 256
    # Candidates are worth ordering if they are this many times the entries that are wanted.
    CROWD = 6

# The variance of an estimate, in squared scales and squared lengths: 1 - 2 / pi.
cdef double SIGN_VARIANCE = 0.3634
# An entry is read at once if this share of its margin takes it to the floor. The others wait for
# the end. Less saves reading, but leaves the floor low, so that the query goes on for longer.
cdef double HOPEFUL = 0.25
# Of the size of a score, to cover the rounding of the query and of float32.
cdef double ROUNDING = 1e-4


@cython.final
cdef class Rule(Holder):
    """When to stop: once ``weights[i] @ clues`` is below 0.

    A search is for the best ``ks[0]``, and i is 0. One that has more matches than that takes the
    first i for which ``ks[i]`` covers them, and goes to the end if there is none. An entry is read
    if its estimate is within so many ``deviations`` of the floor.
    """

    def __init__(self, ks, weights, double deviations):
        self.count, self.deviations = len(ks), deviations
        self.ks = <const int64_t*>self.hold(ks, np.int64, (self.count,))
        self.weights = <const double*>self.hold(weights, np.float64, (self.count, CLUES))
        if not self.count or ks.min() < 1 or ks.max() > MOST_LEADERS:
            raise ValueError("A rule cannot be for so many entries, or so few.")
        self.k = self.ks[0]


@cython.final
cdef class Walker(Holder):
    """For one thread, as its ``finalists`` are."""

    def __init__(self, Finalists finalists not None, Lists lists not None):
        form = finalists.form
        if (lists.depth, lists.n_columns) != (form.depth, form.n_columns):
            raise ValueError("The lists are not of this form.")
        if lists.usual_group >= form.n_groups:
            raise ValueError("The form has no such group.")
        self.finalists, self.lists, self.job = finalists, lists, lists.sketches
        self.turned = <float*>self.make((2, lists.width), np.float32)
        self.job.tables = self.tables = <uint8_t*>self.make((lists.width // 4, 16), np.uint8)
        self.code_products = <uint32_t*>self.make((lists.count + 4,), np.uint32)
        self.products = <float*>self.make((lists.count,), np.float32)
        self.promises = <float*>self.make((lists.count,), np.float32)
        self.buckets = <int32_t*>self.make((lists.count,), np.int32)
        self.midway = <float*>self.make((lists.count,), np.float32)
        self.unsorted = <float*>self.make((lists.count + NR,), np.float32, NAN)
        self.taken = <int32_t*>self.make((lists.count,), np.int32)
        self.order = <int32_t*>self.make((lists.count,), np.int32)

    cdef void search(self, Py_ssize_t row, Py_ssize_t own, Rule rule) noexcept nogil:
        self.start(row, rule.k, own)
        while self.n_visited < self.n_lists and not self.finalists.halted:
            self.next_round(rule.deviations)
            if self.has_enough(rule):
                break
        self.finish()

    cdef bint has_enough(self, Rule rule) noexcept nogil:
        cdef Py_ssize_t i, level = 0, k = max(rule.k, self.finalists.n_matches)
        cdef double clues[CLUES]
        cdef double risk = 0
        while level < rule.count and rule.ks[level] < k:
            level += 1
        if level == rule.count or not self.can_describe(k):
            return False
        self.describe(k, clues)
        for i in range(CLUES):
            risk += rule.weights[level * CLUES + i] * clues[i]
        return risk < 0

    cdef void describe(self, Py_ssize_t k, double* clues) noexcept nogil:
        cdef const Leader* leaders = self.finalists.leaders
        cdef double unit = 1 / max(hypot(self.finalists.length, self.lists.bias_length), 1e-100)
        cdef double following = self.promises[self.list_at(min(self.n_visited, self.n_lists - 1))]
        cdef double first = self.first_promise, scores = 0, promises = 0, ranks = 0
        cdef double share = self.n_met / <double>self.lists.n_listed
        cdef double shared = self.shared + self.finalists.form.row_bias[
            self.finalists.row * self.finalists.form.n_groups + self.lists.usual_group
        ]
        cdef Py_ssize_t i
        for i in range(k):
            scores += leaders[i].score - shared
            promises += min(self.promises[self.order[leaders[i].rank]], first)
            ranks += self.midway[leaders[i].rank]
        clues[0] = 1
        # How far the next list lies below the last of the best, and below the first list.
        clues[1] = (leaders[k - 1].score - shared - following) * unit
        clues[2] = (first - following) * unit
        # How far the best surpassed their own lists, and those lay below the first.
        clues[3] = (scores - promises) / k * unit
        clues[4] = (first - promises / k) * unit
        # How late they were found, and how much has been seen and is left.
        clues[5] = log(ranks / (k * self.n_met))
        clues[6] = log(share)
        clues[7] = log(1.001 - share)

    cdef void start(self, Py_ssize_t row, Py_ssize_t k, Py_ssize_t own) noexcept nogil:
        cdef Py_ssize_t i, n_groups = self.finalists.form.n_groups
        self.finalists.start(row, k, own)
        self.shared = self.finalists.form.variant.real[True].dot(
            self.finalists.query, self.lists.origin, NULL, self.lists.depth
        )
        self.best_bias = -INFINITY
        for i in range(row * n_groups, (row + 1) * n_groups):
            self.best_bias = max(self.best_bias, self.finalists.form.row_bias[i])
        self.fill_tables()
        self.score_centres()
        self.n_lists, self.n_sorted, self.n_sampled = self.lists.n_filled, 0, 0
        self.n_visited = self.n_met = self.n_candidates = self.n_waiting = 0
        self.finalists.take_columns(self.lists.loose, 0, self.lists.n_loose)

    cdef void fill_tables(self) noexcept nogil:
        """For each four dimensions and each choice of their signs, the query's product with those.

        A table counts from its least product, in steps that all tables share.
        """
        cdef Py_ssize_t k, width = self.lists.width, depth = self.lists.depth
        cdef int limit = min(TABLE_LIMIT, 65535 // (width // 4)), signs
        cdef float* values = self.turned
        cdef uint8_t* table = self.tables
        cdef float size, total, inverse, largest = 1e-30, taxicab = 0
        cdef float sums[16]
        for k in range(depth):
            values[k] = <float>self.finalists.query[k]
        memset(values + depth, 0, 4 * (width - depth))
        turn(values, values + width, self.lists.flips, self.lists.stages, width)
        for k in range(0, width, 4):
            size = size_of(values + k)
            largest, taxicab = max(largest, size), taxicab + size
        inverse = limit / largest
        for k in range(0, width, 4):
            total = (values[k] + values[k + 1]) + (values[k + 2] + values[k + 3])
            # The half makes the conversion below round to the nearest.
            sums[0] = <float>0.5 * ((size_of(values + k) - total) * inverse + 1)
            sums[1] = sums[0] + values[k] * inverse
            for signs in range(2):
                sums[2 + signs] = sums[signs] + values[k + 1] * inverse
            for signs in range(4):
                sums[4 + signs] = sums[signs] + values[k + 2] * inverse
            for signs in range(8):
                sums[8 + signs] = sums[signs] + values[k + 3] * inverse
            for signs in range(16):
                table[4 * k + signs] = <uint8_t><int>sums[signs]
        self.job.step, self.taxicab = 2 / inverse, taxicab
        self.table_noise = <double>self.job.step * self.job.step * (width // 4) / 12

    cdef void score_centres(self) noexcept nogil:
        cdef Py_ssize_t j, own, count = self.lists.count
        cdef const float* steps = self.lists.centre_steps
        cdef const float* biases = self.lists.centre_biases
        cdef const uint32_t* of_codes = self.code_products
        cdef float* products = self.products
        cdef float* promises = self.promises
        cdef uint32_t offset = self.finalists.offset
        cdef float step = <float>self.finalists.step
        self.finalists.form.variant.code_products(
            self.finalists.rounded, self.lists.centre_codes, self.finalists.width, NULL, count,
            self.code_products,
        )
        for j in range(count):
            products[j] = <int32_t>(of_codes[j] - offset) * step * steps[j]
            promises[j] = products[j] + biases[j]
        for j in range(self.lists.n_filled):
            own = self.lists.filled[j]
            self.unsorted[own] = promises[own] if promises[own] > -INFINITY else -INFINITY
        self.finalists.spent += count * self.finalists.width

    cdef int32_t list_at(self, Py_ssize_t rank) noexcept nogil:
        while self.n_sorted <= rank:
            self.sort_more()
        return self.order[rank]

    cdef void sort_more(self) noexcept nogil:
        """The lists that reach a sampled promise. Most queries need only a few."""
        cdef const float* promises = self.promises
        cdef Py_ssize_t i, tile, first, count = 0, n_lists = self.n_lists
        self.n_sampled = 3 * self.n_sampled + SAMPLED_LISTS * FIRST_LISTS // n_lists + 1
        self.n_sampled = min(self.n_sampled, SAMPLED_LISTS)
        cdef float higher[SAMPLED_LISTS]
        cdef float promise
        cdef uint64_t hits
        for i in range(self.n_sampled):
            higher[i] = -INFINITY
        for i in range(SAMPLED_LISTS if self.n_sampled < SAMPLED_LISTS else 0):
            promise = promises[self.lists.filled[i * n_lists // SAMPLED_LISTS]]
            if promise > higher[0]:
                replace_least(higher, self.n_sampled, promise)
        cdef double cut = higher[0]
        for tile in range((self.lists.count + NR - 1) // NR):
            first = tile * NR
            self.finalists.form.variant.real[False].above(self.unsorted + first, 1, &cut, &hits)
            while hits:
                self.taken[count] = i = first + lowest_bit(hits)
                self.unsorted[i], hits, count = NAN, hits & (hits - 1), count + 1
        sort_into(self.order + self.n_sorted, self.taken, count, promises, self.buckets)
        self.n_sorted += count

    cdef void next_round(self, double deviations) noexcept nogil:
        cdef Py_ssize_t rank, block, stop = min(after_next_round(self.n_visited), self.n_lists)
        cdef double centre, along, across, deviation, length = self.finalists.length
        cdef int32_t own
        cdef Visit visit
        cdef int i
        visit.block = self.n_visits = 0
        for rank in range(self.n_visited, stop):
            own = self.list_at(rank)
            centre = self.lists.centre_lengths[own]
            along = self.products[own] / (centre + 1e-30)
            visit.rank, visit.product = rank, self.products[own]
            visit.level = <float>(visit.product + ROUNDING * length * centre)
            across = fabs(length * length - along * along)
            deviation = sqrt(SIGN_VARIANCE * across + self.table_noise)
            visit.margin = <float>(deviations * deviation - self.taxicab)
            visit.doubt = <float>((1 - HOPEFUL) * deviations * deviation)
            for block in range(self.lists.starts[own], self.lists.starts[own + 1]):
                self.visits[self.n_visits] = visit
                self.visits[self.n_visits].block = block
                self.n_visits += 1
                if self.n_visits == MOST_VISITS + VISITS_AHEAD:
                    self.scan(MOST_VISITS)
            self.midway[rank] = self.n_met + self.lists.sizes[own] / 2.0
            if self.n_met * self.n_lists < self.lists.n_listed:
                self.first_promise = self.promises[own]
            self.n_met += self.lists.sizes[own]
        self.n_visited = stop
        block = self.lists.starts[self.list_at(min(stop, self.n_lists - 1))]
        if self.n_visits > MOST_VISITS:
            self.scan(self.n_visits - VISITS_AHEAD)
        for i in range(VISITS_AHEAD):
            self.visits[self.n_visits + i].block = block + i
        self.scan(self.n_visits)
        self.read_the_hopeful()

    cdef void scan(self, int count) noexcept nogil:
        """Do the first visits, and add what they find to the candidates."""
        cdef Py_ssize_t i, group, n_found, n_groups = self.finalists.form.n_groups
        cdef const double* row_bias = self.finalists.form.row_bias + self.finalists.row * n_groups
        cdef double cut, shared = self.shared + row_bias[0]
        cdef Candidate* found
        if self.n_candidates - self.n_waiting + count * SKETCH_BLOCK > BATCH:
            self.read_the_hopeful()
        found = self.candidates + self.n_candidates
        cut = self.finalists.floor - self.shared - self.best_bias
        self.job.cut = <float>(cut - 1e-6 * fabs(cut))
        n_found = self.finalists.form.variant.scan_sketches(&self.job, self.visits, count, found)
        for i in range(n_found):
            prefetch_line(self.lists.columns + found[i].place)
            if self.lists.groups != NULL:
                group = self.lists.groups[found[i].place]
                shared = self.shared + row_bias[group if 0 <= group < n_groups else 0]
            found[i].bound = <float>(found[i].bound + shared + 2e-6 * fabs(found[i].bound))
            found[i].hope = <float>(found[i].hope + shared)
        self.n_candidates += n_found
        self.n_visits -= count
        for i in range(self.n_visits):
            self.visits[i] = self.visits[count + i]
        self.finalists.spent += count * SKETCH_BLOCK * self.lists.width // 4

    cdef void read_the_hopeful(self) noexcept nogil:
        """Of the new candidates. The rest wait, for as long as there is room."""
        cdef Candidate* new = self.candidates + self.n_waiting
        cdef Candidate* hopeful = self.finalists.candidates
        cdef Py_ssize_t i, lead = 0, n_hopeful = 0, count = self.n_candidates - self.n_waiting
        cdef Candidate own
        cdef float floor
        # A floor from the best few spares most of the others.
        if count > CROWD * self.finalists.k:
            lead = self.finalists.best_first(new, count, 2 * self.finalists.k + 4)
            self.read(new, lead)
        floor = self.finalists.floor
        for i in range(lead, count):
            own = new[i]
            hopeful[n_hopeful] = self.candidates[self.n_waiting] = own
            n_hopeful += own.hope >= floor
            self.n_waiting += (own.hope < floor) & (own.bound >= floor)
        self.read(hopeful, n_hopeful)
        if self.n_waiting > BATCH:
            self.n_waiting = self.finalists.sifted(self.candidates, self.n_waiting)
            if self.n_waiting > BATCH // 2:
                self.finish()
        self.n_candidates = self.n_waiting

    cdef void finish(self) noexcept nogil:
        cdef Py_ssize_t first = 0, count = self.finalists.sifted(self.candidates, self.n_waiting)
        while first < count:
            self.read(self.candidates + first, min(count - first, BATCH))
            first += BATCH
        self.n_candidates = self.n_waiting = 0

    cdef void read(self, Candidate* some, Py_ssize_t count) noexcept nogil:
        """Hand on the entries in some slots, but for those that are not searched."""
        cdef const int32_t* columns = self.lists.columns
        cdef Py_ssize_t i, kept = 0
        for i in range(count):
            some[i].place = columns[some[i].place]
        for i in range(count):
            if some[i].place >= 0:
                some[kept], kept = some[i], kept + 1
        if kept:
            self.finalists.take(some, kept, False)


cdef inline float size_of(const float* four) noexcept nogil:
    return (abs(four[0]) + abs(four[1])) + (abs(four[2]) + abs(four[3]))


cdef void sort_into(
    int32_t* order, const int32_t* lists, Py_ssize_t count, const float* promises, int32_t* buckets
) noexcept nogil:
    """By falling promise: roughly by counting, which takes no branches, and then by insertion."""
    cdef int32_t starts[BUCKETS + 1]
    cdef float scale, position, most = -INFINITY, least = INFINITY
    cdef Py_ssize_t i, place
    cdef int32_t own
    for i in range(count):
        most, least = max(most, promises[lists[i]]), min(least, promises[lists[i]])
    scale = (BUCKETS - 1) / (most - least + <float>1e-30)
    memset(starts, 0, sizeof(starts))
    for i in range(count):
        position = (most - promises[lists[i]]) * scale
        buckets[i] = <int32_t>position if 0 <= position < BUCKETS else 0
        starts[buckets[i] + 1] += 1
    for i in range(BUCKETS):
        starts[i + 1] += starts[i]
    for i in range(count):
        order[starts[buckets[i]]] = lists[i]
        starts[buckets[i]] += 1
    for i in range(1, count):
        own, place = order[i], i
        while place > 0 and promises[order[place - 1]] < promises[own]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = own
