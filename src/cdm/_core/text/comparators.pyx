"""How two records agree: a level for each field, and sums over the words of the whole."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport atanh, log, sqrt
from libc.stdint cimport uint32_t
from libc.string cimport memcmp, memset

from cdm._core.text.records cimport (
    CATEGORY,
    CODE,
    DATE,
    DENSE,
    HAS_DIGIT,
    NUMBER,
    RARE,
    TEXT,
    VECTOR,
    Cell,
    Word,
    cell_of,
    expect_cells,
    head_of,
    holds_word,
    letters_of,
    numbers_of,
    words_of,
)

import numpy as np

LEVELS = {
    "equal": EQUAL, "slip": SLIP, "part": PART, "first grade": FIRST_GRADE, "unlike": UNLIKE,
    "missing": MISSING,
}
SUMS = {"found": FOUND, "lost": LOST, "lost numbers": LOST_NUMBERS}

cdef enum:
    # Edits are counted in one machine word. Longer cells are judged by their words alone.
    MOST_EDITED = 64
    TOO_LONG = 1000
    # Beyond so many words, looking for misspelt ones costs more than it finds.
    MOST_WORDS_SPELT = 24

# The share of a word that is found in a misspelling or an abbreviation of it, and in its initial.
cdef double NEARLY = 0.8, INITIAL = 0.5
# A cell's words count in full up to about so many rare ones, and then saturate.
cdef double SATURATION = 8
# About the nats in one letter of a name.
cdef double NATS_A_LETTER = 1.5


cdef int edits(const uint8_t* a, int n, const uint8_t* b, int m, uint64_t* masks) noexcept nogil:
    """Insertions, deletions, substitutions and swaps of neighbours, by Hyyrö's (2003) method."""
    cdef uint64_t rises = ~<uint64_t>0, falls = 0, same = 0, before = 0, here, up, down
    cdef int i, count = n
    if not (0 < n <= MOST_EDITED and 0 < m <= MOST_EDITED):
        return TOO_LONG
    for i in range(n):
        masks[a[i]] |= (<uint64_t>1) << i
    for i in range(m):
        here = masks[b[i]]
        same = (((here & rises) + rises) ^ rises) | here | falls | ((~same & here) << 1 & before)
        up, down = falls | ~(same | rises), same & rises
        count += <int>(up >> (n - 1) & 1) - <int>(down >> (n - 1) & 1)
        up = up << 1 | 1
        rises, falls, before = down << 1 | ~(same | up), up & same, here
    for i in range(n):
        masks[a[i]] = 0
    return count


cdef inline bint contains(const uint8_t* text, int size, const uint8_t* run, int n) noexcept nogil:
    cdef int i
    for i in range(size - n + 1):
        if text[i] == run[0] and text[i + n - 1] == run[n - 1] and not memcmp(text + i, run, n):
            return True
    return False


cdef inline bint abbreviates(
    const uint8_t* brief, int n, const uint8_t* full, int m
) noexcept nogil:
    """As "ltd" does "limited": the same ends, and the other letters in order."""
    cdef int i, at = 0
    if not (2 <= n <= 4 and n < m and brief[0] == full[0] and brief[n - 1] == full[m - 1]):
        return False
    for i in range(m):
        at += at < n and brief[at] == full[i]
    return at == n


cdef inline bint in_record(const uint32_t* head, Py_ssize_t n_fields, uint32_t hash) noexcept nogil:
    cdef const uint32_t* hashes = head + 1 + n_fields
    cdef Py_ssize_t half, count = head[0]
    if not count:
        return False
    while count > 1:
        half = count // 2
        hashes += half * (hashes[half] <= hash)
        count -= half
    return hashes[0] == hash


