"""Columns that stand for one, as a given name and a surname do for a full name."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from cdm._tables.cells import Cells, combinations
from cdm._tables.placeholders import ALWAYS_MISSING


def as_one(table: Mapping[str, Cells], names: Sequence[str]) -> Cells:
    """Several columns as one text."""
    if len(names) == 1:
        return table[names[0]]
    rows, codes = combinations([table[name].codes for name in names])
    parts = [table[name].row_texts(rows) for name in names]
    texts = [
        " ".join(own for own in cells if own not in ALWAYS_MISSING)
        for cells in zip(*parts, strict=True)
    ]
    return Cells(np.array(texts, object), codes, table[names[0]].place)


def plain_name(name: str) -> str:
    """Without case or spacing, which differ between two exports of one table."""
    return re.sub(r"[\W_]", "", name).casefold()
