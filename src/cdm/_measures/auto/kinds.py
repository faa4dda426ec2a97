"""What each column of a table holds, and so how it is compared."""

import re
from typing import Any

import numpy as np

from cdm._measures.cosine.cells import NUMBER
from cdm._measures.cosine.tokens import DATE, Tokens, quantity
from cdm._util.types import Array

_SAMPLE = 5000
_MOST_CATEGORIES = 50
_USUAL_SHARE = 0.9
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|row|rowid))$|[a-z]I[Dd]$|^Unnamed"
)
_RANDOM_IDENTIFIER = re.compile(r"[0-9a-f-]{16,}", re.IGNORECASE)
_COUNTER = re.compile(r"(\D*)(\d{1,15})(\D*)")


def kind_of(name: Any, cells: Array, n_rows: int) -> str:
    """A `FieldKind`, or why the column is ignored. ``cells`` may be a sample of the rows."""
    values = set(cells)
    if len(values) < 2:
        return "constant" if values else "empty"
    sample = cells[:: len(cells) // _SAMPLE + 1]
    if len(values) == len(cells) and _identifies(name, sample, n_rows):
        return "identifier"
    if np.mean([bool(DATE.fullmatch(cell)) for cell in sample]) >= _USUAL_SHARE:
        return "date"
    numbers = [cell for cell in sample if NUMBER.fullmatch(cell)]
    if len(numbers) >= _USUAL_SHARE * len(sample) and len(values) > 8:
        # Long whole numbers are codes, in which a slip of one digit matters more than their size.
        whole = np.mean([cell.isdigit() for cell in numbers]) > _USUAL_SHARE
        return "text" if whole and np.median([len(cell) for cell in numbers]) > 3 else "number"
    return "category" if len(values) <= min(_MOST_CATEGORIES, len(cells) / 10) else "text"


def _identifies(name: Any, sample: Array, n_rows: int) -> bool:
    """For distinct values. They identify the row, and not its entity, if they look made up."""
    if isinstance(name, str) and _IDENTIFIER_NAME.search(name):
        return True
    if all(_RANDOM_IDENTIFIER.fullmatch(cell) and not cell.isdigit() for cell in sample):
        return True
    counters = [found for cell in sample if (found := _COUNTER.fullmatch(cell))]
    if (
        len(sample) < 10
        or len(counters) < len(sample)
        or len({c.group(1, 3) for c in counters}) > 3
    ):
        return False
    return bool(np.ptp([int(counter[2]) for counter in counters]) < 5 * n_rows)


def tokens_for(kind: Any, cells: Array) -> Tokens:
    if kind not in ("number", "date"):
        return Tokens(kind)
    values = np.array([quantity(cell) for cell in cells[:: len(cells) // _SAMPLE + 1]])
    known = np.append(values[np.isfinite(values)], [] if np.isfinite(values).any() else [0.0])
    return Tokens(kind, np.unique(np.quantile(known, np.linspace(0, 1, 257))))
