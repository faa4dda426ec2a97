"""A field is a column, or a few that make one value, and how its cells are read."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from operator import is_not
from typing import Any

import numpy as np

from cdm._core.text.tokeniser import WORD
from cdm._tables.cells import Cells, code_counts, codes_in_use, combinations
from cdm._tables.dates import DateStyle
from cdm._tables.kinds import written_position
from cdm._tables.numbers import as_code, as_numbers
from cdm._tables.placeholders import ALWAYS_MISSING
from cdm._tables.text import as_texts, for_the_core
from cdm._util.types import Array, Doubles, Indices

# Dates and places further apart than this are unlike. Between there and equality lie nine grades,
# each closer by its kind's factor: down to minutes, to metres, and to a thousandth of the spread.
_FAR_DAYS, _FAR_KILOMETRES, _EARTH_KILOMETRES = 400, 300, 6371
_FACTORS = {"date": 4.0, "position": 3.3, "number": 2.2}


@dataclass(frozen=True)
class Values:
    """A field's distinct values, cut into words by the core."""

    hashes: Array
    """0 for one that is missing."""
    word_starts: Indices
    words: Array
    letter_starts: Indices
    letters: Array
    numbers: Doubles
    codes: Array
    """Each row's value, or -1 if it is missing."""
    are_vectors: bool = False

    @property
    def row_hashes(self) -> Array:
        """Of the letters and of where the words break, which together are all that is compared."""
        sums = np.append(np.uint64(0), self.words["hash"].cumsum(dtype=np.uint64))
        hashes = self.hashes + np.diff(sums[self.word_starts])
        return np.asarray(np.append(hashes, np.uint64(0))[self.codes])

    @cached_property
    def counts(self) -> Indices:
        """The rows that have each."""
        return code_counts(self.codes, len(self.hashes))

    def of_rows(self, rows: Indices) -> "Values":
        return replace(self, codes=self.codes[rows])

    def only(self, rows: Indices) -> "Values":
        """With the values of these rows alone. The other rows have gaps."""
        codes = np.full(len(self.codes), -1, np.int32)
        used, codes[rows] = codes_in_use(self.codes[rows])
        words = _runs(self.word_starts, self.words, used)
        letters = _runs(self.letter_starts, self.letters, used)
        return Values(
            self.hashes[used], *words, *letters, self.numbers[used], codes, self.are_vectors
        )


def _runs(starts: Indices, members: Array, chosen: Indices) -> tuple[Indices, Array]:
    sizes = starts[chosen + 1] - starts[chosen]
    ends = np.append([0], sizes.cumsum())
    return ends, members[np.arange(ends[-1]) + (starts[chosen] - ends[:-1]).repeat(sizes)]


@dataclass(frozen=True)
class Field:
    sources: tuple[str, ...]
    """The names of its columns."""
    kind: str
    placeholders: tuple[tuple[str, ...], ...]
    """For each of them."""
    repeats: tuple[str, ...] = ()
    """Columns whose words it spells out again, as a full name does a surname. They count there."""
    decimal_mark: str = "."
    dates: DateStyle | None = None
    centre: Doubles | None = None
    """Of vectors."""
    size: float = 1.0
    """Numbers are compared by their difference below this size, and by their ratio above it."""
    spread: float = 1.0
    """Of such numbers, or of the angles between vectors."""

    @property
    def name(self) -> str:
        return ", ".join(self.sources)

    @property
    def step(self) -> float:
        """From one grade of closeness to the next."""
        return self.spread if self.kind == "vector" else float(np.log(_FACTORS.get(self.kind, 2)))

    def read(self, table: Mapping[str, Cells]) -> Values:
        """The first column keeps the result, so that a fit and the grouping after it share it."""
        columns = [table[name] for name in (*self.sources, *self.repeats)]
        field, others, values = columns[0].kept.get(Field, (None, (), None))
        if field is not self or any(map(is_not, others, columns[1:])):
            values = self._read(columns)
            columns[0].kept[Field] = self, columns[1:], values
        assert isinstance(values, Values)
        return values

    def _read(self, columns: list[Cells]) -> Values:
        if len(columns) == 1:
            codes, picks = columns[0].codes, [np.arange(len(columns[0].values))]
        else:
            rows, codes = combinations([own.codes for own in columns])
            picks = [own.codes[rows] for own in columns]
        if self.kind == "vector":
            texts, numbers = self._vectors(columns, picks)
            return replace(_tokenised(texts, None, numbers, codes), are_vectors=True)
        listed = zip(columns, picks, self.placeholders, strict=False)
        parts = [self._texts(*own) for own in listed]
        texts = parts[0] if len(parts) == 1 else [*map(" ".join, zip(*parts, strict=True))]
        numbers, skipped = np.empty((len(texts), 0)), None
        if self.kind == "number":
            texts, numbers = self._numbers(texts)
        elif self.kind == "date":
            texts, numbers = self._dates(texts)
        elif self.kind == "position":
            texts, numbers = _positions(self.degrees(columns, picks, parts))
        elif self.kind in ("code", "key"):
            texts = list(map(as_code, texts))
        elif self.kind == "category":
            texts = list(map(_with_signs_as_letters, texts))
        elif self.repeats:
            inner = [self._texts(*own, ()) for own in zip(columns[1:], picks[1:], strict=True)]
            skipped = [*map(" ".join, zip(*inner, strict=True))]
        return _tokenised(texts, skipped, numbers, codes)

    def _texts(self, cells: Cells, picks: Indices, placeholders: Sequence[str]) -> list[str]:
        if self.kind == "position" and cells.holds_lists:
            texts = [""] * len(cells.values)
        elif self.kind == "set":
            texts = [_members(value, cells.place) for value in cells.values]
        else:
            texts = cells.texts
        chosen = texts
        if not np.array_equal(picks, np.arange(len(texts))):
            chosen = np.array([*texts, ""], object)[picks].tolist()
        missing = ALWAYS_MISSING.union(placeholders).intersection(chosen)
        return ["" if text in missing else text for text in chosen] if missing else chosen

    def _numbers(self, texts: list[str]) -> tuple[list[str], Doubles]:
        numbers = as_numbers(texts, self.decimal_mark)
        spelt = [
            text if text.isdigit() or number != number else f"{number + 0:.15g}"
            for text, number in zip(texts, numbers.tolist(), strict=True)
        ]
        return spelt, np.arcsinh(numbers[:, None] / self.size) / self.spread

    def _dates(self, texts: list[str]) -> tuple[list[str], Doubles]:
        assert self.dates
        numbers, spelt = np.full((len(texts), 4), np.nan), list(texts)
        for place, moment in enumerate(self.dates.read(texts)):
            if moment:
                days = (moment - datetime(1970, 1, 1)).total_seconds() / 86400
                numbers[place] = days / _FAR_DAYS, moment.year, moment.month, moment.day
                spelt[place] = self.dates.spelt(moment)
            elif len(self.sources) > 1:
                spelt[place] = "".join(part.zfill(2) for part in texts[place].split())
        return spelt, numbers

    def degrees(self, columns: list[Cells], picks: list[Array], parts: list[list[str]]) -> Doubles:
        """Latitudes and longitudes."""
        if len(columns) == 2:
            return np.column_stack([as_numbers(own, self.decimal_mark) for own in parts])
        if columns[0].holds_lists:
            return stacked(columns[0], 2)[picks[0]]
        return np.array([written_position(text) or (np.nan,) * 2 for text in parts[0]]).reshape(
            -1, 2
        )

    def _vectors(self, columns: list[Cells], picks: list[Array]) -> tuple[list[str], Doubles]:
        assert self.centre is not None
        given = vectors_of(columns, picks, len(self.centre))
        centred = given - self.centre
        lengths = np.linalg.norm(centred, axis=1, keepdims=True)
        # A row of zeros is what a failed extractor leaves.
        usable = np.isfinite(lengths[:, 0]) & given.any(axis=1)
        names = [
            hashlib.blake2b(row.tobytes(), digest_size=8).hexdigest() if own else ""
            for row, own in zip(given.astype(np.float32), usable, strict=True)
        ]
        return names, np.nan_to_num(centred / np.maximum(lengths, 1e-300))


