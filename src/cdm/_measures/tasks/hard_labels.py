"""Tables of labels, one column a task, and the form that counts where two rows differ.

Integers stand for themselves. Other labels are numbered by the entries they are compared with, and
every label that those lack gets one further number. So a label may first appear in any call, and
no call changes what another reads.
"""

from itertools import repeat
from typing import Any

import numpy as np

from cdm._core.forms.per_task import Mismatches
from cdm._engine.items import Items
from cdm._util.types import Array, Doubles

# Without uint64, any two of these have a common type that holds both exactly.
_INTEGERS = [np.iinfo(code) for code in ("u1", "i1", "u2", "i2", "u4", "i4", "i8")]


def stored_labels(labels: Array) -> Array:
    """A copy in the narrowest integers that hold the labels, or else as Python objects."""
    if labels.dtype.kind in "biuf":
        low, high = (labels.min().item(), labels.max().item()) if labels.size else (0, 0)
        for limits in _INTEGERS:
            if limits.min <= low and high <= limits.max:
                integers = np.array(labels, limits.dtype, order="C")
                if labels.dtype.kind != "f" or np.array_equal(integers, labels):
                    return integers
                break
    return np.array(labels, object, order="C")


def mismatches(queries: Array, entries: Items, weights: Doubles, scale: float) -> Mismatches:
    """``scale`` times the share of the weight on which queries and ``entries["label"]`` differ."""
    known = entries["label"]
    if queries.dtype.hasobject or known.dtype.hasobject:
        numbers, known = entries.remember("numbered labels", lambda: _numbered(entries["label"]))
        queries = _looked_up(queries, numbers, known.dtype)
    elif queries.dtype != known.dtype:
        common = np.promote_types(queries.dtype, known.dtype)
        queries = queries.astype(common)
        known = entries.remember(f"{common} labels", lambda: known.astype(common, copy=False))
    equal = weights.min() == weights.max()
    return Mismatches(queries, known, None if equal else weights, scale)


def _numbered(labels: Array) -> tuple[list[dict[Any, int]], Array]:
    distinct = (dict.fromkeys(column.tolist()) for column in labels.T)
    numbers = [{label: number for number, label in enumerate(each)} for each in distinct]
    return numbers, _looked_up(labels, numbers, np.min_scalar_type(max(map(len, numbers))))


def _looked_up(labels: Array, numbers: list[dict[Any, int]], dtype: np.dtype[Any]) -> Array:
    codes = np.empty(labels.shape, dtype)
    for task, known in enumerate(numbers):
        codes[:, task] = list(map(known.get, labels[:, task].tolist(), repeat(len(known))))
    return codes
