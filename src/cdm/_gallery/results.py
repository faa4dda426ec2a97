"""What a gallery answers."""

from dataclasses import dataclass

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
    """

    query: Indices
    index: Indices
    similarity: Floats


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
        The position of ``label`` in the gallery.
    """

    label: Array
    probability: Floats
    p_new: Floats
    index: Indices