def vectors_of(columns: list[Cells], picks: list[Array], width: int | None) -> Doubles:
    """From one column of vectors, or from several of numbers. A gap gives NaN."""
    if len(columns) == 1:
        return np.asarray(stacked(columns[0], width)[picks[0]])
    numbers = (np.append(as_numbers(own.texts, "."), [np.nan]) for own in columns)
    return np.column_stack([own[rows] for own, rows in zip(numbers, picks, strict=True)])


def stacked(cells: Cells, width: int | None) -> Doubles:
    """Its values as rows, and then a row of NaN."""
    width = np.size(cells.values[0]) if width is None else width
    rows = np.full((len(cells.values) + 1, width), np.nan)
    for place, value in enumerate(cells.values):
        try:
            if np.shape(value) != (width,):
                raise ValueError
            rows[place] = value
        except (TypeError, ValueError):
            found = f"has length {len(value)}" if np.ndim(value) == 1 else f"is {value!r:.40}"
            raise ValueError(
                f"Row {np.argmax(cells.codes == place)}, {cells.place} {found}, where a vector of "
                f"{width} numbers is needed. Give every row such a vector, or None."
            ) from None
    return rows


def _positions(degrees: Doubles) -> tuple[list[str], Doubles]:
    north, east = np.radians(degrees.T)
    points = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    # Geocoders give (0, 0) for an address that they cannot find.
    usable = np.asarray(np.isfinite(degrees).all(axis=1) & degrees.any(axis=1))
    names = [
        f"{a:.6f} n {b:.6f}" if own else "" for (a, b), own in zip(degrees, usable, strict=True)
    ]
    return names, np.column_stack(points) * (_EARTH_KILOMETRES / _FAR_KILOMETRES)


def _members(value: Any, place: str) -> str:
    """Each as one word."""
    if isinstance(value, str):
        value = re.split(r"[;,|]", value)
    members = [own for own in value if own is not None] if np.iterable(value) else [value]
    texts = as_texts(np.fromiter(members, object, len(members)), place)
    words = {re.sub(r"[^\w+#]", "", text) for text in texts if text not in ALWAYS_MISSING}
    return " ".join(sorted(words))


def _with_signs_as_letters(text: str) -> str:
    """So that "<50" and ">50", or "+" and "-", are different words."""
    signs = r"[+#<>=*]|^-|-$"
    return re.sub(signs, lambda sign: chr(0x100 + ord(sign[0])), as_code(text))


def _tokenised(
    texts: list[str], skipped: list[str] | None, numbers: Doubles, codes: Array
) -> Values:
    skips = np.zeros(len(texts) + 1, np.int64), np.empty(0, WORD)
    if skipped is not None:
        skips = for_the_core(skipped).words(*skips)[1:3]
    cut = for_the_core(texts).words(*skips)
    if not cut[0].all():
        codes = np.where(np.append(cut[0], np.uint64(0))[codes] > 0, codes, np.int32(-1))
    return Values(*cut, np.ascontiguousarray(numbers), codes)
