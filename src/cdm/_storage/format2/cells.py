"""Cells as text. Equal values get equal text, however they were stored; a missing one gets none."""

import re
from datetime import date, datetime
from decimal import Context, Decimal, localcontext
from numbers import Integral, Real
from typing import Any

import numpy as np

from cdm._tables.column import Column, distinct
from cdm._util.types import Array
from cdm._util.validation import missing_values

NUMBER = re.compile(r"[+-]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][+-]?\d{1,2})?", re.ASCII)
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[T ]00:00(:00(\.0+)?)?", re.ASCII)


def cells_of(column: Column) -> Array:
    """One a row, with None where it is missing."""
    if column.present.all():
        return column.values
    cells, values = np.full(len(column.present), None), column.values
    if values.dtype.kind in "Mm":
        values = values.astype(f"{values.dtype.kind}8[us]")
    cells[column.present] = values.astype(str) if values.dtype == np.float32 else values
    return cells


def as_text(cells: Array, place: str) -> Array:
    """A 1-D object array of strings. ``place`` names the cells in an error."""
    if cells.dtype.kind in "Mm":
        cells = cells.astype(f"{cells.dtype.kind}8[us]")
    elif cells.dtype.kind == "f" and cells.dtype.itemsize < 8:
        cells = cells.astype(str).astype(np.float64)  # 0.1 in float32 still means 0.1.
    try:
        values, codes = distinct(cells.tolist())
    except TypeError as error:
        raise TypeError(
            f"In {place}, each cell of the argument must be a string, a number, a date or "
            f"missing: {error}."
        ) from None
    return np.array([_text(value) for value in values], object)[codes]


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        text = value.strip()
        if text[:1] not in "+-.0123456789" or (text.isdigit() and text[0] != "0"):
            return text
        if midnight := _MIDNIGHT.fullmatch(text):
            return midnight[1]
        return _number(Decimal(text)) if NUMBER.fullmatch(text) else text
    if missing_values(np.array([value], object))[0]:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real | Decimal):
        return _number(Decimal(str(value)))
    if isinstance(value, datetime):
        return _text(value.isoformat(" "))
    return value.isoformat() if isinstance(value, date) else str(value)


def _number(value: Decimal) -> str:
    with localcontext(Context(prec=28)):  # Not the caller's, which may round.
        return format(value.normalize() + 0, "f") if value.is_finite() else str(value)
