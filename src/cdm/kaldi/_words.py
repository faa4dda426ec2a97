"""Splitting a text table into lines and words, with no Python step for each line."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdm._util.types import Doubles, Indices
from cdm.kaldi._files import quote

# Small enough that a block's words are still in the cache when they are looked up.
BLOCK_BYTES = 1 << 19

_IS_WHITE_SPACE = np.array([bytes([code]).isspace() for code in range(ord(" ") + 1)])


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive lines of a table, without the blank ones."""

    text: bytes
    widths: Indices  # (lines,) how many words each has
    lines: Indices  # (lines,) their numbers in the file, from 1

    @cached_property
    def words(self) -> list[bytes]:
        return self.text.split()

    def columns(self) -> list[list[bytes]]:
        """The words by column, when the lines are equally wide."""
        width = int(self.widths[0])
        return [self.words[column::width] for column in range(width)]

    def without_first_line(self) -> "Block":
        return Block(self.text.lstrip().partition(b"\n")[2], self.widths[1:], self.lines[1:])

    def quote_line(self, row: int) -> str:
        start = self.widths[:row].sum()
        return quote(b" ".join(self.words[start : start + self.widths[row]]))


def split_lines(data: bytes, name: str) -> Iterator[Block]:
    """Yield at least one block, none of them empty."""
    if not data or data.isspace():
        raise ValueError(f"{name} is empty. Check the step that wrote it.")
    start, first_line = 0, 1
    while start < len(data):
        stop = data.find(b"\n", start + BLOCK_BYTES) + 1 or len(data)
        text = data[start:stop]
        if not text.endswith(b"\n"):
            text += b"\n"
        characters = np.frombuffer(text, np.uint8)
        gaps = np.flatnonzero(characters <= ord(" "))
        separators = characters.take(gaps)
        is_space = _IS_WHITE_SPACE.take(separators)
        if not is_space.all():
            line = first_line + text.count(b"\n", 0, gaps[is_space.argmin()])
            raise ValueError(
                f"{name}, line {line}: found binary data where a text table was expected. "
                "Check that this is the right file, and save it as UTF-8."
            )
        ends_word = np.diff(gaps, prepend=-1) > 1
        widths = np.diff(ends_word.cumsum().compress(separators == ord("\n")), prepend=0)
        if len(filled := np.flatnonzero(widths)):
            yield Block(text, widths[filled], filled + first_line)
        start, first_line = stop, first_line + len(widths)


def split_table(data: bytes, name: str, widths: Container[int], layout: str) -> Iterator[Block]:
    """Like `split_lines`, where every line must have the same one of `widths`."""
    width = None
    for block in split_lines(data, name):
        width = width or int(block.widths[0])
        wrong = block.widths != width
        if width not in widths or wrong.any():
            row = int(wrong.argmax()) if width in widths else 0
            others = f" where earlier lines have {width}" if width in widths else ""
            raise ValueError(
                f"{name}, line {block.lines[row]}: {block.quote_line(row)} has "
                f"{block.widths[row]} column(s){others}. Each line must be {layout}, separated "
                "by spaces or tabs, with no title or comments."
            )
        yield block


def is_number(word: bytes) -> bool:
    """Whether Kaldi could have meant this as a number; Python alone would also take 1_000."""
    try:
        float(word)
    except ValueError:
        return False
    return b"_" not in word


def to_numbers(words: list[bytes]) -> Doubles | None:
    """The words as floats, or None unless each `is_number`."""
    try:
        numbers = np.fromiter(map(float, words), np.float64, len(words))
    except ValueError:
        return None
    return None if b"_" in b"".join(words) else numbers
