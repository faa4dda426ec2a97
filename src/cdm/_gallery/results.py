"""What a gallery answers."""

from dataclasses import dataclass, field
from typing import Any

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

    Examples
    --------
    >>> measure = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    >>> gallery = cdm.Gallery(measure, [[-4], [4]], ["ada", "bo"])
    >>> gallery.search([[3]], k=2).label.tolist()
    [['bo', 'ada']]
    """

    similarity: Floats
    index: Indices
    label: Array

    def to_frame(self) -> Any:
        """A pandas, polars or Arrow frame, with the ``query`` and ``rank`` of each entry found."""
        query, rank = np.indices(self.index.shape).reshape(2, -1)
        found = {name: getattr(self, name).ravel() for name in ("index", "label", "similarity")}
        return _as_frame({"query": query, "rank": rank, **found})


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

    Examples
    --------
    >>> measure = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    >>> gallery = cdm.Gallery(measure, [[-4], [4]], ["ada", "bo"])
    >>> found = gallery.above([[0], [3]], threshold=0)
    >>> found.query.tolist(), found.label.tolist()
    ([1], ['bo'])
    """

    query: Indices
    index: Indices
    similarity: Floats
    label: Array = field(default_factory=lambda: np.empty(0))

    def to_frame(self) -> Any:
        """A pandas, polars or Arrow frame, with a row for each pair."""
        names = "query", "index", "label", "similarity"
        return _as_frame({name: getattr(self, name) for name in names})


@dataclass(frozen=True, eq=False)
class Identification:
    """The likeliest class of each query, enrolled or new. Every field has shape ``(n,)``.

    Attributes
    ----------
    label : ndarray
        None where a new class is likelier than any one that is enrolled.
    probability : ndarray
        The posterior probability of ``nearest``.
    p_new : ndarray
        The posterior probability of a class that is not enrolled.
    index : ndarray of int64
        The position of ``label`` in the gallery, or -1 where that is None.
    nearest : ndarray
        The likeliest enrolled label, however unlikely. None only if there is no entry to choose.

    Examples
    --------
    >>> measure = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    >>> gallery = cdm.Gallery(measure, [[-4], [4]], ["ada", "bo"])
    >>> found = gallery.identify([[4], [1]], prior_new=0.5)
    >>> found.label.tolist(), found.nearest.tolist(), found.p_new.round(1)
    (['bo', None], ['bo', 'bo'], array([0.3, 0.8]))
    """

    label: Array
    probability: Floats
    p_new: Floats
    index: Indices
    nearest: Array

    def to_frame(self) -> Any:
        """A pandas, polars or Arrow frame, with a row for each query."""
        return _as_frame(vars(self))


def _as_frame(columns: dict[str, Array]) -> Any:
    from cdm._tables.frames import as_frame  # slow to import

    return as_frame(columns)