cdef double misspelt(
    const Word* word, const Cell* own, const Cell* other, uint64_t* masks
) noexcept nogil:
    """The share of a word that is in the other cell, which does not have it as it stands."""
    cdef const uint8_t* spelling = letters_of(own) + word.start
    cdef const uint8_t* theirs
    cdef const Word* rival
    cdef int r, shorter, n = word.length
    cdef double share, best = 0
    if n >= 4 and contains(letters_of(other), other.n_letters, spelling, n):
        return 1
    for r in range(other.n_words):
        rival = words_of(other) + r
        theirs, shorter, share = letters_of(other) + rival.start, min(n, rival.length), 0
        if rival.flags & DENSE or (word.flags & HAS_DIGIT and shorter < 4):
            continue
        if spelling[0] == theirs[0] and not memcmp(spelling, theirs, shorter):
            share = NEARLY if shorter >= 3 else INITIAL
        if share < NEARLY and not word.flags & HAS_DIGIT and (
            abbreviates(spelling, n, theirs, rival.length)
            or abbreviates(theirs, rival.length, spelling, n)
            or (
                shorter >= 4 and abs(n - rival.length) <= 1 + (shorter >= 8)
                and edits(spelling, n, theirs, rival.length, masks) <= 1 + (shorter >= 8)
            )
        ):
            share = NEARLY
        if share > best and not holds_word(words_of(own), own.n_words, rival.hash):
            best = share
    return best


cdef inline void count_word(double* sums, const Word* word, double share) noexcept nogil:
    cdef double found = share * word.weight
    sums[FOUND] += found
    sums[LOST] += word.weight - found
    if word.flags & RARE:
        sums[FOUND_RARE] += found
        sums[INFORMATION] += share * max(word.weight, NATS_A_LETTER * word.length)
        sums[LOST_RARE] += word.weight if share == 0 else 0
    else:
        sums[INFORMATION] += found
    if word.flags & HAS_DIGIT:
        sums[LOST_NUMBERS] += share == 0
        sums[FOUND_CODES] += found if word.length >= 4 and word.flags & RARE else 0


cdef void find_words(
    const Cell* own, const Cell* other, const uint32_t* record, Py_ssize_t n_fields,
    uint64_t* masks, double* sums,
) noexcept nogil:
    """Look for each word in the other cell, and in the rest of its record.

    If there is no other cell, a word that is found nowhere is no evidence.
    """
    cdef int w
    cdef const Word* word
    cdef double share
    cdef bint spelt = (
        other != NULL and own.n_letters and other.n_letters
        and max(own.n_words, other.n_words) <= MOST_WORDS_SPELT
    )
    for w in range(own.n_words):
        word = words_of(own) + w
        if word.length >= 3 or word.flags & DENSE:
            share = in_record(record, n_fields, word.hash)
        else:
            share = other != NULL and holds_word(words_of(other), other.n_words, word.hash)
        if other != NULL and own.value == other.value:
            share = 1
        elif share == 0 and spelt and not word.flags & DENSE:
            share = misspelt(word, own, other, masks)
        if share > 0 or other != NULL:
            count_word(sums, word, share)


cdef inline void count_whole(
    double* sums, const Cell* cell, int kind, double unit, double share
) noexcept nogil:
    """A cell that is one value counts as one word."""
    cdef Word word = Word(0, min(-log(cell.chance), unit), 0, cell.n_letters, 0)
    if kind == CODE and cell.n_words:
        word.flags = words_of(cell).flags
    count_word(sums, &word, share)


cdef inline int fifth_of(double likeness) noexcept nogil:
    return <int>(5 - 5 * likeness) if likeness > 0.2 else 4


cdef inline double by_edits(int count, const Cell* a, const Cell* b) noexcept nogil:
    """Unrelated words differ in about two thirds of their letters."""
    cdef int longer = max(a.n_letters, b.n_letters)
    return max(1 - 1.5 * count / longer, 0) if longer >= 3 else 0


cdef int text_level(
    const Cell* a, const Cell* b, double* first, double* second, uint64_t* masks, double* likeness
) noexcept nogil:
    cdef double own = first[FOUND] / (first[FOUND] + first[LOST] + 1e-9)
    cdef double theirs = second[FOUND] / (second[FOUND] + second[LOST] + 1e-9)
    cdef int fifth, count = edits(letters_of(a), a.n_letters, letters_of(b), b.n_letters, masks)
    cdef bint clash = first[LOST_NUMBERS] > 0 and second[LOST_NUMBERS] > 0
    likeness[0] = max(sqrt(own * theirs), by_edits(count, a, b))
    if count == 1 and max(a.n_letters, b.n_letters) >= 3:
        return CLASHING_SLIP if clash else SLIP
    if max(own, theirs) > 0.99 > min(own, theirs):
        return PART
    fifth = fifth_of(min(likeness[0], 1))
    return UNLIKE if fifth >= 4 else fifth + (CLASHING_SLIP + 1 if clash else FIRST_GRADE)


