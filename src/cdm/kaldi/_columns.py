"""Numbering the distinct words of a column, so that each is interpreted only once."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from operator import itemgetter

import numpy as np

from cdm._util.types import Indices
from cdm.kaldi._files import quote
from cdm.kaldi._words import Block


@dataclass(frozen=True, eq=False)
class WordColumn:
    words: list[bytes]  # distinct, in order of first appearance
    codes: Indices  # (lines,) positions in `words`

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
