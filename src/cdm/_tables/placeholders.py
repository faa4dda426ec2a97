"""Values that stand for "missing", such as "N/A" and "1900-01-01"."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from cdm._tables.cells import Cells

# These are nobody's name, so they are missing wherever they stand, also in a later query.
ALWAYS_MISSING = frozenset(
    "n/a|n.a.|n.a|#n/a|<na>|null|(null)|none|unknown|missing|not available|not applicable|"
    "not known|not given|not provided|unspecified|undefined|tbd|\\n|?|??|???|--|---".split("|")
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
    counts = [Counter[str]() if own.holds_lists else _counted(own) for own in columns]
    leads = list(map(_leads, counts))
    in_columns = Counter(
        text for own in leads for text, lead in own.items() if lead >= _SUSPECT_LEAD
    )
    found = []
    for place, own in enumerate(leads):
        listed = set(ALWAYS_MISSING & counts[place].keys())
        for text, lead in own.items():
            # As "no entry" in any language is, a text may be common in unrelated columns.
            widespread = in_columns[text] >= 3 and len(text) > 2
            if (
                _JUNK.fullmatch(text)
                or (lead >= _SUSPECT_LEAD and (widespread or _SUSPECT.fullmatch(text)))
                or (lead >= _PLAIN_LEAD and _is_a_default(columns, place, text, counts[place]))
            ):
                listed.add(text)
        found.append(tuple(sorted(listed)))
    return found


def _counted(cells: Cells) -> Counter[str]:
    counts = Counter[str]()
    for text, count in zip(cells.texts, cells.counts.tolist(), strict=True):
        counts[text] = counts.get(text, 0) + count
    del counts[""]
    return counts


def _leads(counts: Counter[str]) -> dict[str, float]:
    """For the commonest values. Among only a few values, none stands out."""
    commonest = counts.most_common(_RANK)
    usual = commonest[-1][1] if len(commonest) == _RANK else np.inf
    return {text: count / usual for text, count in commonest if count >= _LEAST_ROWS}


def _is_a_default(columns: Sequence[Cells], place: int, text: str, counts: Counter[str]) -> bool:
    """Whether rows that otherwise differ share it, in a column where others hardly share a value."""
    others = counts.total() - counts[text]
    if others < counts[text] or 2 * len(counts) < others or len(columns) < 3:
        return False
    cells = columns[place]
    rows = np.flatnonzero(np.append(np.array(cells.texts, object) == text, False)[cells.codes])
    varied = []
    for other in (own for own in columns if own is not cells):
        if len(codes := other.codes[rows][other.codes[rows] >= 0]):
            varied.append(3 * np.unique_counts(codes).counts.max() < len(codes))
    return 2 * sum(varied) > len(varied)
