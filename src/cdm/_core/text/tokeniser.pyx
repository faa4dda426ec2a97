"""From folded texts to hashed words, for records, and to hashed n-grams, for the cosine.

The texts lie end to end as code points. Text i is ``points[starts[i]:starts[i + 1]]``.
"""

cimport cython
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove

from cdm._core.forms.form cimport Holder
from cdm._core.text.records cimport DENSE, HAS_DIGIT, MOST_LETTERS, MOST_WORDS, Word, holds_word
from cdm._core.text.words cimport (
    FIRST_DENSE,
    extended,
    finished,
    hash_of,
    is_digit,
    new_hash,
    next_word,
)

import numpy as np


cdef extern from "Python.h":
    Py_UCS4* PyUnicode_AsUCS4(object text, Py_UCS4* out, Py_ssize_t room, bint ended) except NULL


WORD = np.dtype([
    ("hash", np.uint32), ("weight", np.float32), ("start", np.uint8), ("length", np.uint8),
    ("flags", np.uint16),
])


cdef struct Cut:
    uint64_t value
    Py_ssize_t n_words, n_letters
    Word words[MOST_WORDS]
    uint8_t letters[MOST_LETTERS]


cdef inline void keep(Cut* cut, Word word) noexcept nogil:
    """In order of hash, each once. Of a long text that leaves the same sample on both sides."""
    cdef Py_ssize_t place = cut.n_words
    while place and cut.words[place - 1].hash > word.hash:
        place -= 1
    if place == MOST_WORDS or (place and cut.words[place - 1].hash == word.hash):
        return
    cut.n_words = min(cut.n_words + 1, MOST_WORDS)
    memmove(cut.words + place + 1, cut.words + place, (cut.n_words - place - 1) * sizeof(Word))
    cut.words[place] = word


cdef void cut_text(
    const uint32_t* text, Py_ssize_t size, const Word* skipped, Py_ssize_t n_skipped,
    uint32_t* word, Cut* cut,
) noexcept nogil:
    cdef Py_ssize_t i, length, digits, zeros, place = 0, total = 0
    cdef uint64_t state = new_hash()
    cdef Word found
    cut.n_words, found.weight = 0, 0
    while True:
        length = next_word(text, size, &place, word)
        if not length:
            break
        digits = zeros = 0
        for i in range(length):
            digits += is_digit(word[i])
        while digits == length and zeros < length - 1 and word[zeros] == c'0':
            zeros += 1
        found.hash = hash_of(word + zeros, length - zeros)
        if holds_word(skipped, n_skipped, found.hash):
            continue
        # Zeros inside a cell stay, so that "020 0123" is spelt as "0200123" is.
        for i in range(0 if total else zeros, length):
            state = extended(state, word[i])
            if total < MOST_LETTERS:
                cut.letters[total] = word[i] if word[i] < 128 else 128 + word[i] % 128
            total += 1
        found.length = min(length - zeros, MOST_LETTERS)
        found.start = total - found.length if total <= MOST_LETTERS else 0
        found.flags = HAS_DIGIT if digits else DENSE if word[0] >= FIRST_DENSE else 0
        keep(cut, found)
    cut.value = finished(state) | 1 if total else 0
    cut.n_letters = total if total <= MOST_LETTERS else 0


