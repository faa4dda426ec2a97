"""How often each level of agreement is seen before a table says otherwise."""

from collections.abc import Sequence

import numpy as np

from cdm._core.text.comparators import LEVELS
from cdm._measures.records.fields import Field
from cdm._util.types import Array, Doubles, Mask

EQUAL, SLIP, FIRST_GRADE, UNLIKE, MISSING = (
    LEVELS[name] for name in ("equal", "slip", "first grade", "unlike", "missing")
)
N_LEVELS = MISSING + 1

# In %: equal, one slip, one within the other, nine grades of closeness, unlike. EM starts here,
# and a table with few duplicates stays near. So they decide what a clean register makes of a slip.
_OF_MATCHES = {
    "text": (60, 10, 8, 5, 4, 3, 2, 1, 0.5, 0.5, 0.5, 0.5, 5),
    "code": (76, 10, 3, 3, 2, 1, 0, 0, 0, 0, 0, 0, 5),
    "category": (92, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 8),
    "number": (55, 3, 0, 2, 2, 3, 3, 4, 5, 5, 5, 5, 8),
    "date": (72, 10, 5, 1, 1, 1, 1, 1, 1.5, 1.5, 1.5, 1.5, 2),
    "position": (30, 0, 0, 12, 12, 12, 10, 8, 6, 4, 2, 2, 2),
    "vector": (5, 0, 0, 15, 10, 12, 14, 14, 12, 8, 5, 3, 2),
}
# The same for rows of different classes. Only tables of a few dozen rows depend on these.
_OF_STRANGERS = {
    "text": (0, 0.01, 0.05, 0.01, 0.05, 0.5, 3, 0.05, 0.05, 0.1, 0.5, 1, 95),
    "code": (0, 0.02, 0.02, 0.02, 0.2, 2, 0, 0, 0, 0, 0, 0, 98),
    "category": (0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 100),
    "number": (0, 1, 0, 0.1, 0.1, 0.2, 0.4, 1, 2, 4, 9, 18, 64),
    "date": (0, 0.2, 1, 0.001, 0.001, 0.001, 0.004, 0.02, 0.06, 0.2, 1, 4, 94),
    "position": (0, 0, 0, 0.002, 0.005, 0.02, 0.05, 0.2, 1, 3, 6, 10, 80),
    "vector": (0, 0, 0, 0.001, 0.001, 0.002, 0.005, 0.02, 0.1, 0.5, 3, 13, 83),
}
_ALIKE = {"set": "text", "key": "code"}


def prior_rates(fields: Sequence[Field]) -> tuple[Doubles, Doubles]:
    """Of matches and of strangers, each ``(fields, levels that are not missing)``."""
    kinds = [_ALIKE.get(field.kind, field.kind) for field in fields]
    same, different = (
        shares(np.array([rates[kind] for kind in kinds]).reshape(-1, MISSING) + 1e-4)
        for rates in (_OF_MATCHES, _OF_STRANGERS)
    )
    return same, different


def shares(counts: Doubles) -> Doubles:
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def differ(levels: Array) -> Mask:
    """Where two cells are further apart than a slip."""
    return np.asarray((levels >= FIRST_GRADE) & (levels != MISSING))
