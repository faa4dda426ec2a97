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

    Examples
    --------
    >>> measure = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    >>> gallery = cdm.Gallery(measure, [[-4], [4]], ["ada", "bo"])
    >>> gallery.identify([[4], [0]], prior_new=0.5).p_new.round(1)
    array([0.3, 0.9])
    """

    label: Array
    probability: Floats
    p_new: Floats
    index: Indices
