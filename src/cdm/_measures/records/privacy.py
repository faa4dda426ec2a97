"""Which rows may be one person's, so that a file holds nothing that only they share."""

from collections.abc import Sequence

import numpy as np
import scipy

from cdm._graph.graph import Graph
from cdm._graph.linkage import components
from cdm._measures.records.rarity import LEAST_CLASSES, Census
from cdm._util.types import Indices

# Rows count as one class from these log odds below even. One person's rows that the fit has not
# quite joined must not pass for five people.
BENEFIT_OF_THE_DOUBT = 2.5
# So do rows that share this many words, and this share of them, whatever the fit says: it takes
# the words of someone with many rows for common ones. A lower share forgets truly common words.
_LEAST_WORDS, _LEAST_SHARE = 6, 0.8
_PAIRS_AT_ONCE = 2**17


def private_classes(
    classes: Indices, graph: Graph, censuses: Sequence[Census], labels: Indices
) -> Indices:
    """These classes, joined further along the pairs of the graph."""
    pairs = graph.pairs[
        np.not_equal(*classes[graph.pairs].T) & (labels[graph.pairs] < 0).any(axis=1)
    ]
    # Fewer classes could not pass for a crowd.
    parts = components(len(classes), *classes[pairs].T)
    pairs = pairs[np.bincount(parts)[parts[classes[pairs[:, 0]]]] >= LEAST_CLASSES]
    if not len(pairs):
        return classes
    rows, places = np.unique(pairs.ravel(), return_inverse=True)
    words = scipy.sparse.hstack([own.words_of_rows(rows) for own in censuses], format="csr")
    pairs, lengths = places.reshape(-1, 2), np.diff(words.indptr)
    needed = np.maximum(_LEAST_SHARE * lengths[pairs].max(axis=1), _LEAST_WORDS)
    is_open = (lengths[pairs] >= needed[:, None]).all(axis=1)
    pairs, needed = pairs[is_open], needed[is_open]
    alike = np.zeros(len(pairs), bool)
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        shared = words[pairs[part, 0]].multiply(words[pairs[part, 1]])
        alike[part] = np.diff(shared.indptr) >= needed[part]
    return components(len(classes), *classes[rows[pairs[alike]]].T)[classes]
