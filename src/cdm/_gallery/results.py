"""What a gallery answers."""

from dataclasses import dataclass, field

import numpy as np

from cdm._util.types import Array, Floats, Indices


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The best entries of each query, best first. Every field has shape ``(n, k)``.

    Attributes
    ----------
    similarity : ndarray
    index : ndarray of int64
        Positions in the gallery. They shift when entries are removed.
    label : ndarray
    """

    similarity: Floats
    index: Indices
    label: Array


@dataclass(frozen=True, eq=False)
class AboveResult:
    """Pairs that reach a threshold, by query and then by index. Every field has shape ``(p,)``.

    Attributes
    ----------
    query, index : ndarray of int64
        The row of the queries, and the position in the gallery.
    similarity : ndarray
    label : ndarray
        That of the entry at ``index``.
    """

    query: Indices
    index: Indices
    similarity: Floats
    label: Array = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True, eq=False)
class Identification:
    """The likeliest enrolled class of each query. Every field has shape ``(n,)``.

    Attributes
    ----------
    label : ndarray
    probability : ndarray
        The posterior probability of that class.
    p_new : ndarray
        The posterior probability of a class that is not enrolled.
    index : ndarray of int64
        The position of ``label`` in the gallery. With no entry to choose, it is -1, and the label
        is None.
    """

    label: Array
    probability: Floats
    p_new: Floats
    index: Indices
