"""Values that stand for "missing", such as "N/A" and "1900-01-01"."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from cdm._tables.cells import Cells

# These are nobody's name, so they are missing wherever they stand, also in a later query.
ALWAYS_MISSING = frozenset(
    {"n/a", "n.a.", "n.a", "#n/a", "<na>", "null", "(null)", "none", "unknown", "missing", "tbd"}
    | {"not available", "not applicable", "not known", "not given", "not provided"}
    | {"unspecified", "undefined", "\\n", "?", "??", "???", "--", "---"}
)
_JUNK = re.compile(r"test|dummy|unk|tba|x{3,}")
# These could be real, so they must also be far commoner than the column's other values.
_SUSPECT = re.compile(
    r"na|nan|nat|nil|-1|0|-?9{2,}|[ ()+.-]*(.)(?:[ ()./-]*\1){2,}|0?123456\d*"
    r"|(0001|1753|1800|1900|1901|1970)[-/.]?01[-/.]?01|0?1[-/.]0?1[-/.](1900|1901|1970)"
    r"|1899-12-3[01]|9999-12-31|0\.0+"
)
# Fewer rows may be one class, whose value no file may hold.
_LEAST_ROWS = 5
# How many times as common as the tenth commonest value a suspect one is, and any other.
_SUSPECT_LEAD, _PLAIN_LEAD, _RANK = 3, 10, 10


def placeholders(columns: Sequence[Cells]) -> list[tuple[str, ...]]:
    """For each column, those that occur in it."""
    leads = [{} if own.holds_lists else _leads(own) for own in columns]
    in_columns = Counter(
        text for own in leads for text, lead in own.items() if lead >= _SUSPECT_LEAD
    )
    found = []
    for place, own in enumerate(leads):
        cells = columns[place]
        listed = set() if cells.holds_lists else set(ALWAYS_MISSING.intersection(cells.texts))
        for text, lead in own.items():
            # As "no entry" in any language is, a text may be common in unrelated columns.
            widespread = in_columns[text] >= 3 and len(text) > 2
            if (
                _JUNK.fullmatch(text)
                or (lead >= _SUSPECT_LEAD and (widespread or _SUSPECT.fullmatch(text)))
                or (lead >= _PLAIN_LEAD and _is_a_default(columns, place, text))
            ):
                listed.add(text)
        found.append(tuple(sorted(listed)))
    return found


def _leads(cells: Cells) -> dict[str, float]:
    """For the commonest values. Among only a few values, none stands out."""
    texts, counts = cells.text_counts
    usual = np.partition(counts, -_RANK)[-_RANK] if len(counts) >= _RANK else np.inf
    common = np.flatnonzero(counts >= _LEAST_ROWS)
    common = common[np.argsort(-counts[common], kind="stable")[:_RANK]]
    return dict(zip(texts[common], (counts[common] / usual).tolist(), strict=True))


def _is_a_default(columns: Sequence[Cells], place: int, text: str) -> bool:
    """Whether rows that otherwise differ share it, in a column of few shared values."""
    texts, counts = columns[place].text_counts
    others = counts[texts != text].sum()
    if 2 * others < counts.sum() or 2 * len(counts) < others or len(columns) < 3:
        return False
    cells = columns[place]
    rows = np.flatnonzero(np.append(np.array(cells.texts, object) == text, False)[cells.codes])
    varied = []
    for other in (own for own in columns if own is not cells):
        if len(codes := other.codes[rows][other.codes[rows] >= 0]):
            varied.append(3 * np.unique_counts(codes).counts.max() < len(codes))
    return 2 * sum(varied) > len(varied)
