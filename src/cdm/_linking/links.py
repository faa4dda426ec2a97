"""Pairs of rows with their probabilities, and the sheet on which a person reviews them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdm._base.measure import Measure
from cdm._tables.frames import as_frame, library_of
from cdm._tables.reading import Table, is_table, read_records
from cdm._util.types import Array, Floats, Indices, Rows
from cdm._util.validation import check_count, in_memory, is_sparse

# Vectors mean nothing to a reviewer. An array with more columns than this is left off the sheet.
_MOST_NUMBERS_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Links:
    """Pairs of rows, from `link` or from `Clustering`. ``len()`` counts them.

    Attributes
    ----------
    left, right : ndarray of int64, shape (p,)
        Positions of rows: in the two tables of `link`, or both in the rows of `Clustering`.
    similarity : ndarray of shape (p,)
        The measure's score of the two rows by themselves.
    probability : ndarray of shape (p,)
        That they are the same, given the other rows and any answers.
    measure : a fitted measure
        It gave the scores. None if they were precomputed.

    Examples
    --------
    >>> firms = ["Acme Trading Ltd", "Bolt & Company"]
    >>> links = cdm.link(firms, ["Crane Inc", "ACME Trading Limited"])
    >>> links.to_frame()[["left", "right"]].to_numpy()
    array([[0, 1]])
    """

    left: Indices
    right: Indices
    similarity: Floats
    probability: Floats
    measure: Measure | None
    _cut: float = field(default=0.5, repr=False)
    """The probability from which pairs were joined."""
    _library: str | None = field(default=None, repr=False)
    _of_two_tables: bool = field(default=False, repr=False)
    _review: "Callable[[int | None], Links] | None" = field(default=None, repr=False)
    """So many of the doubtful pairs, or with None all that were weighed."""

    def __len__(self) -> int:
        return len(self.left)

    def __repr__(self) -> str:
        return f"<Links: {len(self):,} pairs; to_frame() shows them>"

    def doubts(self, n: int = 10) -> "Links":
        """The pairs whose answers would help most, linked or not, and none asked before.

        Only the result of `link` has them. Pass the answers to `link` as ``verdicts``.
        """
        if self._review is None:
            raise TypeError(
                "Only the result of cdm.link has doubts. For a Clustering, call its own doubts."
            )
        return self._review(check_count(n, "n", 0))

    def to_frame(self, X: Rows = None, Y: Rows = None) -> Any:
        """A frame with a row for each pair, in the library of ``X``.

        Parameters
        ----------
        X, Y : optional
            The rows that ``left`` and ``right`` refer to; by default ``Y`` is ``X``. Their columns
            are shown side by side, after an empty column ``same``. Once a person has filled that
            in, the frame can be passed as ``verdicts``.
        """
        columns: dict[str, Array] = {"left": self.left, "right": self.right}
        columns |= {"similarity": self.similarity, "probability": self.probability}
        if X is None:
            if Y is not None:
                raise TypeError("to_frame got Y without X. Pass the left rows too.")
            return as_frame(columns, self._library)
        if Y is None and self._of_two_tables:
            raise TypeError("These pairs link two tables, so to_frame needs both: (left, right).")
        X = in_memory(X)
        own = cells_of(X, self.left, "X")
        other = (
            cells_of(X, self.right, "X") if Y is None else cells_of(in_memory(Y), self.right, "Y")
        )
        columns["same"] = np.full(len(self), None)
        for name in own | other:
            sides = [(f"{name}_left", own.get(name)), (f"{name}_right", other.get(name))]
            columns |= {title: cells for title, cells in sides if cells is not None}
        return as_frame(columns, library_of(X) or self._library)


def cells_of(X: Rows, rows: Indices, name: str) -> dict[str, Array]:
    shape: Any = getattr(X, "shape", ())
    unreadable = is_sparse(X) or (isinstance(X, np.ndarray) and shape[1:] > (_MOST_NUMBERS_SHOWN,))
    table = Table([], shape, np.dtype(np.float64)) if unreadable else read_records(X, name)
    if rows.max(initial=-1) >= table.shape[0]:
        raise ValueError(
            f"{name} has {table.shape[0]:,} rows, but a pair refers to row {rows.max():,}. "
            "Pass the rows that were linked or clustered."
        )
    titles = (
        str(place if own.name is None else own.name) if is_table(X) else "text"
        for place, own in enumerate(table.columns)
    )
    return {title: own.at(rows) for title, own in zip(titles, table.columns, strict=True)}
