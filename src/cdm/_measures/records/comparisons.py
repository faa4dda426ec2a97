"""Which fields a table has: the caller's choices, and guesses for the other columns."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cdm._core.text.records import KINDS
from cdm._measures.records.fields import Field, vectors_of
from cdm._tables.cells import Cells, combinations, sample_of
from cdm._tables.dates import DateStyle
from cdm._tables.kinds import kind_of
from cdm._tables.numbers import as_numbers, decimal_mark
from cdm._tables.placeholders import placeholders
from cdm._util.validation import is_auto

# Among fewer distinct rows, a column of one value may be that of one class, and so is evidence.
_LEAST_ROWS_FOR_A_CONSTANT = 50
# Looking for columns that repeat each other takes time as the square of their number.
_MOST_TEXTS_CROSSED = 40
_WIDEST_VECTOR = 2**16 - 1
_LATITUDE, _LONGITUDE = (re.compile(rf"(?i)(^|[\W_]){own}") for own in ("lat", "(lon|lng)"))

Chosen = dict[tuple[str, ...], str | None]


def fields_of(table: Mapping[str, Cells], comparisons: Any) -> tuple[list[Field], dict[str, str]]:
    """In the order of the columns; and why each other column is ignored."""
    chosen = _checked(comparisons, table)
    taken = {name for names in chosen for name in names}
    blanks = dict(zip(table, placeholders(list(table.values())), strict=True))
    guessed = {name: kind_of(table[name], blanks[name]) for name in table if name not in taken}
    _ignore_constants(table, guessed)
    ignored = {name: kind for name, kind in guessed.items() if kind not in KINDS}
    ignored |= {name: "as asked" for names, kind in chosen.items() if not kind for name in names}
    kinds = _joined(table, blanks, {n: k for n, k in guessed.items() if k in KINDS}) | chosen
    order = {name: place for place, name in enumerate(table)}
    fields = [
        _measured(Field(names, kind, tuple(blanks[name] for name in names)), table)
        for names, kind in sorted(kinds.items(), key=lambda item: order[item[0][0]])
        if kind
    ]
    return _said_once(fields, table), ignored


def _checked(comparisons: Any, table: Mapping[str, Cells]) -> Chosen:
    if is_auto(comparisons):
        return {}
    if not isinstance(comparisons, Mapping):
        raise TypeError(
            f"comparisons must be 'auto' or a dict such as {{'ssn': 'key'}}, not {comparisons!r}."
        )
    chosen: Chosen = {}
    for key, kind in comparisons.items():
        names = tuple(map(str, key if isinstance(key, tuple) else [key]))
        for name in names:
            if name not in table:
                raise ValueError(
                    f"comparisons names {name!r}, which is no column of X. "
                    f"Its columns are {', '.join(map(repr, list(table)[:20]))}."
                )
            if sum(name in own for own in chosen) + names.count(name) > 1:
                raise ValueError(f"comparisons names {name!r} twice. Give it one comparison.")
        if kind is not None and (not isinstance(kind, str) or kind not in KINDS):
            raise ValueError(
                f"comparisons[{key!r}] must be None or one of {', '.join(map(repr, KINDS))}, "
                f"not {kind!r}."
            )
        widths = {"number": (1,), "position": (1, 2), "date": (1, 3)}.get(kind or "")
        if not names or (widths and len(names) not in widths):
            raise ValueError(
                f"comparisons gives a {kind} {len(names)} columns. A number has one; a position "
                "one, or latitude and longitude; and a date one, or year, month and day."
            )
        chosen[names] = kind
    return chosen


def _ignore_constants(table: Mapping[str, Cells], kinds: dict[str, str]) -> None:
    varying = [table[name] for name, kind in kinds.items() if kind in KINDS]
    if max((len(own.values) for own in varying), default=0) > _LEAST_ROWS_FOR_A_CONSTANT:
        kinds |= {name: "constant" for name in kinds if len(table[name].values) == 1}


def _joined(
    table: Mapping[str, Cells], blanks: dict[str, tuple[str, ...]], kinds: dict[str, str]
) -> Chosen:
    """With latitude and longitude as one field, and so year, month and day."""
    joined: Chosen = {(name,): kind for name, kind in kinds.items()}

    def degrees(pattern: re.Pattern[str], most: float) -> list[str]:
        named = [name for name, kind in kinds.items() if kind == "number" and pattern.search(name)]
        samples = {name: sample_of(table[name], blanks[name]) for name in named}
        numbers = {name: as_numbers(own, decimal_mark(own)) for name, own in samples.items()}
        return [
            name
            for name, own in numbers.items()
            if np.mean(np.abs(own) <= most) > 0.9 and np.mean(own % 1 > 0) > 0.5
        ]

    for both in zip(degrees(_LATITUDE, 90), degrees(_LONGITUDE, 360), strict=False):
        if len(set(both)) == 2 and all((name,) in joined for name in both):
            del joined[both[:1]], joined[both[1:]]
            joined[both] = "position"
    order = list(table)
    for three in zip(order, order[1:], order[2:], strict=False):
        if all(joined.get((name,)) == "number" for name in three):
            parts = {_part_of_a_date(sample_of(table[name], blanks[name])): name for name in three}
            if parts.keys() == {"year", "month", "day"}:
                joined = {names: kind for names, kind in joined.items() if names[0] not in three}
                joined[parts["year"], parts["month"], parts["day"]] = "date"
    return joined


def _part_of_a_date(sample: list[str]) -> str | None:
    numbers = as_numbers(sample, ".")
    whole = numbers[numbers % 1 == 0]
    if len(whole) < 0.9 * len(numbers):
        return None
    low, high = np.quantile(whole, [0.05, 0.95])  # Slips lie outside.
    if low >= 1000 and high <= 2100:
        return "year"
    if not 1 <= low <= 3:
        return None
    return "month" if 11 <= high <= 12 else "day" if 27 <= high <= 31 else None


def _measured(field: Field, table: Mapping[str, Cells]) -> Field:
    """With what its cells show of their spelling and spread, too roughly to give one away."""
    columns = [table[name] for name in field.sources]
    if field.kind == "vector":
        return _with_centre(field, columns)
    if field.kind not in ("number", "date", "position") or columns[0].holds_lists:
        return field
    sample = sample_of(columns[0], field.placeholders[0])
    if field.kind == "date":
        return replace(field, dates=DateStyle.of(sample) if len(columns) == 1 else DateStyle())
    field = replace(field, decimal_mark=decimal_mark(sample))
    numbers = as_numbers(sample, field.decimal_mark)
    if field.kind == "position" or not len(numbers := numbers[np.isfinite(numbers)]):
        return field
    sizes = np.abs(numbers[numbers != 0])
    size = _rounded(np.quantile(sizes, 0.1)) if len(sizes) else 1.0
    # Two of a normal column's values lie within two thirds of its deviation a third of the time.
    spread = np.arcsinh(numbers / size).std() * 2 / 3
    return replace(field, size=size, spread=_rounded(spread or 1))


def _rounded(value: float) -> float:
    return float(2 ** (np.round(2 * np.log2(value)) / 2))


def _with_centre(field: Field, columns: list[Cells]) -> Field:
    rows = combinations([own.codes for own in columns])[0]
    if not len(columns[0].values):
        return replace(field, centre=np.zeros(len(columns)))
    vectors = vectors_of(columns, [own.codes[rows] for own in columns], None)
    if vectors.shape[1] > _WIDEST_VECTOR:
        raise ValueError(
            f"The vectors in {columns[0].place} have {vectors.shape[1]:,} numbers, and the limit "
            f"is {_WIDEST_VECTOR:,}. Reduce them first."
        )
    vectors = vectors[np.isfinite(vectors).all(axis=1) & vectors.any(axis=1)]
    # The mean of a few rows is mostly those rows.
    if len(vectors) <= _LEAST_ROWS_FOR_A_CONSTANT:
        return replace(field, centre=np.zeros(vectors.shape[1]), spread=0.2)
    centred = (vectors - (centre := vectors.mean(axis=0)))[np.argsort(vectors.sum(axis=1))]
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
    first, second = np.random.default_rng(0).integers(len(centred), size=(2, 2000))
    cosines = np.einsum("ij,ij->i", centred[first], centred[second]).clip(-0.999, 0.999)
    spread = 1.48 * np.median(np.abs(np.arctanh(cosines)))  # a normal's deviation, robustly
    return replace(field, centre=centre, spread=max(float(spread), 0.01))


def _said_once(fields: list[Field], table: Mapping[str, Cells]) -> list[Field]:
    """Where a column usually spells out a shorter one, its words count only in the shorter."""
    texts = [own for own in fields if own.kind == "text" and len(own.sources) == 1]
    if not len(texts := texts[:_MOST_TEXTS_CROSSED]) > 1:
        return fields
    n_rows = len(table[texts[0].name].codes)
    rows = np.arange(0, n_rows, n_rows // 1000 + 1)
    words = {}
    for field in texts:
        cells = table[field.name]
        spelt = [cells.texts[code] if code >= 0 else "" for code in cells.codes[rows].tolist()]
        words[field.name] = [set(re.findall(r"\w+", text[:600])) for text in spelt]
    sizes = {
        name: (sum(map(len, own)) / max(sum(map(bool, own)), 1), -place)
        for place, (name, own) in enumerate(words.items())
    }

    def spells_out(outer: str, inner: str) -> bool:
        both = zip(words[outer], words[inner], strict=True)
        contained = [short <= long for long, short in both if long and short]
        return sizes[inner] < sizes[outer] and 2 * sum(contained) > len(contained) + 2

    return [
        replace(own, repeats=tuple(name for name in words if spells_out(own.name, name)))
        if own.name in words
        else own
        for own in fields
    ]
