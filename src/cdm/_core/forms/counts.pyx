"""The Dirichlet-multinomial form, which touches only the features that two rows share."""

cimport cython
from libc.math cimport log, log1p, tgamma
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from cdm._core.forms.form cimport Form, Holder, Tile, whole_lines
from cdm._core.isa cimport NR

import numpy as np

cdef enum:
    # Up to this whole count, a product of ratios is cheaper than Stirling's series.
    MOST_FACTORS = 12

cdef double HALF_LOG_TWO_PI = 0.91893853320467274178


cdef inline double stirling_error(double x) noexcept nogil:
    if x < 12:
        # Unlike lgamma, tgamma writes to no global variable.
        return log(tgamma(x + 1)) - (x + 0.5) * log(x) + x - HALF_LOG_TWO_PI
    cdef double s = 1 / (x * x)
    return (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * (1.0 / 1680 - s / 1188)))) / x


cdef double overlap(double alpha, double a, double b) noexcept nogil:
    """lgamma(alpha + a + b) - lgamma(alpha + a) - lgamma(alpha + b) + lgamma(alpha).

    The large parts of the four terms are cancelled on paper, not in floating point.
    """
    cdef double above = 1, below = 1, both = alpha + (a + b)
    cdef int i
    if a > b:
        a, b = b, a
    if a <= MOST_FACTORS and a == <int>a and alpha > 1e-20 and both < 1e20:
        for i in range(<int>a):
            above *= alpha + b + i
            below *= alpha + i
        return log(above / below)
    return (
        a * log1p(b / (alpha + a))
        + b * log1p(a / (alpha + b))
        - (alpha - 0.5) * log1p(a / alpha * (b / both))
        + (stirling_error(both) - stirling_error(alpha + b))
        + (stirling_error(alpha) - stirling_error(alpha + a))
    )


def summed_overlaps(const double[::1] alpha, double a, const double[::1] others):
    """``lgamma(alpha + a + b) - lgamma(alpha + a) - lgamma(alpha + b) + lgamma(alpha)``.

    It is summed over ``alpha``, for each ``b`` of ``others``.
    """
    out = np.zeros(len(others))
    cdef double[::1] sums = out
    cdef Py_ssize_t i, j
    for i in range(len(others)):
        for j in range(len(alpha)):
            sums[i] += overlap(alpha[j], a, others[i])
    return out


cdef struct SparseRows:
    const double* counts
    const void* features
    const void* starts
    bint long_features
    bint long_starts
    const double* totals


cdef inline int64_t index_at(const void* values, Py_ssize_t position, bint is_long) noexcept nogil:
    return (<const int64_t*>values)[position] if is_long else (<const int32_t*>values)[position]


cdef inline int64_t start_of(const SparseRows* rows, Py_ssize_t row) noexcept nogil:
    return index_at(rows.starts, row, rows.long_starts)


cdef inline int64_t feature_at(const SparseRows* rows, Py_ssize_t position) noexcept nogil:
    return index_at(rows.features, position, rows.long_features)


cdef Py_ssize_t hold_rows(Holder holder, matrix, totals, SparseRows* rows) except -1:
    """Check a CSR array and point to it. Returns the most counts in NR consecutive rows."""
    cdef Py_ssize_t row, n_rows = matrix.shape[0], n_counts = len(matrix.data), most = 0
    rows.long_features = matrix.indices.itemsize == 8
    rows.long_starts = matrix.indptr.itemsize == 8
    rows.counts = <const double*>holder.hold(matrix.data, np.float64, (n_counts,))
    rows.features = holder.hold(
        matrix.indices, np.int64 if rows.long_features else np.int32, (n_counts,)
    )
    rows.starts = holder.hold(
        matrix.indptr, np.int64 if rows.long_starts else np.int32, (n_rows + 1,)
    )
    rows.totals = <const double*>holder.hold(totals, np.float64, (n_rows,))
    for row in range(n_rows):
        if not 0 <= start_of(rows, row) <= start_of(rows, row + 1) <= n_counts:
            raise ValueError("The rows of a sparse array overlap or overrun it.")
        most = max(most, start_of(rows, row + 1) - start_of(rows, max(row + 1 - NR, 0)))
    return most


# One count of a panel, chained to the previous one whose feature has the same hash.
cdef struct Posting:
    int64_t feature
    double count
    int32_t column
    int32_t previous   # -1 at the end of the chain


# A panel is this, then the postings, then the last posting of each hash.
cdef struct Lengths:
    double rising[NR]    # the table's value at each entry's total
    int32_t whole[NR]    # each entry's total, or -1 if the table cannot serve it
    int hash_bits
    bint all_whole


cdef inline int bits_for(Py_ssize_t n_postings) noexcept nogil:
    cdef int bits = 4
    while (<Py_ssize_t>1 << bits) < 2 * n_postings:
        bits += 1
    return bits


cdef inline uint64_t hashed(int64_t feature, int bits) noexcept nogil:
    return (<uint64_t>feature * 0x9E3779B97F4A7C15ULL) >> (64 - bits)