cdef int code_level(const Cell* a, const Cell* b, uint64_t* masks, double* likeness) noexcept nogil:
    cdef int fifth, count = edits(letters_of(a), a.n_letters, letters_of(b), b.n_letters, masks)
    if a.n_letters > b.n_letters:
        a, b = b, a
    likeness[0] = by_edits(count, a, b)
    if count == 1 and b.n_letters >= 3:
        return SLIP
    # As a telephone number is in the same one with its country's code.
    if a.n_letters >= 4 and contains(letters_of(b), b.n_letters, letters_of(a), a.n_letters):
        likeness[0] = max(likeness[0], NEARLY)
        return PART
    fifth = fifth_of(likeness[0])
    return UNLIKE if fifth >= 3 else FIRST_GRADE + fifth


cdef bint share_two_parts(const double* a, const double* b) noexcept nogil:
    """Of year, month and day; or all three, with the last two swapped."""
    cdef int shared = (a[0] == b[0]) + (a[1] == b[1]) + (a[2] == b[2])
    return shared == 2 or (a[0] == b[0] and a[1] == b[2] and a[2] == b[1])


cdef int measured_level(
    const Cell* a, const Cell* b, int kind, double step, uint64_t* masks, double* likeness
) noexcept nogil:
    """Numbers are scaled so that 1 apart is no likeness. Each ``step`` is a grade closer."""
    cdef const double* x = numbers_of(a)
    cdef const double* y = numbers_of(b)
    cdef int k, width = min(a.n_numbers, b.n_numbers)
    cdef double grades, total = 0
    if kind == VECTOR:
        for k in range(width):
            total += x[k] * y[k]
        grades = atanh(min(max(total, 0), 1 - 1e-12)) / step - 1
    else:
        for k in range(min(width, 1) if kind == DATE else width):
            total += (x[k] - y[k]) * (x[k] - y[k])
        grades = -log(total + 1e-300) / (2 * step)
    if not grades > 0:  # also where a cell could not be read as a number
        grades = 0
    likeness[0] = grades * grades / (grades * grades + N_GRADES)
    if (kind == DATE or kind == NUMBER) and grades < N_GRADES / 2.0:
        if min(a.n_letters, b.n_letters) >= 3 and 1 == edits(
            letters_of(a), a.n_letters, letters_of(b), b.n_letters, masks
        ) and (kind == DATE or grades < 1):
            likeness[0] = max(likeness[0], by_edits(1, a, b))
            return SLIP
        if kind == DATE and width == 4 and share_two_parts(x + 1, y + 1):
            likeness[0] = max(likeness[0], INITIAL)
            return PART
    return UNLIKE - 1 - <int>min(grades, N_GRADES - 1) if grades > 0 else UNLIKE


