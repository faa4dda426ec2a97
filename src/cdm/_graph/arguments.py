"""Checks of the arguments that say what is known: labels, sources and verdicts."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdm._graph.knowledge import Knowledge
from cdm._tables.cells import Cells
from cdm._tables.numbers import as_numbers
from cdm._tables.reading import Table, read_table
from cdm._util.labels import by_first_appearance, check_labels, class_codes, unlabelled_rows
from cdm._util.types import Array, Indices, Labels, Mask
from cdm._util.validation import is_nothing, missing_values

_ANSWERS = dict.fromkeys(["yes", "y", "true", "1", "1.0"], 1.0) | {"": np.nan}
_ANSWERS |= dict.fromkeys(["no", "n", "false", "0", "0.0"], 0.0)


@dataclass(frozen=True)
class Verdicts:
    asked: Indices
    """Every pair, also those that were left blank."""
    lines: Indices
    """The rows that have an answer. The next two are theirs."""
    pairs: Indices
    same: Mask

    def check_consistent(self, knowledge: Knowledge) -> None:
        together = np.equal(*knowledge.units[knowledge.pairs].T)
        if len(wrong := np.flatnonzero(together & ~self.same)):
            left, right = self.pairs[wrong[0]]
            in_chain = (
                self.same
                & (
                    knowledge.units[knowledge.pairs]
                    == knowledge.units[knowledge.pairs[wrong[0], 0]]
                )[:, 0]
            )
            others = ", ".join(map(str, self.lines[in_chain][:8]))
            cause = f"the answers in rows {others} make them" if others else "they are labelled"
            raise ValueError(
                f"Row {self.lines[wrong[0]]} of verdicts says that rows {left} and {right} differ, "
                f"but {cause} the same. Correct one of them."
            )


def _cells(values: Labels, n_rows: int, name: str) -> tuple[Array, Mask]:
    plain = np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)
    check_labels(np.zeros(plain.shape), n_rows, name)
    return plain.reshape(n_rows), ~missing_values(plain.reshape(n_rows))


def group_codes(values: Labels, n_rows: int, name: str) -> Indices:
    """From 0 in order of first appearance, and -1 for -1 and None."""
    if values is None:
        return np.full(n_rows, -1)
    cells, given = _cells(values, n_rows, name)
    if cells.dtype.kind in "ifOU":  # Beside text, NumPy and CSV files turn -1 into text.
        nones: dict[str, list[Any]] = {"U": ["-1"], "O": [-1, "-1"]}
        for none in nones.get(cells.dtype.kind, [-1]):
            given[given] = cells[given] != none
    codes = np.full(n_rows, -1)
    if given.any():
        codes[given] = by_first_appearance(cells[given], name)[1]
    return codes


def label_codes(y: Labels, n_rows: int, unlabelled: Any) -> Indices:
    """From 0, and -1 for a row without a label."""
    if y is None:
        return np.full(n_rows, -1)
    cells, given = _cells(y, n_rows, "y")
    if isinstance(unlabelled, int) and unlabelled == -1:
        given[given] = ~unlabelled_rows(cells[given])
    elif unlabelled is not None:
        given[given] = np.array([cell != unlabelled for cell in cells[given].tolist()], bool)
    codes = np.full(n_rows, -1)
    if given.any():
        codes[given] = class_codes(cells[given], int(given.sum()))[1]
    return codes


def checked_knowledge(labels: Indices, apart: Labels, verdicts: Any, name: str) -> Knowledge:
    """``name`` is the argument that gave the labels."""
    sources = group_codes(apart, len(labels), "apart")
    read = (
        verdicts if isinstance(verdicts, Verdicts) else read_verdicts(verdicts, (len(labels),) * 2)
    )
    knowledge = Knowledge(labels, sources, read.pairs, read.same)
    read.check_consistent(knowledge)
    units = knowledge.units
    if clash := _clash(units, labels, equal=False):
        raise ValueError(
            f"verdicts make rows {clash[0]} and {clash[1]} the same, but they have different "
            f"labels in {name}. Correct one of the two."
        )
    if clash := _clash(units, sources, equal=True):
        cause = f"have the same label in {name}" if labels[clash].min() >= 0 else "are matched"
        raise ValueError(
            f"Rows {clash[0]} and {clash[1]} {cause}, so they belong together, but also have the "
            "same group in apart, so they do not. Correct one of the two."
        )
    return knowledge


def _clash(units: Indices, codes: Indices, equal: bool) -> list[int]:
    """Two rows of one unit whose codes are given and equal, or given and not."""
    rows = np.flatnonzero(codes >= 0)
    rows = rows[np.lexsort((codes[rows], units[rows]))]
    found = np.flatnonzero((np.diff(units[rows]) == 0) & ((np.diff(codes[rows]) == 0) == equal))
    return sorted(rows[found[0] :][:2].tolist()) if len(found) else []


def sheets_of(verdicts: Any) -> list[Table]:
    """It may be one table of answers, or a list of frames."""
    if verdicts is None or is_nothing(verdicts):
        return []
    if isinstance(verdicts, str | os.PathLike):
        raise TypeError(
            "verdicts must be a frame, not a path. Read the file, as with pandas.read_csv."
        )
    several = isinstance(verdicts, list | tuple) and all(
        hasattr(own, "columns") for own in verdicts
    )
    return [read_table(own, "verdicts") for own in (verdicts if several else [verdicts])]


def _answer_columns(table: Table) -> list[Array]:
    titles = [str(own.name).strip().lower() for own in table.columns]
    if table.names is None and table.shape[1] == 3:
        titles = ["left", "right", "same"]
    if lacking := [own for own in ("left", "right", "same") if own not in titles]:
        raise ValueError(
            "verdicts needs the columns 'left', 'right' and 'same': two positions and an answer. "
            f"It lacks {lacking}, and has {titles[:8]}."
        )
    columns = (Cells.of(table.columns[titles.index(own)]) for own in ("left", "right", "same"))
    return [own.row_texts() for own in columns]


def read_verdicts(verdicts: Any, shape: tuple[int, int]) -> Verdicts:
    if not (sheets := sheets_of(verdicts)):
        none = np.empty((0, 2), np.int64)
        return Verdicts(none, none[:, 0], none, np.empty(0, bool))
    left, right, same = np.hstack([_answer_columns(own) for own in sheets])
    if odd := [row for row, text in enumerate(same) if text not in _ANSWERS]:
        raise ValueError(
            f"Row {odd[0]} of verdicts has {same[odd[0]]!r:.40} in the column 'same', for the "
            f"pair {left[odd[0]]}, {right[odd[0]]}. Write yes or no, true or false, 1 or 0, or "
            "leave it blank."
        )
    answers = np.array([_ANSWERS[text] for text in same])
    rows = np.flatnonzero(~np.isnan(answers))
    pairs = np.column_stack([as_numbers(own.tolist(), ".") for own in (left, right)])
    valid = (pairs % 1 == 0) & (pairs >= 0) & (pairs < shape)
    if len(odd_cells := np.argwhere(~valid[rows])):
        row, side = rows[odd_cells[0, 0]], odd_cells[0, 1]
        raise ValueError(
            f"Row {row} of verdicts has {(left, right)[side][row]!r:.40} in the column "
            f"{('left', 'right')[side]!r}, where a position from 0 to {shape[side] - 1} is needed."
        )
    asked = pairs[valid.all(axis=1)].astype(np.int64)
    return Verdicts(asked, rows, pairs[rows].astype(np.int64), answers[rows] == 1)
