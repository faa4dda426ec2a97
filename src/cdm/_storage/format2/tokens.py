"""The tokens of a cell, hashed, so that one first seen after the fit still counts."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy

from cdm._engine.sparse import narrowed_columns
from cdm._storage.format2.cells import NUMBER
from cdm._tables.column import distinct
from cdm._util.types import Array, Doubles

FieldKind: TypeAlias = Literal["text", "category", "number", "date"]

WIDTH = 2**22
DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[:.\d]*)?", re.ASCII)
# A number falls into one of so many bins of equal frequency, on each of two staggered grids.
_BINS = (4, 16, 64, 256)
_ACCENTS = re.compile("[\u0300-\u036f]")
# Not \W, which would also cut words at the vowel signs of Indic scripts.
_PUNCTUATION = re.compile("[\x00-/:-@[-`{-\xbf\u2010-\u205e\u3001-\u303f]+")
# Scripts from here on mostly put no space between words, and a character says more.
_DENSE_SCRIPTS = 0x2E80
_SPACE = ord(" ")


def words_of(text: str) -> list[str]:
    """Without case and accents. "DSC-W55" gives its two parts, and also "dscw55"."""
    if not text.isascii():
        # Lone surrogates, as from a file read with the wrong encoding, cannot be hashed.
        text = text.encode(errors="replace").decode()
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    chunks = text.casefold().split()
    if "".join(chunks).isalnum():
        return chunks
    words = []
    for chunk in chunks:
        if chunk.isalnum():
            words.append(chunk)
            continue
        parts = [part for part in _PUNCTUATION.split(chunk) if part]
        words += [*parts, "".join(parts)] if len(parts) > 1 else parts
    return words or text.split()


def _of_words(words: list[str]) -> Any:
    """Counts of each word's tokens: itself, and its character n-grams."""
    lengths = np.fromiter(map(len, words), np.int64, len(words))
    text = f" {' '.join(words)}  ".encode("utf-32-le")
    letters = np.frombuffer(text, np.uint32).astype(np.int64)
    # An n-gram starts at each letter, and at the space before its word.
    owners = np.arange(len(words)).repeat(lengths + 1)
    first, second, third = (letters[start : start + len(owners)] for start in range(3))
    dense = (second[first == _SPACE] >= _DENSE_SCRIPTS)[owners]
    pairs, inside = first << 42 | second << 21, second != _SPACE
    grams, codes = np.unique(np.r_[(pairs | third)[inside], pairs[dense]], return_inverse=True)
    tokens = np.r_[_hashes(map(str, grams.tolist()))[codes], _hashes(f" {w}" for w in words)]
    rows = np.r_[owners[inside], owners[dense], : len(words)].astype(np.int32)
    ones = np.ones(len(rows), np.float32)
    return scipy.sparse.csr_array((ones, (rows, tokens)), (len(words), WIDTH))


def _of_texts(cells: list[str]) -> Any:
    """Cells share most of their words, so each word is cut only once."""
    lengths = [0]

    def counted(cell: str) -> list[str]:
        lengths.append(len(own := words_of(cell)))
        return own

    # One cell at a time: its words are then hashed while in cache, and most are freed at once.
    words, codes = distinct(chain.from_iterable(map(counted, cells)))
    starts = np.cumsum(lengths, dtype=np.int32)
    parts = np.ones(len(codes), np.float32), codes.astype(np.int32), starts
    # SciPy's product takes time in proportion to the width.
    used, narrow = narrowed_columns(_of_words(words))
    counts = scipy.sparse.csr_array(parts, (len(cells), len(words))) @ narrow
    counts.sort_indices()
    parts = counts.data, used.astype(np.int32)[counts.indices], counts.indptr
    return scipy.sparse.csr_array(parts, (len(cells), WIDTH))


def quantity(text: str) -> float:
    """A number as it is, and a date in days; NaN for anything else."""
    if DATE.fullmatch(text):
        with suppress(ValueError):
            return float((np.datetime64(text) - np.datetime64("1970")) / np.timedelta64(1, "D"))
    return float(text) if NUMBER.fullmatch(text) else np.nan


def hashed(tokens: Any) -> Any:
    """Counts, one row for each iterable of tokens."""
    from sklearn.feature_extraction import FeatureHasher  # slow to import

    hasher = FeatureHasher(WIDTH, input_type="string", dtype=np.float32, alternate_sign=False)
    return scipy.sparse.csr_array(hasher.transform(chain(tokens, [[]])))[:-1]


def _hashes(tokens: Iterable[str]) -> Array:
    return np.asarray(hashed(zip(tokens)).indices)


@dataclass(frozen=True)
class Tokens:
    kind: FieldKind = "text"
    quantiles: Doubles | None = None
    """Of the training values of a number or a date."""

    def counts(self, cells: list[str]) -> Any:
        """A CSR array with a row for each cell."""
        if self.kind != "text":
            return hashed(map(self._of_value, cells))
        return _of_texts(cells)

    def _of_value(self, text: str) -> Iterator[str]:
        if not text:
            return
        yield f"value {' '.join(words_of(text)) if self.kind == 'category' else ascii(text)}"
        if self.quantiles is None or np.isnan(value := quantity(text)):
            return
        rank = float(np.interp(value, self.quantiles, np.linspace(0, 1, len(self.quantiles))))
        yield from (
            f"{count} {shift} {int(rank * count + shift)}" for count in _BINS for shift in (0, 0.5)
        )
        if self.kind == "date":  # A slip of the pen spoils one part, and leaves the other two.
            year, month, day = text[:4], text[5:7], text[8:10]
            yield from (
                f"y {year} {month}",
                f"d {year} {day}",
                f"m {min(month, day)} {max(month, day)}",
            )


def whole_values(counts: Any) -> Array:
    """A hash of each row of counts as a whole."""
    sums = np.r_[0, np.cumsum(counts.indices * counts.data.astype(np.int64))]
    return np.asarray(np.diff(sums[counts.indptr]) % WIDTH)
