"""Numbering the distinct words of a column, so that each is interpreted only once.

A dictionary gives the numbers. Making a Python object of every word and looking it up would cost
more than scoring the trials, so a hash table of arrays answers first, a block at a time. Its
answers are checked against the whole word: a collision only sends that word to the dictionary.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np

from cdm._util.types import Array, Indices
from cdm.kaldi._files import quote
from cdm.kaldi._words import Block

SLOT_BITS = 20
# Words are padded to whole 64-bit chunks. Longer ones than this always go to the dictionary.
_MAX_CHUNKS = 32
_MULTIPLIERS = np.array([pow(0x9E3779B97F4A7C15, i + 1, 2**64) for i in range(_MAX_CHUNKS)], "u8")


@dataclass(frozen=True, eq=False)
class Column:
    words: list[bytes]  # distinct, in order of first appearance
    codes: Indices  # (lines,) positions in `words`

    def quote_word(self, row: int) -> str:
        return quote(self.words[self.codes[row]])


class ColumnBuilder:
    """Collects one `Column` of a table, block by block."""

    def __init__(self, column: int) -> None:
        self._column = column
        self._blocks: list[Indices] = []
        self._code_of: defaultdict[bytes, int] = defaultdict(count().__next__)
        self._code_in_slot = np.zeros(1 << SLOT_BITS, np.int32)
        # Row i is the padded word with code i, or zeros, which match no word.
        self._padded = np.zeros((1, 1), np.uint64)

    def add(self, block: Block) -> None:
        chosen = slice(self._column, None, int(block.widths[0]))
        lengths = block.lengths[chosen]
        n_chunks = max(-(-int(lengths.max()) // 8), self._padded.shape[1])
        if n_chunks > _MAX_CHUNKS:
            self._blocks.append(self._ask_dictionary(block.words[chosen]))
            return
        self._make_room(len(self._code_of) + len(lengths), n_chunks)
        words = _padded_words(block.text, block.ends[chosen] - lengths, lengths, n_chunks)
        slots = ((words @ _MULTIPLIERS[:n_chunks]) >> (64 - SLOT_BITS)).view(np.int64)
        codes = self._code_in_slot.take(slots).astype(np.int64)

        is_missed = np.zeros(len(words), bool)
        is_missed[np.flatnonzero(self._padded.take(codes, axis=0) != words) // n_chunks] = True
        missed = np.flatnonzero(is_missed)
        new_words = words.take(missed, axis=0)
        new_codes = self._ask_dictionary(new_words.view(f"S{8 * n_chunks}").ravel().tolist())
        codes[missed] = self._code_in_slot[slots[missed]] = new_codes
        self._padded[new_codes] = new_words
        self._blocks.append(codes)

    def finish(self) -> Column:
        return Column(list(self._code_of), np.concatenate(self._blocks))

    def _ask_dictionary(self, words: list[bytes]) -> Indices:
        return np.fromiter(map(self._code_of.__getitem__, words), np.int64, len(words))

    def _make_room(self, n_words: int, n_chunks: int) -> None:
        rows, chunks = self._padded.shape
        if n_words > rows or n_chunks > chunks:
            larger = np.zeros((2 * n_words if n_words > rows else rows, n_chunks), np.uint64)
            larger[:rows, :chunks] = self._padded
            self._padded = larger


def _padded_words(text: bytes, starts: Indices, lengths: Indices, n_chunks: int) -> Array:
    """(words, n_chunks) uint64: the bytes of each word, then zeros."""
    size = 8 * n_chunks
    windows = np.ndarray(len(text), f"V{size}", text + bytes(size), strides=1)
    words: Array = windows[starts].view(np.uint64).reshape(-1, n_chunks)
    keep_first = (np.tri(size + 1, size, -1, np.uint8) * 255).view(np.uint64)
    words &= keep_first.take(lengths, axis=0)
    return words
