"""Which columns of two tables hold the same thing, and the one table that both then make."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from cdm._measures.records.encoding import RecordRows
from cdm._tables.cells import Cells, sample_of
from cdm._tables.column import Column
from cdm._tables.dates import DateStyle
from cdm._tables.joining import as_one, plain_name
from cdm._tables.kinds import kind_of
from cdm._tables.numbers import as_code, as_numbers, decimal_mark
from cdm._tables.placeholders import ALWAYS_MISSING
from cdm._tables.reading import Table
from cdm._util.types import FLOAT64

# Two columns are paired from this likeness up. Unrelated ones of one kind reach about half of it.
_LEAST_LIKENESS = 0.25
# A column that is left over joins a paired one if the other table has this share of its words
# there, as a full name has those of a surname; and far more than the paired one alone explains.
_MOSTLY = 0.3
_MOST_VALUES = 50_000

Groups = list[tuple[list[str], list[str]]]


@dataclass(frozen=True)
class _Profile:
    """The share of each word, and of each shape of cell."""

    kind: str
    words: dict[str, float]
    shapes: dict[str, float]

    @classmethod
    def of(cls, cells: Cells) -> Self:
        kind = kind_of(cells, tuple(ALWAYS_MISSING))
        if kind in ("vector", "position") and cells.holds_lists:
            return cls(kind, {}, {f"{kind} {np.size(cells.values[0])}": 1.0})
        chosen = np.argsort(-cells.counts, kind="stable")[:_MOST_VALUES]
        texts, sample = [cells.texts[place] for place in chosen], sample_of(cells)
        if kind == "date":
            texts = [f"{own:%Y%m%d}" if own else "" for own in DateStyle.of(sample).read(texts)]
        elif kind == "number":
            numbers = as_numbers(texts, decimal_mark(sample))
            texts = [f"{own:.3e}".replace(".", "").replace("+", "") for own in numbers]
        elif kind == "code":
            texts = [re.sub(r"\W", "", as_code(own)).lstrip("0")[-7:] for own in texts]
        words, shapes = Counter[str](), Counter[str]()
        for text, count in zip(texts, cells.counts[chosen].tolist(), strict=True):
            found = re.findall(r"\w+", text[:300]) if text not in ALWAYS_MISSING else []
            words.update(dict.fromkeys(found, count))
            size = text[-3:] if kind == "number" else len(text).bit_length()
            shapes[f"{kind} {size}"] += count * bool(found)
        return cls(
            kind, *({k: n / (own.total() or 1) for k, n in own.items()} for own in (words, shapes))
        )

    def likeness(self, other: "_Profile") -> float:
        words, shapes = _overlap(self.words, other.words), _overlap(self.shapes, other.shapes)
        # Measurements of one thing are seldom equal, and neither are vectors.
        weight = 0.15 if self.kind in ("text", "code", "category") else 0.35
        return (1 - weight) * words + weight * shapes

    def share_in(self, other: "_Profile") -> float:
        return sum(share for word, share in self.words.items() if word in other.words)


def _overlap(first: dict[str, float], second: dict[str, float]) -> float:
    return float(sum((first[key] * second[key]) ** 0.5 for key in first.keys() & second.keys()))


def stacked(left: Table, right: Table, columns: Any) -> tuple[Table, Groups]:
    """The rows of both, under the left's names; and the columns of each that make those.

    A column that only one has is left out.
    """
    own, other = RecordRows.of(left, "left").cells, RecordRows.of(right, "right").cells
    if len(own) == len(other) == 1 and columns is None:
        groups: Groups = [(list(own), list(other))]
    else:
        given = _given(columns, own, other)
        # What the caller has named is neither paired again nor joined by a further column.
        free = [
            {
                name: cells
                for name, cells in table.items()
                if all(name not in g[side] for g in given)
            }
            for side, table in enumerate((own, other))
        ]
        guessed = _by_content(_by_name(free[0], free[1], left, right), *free)
        groups = [group for group in given if group[0]] + guessed
    if not groups:
        raise ValueError(
            f"No column of left, which has {list(own)[:8]}, is like one of right, which has "
            f"{list(other)[:8]}. Say which belong together: columns={{right's name: left's name}}."
        )
    order, joined = list(own), []
    groups.sort(key=lambda group: order.index(group[0][0]))
    for names, theirs in groups:
        cells = Cells.stacked(as_one(own, names), as_one(other, theirs))
        present = cells.codes >= 0
        column = Column(cells.values[cells.codes[present]], present, False, cells.place)
        joined.append(replace(column, name=" ".join(names) if left.names else None))
    return Table(joined, (left.shape[0] + right.shape[0], len(joined)), FLOAT64), groups


def _given(columns: Any, own: dict[str, Cells], other: dict[str, Cells]) -> Groups:
    """Several of the right's may go to one of the left's, one to several, or one to none."""
    if columns is None:
        return []
    if not isinstance(columns, Mapping):
        raise TypeError(f"columns must be a dict from right's names to left's, not {columns!r}.")
    groups: dict[tuple[str, ...], list[str]] = {}
    for theirs, target in columns.items():
        listed = target if isinstance(target, list | tuple) else [] if target is None else [target]
        names = tuple(map(str, listed))
        for side, titles, table in [("right", [str(theirs)], other), ("left", list(names), own)]:
            if lacking := [title for title in titles if title not in table]:
                raise ValueError(
                    f"columns names {lacking[0]!r}, which is no column of {side}. It maps right's "
                    f"names to left's, and {side} has {list(table)[:20]}."
                )
        groups.setdefault(names, []).append(str(theirs))
    return [(list(names), theirs) for names, theirs in groups.items()]


def _by_name(own: dict[str, Cells], other: dict[str, Cells], *tables: Table) -> Groups:
    """Whatever their case and spacing. Columns without names go by position if they are as many."""
    if not all(table.names for table in tables) and len(own) != len(other):
        return []
    free, theirs = list(own), list(other)
    groups: Groups = []
    for spelling in (str, plain_name):
        spelt = {spelling(name): name for name in theirs}
        for name in list(free):
            if (partner := spelt.pop(spelling(name), None)) is not None:
                groups.append(([name], [partner]))
                free.remove(name)
                theirs.remove(partner)
    return groups


def _by_content(groups: Groups, *tables: dict[str, Cells]) -> Groups:
    taken = [{name for group in groups for name in group[side]} for side in (0, 1)]
    if all(own == table.keys() for own, table in zip(taken, tables, strict=True)):
        return groups
    profiles = [{name: _Profile.of(own) for name, own in table.items()} for table in tables]
    free = [
        [
            name
            for name, own in profiles[side].items()
            if name not in taken[side] and own.kind not in ("empty", "row number")
        ]
        for side in (0, 1)
    ]
    likeness = np.array([profiles[0][a].likeness(profiles[1][b]) for a in free[0] for b in free[1]])
    gains = np.maximum(likeness.reshape(len(free[0]), len(free[1])) - _LEAST_LIKENESS, 0)
    chosen = zip(*scipy.optimize.linear_sum_assignment(gains, maximize=True), strict=True)
    groups = groups + [([free[0][a]], [free[1][b]]) for a, b in chosen if gains[a, b] > 0]
    for side, names in enumerate(free):
        for name in (own for own in names if not any(own in group[side] for group in groups)):
            shares = [
                _explains(profiles[side], name, group[side], profiles[1 - side][group[1 - side][0]])
                for group in groups
            ]
            if max(shares, default=0) > _MOSTLY:
                (joined := groups[int(np.argmax(shares))][side]).append(name)
                joined.sort(key=list(tables[side]).index)
    return groups


def _explains(
    profiles: dict[str, _Profile], name: str, paired: list[str], whole: _Profile
) -> float:
    """How far a column holds words of the other table's column that the paired ones lack."""
    if whole.kind != "text":
        return 0.0
    lacking = {
        w: s for w, s in whole.words.items() if all(w not in profiles[n].words for n in paired)
    }
    supplied = sum(share for word, share in lacking.items() if word in profiles[name].words)
    return min(profiles[name].share_in(whole), 3 * supplied)
