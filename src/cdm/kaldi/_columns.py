"""Numbering the distinct words of a column, so that each is interpreted only once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from operator import itemgetter

import numpy as np

from cdm._util.labels import by_first_appearance
from cdm._util.types import Indices
from cdm.kaldi._files import quote
from cdm.kaldi._keys import find_keys, find_sides
from cdm.kaldi._words import Block


@dataclass(frozen=True, eq=False)
class WordColumn:
    words: list[bytes]  # distinct, in order of first appearance
    codes: Indices  # (lines,) positions in `words`
    sides: list[tuple[bytes, bytes]] | None = None  # for each word: its recording and its side

    def with_sides(self, side: "WordColumn") -> "WordColumn":
        """For a column of recordings, whose two sides are different people."""
        spellings = sorted({word.lower() for word in side.words})
        numbers = np.array([spellings.index(word.lower()) for word in side.words])[side.codes]
        distinct, codes = by_first_appearance(self.codes * len(spellings) + numbers)
        both = (divmod(number, len(spellings)) for number in distinct.tolist())
        sides = [(self.words[recording], spellings[own]) for recording, own in both]
        words = self.words if len(spellings) == 1 else [b"_".join(own) for own in sides]
        return WordColumn(words, codes, sides)

    def rows_among(self, keys: Sequence[str]) -> Indices:
        """For each line, the position of its word among the keys, or -1."""
        if self.sides is None:
            return find_keys(self.words, keys)[self.codes]
        return find_sides(self.sides, keys)[self.codes]

    def quote_word(self, row: int) -> str:
        return quote(self.words[self.codes[row]])


class ColumnBuilder:
    """Collects one `WordColumn` of a table, block by block."""

    def __init__(self, column: int) -> None:
        self._column = column
        self._blocks: list[Indices] = []
        self._code_of: defaultdict[bytes, int] = defaultdict(count().__next__)

    def add(self, block: Block) -> None:
        words = block.words[self._column :: int(block.widths[0])]
        self._blocks.append(np.array(itemgetter(*words)(self._code_of), np.int64, ndmin=1))

    def finish(self) -> WordColumn:
        return WordColumn(list(self._code_of), np.concatenate(self._blocks))