@cython.final
cdef class Comparer(Holder):
    """``relevance`` weighs each field in the sums, and ``unit`` is the weight of a rare word."""

    def __init__(
        self, Records queries not None, Records entries not None, kinds, steps, relevance,
        double unit,
    ):
        if queries.n_fields != entries.n_fields:
            raise ValueError("The two sides have different fields.")
        self.queries, self.entries, self.unit = queries, entries, unit
        self.n_fields = queries.n_fields
        self.kinds = <const int32_t*>self.hold(kinds, np.int32, (self.n_fields,))
        self.steps = <const double*>self.hold(steps, np.float64, (self.n_fields,))
        self.relevance = <const double*>self.hold(relevance, np.float64, (self.n_fields,))

    cdef void compare(
        self, Py_ssize_t row, Py_ssize_t column, uint64_t* masks, Outcome* out
    ) noexcept nogil:
        cdef const uint32_t* left = head_of(self.queries, row)
        cdef const uint32_t* right = head_of(self.entries, column)
        cdef const Cell* a
        cdef const Cell* b
        cdef Py_ssize_t f
        cdef int kind, level, side, k
        cdef double likeness, weight
        cdef double sums[2][N_SUMS]
        expect_cells(left, self.n_fields)
        expect_cells(right, self.n_fields)
        memset(out.sums, 0, sizeof(sums))
        for f in range(self.n_fields):
            a, b, kind = cell_of(left, f), cell_of(right, f), self.kinds[f]
            level, likeness = MISSING, 0
            memset(sums, 0, sizeof(sums))
            if kind == TEXT and a != NULL and right != NULL:
                find_words(a, b, right, self.n_fields, masks, sums[0])
            if kind == TEXT and b != NULL and left != NULL:
                find_words(b, a, left, self.n_fields, masks, sums[1])
            if a != NULL and b != NULL:
                if a.value == b.value:
                    level, likeness = EQUAL, 1
                elif kind == TEXT:
                    level = text_level(a, b, sums[0], sums[1], masks, &likeness)
                elif kind == CODE:
                    level = code_level(a, b, masks, &likeness)
                elif kind == CATEGORY:
                    level = UNLIKE
                else:
                    level = measured_level(a, b, kind, self.steps[f], masks, &likeness)
                if kind != TEXT:
                    count_whole(sums[0], a, kind, self.unit, 0 if level == UNLIKE else likeness)
                    count_whole(sums[1], b, kind, self.unit, 0 if level == UNLIKE else likeness)
            out.levels[f], out.likeness[f] = level, likeness
            out.chances[f] = max(a.chance, b.chance) if level < UNLIKE else 1
            weight = max(sums[0][FOUND] + sums[0][LOST], sums[1][FOUND] + sums[1][LOST])
            weight = self.relevance[f] / sqrt(1 + (weight / (SATURATION * self.unit)) ** 2)
            for side in range(2):
                for k in range(N_SUMS):
                    out.sums[side][k] += sums[side][k] * (1 if k == INFORMATION else weight)

    def outcomes(self, pairs, int threads):
        """Levels, likeness and chances, each ``(pairs, fields)``; and sums ``(pairs, 2, sums)``."""
        cdef Holder holder = Holder()
        cdef Py_ssize_t p, count = len(pairs), width = self.n_fields
        cdef const int64_t* listed = <const int64_t*>holder.hold(pairs, np.int64, (count, 2))
        if count and (
            pairs.min() < 0 or (pairs.max(axis=0) >= (self.queries.count, self.entries.count)).any()
        ):
            raise ValueError("A pair is out of range.")
        threads = max(threads, 1)
        levels, likeness, chances = [np.empty((count, width), kind) for kind in ("u1", "f4", "f4")]
        sums = np.empty((count, 2, N_SUMS), np.float32)
        cdef Outcome first
        first.levels = <uint8_t*>holder.hold(levels, np.uint8, levels.shape, True)
        first.likeness = <float*>holder.hold(likeness, np.float32, levels.shape, True)
        first.chances = <float*>holder.hold(chances, np.float32, levels.shape, True)
        cdef float* totals = <float*>holder.hold(sums, np.float32, sums.shape, True)
        cdef uint64_t* masks = <uint64_t*>holder.make((threads, 256), np.uint64)
        for p in prange(count, nogil=True, num_threads=threads, schedule="dynamic", chunksize=256):
            self.store(p, listed + 2 * p, masks + 256 * threadid(), first, totals)
        return levels, likeness, chances, sums

    cdef void store(
        self, Py_ssize_t place, const int64_t* pair, uint64_t* masks, Outcome out, float* totals
    ) noexcept nogil:
        cdef int side, k
        out.levels += place * self.n_fields
        out.likeness += place * self.n_fields
        out.chances += place * self.n_fields
        self.compare(pair[0], pair[1], masks, &out)
        for side in range(2):
            for k in range(N_SUMS):
                totals[(2 * place + side) * N_SUMS + k] = out.sums[side][k]