@cython.final
cdef class Texts(Holder):
    cdef uint32_t* points
    cdef int64_t* starts
    cdef uint32_t* room
    cdef Py_ssize_t count, longest
    cdef int threads

    def __init__(self, list texts not None, int threads):
        cdef Py_ssize_t i, length
        self.count, self.threads = len(texts), max(threads, 1)
        self.starts = <int64_t*>self.make((self.count + 1,), np.int64)
        for i in range(self.count):
            length = len(<str?>texts[i])
            self.starts[i + 1] = self.starts[i] + length
            self.longest = max(self.longest, length)
        self.longest += 16
        self.points = <uint32_t*>self.make((self.starts[self.count] + 1,), np.uint32)
        for i in range(self.count):
            length = self.starts[i + 1] - self.starts[i]
            PyUnicode_AsUCS4(texts[i], <Py_UCS4*>self.points + self.starts[i], length, False)
        self.room = <uint32_t*>self.make((self.threads, self.longest), np.uint32)

    def words(self, skipped_starts, skipped):
        """Each text's hash, or 0 if it has no words; then its words and letters, with their starts.

        A text leaves out the words that ``skipped`` lists for it. One that is too long to spell
        has no letters.
        """
        cdef Py_ssize_t i, n = self.count
        if skipped_starts[0] or skipped_starts[n] != len(skipped):
            raise ValueError("Each text needs a list of the words to skip.")
        cdef const int64_t* skips = <const int64_t*>self.hold(skipped_starts, np.int64, (n + 1,))
        cdef const Word* unwanted = <const Word*>self.hold(skipped, WORD, (len(skipped),))
        cdef Cut* cuts = <Cut*>self.make((self.threads, sizeof(Cut)), np.uint8)
        cdef Cut* cut
        values, ends = np.zeros(n, np.uint64), np.zeros((2, n + 1), np.int64)
        cdef uint64_t* value = <uint64_t*>self.hold(values, np.uint64, (n,), True)
        cdef int64_t* word_starts = <int64_t*>self.hold(ends, np.int64, (2, n + 1), True)
        cdef int64_t* letter_starts = word_starts + n + 1
        cdef Word* words_out = NULL
        cdef uint8_t* letters_out = NULL
        cdef int writing
        for writing in range(2):
            for i in prange(
                n, nogil=True, num_threads=self.threads, schedule="dynamic", chunksize=256
            ):
                cut = cuts + threadid()
                cut_text(
                    self.points + self.starts[i], self.starts[i + 1] - self.starts[i],
                    unwanted + skips[i], skips[i + 1] - skips[i],
                    self.room + threadid() * self.longest, cut,
                )
                if writing:
                    memcpy(words_out + word_starts[i], cut.words, cut.n_words * sizeof(Word))
                    memcpy(letters_out + letter_starts[i], cut.letters, cut.n_letters)
                else:
                    value[i] = cut.value
                    word_starts[i + 1], letter_starts[i + 1] = cut.n_words, cut.n_letters
            if not writing:
                np.cumsum(ends, axis=1, out=ends)
                words, letters = np.empty(ends[0, n], WORD), np.empty(ends[1, n], np.uint8)
                words_out = <Word*>self.hold(words, WORD, words.shape, True)
                letters_out = <uint8_t*>self.hold(letters, np.uint8, letters.shape, True)
        return values, ends[0], words, ends[1], letters

    def hashes(self):
        """Of each text, exactly as it is written."""
        cdef Py_ssize_t i, at
        cdef uint64_t state
        found = np.empty(self.count, np.uint64)
        cdef uint64_t* out = <uint64_t*>self.hold(found, np.uint64, found.shape, True)
        for i in prange(self.count, nogil=True, num_threads=self.threads, schedule="static"):
            state = new_hash()
            for at in range(self.starts[i], self.starts[i + 1]):
                state = extended(state, self.points[at])
            out[i] = finished(state)
        return found

    def grams(self):
        """Starts and hashes: each word, and each run of three characters of it between spaces.

        A character of a dense script comes by itself, and with the word before it.
        """
        cdef Py_ssize_t i, n = self.count
        ends = np.zeros(n + 1, np.int64)
        cdef int64_t* starts = <int64_t*>self.hold(ends, np.int64, (n + 1,), True)
        for i in prange(n, nogil=True, num_threads=self.threads, schedule="dynamic", chunksize=256):
            starts[i + 1] = self.grams_of(i, self.room + threadid() * self.longest, NULL)
        hashes = np.empty(np.cumsum(ends, out=ends)[n], np.uint32)
        cdef uint32_t* out = <uint32_t*>self.hold(hashes, np.uint32, hashes.shape, True)
        for i in prange(n, nogil=True, num_threads=self.threads, schedule="dynamic", chunksize=256):
            self.grams_of(i, self.room + threadid() * self.longest, out + starts[i])
        return ends, hashes

    cdef Py_ssize_t grams_of(self, Py_ssize_t text, uint32_t* room, uint32_t* out) noexcept nogil:
        cdef Py_ssize_t i, length, place = 0, count = 0
        cdef uint32_t both[2]
        room[0], both[1] = c' ', 0
        while True:
            length = next_word(
                self.points + self.starts[text], self.starts[text + 1] - self.starts[text], &place,
                room + 1,
            )
            if not length:
                return count
            if out != NULL:
                room[length + 1] = c' '
                out[count] = hash_of(room, length + 1) ^ 1  # unlike the run that is spelt alike
                for i in range(length):
                    out[count + 1 + i] = hash_of(room + i, 3)
                both[0], both[1] = both[1], out[count]
                if room[1] >= FIRST_DENSE:
                    out[count + 1] = hash_of(both, 2)
            count += length + 1
