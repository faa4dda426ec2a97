"""What a column holds, judged by its values."""

import re
from collections.abc import Callable, Sequence
from numbers import Real

import numpy as np

from cdm._tables.cells import Cells, sample_of
from cdm._tables.dates import DateStyle
from cdm._tables.numbers import as_code, as_numbers, decimal_mark

# The share of the cells that must be of a kind. The rest may be slips.
_MOST = 0.8
_MOST_CATEGORIES = 50
_WORDS_WITH_DIGITS = re.compile(r"\W*(?:[a-z]*+[-./]?\d[a-z\d]*+\W*+){1,5}+")
_COUNTER = re.compile(r"(\D*)(\d{1,15})(\D*)")
_POSITION = re.compile(r"[(\[]?(-?\d{1,3}\.\d+) ?[,;] ?(-?\d{1,3}\.\d+)[)\]]?")
_PRINTED_VECTOR = re.compile(r"\[\s*(-?\d+\.\d*(e[+-]\d+)?,?\s+){3}.*\]", re.DOTALL)


def kind_of(cells: Cells, placeholders: Sequence[str]) -> str:
    """One of the kinds of comparison, or "empty" or "row number"."""
    if cells.holds_lists:
        return _kind_of_lists(cells)
    if not (sample := sample_of(cells, placeholders)):
        return "empty"

    def mostly(test: Callable[[str], object]) -> bool:
        return sum(1 for text in sample if test(text)) >= _MOST * len(sample)

    if mostly(_PRINTED_VECTOR.fullmatch):
        raise ValueError(
            f"The cells in {cells.place} are vectors printed as text, as Dask and CSV files leave "
            "them. Pass the vectors themselves; for Dask, set dataframe.convert-string to False."
        )
    if numbers_the_rows(cells, sample):
        return "row number"
    some = sample[:: len(sample) // 200 + 1]
    if sum(map(bool, DateStyle.of(some).read(some))) >= _MOST * len(some):
        return "date"
    if mostly(written_position):
        return "position"
    numbers = as_numbers(sample, decimal_mark(sample))
    if cells.values.dtype.kind != "f" and len(set(sample)) > 1:
        numbers[["e" in text and "." not in text for text in sample]] = np.nan  # "12E3"
    if np.isfinite(numbers).mean() >= _MOST:
        return "code" if are_codes(sample, numbers[np.isfinite(numbers)]) else "number"
    few = len(set(sample)) <= min(_MOST_CATEGORIES, len(sample) / 10)
    if few and mostly(lambda text: " " not in text):
        return "category"
    return "code" if mostly(lambda text: _WORDS_WITH_DIGITS.fullmatch(text)) else "text"


def written_position(text: str) -> tuple[float, float] | None:
    found = _POSITION.fullmatch(text)
    return (float(found[1]), float(found[2])) if found else None


def are_codes(sample: Sequence[str], numbers: np.ndarray) -> bool:
    """Long whole numbers of about one length, in which a slip matters more than the size."""
    if np.mean(numbers % 1 == 0) < _MOST:
        # Versions: "1.1" and "1.10" both occur, though neither was padded to a fixed length.
        padded = {text for text in sample if re.fullmatch(r"\d+\.[1-9]0", text)}
        both = sum(text[:-1] in sample for text in list(padded)[:50])
        return 0 < len(padded) <= both and len({*sample}) <= _MOST_CATEGORIES
    if np.mean([as_code(text).isdigit() for text in sample]) < _MOST:
        return bool(np.median(np.abs(numbers)) >= 1e8)  # telephone numbers in groups
    low, high = np.quantile(numbers, [0.1, 0.9])
    are_years = low >= 1000 and high <= 2100
    return bool(np.median(numbers) >= 1000 and not are_years and (high <= 50 * low or low >= 1e6))


def numbers_the_rows(cells: Cells, sample: Sequence[str]) -> bool:
    """All different, and counting up: they name the row and not its class."""
    if len(sample) < 10 or cells.counts.max() > 1:
        return False
    counters = [found for text in sample if (found := _COUNTER.fullmatch(text))]
    if len(counters) < len(sample) or len({own.group(1, 3) for own in counters}) > 3:
        return False
    return bool(np.ptp([int(own[2]) for own in counters]) < 5 * len(cells.values))


def _kind_of_lists(cells: Cells) -> str:
    some = [list(own) for own in cells.values[:200] if np.iterable(own)]
    some = [own for own in some if own]
    members = [member for own in some for member in own[:8]]
    if not members or not all(isinstance(member, Real) for member in members):
        return "set"
    lengths = {len(own) for own in some}
    if all(float(member).is_integer() for member in members):
        return "vector" if len(lengths) == 1 and min(lengths) >= 8 else "set"
    on_earth = lengths == {2} and all(abs(a) <= 90 and abs(b) <= 180 for a, b in some)
    return "position" if on_earth else "vector"