@cython.final
cdef class SharedCounts(Form):
    """The overlap of each count that two rows share, less the overlap of their totals.

    ``queries`` and ``entries`` are float64 CSR arrays with sorted indices. ``alpha`` has the
    prior's value for each stored count of the queries, and ``concentration`` is that for the
    totals. ``rising[t]`` is ``lgamma(concentration + t) - lgamma(concentration)``, as far as it
    goes. A panel is an inverted index of its entries, so the number of features costs nothing.
    """

    cdef SparseRows queries, entries
    cdef const double* alpha
    cdef const double* against_one
    cdef const double* rising
    cdef double concentration
    cdef Py_ssize_t largest_whole, postings_at, chains_at

    def __init__(
        self, queries, query_totals, entries, entry_totals, alpha, double concentration, rising
    ):
        hold_rows(self, queries, query_totals, &self.queries)
        cdef Py_ssize_t most = hold_rows(self, entries, entry_totals, &self.entries)
        if most >= 2**30:
            raise ValueError("The entries hold too many different features each.")
        # At worst every count of a query is shared, and takes Stirling's series.
        longest = np.diff(queries.indptr).max(initial=0)
        self.describe(queries.shape[0], entries.shape[0], np.float64, 200 + 200 * longest)
        self.alpha = <const double*>self.hold(alpha, np.float64, queries.data.shape)
        self.against_one = <const double*>self.hold(
            np.log1p(queries.data / alpha), np.float64, queries.data.shape
        )
        self.rising = <const double*>self.hold(rising, np.float64, (max(len(rising), 1),))
        self.largest_whole = (len(rising) - 1) // 2
        self.concentration = concentration
        self.postings_at = whole_lines(sizeof(Lengths))
        self.chains_at = self.postings_at + whole_lines(most * sizeof(Posting))
        self.panel_bytes = self.chains_at + (sizeof(int32_t) << bits_for(most))

    cdef inline int32_t whole(self, double total) noexcept nogil:
        if 0 <= total <= self.largest_whole and total == <int32_t>total:
            return <int32_t>total
        return -1

    cdef inline double of_totals(self, double query_total, double entry_total) noexcept nogil:
        cdef int32_t a = self.whole(query_total), b = self.whole(entry_total)
        if a < 0 or b < 0:
            return -overlap(self.concentration, query_total, entry_total)
        return self.rising[a] + self.rising[b] - self.rising[a + b]

    cdef inline double of_shared(self, Py_ssize_t position, double count) noexcept nogil:
        if count == 1:
            return self.against_one[position]
        return overlap(self.alpha[position], self.queries.counts[position], count)

    cdef void load(self, Tile* tile) noexcept nogil:
        cdef Lengths* lengths = <Lengths*>tile.panel
        cdef Posting* postings = <Posting*>(tile.panel + self.postings_at)
        cdef int32_t* chains = <int32_t*>(tile.panel + self.chains_at)
        cdef const SparseRows* entries = &self.entries
        cdef int64_t k, feature, first = start_of(entries, tile.column)
        cdef int c, bits = bits_for(start_of(entries, tile.column + tile.columns) - first)
        cdef int32_t* chain
        lengths.hash_bits, lengths.all_whole = bits, True
        memset(chains, -1, sizeof(int32_t) << bits)
        for c in range(tile.columns):
            lengths.whole[c] = self.whole(entries.totals[tile.column + c])
            lengths.rising[c] = self.rising[max(lengths.whole[c], 0)]
            lengths.all_whole &= lengths.whole[c] >= 0
            for k in range(
                start_of(entries, tile.column + c), start_of(entries, tile.column + c + 1)
            ):
                feature = feature_at(entries, k)
                chain = chains + hashed(feature, bits)
                postings[k - first] = Posting(feature, entries.counts[k], c, chain[0])
                chain[0] = <int32_t>(k - first)

    cdef inline void start_row(self, const Tile* tile, double total, double* out) noexcept nogil:
        cdef const Lengths* lengths = <Lengths*>tile.panel
        cdef int32_t whole = self.whole(total)
        cdef const double* onwards = self.rising + max(whole, 0)
        cdef double own = onwards[0]
        cdef int c
        if whole >= 0 and lengths.all_whole:
            for c in range(tile.columns):
                out[c] = own + lengths.rising[c] - onwards[lengths.whole[c]]
        else:
            for c in range(tile.columns):
                out[c] = self.of_totals(total, self.entries.totals[tile.column + c])
        for c in range(tile.columns, NR):
            out[c] = 0

    cdef void fill(self, Tile* tile) noexcept nogil:
        cdef const Posting* postings = <Posting*>(tile.panel + self.postings_at)
        cdef const int32_t* chains = <int32_t*>(tile.panel + self.chains_at)
        cdef const SparseRows* queries = &self.queries
        cdef int r, bits = (<Lengths*>tile.panel).hash_bits
        cdef int64_t k, feature
        cdef int32_t link
        cdef double* out
        for r in range(tile.rows):
            out = <double*>tile.out + r * tile.stride
            self.start_row(tile, queries.totals[tile.row + r], out)
            for k in range(start_of(queries, tile.row + r), start_of(queries, tile.row + r + 1)):
                feature = feature_at(queries, k)
                link = chains[hashed(feature, bits)]
                while link >= 0:
                    if postings[link].feature == feature:
                        out[postings[link].column] += self.of_shared(k, postings[link].count)
                    link = postings[link].previous

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef int64_t i = start_of(&self.queries, row), i_stop = start_of(&self.queries, row + 1)
        cdef int64_t j = start_of(&self.entries, column)
        cdef int64_t j_stop = start_of(&self.entries, column + 1), own, other
        cdef double score = self.of_totals(self.queries.totals[row], self.entries.totals[column])
        while i < i_stop and j < j_stop:
            own, other = feature_at(&self.queries, i), feature_at(&self.entries, j)
            if own == other:
                score += self.of_shared(i, self.entries.counts[j])
            i += own <= other
            j += other <= own
        return score
