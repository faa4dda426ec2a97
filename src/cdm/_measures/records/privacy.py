"""Which rows may be one person's, so that a file holds nothing that only they share."""

import numpy as np

from cdm._core.rows.linkage import components
from cdm._core.text.records import Records
from cdm._engine.threads import threads_for
from cdm._graph.graph import Graph
from cdm._measures.records.rarity import LEAST_CLASSES
from cdm._util.types import Indices

# Rows count as one class from these log odds below even. One person's rows that the fit has not
# quite joined must not pass for five people.
BENEFIT_OF_THE_DOUBT = 2.5
# So do rows that share this many words, and this share of them, whatever the fit says: it takes
# the words of someone with many rows for common ones. A lower share forgets truly common words.
_LEAST_WORDS, _LEAST_SHARE = 6, 0.8


def private_classes(classes: Indices, graph: Graph, records: Records, labels: Indices) -> Indices:
    """These classes, joined further along the pairs of the graph."""
    first, second = classes[graph.left], classes[graph.right]
    is_open = (first != second) & ((labels[graph.left] < 0) | (labels[graph.right] < 0))
    # Fewer classes could not pass for a crowd.
    parts = components(len(classes), first[is_open], second[is_open])
    places = np.flatnonzero(is_open & (np.bincount(parts)[parts[first]] >= LEAST_CLASSES))
    shared, longer = records.shared_words(graph.pairs[places], threads_for(500 * len(places))).T
    alike = places[shared >= np.maximum(_LEAST_SHARE * longer, _LEAST_WORDS)]
    return components(len(classes), first[alike], second[alike])[classes]
