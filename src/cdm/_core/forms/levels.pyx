"""The form of records: each field's evidence by its level of agreement, and one for the whole."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport asinh, exp, log1p
from libc.stdint cimport uint8_t, uint64_t

from cdm._core.forms.form cimport Form, Holder, whole_lines
from cdm._core.isa cimport prefetch_line
from cdm._core.rows.dependence cimport Evidence
from cdm._core.text.comparators cimport (
    FIRST_GRADE,
    FOUND,
    FOUND_CODES,
    FOUND_RARE,
    INFORMATION,
    LOST,
    LOST_NUMBERS,
    LOST_RARE,
    MISSING,
    N_LEVELS,
    N_SUMS,
    UNLIKE,
    Comparer,
    Outcome,
)
from cdm._core.text.records cimport head_of

import numpy as np

TRAITS = (
    "fields", "fields against", "likeness", "close likeness", "coverage", "shared", "shared rare",
    "shared codes", "information", "unexplained", "unexplained rare", "clashing numbers",
    "disagreement",
)
VETO = 100.0

cdef enum:
    N_TRAITS = 13

cdef double veto = VETO
# Two records that hold less than these shares of a rare word between them score the plain sum of
# their fields: in full below the first, and not at all above the second.
cdef double SPARSE = 0.5, FULL = 0.8


cdef inline bint differ(uint8_t level) noexcept nogil:
    return FIRST_GRADE <= level <= UNLIKE


@cython.final
cdef class Weighing(Holder):
    """From what the comparators and `Evidence` say of a pair to its score; see `Overall`."""

    cdef const double* shares
    cdef const double* weights
    cdef const double* corrections
    cdef const double* terms
    cdef const uint8_t* keys
    cdef Py_ssize_t n_fields, birth
    cdef double unit, shift, offset, knee, gain, lift, prior, ceiling

    def __init__(self, overall):
        n = self.n_fields = len(overall.shares)
        self.shares = <const double*>self.hold(overall.shares, np.float64, (n,))
        self.weights = <const double*>self.hold(overall.weights, np.float64, (N_TRAITS,))
        self.corrections = <const double*>self.hold(overall.corrections, np.float64, (N_TRAITS,))
        self.terms = <const double*>self.hold(overall.terms, np.float64, (n, N_LEVELS + 2))
        self.keys = <const uint8_t*>self.hold(overall.keys, np.bool_, (n,))
        self.unit, self.shift, self.offset = overall.unit, overall.shift, overall.offset
        self.knee, self.gain, self.lift = overall.knee, overall.gain, overall.lift
        self.prior, self.birth = overall.prior_log_odds, overall.households.field
        self.ceiling = overall.households.most_log_odds
        if self.birth >= n:
            raise ValueError("The date of birth is not among the fields.")

    cdef void describe(
        self, const Outcome* pair, const double* nats, double* traits
    ) noexcept nogil:
        """Each rises with the likeness of the records, and none depends on which is which."""
        cdef double least[N_SUMS]
        cdef double likeness = 0, close = 0, compared = 0.05, coverage = 0, total = 0, against = 0
        cdef Py_ssize_t f, k
        for k in range(N_SUMS):
            least[k] = min(pair.sums[0][k], pair.sums[1][k]) / self.unit
        for k in range(2):
            coverage = max(
                coverage,
                pair.sums[k][FOUND] / (pair.sums[k][FOUND] + pair.sums[k][LOST] + 0.05 * self.unit),
            )
        for f in range(self.n_fields):
            if pair.levels[f] != MISSING:
                total, against = total + nats[f], against + max(-nats[f], 0)
                compared += self.shares[f]
                likeness += self.shares[f] * pair.likeness[f]
                close += self.shares[f] * pair.likeness[f] * pair.likeness[f] * pair.likeness[f]
        traits[0] = asinh((total - self.shift) / 3)
        traits[1] = min(traits[0], 0)
        traits[2], traits[3], traits[4] = likeness / compared, close / compared, coverage
        traits[5] = min(least[FOUND], 1)
        traits[6], traits[7] = log1p(least[FOUND_RARE]), log1p(least[FOUND_CODES])
        traits[8] = min(least[INFORMATION], 2)
        traits[9], traits[10] = -log1p(least[LOST]), -log1p(least[LOST_RARE])
        traits[11] = -log1p(2 * least[LOST_NUMBERS] * self.unit)
        traits[12] = -log1p(against / 2)

    cdef double score(self, const Outcome* pair, const double* nats, double* traits) noexcept nogil:
        cdef double total = 0, guessed = self.offset, learnt = self.lift, held = 0, score
        cdef const double* terms
        cdef Py_ssize_t f, k, n_unlike = 0
        cdef bint vetoed = False
        for f in range(self.n_fields):
            terms = self.terms + f * (N_LEVELS + 2)
            total += nats[f]
            learnt += terms[pair.levels[f]] + terms[N_LEVELS] * nats[f]
            learnt += terms[N_LEVELS + 1] * pair.likeness[f]
            n_unlike += pair.levels[f] == UNLIKE and f != self.birth
            if self.keys[f] and differ(pair.levels[f]):
                vetoed = True
        self.describe(pair, nats, traits)
        for k in range(N_TRAITS):
            guessed += self.weights[k] * traits[k]
            learnt += self.corrections[k] * traits[k]
        if guessed > 0:
            guessed = self.knee * log1p(guessed / self.knee)
        score = self.gain * guessed + learnt
        if self.birth >= 0 and differ(pair.levels[self.birth]) and n_unlike:
            score = min(score, self.ceiling) - log1p(exp(-abs(score - self.ceiling)))
        for k in range(2):
            held = max(held, pair.sums[k][INFORMATION] + pair.sums[k][LOST])
        held = min(max((held / self.unit - SPARSE) / (FULL - SPARSE), 0), 1)
        score = held * (score - self.prior) + (1 - held) * total
        return min(score, 0) - veto if vetoed else score

    def of(self, levels, likeness, sums, nats, int threads):
        """The scores of pairs that are already compared, and their traits in float32."""
        cdef Holder holder = Holder()
        cdef Py_ssize_t p, count = len(levels), n = self.n_fields
        if levels.max(initial=0) >= N_LEVELS:
            raise ValueError("A level is out of range.")
        cdef uint8_t* level = <uint8_t*>holder.hold(levels, np.uint8, (count, n))
        cdef float* alike = <float*>holder.hold(likeness, np.float32, (count, n))
        cdef const float* summed = <const float*>holder.hold(sums, np.float32, (count, 2, N_SUMS))
        cdef const float* own = <const float*>holder.hold(nats, np.float32, (count, n))
        threads = max(threads, 1)
        cdef double* rooms = <double*>holder.make((threads, n + 8), np.float64)
        scores, traits = np.empty(count), np.empty((count, N_TRAITS), np.float32)
        cdef double* scores_out = <double*>holder.hold(scores, np.float64, (count,), True)
        cdef float* traits_out = <float*>holder.hold(traits, np.float32, traits.shape, True)
        for p in prange(count, nogil=True, num_threads=threads, schedule="static"):
            scores_out[p] = self.stored(
                level + p * n, alike + p * n, summed + p * 2 * N_SUMS, own + p * n,
                rooms + threadid() * (n + 8), traits_out + p * N_TRAITS,
            )
        return scores, traits

    cdef double stored(
        self, uint8_t* levels, float* likeness, const float* sums, const float* nats, double* room,
        float* out,
    ) noexcept nogil:
        cdef Outcome pair
        cdef double traits[N_TRAITS]
        cdef int k
        pair.levels, pair.likeness = levels, likeness
        for k in range(2 * N_SUMS):
            pair.sums[k // N_SUMS][k % N_SUMS] = sums[k]
        for k in range(self.n_fields):
            room[k] = nats[k]
        cdef double score = self.score(&pair, room, traits)
        for k in range(N_TRAITS):
            out[k] = traits[k]
        return score


@cython.final
cdef class Levels(Form):
    """The scores of records against records, in float64."""

    cdef Comparer comparer
    cdef Evidence evidence
    cdef Weighing weighing

    def __init__(self, Comparer comparer not None, Evidence evidence not None, overall):
        self.comparer, self.evidence, self.weighing = comparer, evidence, Weighing(overall)
        n = comparer.n_fields
        if not n == evidence.n_fields == self.weighing.n_fields:
            raise ValueError("The records and the model have different fields.")
        # A field costs about as much as a thousand multiply-adds, and more for each word.
        size = max(comparer.queries.mean_size(), comparer.entries.mean_size())
        self.describe(comparer.queries.count, comparer.entries.count, np.float64, 4e3 + 500 * size)
        # The masks of the edit distance, and for each field its nats, likeness, chance and level.
        self.work_bytes = whole_lines(256 * 8 + n * (8 + 4 + 4 + 1))

    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t n = self.comparer.n_fields
        cdef double* nats = <double*>work + 256
        cdef double traits[N_TRAITS]
        cdef Outcome outcome
        outcome.likeness = <float*>(nats + n)
        outcome.chances = outcome.likeness + n
        outcome.levels = <uint8_t*>(outcome.chances + n)
        self.comparer.compare(row, column, <uint64_t*>work, &outcome)
        self.evidence.nats(outcome.levels, outcome.chances, nats)
        return self.weighing.score(&outcome, nats, traits)

    cdef void expect(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        prefetch_line(head_of(self.comparer.queries, row))
        prefetch_line(head_of(self.comparer.entries, column))
