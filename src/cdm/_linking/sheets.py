"""Whether a sheet of answers is about the rows that it comes with."""

import re
from typing import Any

import numpy as np

from cdm._graph.arguments import sheets_of
from cdm._linking.links import cells_of
from cdm._tables.cells import Cells
from cdm._tables.numbers import as_numbers
from cdm._tables.reading import count_records
from cdm._tables.text import as_texts
from cdm._util.types import Array, Rows


def check_sheet(verdicts: Any, left: Rows, right: Rows) -> None:
    """A spreadsheet respells numbers and dates, so only words are compared."""
    for sheet in sheets_of(verdicts):
        shown = {str(own.name): Cells.of(own) for own in sheet.columns}
        for side, X in [("left", left), ("right", right)]:
            if side not in shown or not any(name.endswith(f"_{side}") for name in shown):
                continue
            places = as_numbers(shown[side].row_texts().tolist(), ".")
            lines = np.flatnonzero((places >= 0) & (places < count_records(X)))
            equal, compared = np.zeros((2, len(lines)))
            for name, cells in cells_of(X, places[lines].astype(np.int64), "X").items():
                if (title := f"{name}_{side}") in shown:
                    ours, theirs = (
                        _words(as_texts(cells, name)),
                        _words(shown[title].row_texts(lines)),
                    )
                    compared += (
                        both := (ours != "") & (theirs != "") & np.not_equal(cells, np.array(None))
                    )
                    equal += both & (ours == theirs)
            # A few cells may have been corrected since.
            if 2 * len(foreign := lines[2 * equal < compared]) > np.count_nonzero(compared):
                raise ValueError(
                    f"Row {foreign[0]} of verdicts shows other cells than the table's row "
                    f"{places[foreign[0]]:.0f}, as do most of its rows. Pass the table in the "
                    "order that it had when the sheet was made."
                )


def _words(texts: Any) -> Array:
    """Only the letters of ASCII, which survive a file in any encoding."""
    return np.array([re.sub("[^a-z]", "", text) for text in texts], object)
