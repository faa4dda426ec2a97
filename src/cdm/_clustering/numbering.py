"""The numbers that users see on clusters."""

from numbers import Integral
from typing import Any

import numpy as np

from cdm._core.rows.hashed import factorised
from cdm._util.types import Indices, Labels

# Leaves room for the clusters that follow.
_HIGHEST = 2**62


def numbered(clusters: Indices, known: Labels, codes: Indices) -> tuple[Indices, dict[int, Any]]:
    """Each row's number, and each number's label in ``known``, whose codes are -1 for none."""
    labels = factorised(clusters)[0]
    if codes.max(initial=-1) < 0:
        return labels, dict.fromkeys(range(int(labels.max(initial=-1)) + 1))
    given: list[Any] = [None] * (int(labels.max(initial=-1)) + 1)
    rows = np.flatnonzero(codes >= 0)
    rows = rows[np.unique(codes[rows], return_index=True)[1]]
    cells = np.array(known, object) if isinstance(known, list | tuple) else np.asarray(known)
    for cluster, label in zip(labels[rows], cells.ravel()[rows], strict=True):
        given[cluster] = label.item() if isinstance(label, np.number | np.str_) else label
    numbers = np.arange(len(given))
    if all(own is None or _is_a_number(own) for own in given):
        given = [None if own is None else int(own) for own in given]
        numbers = np.array([-1 if own is None else own for own in given])
        numbers[numbers < 0] = numbers.max() + 1 + np.arange((numbers < 0).sum())
    return numbers[labels], dict(sorted(zip(numbers.tolist(), given, strict=True)))


def _is_a_number(label: Any) -> bool:
    """Whole numbers become floats beside a gap, and those are exact up to 2^53."""
    whole = isinstance(label, float) and label.is_integer() and label <= 2**53
    return (
        (whole or isinstance(label, Integral))
        and not isinstance(label, bool)
        and 0 <= label < _HIGHEST
    )
