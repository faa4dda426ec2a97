# Cutting folded text into words, and hashing them.

from libc.stdint cimport uint32_t, uint64_t

cdef enum:
    # Scripts from here on mostly put no space between words, so each character is taken as one.
    FIRST_DENSE = 0x2E80
    # A sign after a longer word is punctuation: "A-" and "C++" keep theirs, and "Smith-" does not.
    LONGEST_SIGNED = 3


cdef inline bint is_digit(uint32_t c) noexcept nogil:
    return 48 <= c <= 57


cdef inline bint is_letter(uint32_t c) noexcept nogil:
    return 97 <= (c | 32) <= 122 or 128 <= c < FIRST_DENSE


cdef inline bint is_sign(uint32_t c) noexcept nogil:
    return c == c'+' or c == c'-' or c == c'#'


cdef inline bint joins(uint32_t before, uint32_t mark, uint32_t after) noexcept nogil:
    """Whether a mark inside a word is dropped, as in "O'Neil", "SD-6100" and "12/b"."""
    if mark == c"'":
        return is_letter(after) or is_digit(after)
    if is_digit(before):
        return is_letter(after) and (mark == c'-' or mark == c'.' or mark == c'/')
    return mark == c'-' and is_digit(after)


cdef inline Py_ssize_t next_word(
    const uint32_t* text, Py_ssize_t size, Py_ssize_t* place, uint32_t* word
) noexcept nogil:
    """Write the next word in lower case, and move past it. Its length is 0 at the end."""
    cdef Py_ssize_t at = place[0], length = 0, signs = 0
    cdef uint32_t c, after
    while at < size and not (is_letter(text[at]) or is_digit(text[at]) or text[at] >= FIRST_DENSE):
        at += 1
    if at < size and text[at] >= FIRST_DENSE:
        word[0], place[0] = text[at], at + 1
        return 1
    if 0 < at < size and is_digit(text[at]) and text[at - 1] == c'-':
        if at == 1 or text[at - 2] == c' ':
            word[0], length = c'-', 1
    while at < size:
        c, after = text[at], text[at + 1] if at + 1 < size else 0
        if is_letter(c) or is_digit(c) or (
            c == c'.' and is_digit(text[at - 1]) and is_digit(after)
        ):
            word[length] = c | 32 if 65 <= c <= 90 else c
            length += 1
        elif not joins(text[at - 1], c, after):
            break
        at += 1
    while signs < 2 and at + signs < size and is_sign(text[at + signs]):
        signs += 1
    if length <= LONGEST_SIGNED and (
        at + signs == size or text[at + signs] == c' ' or text[at + signs] == c','
    ):
        while signs:
            word[length] = text[at]
            length, at, signs = length + 1, at + 1, signs - 1
    place[0] = at
    return length


cdef inline uint64_t new_hash() noexcept nogil:
    return 0xcbf29ce484222325ULL


cdef inline uint64_t extended(uint64_t state, uint64_t value) noexcept nogil:
    """A step of FNV-1a."""
    return (state ^ value) * 0x100000001b3ULL


cdef inline uint64_t finished(uint64_t state) noexcept nogil:
    """SplitMix64's mixing, after which every bit depends on all of the input."""
    state = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9ULL
    state = (state ^ (state >> 27)) * 0x94d049bb133111ebULL
    return state ^ (state >> 31)


cdef inline uint32_t hash_of(const uint32_t* word, Py_ssize_t length) noexcept nogil:
    cdef uint64_t state = new_hash()
    cdef Py_ssize_t i
    for i in range(length):
        state = extended(state, word[i])
    return finished(state) >> 32
